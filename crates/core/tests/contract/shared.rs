//! The cases that all backends share.

use std::thread;

use crosskern_core::{Arg, Clock, DeviceKind, Error, Grid, Launch, Source, Window};

use super::{Case, Fixture, assert_refused, cases, whole};

pub const ALL: &[Case] = cases![
    describes_itself,
    copies_any_range_of_bytes,
    runs_a_kernel_with_defines,
    windows_start_at_their_offset,
    one_buffer_fills_two_arguments,
    launches_and_uploads_keep_their_order,
    wrong_arguments_are_refused,
    compile_errors_carry_the_log,
    lack_of_memory_leaves_the_device_usable,
    timing_covers_every_launch,
    a_gate_opens_for_a_caller_that_waits,
    replay_repeats_the_recorded_values,
    any_thread_may_call,
    handles_outlive_their_device,
];

fn ramp(length: usize) -> Vec<f32> {
    (0..length).map(|i| i as f32).collect()
}

fn describes_itself(f: &Fixture) {
    let info = f.device.info();
    println!("{info:#?}\n{:?}", f.kernel("axpy").info());
    assert!(!info.name.is_empty() && !info.driver.is_empty() && !info.identity.is_empty());
    let limits = &info.limits;
    assert!(limits.binding_bytes <= limits.buffer_bytes);
    assert!(limits.buffer_bytes <= limits.memory_bytes);
    assert!(limits.binding_alignment.is_power_of_two());
    if let Some(address) = &info.pci_address {
        let shape = address.replace(|c| matches!(c, '0'..='9' | 'a'..='f'), "0");
        assert!(shape.ends_with("0000:00:00.0"), "{address}");
    }
}

fn copies_any_range_of_bytes(f: &Fixture) {
    // Larger than a staging buffer, and no multiple of a word.
    let length = (9 << 20) + 3;
    let mut expected: Vec<_> = (0..length).map(|i| (i % 251) as u8).collect();
    // SAFETY: the first upload writes all of it.
    let buffer = unsafe { f.device.alloc(length as u64) }.unwrap();
    f.device.upload(&buffer, 0, &expected).unwrap();
    let ranges = [1..2, 3..10, 5..(5 << 20) + 2, length - 2..length];
    for (fill, range) in (252..=255).zip(ranges.clone()) {
        expected[range.clone()].fill(fill);
        let offset = range.start as u64;
        f.device.upload(&buffer, offset, &expected[range]).unwrap();
    }
    for range in ranges.into_iter().chain([0..length, 1..length]) {
        let (offset, mut found) = (range.start as u64, vec![0; range.len()]);
        f.device.download(&buffer, offset, &mut found).unwrap();
        assert!(found == expected[range.clone()], "{range:?}");
    }
}

fn runs_a_kernel_with_defines(f: &Fixture) {
    let source = Source::new(f.device.info().language, f.kernels, "axpy").define("BIAS", 5);
    for source in [source.clone(), source.unchecked()] {
        let (y, x) = (f.upload(&[1.0; 1001]), f.upload(&ramp(1001)));
        let kernel = f.device.compile(&source).unwrap();
        f.axpy(&kernel, &y, &x, 2.0).unwrap();
        let expected: Vec<_> = ramp(1001).iter().map(|x| 2.0 * x + 6.0).collect();
        assert_eq!(f.download(&y), expected);
    }
}

fn windows_start_at_their_offset(f: &Fixture) {
    let offset = f.device.info().limits.binding_alignment.max(4);
    let skip = offset as usize / 4;
    let (y, x) = (
        f.upload(&vec![0.0; skip + 8]),
        f.upload(&ramp(2 * skip + 3)),
    );
    let part = |buffer, offset| Arg::Buffer(buffer, Window { offset, bytes: 12 });
    let (a, n) = (1_f32.to_ne_bytes(), 3_u32.to_ne_bytes());
    let args = [
        part(&y, offset),
        part(&x, 2 * offset),
        Arg::Value(&a),
        Arg::Value(&n),
    ];
    f.launch(&f.kernel("axpy"), Grid::linear(1, 64), &args)
        .unwrap();
    let mut expected = vec![0.0; skip + 8];
    expected[skip..][..3].copy_from_slice(&ramp(2 * skip + 3)[2 * skip..]);
    assert_eq!(f.download(&y), expected);
}

