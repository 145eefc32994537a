//! Network workloads: right in every type, and wrong with one planted fault.

use std::time::Duration;

use crosskern_core::{Backend, Executor, Result, Runtime};
use crosskern_cpu::Cpu;
use crosskern_harness::{Bench, Cache, Call, Method, Operands, Outcome, Tuned, Variant, Workload};
use crosskern_ops::{Array, Planner, Settings};

/// It has a hyperedge, a diagonal, a label of one operand, open labels, and sizes that are odd, even and powers of two.
const KNOT: &str = r#""inputs": [["a","b","h"], ["b","c","c"], ["c","d","h","x"], ["d","a","p"], ["h","y"]], "output": ["y","x"],
    "size_dict": {"a": 12, "b": 7, "c": 4, "d": 16, "h": 6, "p": 3, "x": 4, "y": 5}"#;
const SLICED: &str =
    r#", "path": [[0,1],[0,3],[0,2],[0,1]], "sliced": ["a","x","h"], "parts": {"a": 3}"#;
const CHAIN: &str = r#""inputs": [["a"], ["a","b"], ["b","c"], ["c"]], "output": [], "size_dict": {"a": 50, "b": 64, "c": 31}"#;

fn outcome(
    mode: &str,
    fields: &str,
    variant: impl FnOnce(&Planner) -> Box<dyn Variant + '_>,
) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{{{fields}}}")).unwrap();
    let workload: Workload = format!("network/{mode}/{}", file.path().display())
        .parse()
        .unwrap();
    let device = Runtime::<Cpu>::open(Cpu::discover().unwrap().remove(0)).unwrap();
    let planner = Planner::new(device.info(), Settings::default()).unwrap();
    let mut method = Method::default();
    (method.cache, method.sampling_time) = (Cache::Hot, Duration::from_millis(1));
    let mut results = Bench::new(&device, &planner).measure(
        &workload,
        &[&*variant(&planner)],
        &method,
        &mut |_| (),
    );
    results.remove(0).outcome
}

#[test]
fn our_own_steps_and_slices_pass_in_every_type() {
    // A sum of more terms than may be counted exactly.
    let long = r#""inputs": [["a","b"]], "output": [], "size_dict": {"a": 2101, "b": 2050}"#.into();
    let cases = ["f32", "f64", "f16", "bf16", "c32", "c64"]
        .into_iter()
        .flat_map(|mode| [(mode, KNOT.into()), (mode, format!("{KNOT}{SLICED}"))]);
    for (mode, fields) in cases.chain([("f32", long)]) {
        let outcome = outcome(mode, &fields, |planner| Box::new(Tuned(planner)));
        assert!(
            matches!(outcome, Outcome::Ok(_)),
            "{mode} {fields}: {outcome:?}"
        );
    }
}

/// Computes [`CHAIN`] on the host. Its function gets each term of its middle step with its indices, and the number of the run.
struct OnTheHost(Term);

type Term = fn(f64, [usize; 2], u32) -> f64;

impl Variant for OnTheHost {
    fn name(&self) -> String {
        "planted".into()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        _: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let (operands, mut runs) = (operands.clone(), 0);
        let fetch = move |array: &Array| {
            let mut all = vec![0_f32; array.layout().len()];
            device
                .download(
                    array.buffer(),
                    array.window().offset,
                    bytemuck::cast_slice_mut(&mut all),
                )
                .unwrap();
            Vec::from_iter(all.into_iter().map(f64::from))
        };
        Ok(Call::new("host", move || {
            runs += 1;
            let [a, ab, bc, c] = [0, 1, 2, 3].map(|at| fetch(&operands.inputs[at]));
            let left = |j: usize| (0..50).map(|i| a[i] * ab[64 * i + j]).sum::<f64>();
            let terms = (0..64).flat_map(|j| (0..31).map(move |k| [j, k]));
            let sum: f64 = terms
                .map(|[j, k]| self.0(left(j) * bc[31 * j + k], [j, k], runs) * c[k])
                .sum();
            device.upload(
                operands.output.buffer(),
                operands.output.window().offset,
                &(sum as f32).to_ne_bytes(),
            )
        }))
    }
}

#[test]
fn one_wrong_term_gets_no_speed() {
    let with = |term| outcome("f32", CHAIN, |_| Box::new(OnTheHost(term)));
    assert!(matches!(with(|term, _, _| term), Outcome::Ok(_)));
    let faults: [(Term, &str); 4] = [
        (
            |term, at, _| if at == [63, 30] { 0.0 } else { term },
            "powers of two",
        ),
        (
            |term, at, _| if at == [17, 5] { term * 1.001 } else { term },
            "powers of two",
        ),
        (
            |term, _, _| f64::from(f32::from_bits((term as f32).to_bits() & !0x3fff)),
            "random reals",
        ),
        (
            |term, _, run| if run > 5 { 0.0 } else { term },
            "random reals",
        ),
    ];
    for (term, cause) in faults {
        let outcome = with(term);
        assert!(
            matches!(&outcome, Outcome::Wrong { reason } if reason.contains(cause)),
            "{outcome:?}"
        );
    }
}
