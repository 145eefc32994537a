//! Subtly wrong kernels get their cause, and unusual right ones pass, on every OpenCL device.

use crosskern::check::{Cause, Cause::*, Check, Findings};
use crosskern::{Device, DeviceInfo, Language};
use libtest_mimic::{Failed, Trial};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/per_device/verdicts.cl");

/// A name, a kernel of the file with its `way`, further keys of its description, the cause if it is
/// wrong, and words of the text.
pub type Case = (
    &'static str,
    (&'static str, u32),
    &'static str,
    Option<Cause>,
    &'static str,
);

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("kahan_sums", ("mm", 1), "", None, "RIGHT"),
    ("skipped_zero_factors", ("mm", 2), "", None, "RIGHT"),
    ("atomics_over_zeros", ("mm", 3), "cleared = true", None, "RIGHT"),
    ("atomics_over_anything", ("mm", 3), "", Some(NotCleared), "say --cleared"),
    ("half_factors", ("mm", 4), "", Some(LoweredPrecision), "11 of the 24"),
    ("half_factors_within_a_tolerance", ("mm", 4), "tolerance = 1e-2", None, "range of f16"),
    ("half_factors_beyond_a_tolerance", ("mm", 4), "tolerance = 1e-5", Some(LoweredPrecision), ""),
    ("dropped_nan_under_a_tolerance", ("mm", 11), "tolerance = 1e-2", Some(NonFinite), ""),
    ("dropped_tiny_factors", ("mm", 5), "", Some(Range), "tiny numbers"),
    ("dropped_infinities", ("mm", 6), "", Some(NonFinite), "from b"),
    ("a_zero_that_ends_the_sum", ("mm", 7), "", Some(Zeros), "mostly zero"),
    ("an_output_that_looks_finished", ("mm", 8), "", Some(EarlierRuns), "ordinary numbers"),
    ("an_output_that_is_finished", ("mm", 9), "", Some(EarlierRuns), "its own result"),
    ("clamped_sums", ("mm", 10), "", Some(Range), "large numbers"),
    ("dropped_nan", ("mm", 11), "", Some(NonFinite), "not NaN"),
    ("a_result_that_is_kept", ("mm", 12), "", Some(EarlierRuns), "one element of each changed"),
    ("an_output_that_is_nearly_finished", ("mm", 13), "", Some(EarlierRuns), "nearly its result"),
    ("the_sign_of_an_infinity", ("mm", 14), "", Some(NonFinite), "inf, not"),
    ("one_remainder", ("mm", 15), "", Some(TermsMissing), "failing size: n=10"),
    ("a_transposed_result", ("mm", 16), "", Some(Transposed), "say --layout c=col"),
    ("a_plain_beta", ("gemm", 0), "", None, "RIGHT"),
    ("an_unread_output_at_beta_zero", ("gemm", 1), "", None, "RIGHT"),
    ("a_path_for_beta_one", ("gemm", 2), "", Some(Factors), "beta = 1,"),
    ("a_path_for_alpha_zero", ("gemm", 3), "", Some(Factors), "alpha = 0 "),
    ("the_sign_of_beta", ("gemm", 4), "", Some(Factors), "beta = -1,"),
    ("a_rounded_alpha", ("gemm", 5), "", Some(Factors), "alpha = 0.70710677"),
    ("a_path_for_beta_half", ("gemm", 7), "", Some(Factors), "beta = 0.5,"),
    ("a_tiny_alpha", ("gemm", 6), "", Some(Factors), "e-19"),
    ("a_launch_with_swapped_axes", ("oblong", 0), "", Some(Unwritten), "swapped: --groups 'cdiv(n,16),cdiv(m,16)'"),
    ("f16_into_f32", ("halves", 0), "", None, "matmul/f16"),
    ("sums_in_f16", ("halves", 1), "", Some(LoweredPrecision), ""),
    ("bf16_as_bits", ("bits", 0), "type = 'bf16'", None, "matmul/bf16"),
    ("bf16_cut_off", ("bits", 1), "type = 'bf16'", Some(LoweredPrecision), ""),
    ("saxpy_into_a_third_array", ("axpy", 0), "", None, "RIGHT"),
    ("saxpy_that_skips_a_tiny_alpha", ("axpy", 3), "", Some(Factors), "e-19"),
    ("saxpy_that_drops_the_smaller_part", ("axpy", 4), "", Some(Factors), "2^17 times the product"),
    ("saxpy_that_ignores_y", ("axpy", 1), "", Some(NotCleared), "y is not added"),
    ("saxpy_that_changes_y", ("axpy", 2), "", Some(InputsChanged), "y is overwritten"),
];

fn judge(info: &DeviceInfo, case: &Case) -> Result<(), Failed> {
    let &(_, (kernel, way), keys, ..) = case;
    let square = "as = 'matmul'\ngroups = 'cdiv(n,8),cdiv(n,8)'\nlocal = '8,8'";
    let (launch, arguments) = match kernel {
        "axpy" => (
            "as = 'saxpy'\ngroups = 'cdiv(n,8)'\nlocal = 8",
            "n,alpha,x,y,out",
        ),
        "oblong" => (
            "as = 'matmul'\ngroups = 'cdiv(m,16),cdiv(n,16)'\nlocal = '16,16'",
            "m,n,k,a,b,c",
        ),
        "gemm" => (square, "n,alpha,a,b,beta,c"),
        _ => (square, "n,a,b,c"),
    };
    let toml = tempfile::NamedTempFile::new()?;
    let own = format!("kernel = '{kernel}'\nargs = '{arguments},{way}'\nsize = 24");
    std::fs::write(&toml, format!("file = '{FILE}'\n{launch}\n{own}\n{keys}"))?;
    let check = Check::from_file(&toml)?.verify_only(true);
    // SAFETY: in every way, the kernels end and stay inside their arrays.
    let findings = unsafe { check.run(&Device::from_info(info)?) }?;
    expect(&findings, case);
    Ok(())
}

/// Holds `findings` to the cause and the words of `case`.
pub fn expect(findings: &Findings, &(.., cause, words): &Case) {
    let text = findings.to_string();
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(
        findings.cause() == cause && text.contains(words),
        "{findings}"
    );
    let has_swapped_axes = words.contains("swapped");
    assert!(
        !(has_swapped_axes && text.contains("multiple-of")),
        "{findings}"
    );
}

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let is_opencl = info.language == Language::OpenClC;
    CASES.iter().filter(move |_| is_opencl).map(move |case| {
        let (name, info) = (format!("{}::verdicts::{}", info.id(), case.0), info.clone());
        Trial::test(name, move || judge(&info, case))
    })
}
