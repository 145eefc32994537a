//! Right and wrong ways to compute the formulas, on the host.

use crosskern_core::{Backend, DType, Element, Executor, Result, Runtime, bf16, f16};
use crosskern_cpu::Cpu;
use crosskern_harness::rig::Elements;
use crosskern_harness::{
    Bench, Cache, Call, Failure, Method, Operands, Outcome, Variant, Verifier, Workload,
};
use crosskern_ops::{Array, Planner, Settings};

const TYPES: [&str; 4] = ["f32", "f64", "f16", "bf16"];

/// What is done wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    /// Each operation is rounded to this type.
    Arithmetic(DType),
    /// The last column gets no bias.
    Bias,
    /// This row is a copy of the one before.
    Row(usize),
    /// The last term of this row's sums is left out.
    Term(usize),
    /// That of every sum is.
    Terms,
    /// The middle element is this many times what it should be.
    Element(f64),
    ErfForm,
    NoMaximum,
    VarianceOfSquares,
    /// The variance is divided by one less than the columns.
    Unbiased,
    NoEpsilon,
    /// The product is rounded to the element type before the bias is added.
    RoundedProduct,
    /// A NaN counts as 0.
    DroppedNan,
}

/// The formulas one operation after another, with sums from left to right.
struct Host {
    fault: Fault,
    dtype: DType,
}

impl Host {
    fn round(&self, value: f64) -> f64 {
        match self.fault {
            Fault::Arithmetic(dtype) => dtype.round(value),
            _ => self.dtype.accumulator().round(value),
        }
    }

    fn sum(&self, row: usize, terms: impl ExactSizeIterator<Item = f64>) -> f64 {
        let count =
            terms.len() - usize::from([Fault::Term(row), Fault::Terms].contains(&self.fault));
        (terms.take(count)).fold(0.0, |sum, term| self.round(sum + self.round(term)))
    }

    fn softmax(&self, row: usize, x: &[f64]) -> Vec<f64> {
        let largest = match self.fault {
            Fault::NoMaximum => 0.0,
            _ => x.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        };
        let e = Vec::from_iter(x.iter().map(|x| self.round(self.round(x - largest).exp())));
        let sum = self.sum(row, e.iter().copied());
        e.iter().map(|e| self.round(e / sum)).collect()
    }

    fn layer_norm(&self, row: usize, x: &[f64], gain: &[f64], bias: &[f64]) -> Vec<f64> {
        let (r, count) = (|value| self.round(value), x.len() as f64);
        let mean = r(self.sum(row, x.iter().copied()) / count);
        let squares = |of: f64| self.sum(row, x.iter().map(|x| r(x - of).powi(2)));
        let variance = r(match self.fault {
            Fault::VarianceOfSquares => r(squares(0.0) / count) - r(mean * mean),
            Fault::Unbiased => squares(mean) / (count - 1.0),
            _ => squares(mean) / count,
        });
        let epsilon = f64::from(self.fault != Fault::NoEpsilon) * 1e-5;
        let factor = r(r(variance + epsilon).sqrt().recip());
        let element = |at: usize| r(r(r(r(x[at] - mean) * factor) * gain[at]) + bias[at]);
        (0..x.len()).map(element).collect()
    }

    fn gelu(&self, x: f64) -> f64 {
        let r = |value| self.round(value);
        let inner = r(x + r(r(r(r(0.044715) * x) * x) * x));
        let step = match self.fault {
            Fault::ErfForm => erf(x / 2_f64.sqrt()),
            _ => r(r(std::f64::consts::FRAC_2_PI.sqrt()) * inner).tanh(),
        };
        r(0.5 * x * r(1.0 + r(step)))
    }

    fn linear_gelu(&self, row: usize, a: &[f64], b: &[f64], bias: &[f64]) -> Vec<f64> {
        let element = |column: usize| {
            let terms = (0..a.len()).map(|k| a[k] * b[k * bias.len() + column]);
            let product = match (self.fault, self.sum(row, terms)) {
                (Fault::RoundedProduct, sum) => self.dtype.round(sum),
                (_, sum) => sum,
            };
            self.gelu(self.round(product + bias[column]))
        };
        (0..bias.len()).map(element).collect()
    }

