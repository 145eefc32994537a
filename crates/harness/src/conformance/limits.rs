//! Caps that a caller sets, devices with lower limits, and sizes beyond 32 bits.

use std::time::Duration;

use crosskern_core::{DeviceInfo, Error};
use crosskern_ops::Array;

use super::generations::without_wgmma;
use super::problems::View::{Offset, Reversed, Transposed};
use super::session::{CONTRACT, Check, Session, Stop, each, ensure};
use crate::rig::random;
use crate::{Pass, Problem};

pub(super) fn workspace(s: &Session<'_>) -> Check {
    each([0, 4096, 1 << 20], |cap| {
        let s = s.with(|settings| settings.workspace_bytes = cap)?;
        let problems = [
            s.matmul([35, 37, 20_011]).scaled(2.0, -1.0),
            s.matmul([259, 261, 263]),
            // Without a workspace, a sum this long is more than some drivers let one loop do.
            s.matmul([3, 5, 300_007]),
            s.problem("a->", &[1_000_003]),
        ];
        s.verify_all(problems, CONTRACT)
    })
}

/// One of each kind of work, large enough to meet lowered limits.
fn assorted(s: &Session<'_>) -> [Problem; 8] {
    [
        s.saxpy(100_003),
        s.saxpy(100_003).viewed([Reversed, Offset(1)]),
        s.problem("ab->ba", &[259, 261]),
        s.problem("a->", &[300_007]),
        s.matmul([515, 517, 259]).scaled(2.0, -1.0),
        s.matmul([259, 261, 131]).viewed([Transposed, Transposed]),
        s.matmul([35, 37, 20_011]),
        s.problem("dac,dcb->dab", &[35, 37, 33, 67]),
    ]
}

/// OpenCL 1.2 hardware, or a processor with small caches.
pub(super) fn older_device(s: &Session<'_>) -> Check {
    s.reopened(
        |info| {
            info.limits.local_bytes = 32 << 10;
            info.limits.workgroup_size = 256;
            info.limits.workgroup_axes = [256; 3];
            info.unit_cache_bytes = info.unit_cache_bytes.map(|_| 64 << 10);
            info.cache_bytes = info.cache_bytes.map(|_| 256 << 10);
        },
        |s| s.verify_all(assorted(s), CONTRACT),
    )
}

/// The tiles that only a device with few registers is offered.
pub(super) fn few_registers(s: &Session<'_>) -> Check {
    if s.is_native() {
        return Err(Stop::Skipped("a Rust kernel has no tiles of a GPU".into()));
    }
    let usual = s.planner.candidates(s.dtype);
    s.reopened(
        |info| info.capabilities.registers = 104,
        |s| {
            let mut lean = s.planner.candidates(s.dtype);
            lean.retain(|name| !usual.contains(name));
            each(lean, |name| {
                let s = s.with(|settings| settings.candidate = Some(name))?;
                let ragged = s.matmul([131, 133, 67]).viewed([Transposed, Offset(1)]);
                s.verify_all([s.matmul([132, 136, 68]), ragged], CONTRACT)
            })
        },
    )
}

pub(super) fn small_bindings(s: &Session<'_>) -> Check {
    if s.is_native() {
        return Err(Stop::Skipped(
            "a Rust kernel reaches all of a buffer".into(),
        ));
    }
    s.reopened(
        |info| info.limits.binding_bytes = 128 << 10,
        |s| s.verify_all(assorted(s), CONTRACT),
    )
}

pub(super) fn small_grids(s: &Session<'_>) -> Check {
    s.reopened(
        |info| info.limits.groups = [5, 3, 2],
        |s| s.verify_all(assorted(s), CONTRACT),
    )
}

/// A watchdog that no launch can satisfy, so that each is cut as far as it can be.
fn impatient(info: &mut DeviceInfo) {
    info.limits.watchdog = Some(Duration::from_nanos(8));
}

/// Each kernel gives the same bits in ranges of its workgroups as in one launch.
pub(super) fn watchdog(s: &Session<'_>) -> Check {
    if s.is_native() {
        return Err(Stop::Skipped("no watchdog ends a Rust kernel".into()));
    }
    // Enough workgroups for several rounds of the units.
    let side = 64
        * (4 * s.info().compute_units.unwrap_or(1) as usize)
            .isqrt()
            .max(4);
    let problems = [
        s.matmul([2 * side + 3, 2 * side + 5, 515])
            .scaled(2.0, -1.0),
        s.saxpy(4 * side * side + 3),
        s.problem("ab->ba", &[side + 3, 2 * side + 5]),
        s.problem("ab->a", &[side * side / 4 + 1, 67]),
    ];
    s.reopened(impatient, |cut| {
        each(&problems, |problem| {
            let run = |s: &Session<'_>| -> Check<_> {
                let mut verifier = s.verifier(problem)?;
                let job = verifier.operands().job(&s.planner)?;
                verifier.check(Pass::Reals, &mut || s.device.run(&job))?;
                let values: Vec<_> = s.values(&verifier.operands().output)?.collect();
                Ok((job, values))
            };
            // Hopper's own kernels are not cut, and so are not chosen.
            let (whole, right) = run(&without_wgmma(s)?)?;
            let (parts, found) = run(cut)?;
            let [whole, parts] = [whole, parts].map(|job| job.plan().steps.len());
            ensure!(parts > whole, "{problem} is not cut");
            ensure!(
                found == right,
                "{problem} has other bits in {parts} launches"
            );
            Ok(())
        })
    })
}

