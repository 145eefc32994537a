//! Kernels with one planted fault each, which the verifier must fail and describe.

use crosskern_core::{Backend, DType, Executor, Result, Runtime};
use crosskern_cpu::Cpu;
use crosskern_harness::{Failure, Operand, Operands, Problem, Verifier, Workload};
use crosskern_ops::{Array, Label, Layout, Planner, Settings};

/// The whole buffer of an operand, guard zones included, indexed from the operand's first element.
struct Memory {
    array: Array,
    elements: Vec<f32>,
}

impl Memory {
    fn fetch(device: &dyn Executor, array: &Array) -> Result<Self> {
        let mut elements = vec![0.0; array.buffer().bytes() as usize / size_of::<f32>()];
        device.download(array.buffer(), 0, bytemuck::cast_slice_mut(&mut elements))?;
        let array = array.clone();
        Ok(Self { array, elements })
    }

    fn store(&self, device: &dyn Executor) -> Result<()> {
        device.upload(self.array.buffer(), 0, bytemuck::cast_slice(&self.elements))
    }

    fn at(&mut self, position: usize) -> &mut f32 {
        &mut self.elements[self.array.layout().offset().wrapping_add(position)]
    }
}

/// Verifies `run`, which gets our own kernel to call and the operands to tamper with.
pub fn verdict(
    problem: &Problem,
    run: impl Fn(&dyn Executor, &Planner, &Operands) -> Result<()>,
) -> Result<f64, Failure> {
    let device = Runtime::<Cpu>::open(Cpu::discover()?.remove(0))?;
    let planner = Planner::new(device.info(), Settings::default())?;
    let mut verifier = Verifier::new(&device, problem, 7)?;
    let operands = verifier.operands().clone();
    verifier.verify(&mut || run(&device, &planner, &operands))
}

/// Verifies an f32 kernel that runs on the host, on the memory of the inputs and the output.
fn host_verdict<const N: usize>(
    problem: &Problem,
    kernel: impl Fn(&mut [Memory; N]),
) -> Result<f64, Failure> {
    verdict(problem, |device, _, operands| {
        let arrays = operands.inputs.iter().chain([&operands.output]);
        let memory = arrays.map(|array| Memory::fetch(device, array));
        let mut memory = memory.collect::<Result<Vec<_>>>()?;
        kernel(memory.first_chunk_mut().unwrap());
        memory.iter().try_for_each(|each| each.store(device))
    })
}

pub fn problem(workload: &str) -> Problem {
    workload.parse::<Workload>().unwrap().problem().unwrap()
}

fn dense(shape: &[usize], labels: &[Label]) -> Operand {
    let (layout, labels) = (Layout::contiguous(shape).unwrap(), labels.to_vec());
    Operand { layout, labels }
}

#[track_caller]
pub fn assert_wrong(verdict: Result<f64, Failure>, parts: &[&str]) {
    let Err(Failure::Wrong(message)) = verdict else {
        panic!("{verdict:?} is not a wrong result");
    };
    for part in parts {
        assert!(message.contains(part), "no `{part}` in: {message}");
    }
}

const SIDE: usize = 33;

/// Verifies a square matmul whose element at a row and column is `element(row, column, sum, old)`,
/// where `sum` adds up `term` of each pair of factors, one after another.
fn matmul_verdict(
    k: usize,
    term: impl Fn(usize, f32, f32) -> f32,
    element: impl Fn([usize; 2], &mut dyn FnMut(usize, usize) -> f32, f32) -> f32,
) -> Result<f64, Failure> {
    let problem = problem(&format!("matmul/f32/{SIDE}x{SIDE}x{k}"));
    host_verdict(&problem, |[a, b, c]| {
        let mut sum = |row: usize, column: usize| {
            let terms = (0..k).map(|i| term(i, *a.at(row * k + i), *b.at(i * SIDE + column)));
            terms.sum()
        };
        for position in 0..SIDE * SIDE {
            let index = [position / SIDE, position % SIDE];
            *c.at(position) = element(index, &mut sum, *c.at(position));
        }
    })
}

fn with_terms(k: usize, term: impl Fn(usize, f32, f32) -> f32) -> Result<f64, Failure> {
    matmul_verdict(k, term, |[row, column], sum, _| sum(row, column))
}

fn with_elements(
    element: impl Fn([usize; 2], &mut dyn FnMut(usize, usize) -> f32, f32) -> f32,
) -> Result<f64, Failure> {
    matmul_verdict(SIDE, |_, a, b| a * b, element)
}

/// Rounds to the 11 significant bits of TF32 and of half precision.
fn to_eleven_bits(value: f32) -> f32 {
    f32::from_bits((value.to_bits() + 0x1000) & !0x1fff)
}

#[test]
fn the_least_accurate_order_of_summation_passes() {
    for k in [1, 2, 33, 4096] {
        let error = with_terms(k, |_, a, b| a * b).unwrap();
        assert!(error > 0.0 && error < 3e-6, "{error} at k = {k}");
    }
}