    fn run(&self, device: &dyn Executor, workload: &Workload, operands: &Operands) -> Result<()> {
        let start = |array: &Array| (array.layout().offset() * self.dtype.size()) as u64;
        let fetch = |array: &Array| {
            let mut bytes = vec![0; array.layout().len() * self.dtype.size()];
            device.download(array.buffer(), start(array), &mut bytes)?;
            Ok(Elements::new(self.dtype, &bytes).to_vec())
        };
        let mut inputs: Vec<_> = operands.inputs.iter().map(fetch).collect::<Result<_>>()?;
        match self.fault {
            Fault::Bias => *inputs[2].last_mut().unwrap() = 0.0,
            Fault::DroppedNan => {
                (inputs[0].iter_mut().filter(|x| x.is_nan())).for_each(|x| *x = 0.0)
            }
            _ => {}
        }
        let width = *operands.inputs[0].shape().last().unwrap();
        let line = |row: usize| {
            let row = row - usize::from(self.fault == Fault::Row(row));
            let x = &inputs[0][row * width..][..width];
            match workload.operation().name() {
                "softmax" => self.softmax(row, x),
                "layer-norm" => self.layer_norm(row, x, &inputs[1], &inputs[2]),
                "gelu" => x.iter().map(|&x| self.gelu(x)).collect(),
                _ => self.linear_gelu(row, x, &inputs[1], &inputs[2]),
            }
        };
        let mut result = Vec::from_iter((0..inputs[0].len() / width).flat_map(line));
        if let (Fault::Element(factor), len) = (self.fault, result.len()) {
            result[len / 2] *= factor;
        }
        let bytes = match self.dtype {
            DType::F64 => bytes::<f64>(&result),
            DType::F16 => bytes::<f16>(&result),
            DType::BF16 => bytes::<bf16>(&result),
            _ => bytes::<f32>(&result),
        };
        device.upload(operands.output.buffer(), start(&operands.output), &bytes)
    }
}

fn bytes<T: Element>(values: &[f64]) -> Vec<u8> {
    let elements = Vec::from_iter(values.iter().map(|&it| T::from_f64(it)));
    bytemuck::cast_slice(&elements).to_vec()
}

/// By a series without cancellation.
fn erf(x: f64) -> f64 {
    let x = x.clamp(-6.0, 6.0);
    let inner = |rest: f64, n: u32| 1.0 + rest * 2.0 * x * x / f64::from(2 * n + 1);
    std::f64::consts::FRAC_2_SQRT_PI * x * (-x * x).exp() * (1..150).rev().fold(1.0, inner)
}

fn cpu() -> Runtime<Cpu> {
    Runtime::open(Cpu::discover().unwrap().remove(0)).unwrap()
}

fn verdict(name: &str, fault: Fault) -> Result<f64, Failure> {
    let (workload, device): (Workload, _) = (name.parse()?, cpu());
    let mut verifier = Verifier::new(&device, &workload.problem()?, 7)?;
    let (operands, dtype) = (verifier.operands().clone(), workload.dtype());
    verifier.verify(&mut || Host { fault, dtype }.run(&device, &workload, &operands))
}

#[track_caller]
fn assert_wrong(name: &str, fault: Fault, words: &str) {
    let verdict = verdict(name, fault);
    let is_caught = matches!(&verdict, Err(Failure::Wrong(what)) if what.contains(words));
    assert!(is_caught, "{name} with {fault:?}: {verdict:?}");
}

fn each_formula(dtype: &str) -> [String; 4] {
    [
        format!("softmax/{dtype}/9x257"),
        format!("layer-norm/{dtype}/9x257"),
        format!("gelu/{dtype}/5000"),
        format!("linear-gelu/{dtype}/9x21x100"),
    ]
}

#[test]
fn the_worst_order_of_a_sum_passes() {
    for dtype in TYPES {
        let rows = ["40x1", "200x2", "8x4096"].into_iter().flat_map(|shape| {
            ["softmax", "layer-norm"].map(|formula| format!("{formula}/{dtype}/{shape}"))
        });
        let products = ["30x30x1", "3x5x5000"].map(|shape| format!("linear-gelu/{dtype}/{shape}"));
        for name in rows.chain(products).chain(each_formula(dtype)) {
            let found = verdict(&name, Fault::None);
            assert!(found.is_ok(), "{name}: {found:?}");
        }
    }
}

#[test]
fn our_kernels_pass_in_every_shape() {
    let device = cpu();
    let planner = Planner::new(device.info(), Settings::default()).unwrap();
    let edges = [
        "softmax/f32/0x5",
        "softmax/f32/1x1",
        "layer-norm/f32/3x0",
        "layer-norm/bf16/1x100000",
        "gelu/f32/0",
        "linear-gelu/f32/3x4x0",
        "linear-gelu/f32/0x4x3",
        "linear-gelu/f32/4x0x3",
        "linear-gelu/bf16/100x70x2000",
    ];
    for name in TYPES
        .into_iter()
        .flat_map(each_formula)
        .chain(edges.map(String::from))
    {
        let problem = name.parse::<Workload>().unwrap().problem().unwrap();
        let mut verifier = Verifier::new(&device, &problem, 7).unwrap();
        let job = verifier.operands().job(&planner).unwrap();
        let found = verifier.verify(&mut || device.run(&job));
        assert!(found.is_ok(), "{name}: {found:?}");
    }
}

