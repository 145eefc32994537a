//! The backend as a program meets it: through `Device`, and under the conformance suite.

use crosskern::conformance::{self, Verdict};
use crosskern::{Device, Error, Grid, Limits, Result, Source, einsum};
use crosskern_example_backend::Serial;

fn open() -> Result<Device> {
    Device::register::<Serial>()?;
    Device::open("serial")
}

#[test]
fn passes_the_conformance_suite() -> Result<()> {
    let (mut passed, mut failures) = (0, Vec::new());
    // The other cases test the kernels, which are the CPU backend's.
    let about_backends = [
        "queue::",
        "errors::",
        "faults::",
        "saxpy::",
        "copy::",
        "matmul::primes",
    ];
    let is_full = std::env::var_os("CROSSKERN_TEST_FULL").is_some_and(|it| !it.is_empty());
    let is_due = |name: &str| is_full || about_backends.iter().any(|it| name.starts_with(it));
    for case in conformance::cases(&open()?)
        .iter()
        .filter(|it| is_due(it.name()))
    {
        match case.run() {
            Verdict::Passed => passed += 1,
            Verdict::Skipped(why) => println!("{} is skipped: {why}", case.name()),
            Verdict::Failed(what) => failures.push(format!("{}: {what}", case.name())),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(
        passed >= if is_full { 80 } else { 30 },
        "only {passed} cases apply"
    );
    Ok(())
}

#[test]
fn gets_what_it_does_not_implement() -> Result<()> {
    let dev = open()?;
    let a = dev.upload(&[1.0_f64, 2.0, 3.0, 4.0], [2, 2])?;
    let mut total = einsum("ij,jk,kl->il", &[&a, &a, &a])?;
    let step = dev.record(|| total.saxpy(-1.0, &a.matmul(&a.t())?))?;
    dev.start_trace();
    dev.time(|| step.replay(2))?;
    let launches = dev.finish_trace()?.summary().launches;
    assert_eq!(launches, 2 * step.launches() as u64);
    let host = total.read_async(dev.pinned(4)?)?.wait()?;
    assert_eq!(*host, [27.0, 32.0, 59.0, 68.0]);
    Ok(())
}

#[test]
fn a_panic_in_a_kernel_is_an_error() -> Result<()> {
    let dev = open()?;
    let kernel = dev.compile(&Source::rust("faulty", |_| panic!("on purpose")))?;
    // SAFETY: the kernel touches no memory.
    let error = unsafe { dev.launch(&kernel, Grid::linear(1, 1), &[]) }.unwrap_err();
    assert!(matches!(&error, Error::Driver { message, .. } if message.ends_with("on purpose")));
    assert_eq!(dev.full(1.0_f32, [2])?.to_vec()?, [1.0; 2]);
    Ok(())
}

#[test]
fn cases_beyond_the_default_limits_are_skipped() -> Result<()> {
    let mut info = open()?.info().clone();
    info.limits = Limits::default();
    let cases = conformance::cases(&Device::from_info(&info)?);
    for name in ["faults::beyond_one_binding", "faults::very_long_sum"] {
        let verdict = cases.iter().find(|it| it.name() == name).unwrap().run();
        let is_explained = matches!(&verdict, Verdict::Skipped(why) if why.contains("134217728"));
        assert!(is_explained, "{name} {verdict}");
    }
    Ok(())
}