#[test]
fn a_transposed_result_fails() {
    let verdict = with_elements(|[row, column], sum, _| sum(column, row));
    assert_wrong(verdict, &["small integers", "element [1, 0]"]);
}

#[test]
fn a_missing_term_fails() {
    let verdict = with_terms(4097, |i, a, b| if i < 4096 { a * b } else { 0.0 });
    assert_wrong(verdict, &["small integers", "element [0, 0]"]);
}

#[test]
fn an_unwritten_edge_fails() {
    let verdict = with_elements(|[row, column], sum, old| match column {
        0..32 => sum(row, column),
        _ => old,
    });
    assert_wrong(verdict, &["element [0, 32] is NaN", "not written"]);
}

#[test]
fn reading_the_output_at_beta_zero_fails() {
    let verdict = with_elements(|[row, column], sum, old| sum(row, column) + 0.0 * old);
    assert_wrong(verdict, &["is NaN"]);
}

#[test]
fn short_factors_fail_as_tf32() {
    for k in [1, 4096] {
        let verdict = with_terms(k, |_, a, b| to_eleven_bits(a) * to_eleven_bits(b));
        assert_wrong(verdict, &["TF32 or half", "of 24 bits"]);
    }
    assert_wrong(with_terms(300, |_, a, b| a * to_eleven_bits(b)), &["TF32"]);
}

#[test]
fn kahan_sums_wide_sums_and_skipped_zeros_pass() {
    let with_sum = |sum: fn(&[(f32, f32)]) -> f32| {
        host_verdict(&problem("matmul/f32/9x9x300"), |[a, b, c]| {
            for at in 0..81 {
                let pair = |i: usize| (*a.at(at / 9 * 300 + i), *b.at(i * 9 + at % 9));
                *c.at(at) = sum(&Vec::from_iter((0..300).map(pair)));
            }
        })
    };
    let kahan = |pairs: &[(f32, f32)]| {
        let add = |(sum, lost): (f32, f32), &(a, b): &(f32, f32)| {
            let next = sum + (a * b - lost);
            (next, (next - sum) - (a * b - lost))
        };
        pairs.iter().fold((0.0, 0.0), add).0
    };
    with_sum(kahan).unwrap();
    with_sum(|it| {
        it.iter()
            .map(|&(a, b)| f64::from(a) * f64::from(b))
            .sum::<f64>() as f32
    })
    .unwrap();
    with_sum(|it| {
        it.iter()
            .filter(|it| it.0 != 0.0)
            .map(|it| it.0 * it.1)
            .sum()
    })
    .unwrap();
}

#[test]
fn a_limited_range_fails() {
    let dropped = with_terms(SIDE, |_, a, b| if b.abs() < 1e-30 { 0.0 } else { a * b });
    assert_wrong(dropped, &["large and tiny"]);
    let capped = with_terms(SIDE, |_, a, b| match a.is_finite() {
        true => a.clamp(-1e30, 1e30) * b,
        false => a * b,
    });
    assert_wrong(capped, &["large and tiny"]);
    let offset = with_elements(|[row, column], sum, _| sum(row, column) + 1e-30);
    assert!(matches!(offset, Err(Failure::Wrong(_))), "{offset:?}");
}

#[test]
fn nan_and_infinity_reach_their_own_elements_and_no_others() {
    let dropped = with_terms(SIDE, |_, a, b| if a.is_nan() { 0.0 } else { a * b });
    assert_wrong(dropped, &["not NaN", "from input 0"]);
    let saturated =
        with_elements(|[row, column], sum, _| sum(row, column).clamp(f32::MIN, f32::MAX));
    assert_wrong(saturated, &["not infinite"]);
    let leaked = with_elements(|[row, column], sum, _| {
        sum(row, column) + 0.0 * sum(row.saturating_sub(1), column)
    });
    assert_wrong(leaked, &["is NaN, not finite"]);
}

#[test]
fn work_that_is_skipped_over_a_finite_output_fails() {
    let verdict = with_elements(|[row, column], sum, old| match old.is_nan() {
        false if old != 0.0 => old,
        _ => sum(row, column),
    });
    assert_wrong(verdict, &["large and tiny"]);
}

#[test]
fn single_precision_fails_as_f64() {
    let verdict = verdict(&problem("matmul/f64/20x20x20"), |device, planner, it| {
        device.run(&it.job(planner)?)?;
        let right: Vec<f64> = it.output.to_vec(device, planner)?;
        let rounded: Vec<_> = right.iter().map(|&x| DType::F32.round(x)).collect();
        it.output.write(device, planner, &rounded)
    });
    assert_wrong(verdict, &["f32 arithmetic", "of 53 bits"]);
}

#[test]
fn one_or_two_wrong_elements_of_millions_are_found() {
    // The second pair would cancel in a plain checksum.
    for errors in [[1.0, 0.0], [1.0, -1.0], [0.5, 0.0]] {
        let verdict = verdict(
            &problem("matmul/f32/2000x1500x16"),
            |device, planner, it| {
                device.run(&it.job(planner)?)?;
                let mut output = Memory::fetch(device, &it.output)?;
                *output.at(1234 * 1500 + 567) += errors[0];
                *output.at(1234 * 1500 + 568) += errors[1];
                output.store(device)
            },
        );
        assert_wrong(verdict, &["element [1234, 567]"]);
    }
}