#[test]
fn a_lower_precision_fails() {
    for (dtype, lower) in TYPES
        .into_iter()
        .zip([DType::F16, DType::F32, DType::F16, DType::BF16])
    {
        for name in each_formula(dtype) {
            assert_wrong(&name, Fault::Arithmetic(lower), "rounding explains");
        }
    }
    for dtype in ["f16", "bf16"] {
        assert_wrong(&each_formula(dtype)[3], Fault::RoundedProduct, "probe");
    }
}

#[test]
fn one_element_that_is_slightly_off_fails() {
    for (dtype, share) in TYPES.into_iter().zip([5e-5, 1e-13, 2e-3, 1e-2]) {
        for name in each_formula(dtype) {
            assert_wrong(&name, Fault::Element(1.0 + share), "rounding explains");
        }
    }
}

#[test]
fn a_wrong_row_or_a_missed_bias_or_term_or_nan_fails() {
    for [softmax, layer_norm, gelu, linear] in TYPES.map(each_formula) {
        for name in [&softmax, &layer_norm, &linear] {
            assert_wrong(name, Fault::Row(7), "element [7, ");
            assert_wrong(name, Fault::Terms, "element");
        }
        assert_wrong(&layer_norm, Fault::Term(3), "element [3, ");
        assert_wrong(&linear, Fault::Term(3), "element [3, ");
        assert_wrong(&layer_norm, Fault::Bias, ", 256] is");
        assert_wrong(&linear, Fault::Bias, ", 20] is");
        for name in [&softmax, &layer_norm, &gelu, &linear] {
            assert_wrong(name, Fault::DroppedNan, "with NaN");
        }
    }
}

#[test]
fn a_term_that_the_samples_of_a_large_product_miss_fails_on_integers() {
    let name = "linear-gelu/f32/110x16x8000";
    assert_wrong(name, Fault::Term(101), "on small integers, element [101, ");
}

#[test]
fn a_similar_formula_fails() {
    for [softmax, layer_norm, gelu, linear] in TYPES.map(each_formula) {
        assert_wrong(&gelu, Fault::ErfForm, "reals");
        assert_wrong(&linear, Fault::ErfForm, "probe");
        assert_wrong(&softmax, Fault::NoMaximum, "large numbers");
        assert_wrong(&layer_norm, Fault::Unbiased, "reals");
        assert_wrong(&layer_norm, Fault::NoEpsilon, "element");
    }
    for name in ["layer-norm/f32/9x257", "layer-norm/f64/9x4096"] {
        assert_wrong(name, Fault::VarianceOfSquares, "large and tiny");
    }
}

/// Does the work in its first runs, so many of them, and never again.
struct Tiring(usize);

impl Variant for Tiring {
    fn name(&self) -> String {
        "tiring".into()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let (workload, operands, mut runs) = (workload.clone(), operands.clone(), 0..self.0);
        let (fault, dtype) = (Fault::None, workload.dtype());
        let run = move |_| Host { fault, dtype }.run(device, &workload, &operands);
        Ok(Call::new("", move || runs.next().map_or(Ok(()), &run)))
    }
}

#[test]
fn timed_runs_may_round_otherwise_but_not_skip_their_work() {
    let device = cpu();
    let planner = Planner::new(device.info(), Settings::default()).unwrap();
    let mut method = Method::default();
    (method.cache, method.min_samples, method.max_samples) = (Cache::Hot, 2, 2);
    method.sampling_time /= 100;
    let mut bench = Bench::new(&device, &planner);
    for name in each_formula("f32") {
        let mut measure = |variants: &[&dyn Variant]| {
            let results = bench.measure(&name.parse().unwrap(), variants, &method, &mut |_| {});
            Vec::from_iter(results.into_iter().map(|it| it.outcome))
        };
        let both = measure(&[&crosskern_harness::Tuned(&planner), &Tiring(usize::MAX)]);
        assert!(
            matches!(both[..], [Outcome::Ok(_), Outcome::Ok(_)]),
            "{both:?}"
        );
        let tired = measure(&[&Tiring(3)]).remove(0);
        let reason = tired.reason().unwrap_or_default();
        assert!(reason.contains("the work was skipped"), "{name}: {tired:?}");
    }
}
