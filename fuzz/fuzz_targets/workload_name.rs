//! A workload's name prints as one that means the same, its counts fit its sizes, and a matmul
//! agrees with the same product as an einsum.

#![no_main]

use crosskern_harness::{Operation, Workload};

/// The search for an order of more operands would take most of the time.
const MOST_OPERANDS: usize = 7;

libfuzzer_sys::fuzz_target!(|name: &str| {
    let spec = name.split('/').nth(2).unwrap_or_default();
    // A network's name would open whatever file it spells. Those files have a target of their own.
    if name.starts_with("network/") || spec.matches(',').count() >= MOST_OPERANDS {
        return;
    }
    let workload: Workload = match name.parse() {
        Ok(workload) => workload,
        Err(error) => return assert!(error.to_string().starts_with("workload: ")),
    };
    let printed = workload.to_string();
    assert_eq!(printed.parse::<Workload>().unwrap(), workload);
    assert!(!printed.contains(char::is_control), "{printed:?}");
    assert_eq!(workload.in_mode(workload.mode()).unwrap(), workload);
    assert!(workload.flops().is_finite() && workload.bytes() >= workload.memory_bytes());

    let problem = workload.problem().unwrap();
    let operands = problem.inputs().iter().chain([problem.output()]);
    let elements: u128 = operands.map(|it| it.layout.len() as u128).sum();
    let bytes = elements * workload.dtype().size() as u128;
    assert_eq!(
        workload.memory_bytes(),
        bytes.try_into().unwrap_or(u64::MAX)
    );

    if let Operation::Matmul { m, n, k } = *workload.operation() {
        let name = format!("einsum/{}/ik,kj->ij/i={m},j={n},k={k}", workload.mode());
        // An einsum also counts the additions against the limit of 64 bits.
        let Ok(einsum) = name.parse::<Workload>() else {
            return assert!(workload.flops() >= u64::MAX as f64);
        };
        assert_eq!(einsum.bytes(), workload.bytes());
        // A sum of one term has no additions.
        let gap = (einsum.flops() - workload.flops()).abs();
        assert!(k == 1 || gap <= 1e-12 * workload.flops());
    }
});
