//! Checking and tuning a user's kernel from Rust, on every OpenCL device.

use crosskern::check::{Cause, Check, CheckError, Findings};
use crosskern::{Device, DeviceInfo, Language};
use libtest_mimic::{Failed, Trial};

/// A square matmul. The values of `WAY` other than 0 plant faults.
const MATMUL: &str = "
#ifndef WAY
#define WAY 0
#endif
__kernel void mm(int n, __global const float *a, __global const float *b, __global float *c) {
    int col = get_global_id(0), row = get_global_id(1);
    if (row >= n || col >= n) return;
    if ((WAY == 1 && row % 2 == 0) || (WAY == 2 && row % 2 == 1)) return;
#if WAY == 3
#error no such way
#endif
    int terms = WAY == 4 ? n / 8 * 8 : n;
    float sum = 0;
    for (int k = 0; k < terms; k++) sum += a[row * n + k] * b[k * n + col];
    c[row * n + col] = sum;
}";

fn check(dev: &Device, change: fn(Check) -> Check) -> Result<Findings, CheckError> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mm.cl");
    std::fs::write(&file, MATMUL).unwrap();
    let check = Check::new(file).operation("matmul").args("n,a,b,c");
    let check = check.groups("(n+7)/8,(n+7)/8").local("8,8").size("64");
    // The probes of the ceilings, and the buffer that flushes the caches, are a share of this.
    dev.set_memory_budget(96 << 20);
    // SAFETY: in every way, the kernel ends and stays inside its arrays.
    unsafe { change(check).run(dev) }
}

/// The line of the text that tells of the candidate `tuning`.
fn line_of(findings: &Findings, tuning: &str) -> String {
    let text = findings.to_string();
    let line = text.lines().find(|it| it.trim_start().starts_with(tuning));
    line.unwrap_or_else(|| panic!("{text}")).into()
}

fn only_a_right_candidate_wins(dev: &Device) -> Result<(), Failed> {
    let findings = check(dev, |it| it.tune("WAY=0,1,2,3,5").constraint("WAY<5"))?;
    assert_eq!(findings.tuned("WAY"), Some(0), "{findings}");
    assert!(findings.median().is_some() && findings.limit().is_some());
    // Together these two write the whole output.
    assert!(line_of(&findings, "WAY=1").contains("wrong"));
    assert!(line_of(&findings, "WAY=2").contains("wrong"));
    assert!(line_of(&findings, "WAY=3").contains("does not compile"));
    let text = findings.to_string();
    let first = text.lines().next().unwrap();
    assert!(first.ends_with("races were not looked for") && findings.races_not_checked().is_some());
    for part in [
        "n from 1 to ",
        "RIGHT",
        "of the measured peak",
        "your kernel",
        "1 ruled out",
        "-D WAY=0",
    ] {
        assert!(text.contains(part), "{text}");
    }
    Ok(())
}

fn a_winner_that_fails_at_other_sizes_gets_no_speed(dev: &Device) -> Result<(), Failed> {
    let findings = check(dev, |it| it.tune("WAY=3,4"))?;
    assert!(!findings.is_right(), "{findings}");
    assert_eq!((findings.median(), findings.tuned("WAY")), (None, None));
    assert!(line_of(&findings, "WAY=4").contains("wrong: at n="));
    Ok(())
}

fn a_wrong_kernel_gets_a_cause(dev: &Device) -> Result<(), Failed> {
    let findings = check(dev, |it| it.define("WAY=1"))?;
    assert_eq!(findings.cause(), Some(Cause::Unwritten), "{findings}");
    assert!(findings.median().is_none() && !findings.to_string().contains("FLOP/s"));
    Ok(())
}

fn a_complex_kernel_is_held_to_its_conjugate(dev: &Device) -> Result<(), Failed> {
    let file = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../check/tests/binding/complex.cl"
    );
    let check = Check::new(file)
        .kernel("gemm")
        .operation("matmul")
        .dtype("c32");
    let check = check
        .args("n,alpha,a,b,beta,c,0")
        .layout("b=conj")
        .size("8");
    // SAFETY: the kernel ends and stays inside its arrays.
    let findings = unsafe { check.groups("cdiv(n,8),cdiv(n,8)").local("8,8").run(dev) }?;
    assert_eq!(findings.cause(), Some(Cause::Conjugate), "{findings}");
    Ok(())
}

fn a_search_that_can_find_nothing_is_refused(dev: &Device) -> Result<(), Failed> {
    let refusal = |change| check(dev, change).unwrap_err().to_string();
    assert!(refusal(|it| it.tune("WYA=0,1")).contains("spelling"));
    assert!(refusal(|it| it.tune("WAY=0,1").constraint("WAY>1")).contains("rule out all 2"));
    assert!(refusal(|it| it.tune("WAY=3")).contains("no such way"));
    Ok(())
}

macro_rules! named {
    ($($case:ident),*) => { [$((stringify!($case), $case as fn(&Device) -> Result<(), Failed>)),*] };
}

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let cases = named![
        only_a_right_candidate_wins,
        a_winner_that_fails_at_other_sizes_gets_no_speed,
        a_wrong_kernel_gets_a_cause,
        a_complex_kernel_is_held_to_its_conjugate,
        a_search_that_can_find_nothing_is_refused
    ];
    let is_opencl = info.language == Language::OpenClC;
    let cases = cases.into_iter().filter(move |_| is_opencl);
    cases.map(move |(name, case)| {
        let (name, info) = (format!("{}::{name}", info.id()), info.clone());
        Trial::test(name, move || case(&Device::from_info(&info)?))
    })
}