/// Sums that are too long for one workgroup are cut too, and replays launch every part.
pub(super) fn watchdog_cuts_sums(s: &Session<'_>) -> Check {
    if s.is_native() {
        return Err(Stop::Skipped("no watchdog ends a Rust kernel".into()));
    }
    s.reopened(impatient, |s| {
        s.verify_all(
            [s.matmul([35, 37, 5003]), s.problem("a->", &[20_011])],
            CONTRACT,
        )?;
        super::queue::replay(s)?;
        super::queue::user_kernel(s)
    })
}

/// A 16-bit sum is rounded once, whichever limit cuts it, and in a small workspace too.
pub(super) fn cut_sums(s: &Session<'_>) -> Check {
    if s.is_native() {
        return Err(Stop::Skipped("no limit cuts a Rust kernel's sum".into()));
    }
    let limits: [fn(&mut DeviceInfo); 2] = [impatient, |info| info.limits.binding_bytes = 64 << 10];
    each(limits, |lower| {
        s.reopened(lower, |s| {
            let problems = [
                s.matmul([35, 37, 9001]).scaled(2.0, -1.0),
                // With the small bindings, these outputs pass through the totals in several parts.
                s.matmul([131, 133, 1100])
                    .viewed([Offset(1), Offset(1), Transposed]),
                s.problem("a,a->", &[100_003]),
            ];
            s.verify_all(problems.clone(), CONTRACT)?;
            let s = s.with(|settings| settings.workspace_bytes = 32 << 10)?;
            s.verify_all(problems, CONTRACT)
        })
    })
}

/// A product of 2^31 + 2^16 elements is written, updated and read. The host sees only some rows,
/// and the sums of the columns, which any unwritten element would spoil.
pub(super) fn over_2_31_elements(s: &Session<'_>) -> Check {
    let (m, n, k) = (32_769, 65_536, 16);
    let (info, bytes) = (s.info(), (m * n * s.dtype.size()) as u64);
    // SAFETY: nothing reads it before the fill.
    let allocate = || unsafe { Array::uninit(s.device, s.dtype, &[m, n]) };
    let most = info.limits.buffer_bytes.min(s.device.memory().budget);
    if bytes > most {
        let refusal = allocate();
        let max = match refusal {
            Err(Error::OutOfMemory { available, .. }) => available,
            Err(Error::Limit { max, .. }) => max,
            _ => most,
        };
        return s.expect_refusal(refusal, &[&bytes.to_string(), &max.to_string()]);
    }
    if s.is_software() || 2 * bytes > s.device.memory().budget {
        let why = "it needs a real device with 16 GiB of memory";
        return Err(Stop::Skipped(why.into()));
    }

    let small = |seed| move |at: usize| (random(seed, at as u64) % 5) as f64 - 2.0;
    let (of_a, of_b, of_x) = (small(1), small(2), small(3));
    let (a, b) = (s.array(&[m, k], of_a)?, s.array(&[k, n], of_b)?);
    let (x, c) = (s.array(&[n], of_x)?, allocate()?);
    s.device.run(&s.planner.fill(f64::NAN, &c)?)?;
    let product = s.planner.matmul(1.0, &a, &b, 0.0, &c)?;
    s.device.run(&product)?;
    let every_row = x.view(x.layout().broadcast_to(&[m, n])?)?;
    s.device.run(&s.planner.saxpy(3.0, &every_row, &c)?)?;

    let right = |row: &[f64], rows: usize, column: usize| {
        let terms = row
            .iter()
            .enumerate()
            .map(|(i, a)| a * of_b(i * n + column));
        terms.sum::<f64>() + 3.0 * rows as f64 * of_x(column)
    };
    each([0, m / 4, m / 2 - 1, m / 2, m - 2, m - 1], |row| {
        let what = format!(
            "row {row} of {m}x{n}x{k} ({})",
            product.plan().configuration
        );
        let factors: Vec<_> = (0..k).map(|i| of_a(row * k + i)).collect();
        let row = c.view(c.layout().select(0, row)?)?;
        s.expect(&what, &row, |column| right(&factors, 1, column))
    })?;
    let sums = s.array(&[n], |_| f64::NAN)?;
    let job = (s.planner).contract("sum", 1.0, &[(&c, &[0, 1])], 0.0, (&sums, &[1]))?;
    let column_sum = |i| (0..m).map(|row| of_a(row * k + i)).sum();
    let factors: Vec<_> = (0..k).map(column_sum).collect();
    s.expect_run(&job, &sums, |column| right(&factors, m, column))
}
