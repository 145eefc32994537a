//! Recordings, calls from several threads, and a user's own kernel.

use std::thread;

use crosskern_core::{Arg, Grid, Language, Launch, Source, Workgroup};

use super::session::{Check, MATMUL, SEED, Session, Stop, each};
use crate::Verifier;

pub(super) fn replay(s: &Session<'_>) -> Check {
    let device = s.device;
    // The long sum has temporaries, which the recording must keep while others are allocated.
    each([[131, 97, 67], [35, 37, 20_011]], |shape| {
        let problem = s.matmul(shape).scaled(2.0, 1.0);
        let mut verifier = Verifier::new(device, &problem, SEED)?;
        let job = MATMUL(verifier.operands(), &s.planner)?;
        let recording = device.record(&mut || device.run(&job))?;
        s.verify(&problem, MATMUL)?;
        let verdict = verifier.verify(&mut || device.replay(&recording, 1));
        let failed = |failure| Stop::Failed(format!("replay of {problem}: {failure}"));
        verdict.map(drop).map_err(failed)
    })?;

    let (x, y) = (
        s.array(&[1001], |at| at as f64)?,
        s.array(&[1001], |_| 1.0)?,
    );
    let recording = device.record(&mut || {
        device.run(&s.planner.saxpy(1.0, &x, &y)?)?;
        device.run(&s.planner.saxpy(1.0, &y, &x)?)
    })?;
    // Its buffer would go to the next array of this size, if the recording did not hold it.
    drop(x);
    let other = s.array(&[1001], |_| -1.0)?;
    device.replay(&recording, 0)?;
    s.expect("before any replay", &y, |_| 1.0)?;
    device.replay(&recording, 5)?;
    // The two updates step through the Fibonacci numbers.
    s.expect("after five replays", &y, |at| 55.0 * at as f64 + 34.0)?;
    s.expect("an array that was not recorded", &other, |_| -1.0)
}

pub(super) fn threads(s: &Session<'_>) -> Check {
    let work = |thread: usize| {
        let shapes = (0..6).map(|round| [35 + 2 * round, 37 + 2 * thread, 1031]);
        s.verify_all(shapes.map(|shape| s.matmul(shape)), MATMUL)
    };
    thread::scope(|scope| {
        let threads = [0, 1, 2].map(|thread| scope.spawn(move || work(thread)));
        each(threads, |thread| {
            let joined = thread.join();
            joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Elements per workgroup of the user's kernel.
const WORKGROUP: u32 = 64;

fn native_saxpy(group: &Workgroup<'_>) {
    let (x, y) = (group.buffer::<f32>(0), group.buffer::<f32>(1));
    let (alpha, n) = (group.value::<f32>(2), group.value::<u32>(3));
    let first = group.id()[0] * WORKGROUP;
    for index in (first..n.min(first + WORKGROUP)).map(|index| index as usize) {
        // SAFETY: both windows hold `n` elements, and no other workgroup has this index.
        unsafe { *y.cast::<f32>().add(index) += alpha * *x.cast::<f32>().add(index) };
    }
}

pub(super) fn user_kernel(s: &Session<'_>) -> Check {
    const N: u32 = 1001;
    let language = s.info().language;
    let text = |code| Source::new(language, code, "saxpy").define("WORKGROUP", WORKGROUP);
    let (source, items) = match language {
        Language::CudaC => (text(include_str!("kernels/saxpy.cu")), WORKGROUP),
        Language::OpenClC => (text(include_str!("kernels/saxpy.cl")), WORKGROUP),
        Language::Wgsl => (text(include_str!("kernels/saxpy.wgsl")), WORKGROUP),
        Language::Rust => (Source::rust("saxpy", native_saxpy), 1),
        other => return Err(Stop::Skipped(format!("there is no kernel in {other}"))),
    };
    let kernel = s.device.compile(&source)?;
    let mut verifier = Verifier::new(s.device, &s.saxpy(N as usize), SEED)?;
    let operands = verifier.operands().clone();
    let (alpha, n) = (s.dtype.scalar(operands.alpha), N.to_ne_bytes());
    let arrays = [&operands.inputs[0], &operands.output];
    let windows = arrays.map(|array| Arg::Buffer(array.buffer(), array.window()));
    let args = windows
        .into_iter()
        .chain([alpha.as_bytes(), &n].map(Arg::Value));
    let launches = [Launch::new(
        &kernel,
        Grid::linear(N.div_ceil(WORKGROUP), items),
        args,
    )];
    // SAFETY: the kernel takes these arguments, and each index below `N` has one work item.
    verifier.verify(&mut || unsafe { s.device.launch(&launches) })?;
    Ok(())
}
