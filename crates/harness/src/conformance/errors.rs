//! Bad input gets an error that names its cause, and the device stays usable.

use crosskern_core::{DType, Language, Source};
use crosskern_ops::{Array, Layout};

use super::session::{Check, Session, ensure};

pub(super) fn shapes(s: &Session<'_>) -> Check {
    let ones = |shape: &[usize]| s.array(shape, |_| 1.0);
    let (a, b, c) = (ones(&[2, 3])?, ones(&[4, 5])?, ones(&[2, 5])?);
    let matmul = |a, b| s.planner.matmul(1.0, a, b, 0.0, &c);
    s.expect_refusal(matmul(&a, &b), &["matmul", "[2, 3]", "[4, 5]"])?;
    let fitting = ones(&[3, 6])?;
    s.expect_refusal(matmul(&a, &fitting), &["[2, 6]", "[2, 5]"])?;
    let (two, three) = (ones(&[2, 2, 3])?, ones(&[3, 3, 5])?);
    s.expect_refusal(matmul(&two, &three), &["batch sizes 2 and 3"])?;
    s.expect_refusal(s.planner.saxpy(1.0, &a, &c), &["saxpy", "[2, 3]", "[2, 5]"])?;
    let short = Array::upload(s.device, &[1.0_f32; 5], &[2, 3]);
    s.expect_refusal(short, &["6 elements", "has 5"])?;
    s.expect_refusal(a.view(Layout::contiguous(&[7])?), &["7 elements", "of 6"])?;
    s.expect("the output of refused calls", &c, |_| 1.0)
}

pub(super) fn overlap(s: &Session<'_>) -> Check {
    let (a, b) = (s.array(&[4, 4], |_| 1.0)?, s.array(&[4, 4], |_| 2.0)?);
    s.expect_refusal(
        s.planner.matmul(1.0, &a, &b, 0.0, &a),
        &["overlaps an input"],
    )?;
    s.expect_refusal(s.planner.copy(&a.transpose(), &a), &["overlaps an input"])?;
    let repeated = a.view(Layout::strided(&[4, 4], &[0, 1], 0)?)?;
    s.expect_refusal(s.planner.copy(&b, &repeated), &["overlaps itself"])
}

pub(super) fn another_device(s: &Session<'_>) -> Check {
    let with_other = |other: &Session<'_>| {
        let (ours, theirs) = (s.array(&[9], |_| 1.0)?, other.array(&[9], |_| 2.0)?);
        let parts = ["tensor", "cannot be used on", &s.info().id()];
        for (x, y) in [(&ours, &theirs), (&theirs, &ours)] {
            s.expect_refusal(s.device.run(&s.planner.saxpy(1.0, x, y)?), &parts)?;
        }
        s.expect_refusal(theirs.to_vec::<f32>(s.device, &s.planner), &parts)?;
        let recording = other.device.record(&mut || Ok(()))?;
        s.expect_refusal(s.device.replay(&recording, 1), &["recording"])?;
        other.expect("the other device's array", &theirs, |_| 2.0)
    };
    s.reopened(|_| (), with_other)
}

pub(super) fn too_large(s: &Session<'_>) -> Check {
    // SAFETY: no array is read.
    let allocate = |shape: &[usize]| unsafe { Array::uninit(s.device, s.dtype, shape) };
    s.expect_refusal(allocate(&[usize::MAX / 2, 3]), &["overflows"])?;
    let beyond = s.info().limits.memory_bytes as usize + 1;
    let bytes = (beyond * s.dtype.size()).to_string();
    s.expect_refusal(allocate(&[beyond]), &[&s.info().id(), &bytes])?;

    // Repeated elements take no memory, so only the number of terms is too large.
    let (one, total) = (s.array(&[1], |_| 1.0)?, s.array(&[], |_| 0.0)?);
    let long = one.view(one.layout().broadcast_to(&[1 << (usize::BITS * 5 / 8)])?)?;
    let inputs = [(&long, &[0][..]), (&long, &[1])];
    let terms = s.planner.contract("sum", 1.0, &inputs, 0.0, (&total, &[]));
    s.expect_refusal(terms, &["overflows"])?;

    let usage = s.device.memory();
    s.device.set_memory_budget(usage.in_use + 1_000_000);
    let over_budget = allocate(&[300_000]);
    s.device.set_memory_budget(usage.budget);
    s.expect_refusal(over_budget, &["out of memory", "1200000", "1000000"])
}

pub(super) fn compile(s: &Session<'_>) -> Check {
    let language = s.info().language;
    let foreign = if s.is_native() {
        Language::CudaC
    } else {
        Language::Rust
    };
    let refusal = s.device.compile(&Source::new(foreign, "", "broken"));
    s.expect_refusal(refusal, &[&foreign.to_string(), &language.to_string()])?;
    let code = match language {
        Language::CudaC => {
            r#"extern "C" __global__ void broken(float* y) { *y = undeclared_name; }"#
        }
        Language::OpenClC => "__kernel void broken(__global float* y) { *y = undeclared_name; }",
        Language::Wgsl => "@compute @workgroup_size(1) fn broken() { _ = undeclared_name; }",
        _ => return Ok(()),
    };
    let source = Source::new(language, code, "broken").with_label("mine");
    let parts = ["mine does not compile", "undeclared_name"];
    s.expect_refusal(s.device.compile(&source), &parts)
}

pub(super) fn unsupported_type(s: &Session<'_>) -> Check {
    s.reopened(
        |info| info.has_f64 = false,
        |s| {
            let listed = s.planner.candidates(DType::F64);
            ensure!(listed.is_empty(), "f64 still has the candidates {listed:?}");
            let upload = Array::upload(s.device, &[1.0_f64], &[1]);
            s.expect_refusal(upload, &[&s.info().id(), "f64 is unsupported"])
        },
    )
}
