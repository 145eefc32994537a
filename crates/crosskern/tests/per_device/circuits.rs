//! The example that reads circuits, against known amplitudes.

use crosskern::{Device, DeviceInfo, DeviceKind, PlanOptions, c32};
use libtest_mimic::{Failed, Trial};

use crate::circuit::Circuit;

/// Google's circuit of 53 qubits and 10 cycles, from the examples of cotengra. It is not in this repository.
const SYCAMORE: &str = "circuit_n53_m10_s0_e0_pABCDCDAB.qsim";

fn check(info: &DeviceInfo, text: &str, options: PlanOptions, right: c32) -> Result<(), Failed> {
    let (device, circuit) = (Device::from_info(info)?, Circuit::parse(text)?);
    let found = circuit.amplitude(&device, &circuit.plan(&device, options)?)?;
    match (found - right).norm() <= 1e-5 * right.norm() {
        true => Ok(()),
        false => Err(format!("the amplitude is {found:e}, not {right:e}").into()),
    }
}

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let folder = std::env::var("CROSSKERN_NETWORKS");
    let folder = folder
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/networks").into());
    let text = std::fs::read_to_string(format!("{folder}/{SYCAMORE}"))
        .ok()
        .filter(|_| info.kind != DeviceKind::Software);
    let (id, is_ignored, own) = (info.id(), text.is_none(), info.clone());
    // Two roots of X flip the first qubit, `fs` moves that to the second with a factor of -i, and two more flip it back.
    let swap = "2\n0 x_1_2 0\n1 x_1_2 0\n2 fs 0 1 1.5707963267948966 0.3\n3 x_1_2 1\n4 x_1_2 1\n";
    let small = move || check(&own, swap, PlanOptions::new(), -c32::I);
    let right = c32::new(4.062_295_6e-9, -7.806_088e-9);
    let large = move || {
        check(
            &info,
            &text.unwrap_or_default(),
            PlanOptions::new().largest_tensor(1 << 22),
            right,
        )
    };
    [
        Trial::test(format!("{id}::circuits::a_swap"), small),
        Trial::test(format!("{id}::circuits::sycamore"), large).with_ignored_flag(is_ignored),
    ]
    .into_iter()
}