fn one_buffer_fills_two_arguments(f: &Fixture) {
    let y = f.upload(&[2.0; 70]);
    f.axpy(&f.kernel("axpy"), &y, &y, 3.0).unwrap();
    assert_eq!(f.download(&y), [8.0; 70]);
}

fn launches_and_uploads_keep_their_order(f: &Fixture) {
    let (y, x, kernel) = (f.upload(&[0.0]), f.upload(&[1.0]), f.kernel("axpy"));
    // More launches than any backend queues at once, each with values of its own.
    for a in 1..=5000 {
        f.axpy(&kernel, &y, &x, a as f32).unwrap();
    }
    f.device.upload(&x, 0, &3_f32.to_ne_bytes()).unwrap();
    f.axpy(&kernel, &y, &x, 1.0).unwrap();
    assert_eq!(f.download(&y), [5000.0 * 5001.0 / 2.0 + 3.0]);
}

pub fn wrong_arguments_are_refused(f: &Fixture) {
    let (buffer, kernel) = (f.upload(&[1.0; 64]), f.kernel("axpy"));
    let (y, grid, count) = (whole(&buffer), Grid::linear(1, 64), 64_u32.to_ne_bytes());
    let (one, wide) = (1_f32.to_ne_bytes(), Arg::Value(&[0; 8]));
    let (a, n) = (Arg::Value(&one), Arg::Value(&count));
    let right = || Launch::new(&kernel, grid, [y, y, a, n]);
    let wrong: [&[Arg<'_>]; 6] = [
        &[],
        &[y, y, a],
        &[y, y, a, n, n],
        &[y, y, y, n],
        &[y, wide, a, n],
        &[y, y, wide, n],
    ];
    for args in wrong {
        let list = [right(), Launch::new(&kernel, grid, args.iter().copied())];
        // SAFETY: the first launch is sound, and the second is refused.
        let mut launch = || unsafe { f.device.launch(&list) };
        for error in [
            launch().unwrap_err(),
            f.device.record(&mut launch).unwrap_err(),
        ] {
            assert!(matches!(error, Error::Invalid { .. }), "{error}");
            assert!(error.to_string().contains("axpy"), "{error}");
        }
    }
    let too_wide = f.launch(&kernel, Grid::linear(1, 128), &[y, y, a, n]);
    assert_refused(too_wide, "axpy");
    // No part of a refused list has run, and the device still works.
    f.axpy(&kernel, &buffer, &buffer, 1.0).unwrap();
    assert_eq!(f.download(&buffer), [2.0; 64]);
}

fn compile_errors_carry_the_log(f: &Fixture) {
    let code = f.kernels.replace("x[i]", "undeclared[i]");
    let broken = Source::new(f.device.info().language, code, "axpy").define("BIAS", 0);
    let error = f.device.compile(&broken.with_label("mine")).unwrap_err();
    let Error::Compile { kernel, log, .. } = error else {
        panic!("{error}");
    };
    assert!(kernel == "mine" && log.contains("undeclared"), "{log}");
    let missing = f.device.compile(&f.source("absent"));
    assert_refused(missing, "no kernel is called `absent`");
    one_buffer_fills_two_arguments(f);
}

fn lack_of_memory_leaves_the_device_usable(f: &Fixture) {
    let info = f.device.info();
    // Where memory is the host's, the budget must refuse before the system does.
    let budget = match info.kind {
        DeviceKind::DiscreteGpu => info.limits.memory_bytes,
        _ => 64 << 20,
    };
    f.device.set_memory_budget(budget);
    let (mut held, bytes) = (
        Vec::new(),
        info.limits.buffer_bytes.min(budget / 8) / 16 * 16,
    );
    let error = loop {
        // SAFETY: the buffers are never read.
        match unsafe { f.device.alloc(bytes) } {
            Ok(buffer) => held.push(buffer),
            Err(error) => break error,
        }
    };
    assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
    drop(held);
    one_buffer_fills_two_arguments(f);
}

fn timing_covers_every_launch(f: &Fixture) {
    let groups = if f.device.info().kind.is_gpu() {
        8192
    } else {
        8
    };
    let (y, kernel) = (
        f.upload(&vec![0.0; 64 * groups as usize]),
        f.kernel("churn"),
    );
    let steps = 20_000_u32.to_ne_bytes();
    let args = [whole(&y), Arg::Value(&steps)];
    let mut enqueue =
        || (0..8).try_for_each(|_| f.launch(&kernel, Grid::linear(groups, 64), &args));
    for gate in [false, true] {
        // A busy host stretches single wall times. A timer that misses launches is short every time.
        let covers = (0..20).any(|_| {
            let timing = f.device.timed(gate, &mut enqueue).unwrap();
            println!("gate {gate}: {timing:?}");
            timing.clock == Clock::Device && timing.elapsed > timing.wall / 2
        });
        assert!(covers, "gate {gate}");
    }
}

fn a_gate_opens_for_a_caller_that_waits(f: &Fixture) {
    let (y, kernel) = (f.upload(&[1.0]), f.kernel("axpy"));
    let mut waiting = || {
        f.axpy(&kernel, &y, &y, 1.0)?;
        assert_eq!(f.download(&y), [2.0]);
        Ok(())
    };
    f.device.timed(true, &mut waiting).unwrap();
    let mut failing = || f.launch(&kernel, Grid::linear(1, 64), &[]);
    assert_refused(f.device.timed(true, &mut failing), "axpy");
    f.device.timed(true, &mut || Ok(())).unwrap();
    f.device
        .timed(true, &mut || f.axpy(&kernel, &y, &y, 1.0))
        .unwrap();
    assert_eq!(f.download(&y), [4.0]);
}

fn replay_repeats_the_recorded_values(f: &Fixture) {
    let (y, x, kernel) = (
        f.upload(&[0.0; 100]),
        f.upload(&[1.0; 100]),
        f.kernel("axpy"),
    );
    // The result depends on the order: y becomes 3, whatever it was.
    let reset = f.device.record(&mut || {
        f.axpy(&kernel, &y, &y, -1.0)?;
        f.axpy(&kernel, &y, &x, 3.0)
    });
    let add = f.device.record(&mut || f.axpy(&kernel, &y, &x, 2.0));
    let (reset, add) = (reset.unwrap(), add.unwrap());
    drop((x, kernel));
    assert_eq!(f.download(&y), [0.0; 100]);
    f.device.replay(&reset, 2).unwrap();
    f.device
        .timed(true, &mut || f.device.replay(&add, 5))
        .unwrap();
    f.device.replay(&add, 995).unwrap();
    drop((reset, add));
    assert_eq!(f.download(&y), [2003.0; 100]);
}

fn any_thread_may_call(f: &Fixture) {
    let (total, kernel) = (f.upload(&[0.0; 65]), f.kernel("axpy"));
    let work = || {
        for _ in 0..20 {
            let x = f.upload(&[1.0; 65]);
            f.axpy(&kernel, &x, &x, 1.0).unwrap();
            f.device
                .timed(true, &mut || f.axpy(&kernel, &total, &x, 1.0))
                .unwrap();
            assert_eq!(f.download(&x), [2.0; 65]);
        }
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(work);
        }
    });
    assert_eq!(f.download(&total), [120.0; 65]);
}

fn handles_outlive_their_device(f: &Fixture) {
    let other = f.reopen();
    let (y, kernel) = (other.upload(&[1.0; 4096]), other.kernel("axpy"));
    let recording = other
        .device
        .record(&mut || other.axpy(&kernel, &y, &y, 0.0));
    let recording = recording.unwrap();
    other.device.replay(&recording, 100).unwrap();
    drop(other);
    thread::spawn(move || drop((y, kernel, recording)))
        .join()
        .unwrap();
    one_buffer_fills_two_arguments(f);
}