/// Verifies a saxpy of 144 elements that updates `range` and then calls `more`.
fn saxpy_verdict(
    positions: impl Iterator<Item = usize> + Clone,
    more: impl Fn(&mut Memory),
) -> Result<f64, Failure> {
    host_verdict(&problem("saxpy/f32/144"), |[x, y]| {
        (positions.clone()).for_each(|i| *y.at(i) += -3.0 * *x.at(i));
        more(x);
    })
}

#[test]
fn a_write_outside_the_output_fails() {
    assert!(saxpy_verdict(0..144, |_| ()).is_ok());
    let past_the_end = saxpy_verdict(0..256, |_| ());
    assert_wrong(past_the_end, &["112 elements past the end of the output"]);
    let before = saxpy_verdict((0..144).chain([usize::MAX]), |_| ());
    assert_wrong(before, &["1 element before the start of the output"]);
    let beside_input = saxpy_verdict(0..144, |x| *x.at(150) = 0.0);
    assert_wrong(beside_input, &["7 elements past the end of input 0"]);
}

#[test]
fn a_changed_input_fails() {
    let verdict = saxpy_verdict(0..144, |x| *x.at(100) *= -1.0);
    assert_wrong(verdict, &["input 0 is overwritten, first at position 100"]);
}

#[test]
fn a_write_between_the_elements_of_a_view_fails() {
    let mut output = dense(&[10], &[0]);
    output.layout = output.layout.slice(0, .., 2).unwrap();
    let fill = Problem::new(DType::F32, Vec::new(), output).unwrap();
    let filled = |step| {
        host_verdict(&fill, |[y]| {
            (0..9).step_by(step).for_each(|i| *y.at(i) = 1.0)
        })
    };
    assert_eq!(filled(2), Ok(0.0));
    assert_wrong(filled(1), &["gap at position 1 of the output"]);
}

#[test]
fn a_very_long_sum_passes_but_not_as_zero_or_tf32() {
    const K: usize = 1 << 25;
    let problem = problem(&format!("matmul/f32/1x1x{K}"));
    let dot = |round: fn(f32) -> f32| {
        host_verdict(&problem, |[a, b, c]| {
            *c.at(0) = (0..K).map(|i| round(*a.at(i)) * *b.at(i)).sum();
        })
    };
    assert!(dot(|a| a).is_ok());
    assert_wrong(dot(|_| 0.0), &["element [0, 0] is 0"]);
    assert_wrong(dot(to_eleven_bits), &["precision probe"]);
    // Factors that rule the integers out leave the reals to reject the zero.
    let only_reals = problem.clone().scaled(0.5, 0.0);
    let zero = host_verdict(&only_reals, |[_, _, c]| *c.at(0) = 0.0);
    assert_wrong(zero, &["element [0, 0] is 0"]);
}

#[test]
fn a_chain_of_three_inputs_is_judged_too() {
    let inputs = vec![
        dense(&[70, 50], &[0, 1]),
        dense(&[50, 60], &[1, 2]),
        dense(&[80, 60], &[3, 2]),
    ];
    let chain = Problem::new(DType::F32, inputs, dense(&[70, 80], &[0, 3])).unwrap();
    let with_error = |error: f32| {
        verdict(&chain, |device, planner, it| {
            let middle = Array::upload(device, &[0.0_f32; 70 * 60], &[70, 60])?;
            device.run(&planner.matmul(1.0, &it.inputs[0], &it.inputs[1], 0.0, &middle)?)?;
            let last = it.inputs[2].transpose();
            device.run(&planner.matmul(1.0, &middle, &last, 0.0, &it.output)?)?;
            let mut output = Memory::fetch(device, &it.output)?;
            *output.at(41 * 80 + 17) += error;
            output.store(device)
        })
    };
    assert!(with_error(0.0).unwrap() < 1e-6);
    assert_wrong(with_error(1.0), &["element [41, 17]"]);
}

/// Its 10^12 terms would excuse any error if they were counted as one sum.
#[test]
fn a_long_chain_is_held_to_the_rounding_of_its_steps() {
    let sizes = "a=9,b=100,c=100,d=100,e=100,f=100,g=100,h=9";
    let chain = problem(&format!("einsum/f32/ab,bc,cd,de,ef,fg,gh->ah/{sizes}"));
    let rounded_by = |round: fn(f32) -> f32| {
        verdict(&chain, |device, planner, it| {
            device.run(&it.job(planner)?)?;
            let mut output = Memory::fetch(device, &it.output)?;
            for element in 0..81 {
                let value = output.at(element);
                *value = if value.fract() == 0.0 {
                    *value
                } else {
                    round(*value)
                };
            }
            output.store(device)
        })
    };
    assert!(rounded_by(|value| value).unwrap() < 1e-5);
    assert_wrong(rounded_by(to_eleven_bits), &["TF32"]);
}
