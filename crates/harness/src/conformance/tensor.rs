//! The 16-bit types and the kernels for tensor cores, on what such kernels tend to get wrong.

use crosskern_core::{DType, Error, Precision};
use crosskern_ops::TensorCores;

use super::generations::{contenders, forced, generation, has_clusters, is_clustered};
use super::problems::View::{Dense, Offset, Padded, Reversed, Stepped, Transposed};
use super::session::{Check, EINSUM, SEED, Session, Stop, compile_ahead, each, ensure};
use super::{operations, values};
use crate::{Pass, Problem, Verifier};

/// Rows are aligned in every type, no side is a multiple of a tile, and splitting operands pays.
const RAGGED: [usize; 3] = [200, 136, 1032];
/// Long enough for many turns of any pipeline, in each part of a split sum too.
const DEEP: [usize; 3] = [136, 264, 8200];
const REPEATS: usize = 8;

/// A long product on tensor cores goes in ranges of its workgroups too.
pub(super) fn watchdog(s: &Session<'_>) -> Check {
    contenders(s).and_then(|_| super::limits::watchdog(s))
}

/// Each contender with its sums split into each of these numbers of parts.
fn split_contenders<'s>(s: &Session<'s>, counts: [usize; 2]) -> Check<Vec<Session<'s>>> {
    let mut sessions = Vec::new();
    for s in contenders(s)? {
        for parts in counts {
            sessions.push(s.with(|settings| settings.splits = Some(parts))?);
        }
    }
    Ok(sessions)
}

fn verify_on_each(sessions: &[Session<'_>], problems: &[Problem]) -> Check {
    let pairs = || (sessions.iter()).flat_map(|s| problems.iter().map(move |it| (s, it)));
    compile_ahead(pairs(), EINSUM);
    each(sessions, |s| {
        (problems.iter()).try_for_each(|problem| s.verify(problem, EINSUM).map(drop))
    })
}

/// Fails if the forced candidate computes none of `problems`.
fn ensure_used(s: &Session<'_>, problems: &[Problem]) -> Check {
    let (name, mut jobs) = (forced(s), problems.iter().flat_map(|it| s.plan(it, EINSUM)));
    ensure!(
        jobs.any(|job| name.is_empty() || job.plan().uses(name)),
        "no problem makes the planner use {name}"
    );
    Ok(())
}

/// The least that turns each pipeline over, for runs under a race checker.
pub(super) fn smallest(s: &Session<'_>) -> Check {
    // The rows of the second start between TMA's units.
    let problems = [72, 138].map(|n| s.matmul([72, n, RAGGED[2]]));
    verify_on_each(&split_contenders(s, [1, 3])?, &problems)
}

pub(super) fn orientations(s: &Session<'_>) -> Check {
    let views = |bits: usize| [0, 1, 2].map(|operand| [Dense, Transposed][bits >> operand & 1]);
    let problems: Vec<_> = (0..8)
        .map(|bits| s.matmul(RAGGED).viewed(views(bits)))
        .collect();
    let sessions = contenders(s)?;
    verify_on_each(&sessions, &problems)?;
    each(&sessions, |s| ensure_used(s, &problems))
}

pub(super) fn edges(s: &Session<'_>) -> Check {
    let problems = [
        s.matmul([201, 137, 1031]),
        s.matmul([3, 265, 1027]).scaled(-1.0, 1.0),
        s.matmul([264, 8, 8]),
        s.matmul([201, 266, 72]),
        s.matmul([201, 266, 72]).scaled(2.0, -3.0),
        s.matmul([2056, 24, 4104]),
        s.matmul(RAGGED).scaled(2.0, -3.0),
        s.matmul([40, 24, 1032]).scaled(0.3, -1.7),
        s.matmul(RAGGED).viewed([Offset(1); 3]).scaled(2.0, -3.0),
        s.matmul(RAGGED).viewed([Offset(8), Padded(8), Padded(3)]),
    ];
    verify_on_each(&contenders(s)?, &problems)
}

/// Hopper's kernel reads copies of rows that start and end anywhere within 16 bytes.
pub(super) fn unaligned_rows(s: &Session<'_>) -> Check {
    let sessions = contenders(s)?;
    let is_hopper = |s: &&Session<'_>| generation(forced(s)) == TensorCores::Wgmma;
    let s = sessions.iter().find(is_hopper).unwrap_or(&sessions[0]);
    let views = [Offset(1), Padded(3), Dense];
    let plain = (1..=8).map(|rest| s.matmul([67, 64 + rest, 136 + rest]).viewed(views));
    let others = [
        s.matmul([67, 72, 5]),
        s.matmul([67, 69, 131]).viewed([Transposed, Transposed]),
        s.problem("dac,dcb->dab", &[41, 71, 133, 3])
            .broadcasting(1, 0),
        s.problem("adc,cdb->ab", &[41, 71, 16, 9])
            .viewed([Offset(1), Offset(3)]),
    ];
    let problems = Vec::from_iter(plain.chain(others));
    each(problems.chunks(1), |one| ensure_used(s, one))?;
    s.verify_all(problems, EINSUM)
}

pub(super) fn batches_and_axes(s: &Session<'_>) -> Check {
    let batched = || s.problem("dac,dcb->dab", &[72, 136, 1032, 3]);
    let problems = [
        batched().scaled(2.0, -1.0),
        batched().broadcasting(1, 0),
        s.problem("eafb,dfce->acbd", &[11, 16, 13, 8, 24, 43]),
        s.problem("adb,cd->cba", &[24, 40, 72, 1032]),
        s.problem("ab,bc,cd->ad", &[136, 264, 200, 72]),
    ];
    verify_on_each(&contenders(s)?, &problems)
}

/// Persistent kernels carry their pipeline's state from one tile into the next.
pub(super) fn many_tiles(s: &Session<'_>) -> Check {
    let mut problems = vec![s.matmul(DEEP)];
    if let Some(units) = s.info().compute_units {
        // Over two tiles of 128 by 256 for each multiprocessor.
        let rows = 128 * (units as usize).div_ceil(8) + 8;
        problems.push(s.matmul([rows, 4104, RAGGED[2]]));
    }
    verify_on_each(&contenders(s)?, &problems)
}

pub(super) fn splits(s: &Session<'_>) -> Check {
    let batched = |n| s.problem("dac,dcb->dab", &[41, n, 2056, 3]);
    let problems = [s.matmul(DEEP).scaled(2.0, -3.0), batched(71), batched(72)];
    verify_on_each(&split_contenders(s, [2, 7])?, &problems)
}

/// Hopper joins a few splits within a cluster. The contenders take its sizes in turn, whether or not those divide their warps.
pub(super) fn clusters(s: &Session<'_>) -> Check {
    let mut sessions = contenders(s)?;
    if !has_clusters(s) || s.mode().precision() == Precision::F32Split {
        return Err(Stop::Skipped("no kernel joins in clusters here".into()));
    }
    for (s, size) in sessions.iter_mut().zip([3, 4, 6, 8].into_iter().cycle()) {
        *s = s.with(|settings| settings.splits = Some(size))?;
    }
    let batched = |n| s.problem("dac,dcb->dab", &[119, n, 8200, 2]);
    let problems = [batched(45).scaled(2.0, -3.0), batched(45), batched(48)];
    let plans = sessions.iter().flat_map(|s| s.plan(&problems[0], EINSUM));
    let joined = plans.filter(|job| is_clustered(job.plan()));
    ensure!(
        2 * joined.count() >= sessions.len(),
        "most contenders use no cluster"
    );
    verify_on_each(&sessions, &problems)
}

/// `Settings::tensor_cores` keeps the planner from newer instructions.
pub(super) fn older_generations(s: &Session<'_>) -> Check {
    contenders(s)?;
    each([TensorCores::Mma, TensorCores::Off], |newest| {
        let limited = s.with(|settings| settings.tensor_cores = newest);
        if newest == TensorCores::Off && s.mode().precision() != Precision::Full {
            let is_refused = matches!(limited, Err(Error::Unsupported { .. }));
            ensure!(is_refused, "{} is offered without tensor cores", s.mode());
            return Ok(());
        }
        let s = limited?;
        let job = s.verify(&s.matmul([520, 392, 1032]), EINSUM)?;
        let used = &job.plan().configuration;
        ensure!(generation(used) <= newest, "{used} is past {newest:?}");
        Ok(())
    })
}

pub(super) fn repeats(s: &Session<'_>) -> Check {
    each(contenders(s)?, |s| {
        let mut verifier = Verifier::new(s.device, &s.matmul(DEEP), SEED)?;
        let job = verifier.operands().job(&s.planner)?;
        verifier.check(Pass::Reals, &mut || s.device.run(&job))?;
        let buffer = verifier.operands().output.buffer();
        let contents = || {
            let mut bytes = vec![0; buffer.bytes() as usize];
            s.device.download(buffer, 0, &mut bytes).map(|()| bytes)
        };
        let (first, kernel) = (contents()?, &job.plan().configuration);
        (1..=REPEATS).try_for_each(|nth| {
            s.device.run(&job)?;
            ensure!(
                contents()? == first,
                "{kernel}: repeat {nth} gives other bits"
            );
            Ok(())
        })
    })
}

/// The 16-bit types through every candidate that computes without tensor cores.
pub(super) fn plain_candidates(s: &Session<'_>) -> Check {
    let mut sessions = s.candidates()?;
    sessions.retain(|s| generation(forced(s)) == TensorCores::Off);
    if s.is_software() {
        // The two types differ only in their conversions, so here they take turns.
        let turns = sessions
            .into_iter()
            .skip(usize::from(s.dtype == DType::BF16));
        sessions = turns.step_by(2).collect();
    }
    let problems = [
        s.matmul([67, 35, 4099]).scaled(2.0, -3.0),
        s.matmul([132, 136, 72]).viewed([Transposed]),
        s.saxpy(4100),
        s.problem("ab->ba", &[67, 131]),
        s.problem("ab->b", &[1031, 67]),
    ];
    let mut pairs = Vec::new();
    for s in &sessions {
        let own = problems
            .iter()
            .filter(|it| ensure_used(s, std::slice::from_ref(it)).is_ok());
        let count = s.afford([problems.len(), 2, 1]);
        pairs.extend(own.take(count).map(|problem| (s, problem)));
    }
    ensure!(!pairs.is_empty(), "no problem reaches a candidate");
    compile_ahead(pairs.iter().copied(), EINSUM);
    each(pairs, |(s, problem)| s.verify(problem, EINSUM).map(drop))
}

/// The CPU's instructions for pairs of `bf16`, in every way of packing. They take subnormal numbers for zeros, and we must not.
pub(super) fn pairs(s: &Session<'_>) -> Check {
    let mut sessions = s.candidates()?;
    sessions.retain(|s| forced(s).starts_with("pairs-"));
    if sessions.is_empty() {
        return Err(Stop::Skipped(
            "only the CPU multiplies pairs, of bf16".into(),
        ));
    }
    let views = |bits: usize| [0, 1, 2].map(|operand| [Dense, Transposed][bits >> operand & 1]);
    let mut problems =
        Vec::from_iter((0..8).map(|bits| s.matmul([70, 97, 131]).viewed(views(bits))));
    problems.extend([
        s.matmul([520, 40, 1031]).scaled(2.0, -3.0),
        s.matmul([35, 67, 66])
            .viewed([Stepped(2), Reversed, Stepped(3)])
            .scaled(-1.0, 1.0),
        s.problem("dac,dcb->dab", &[41, 71, 133, 3])
            .broadcasting(1, 0),
        s.problem("eafb,dfce->acbd", &[11, 6, 13, 8, 4, 43]),
    ]);
    verify_on_each(&sessions, &problems)?;
    each(&sessions, |s| {
        ensure_used(s, &problems)?;
        each([[-130, 100], [100, -130], [-66, -66]], |exponents| {
            let [x, y] = exponents.map(|it| 2_f64.powi(it));
            let (a, b) = (s.array(&[33, 64], |_| x)?, s.array(&[64, 35], |_| y)?);
            let c = s.array(&[33, 35], |_| 1.0)?;
            s.expect_run(&s.planner.matmul(1.0, &a, &b, 0.0, &c)?, &c, |_| {
                64.0 * x * y
            })
        })
    })
}

/// The other operations in the 16-bit types, where neighbours share a word of memory.
pub(super) fn other_operations(s: &Session<'_>) -> Check {
    let problems = [
        s.saxpy(4099).viewed([Offset(1), Stepped(3)]),
        s.problem("a->", &[100_003]),
        s.matmul([35, 37, 131])
            .viewed([Transposed, Reversed, Offset(1)]),
        s.problem("ab,bc,cd->ad", &[9, 67, 35, 11]),
        s.problem("ab,c->a", &[33, 259, 131]),
    ];
    s.verify_all(problems.into_iter().take(s.afford([5, 5, 3])), EINSUM)?;
    // The parts of a split sum stay in `f32`.
    let split = s.with(|settings| settings.splits = Some(3))?;
    split.verify(&s.matmul([67, 35, 4099]).scaled(2.0, -3.0), EINSUM)?;
    if !s.is_native() {
        return Ok(());
    }
    let cases = [
        operations::copies,
        operations::fills,
        operations::zero_and_one,
        values::non_finite,
    ];
    each(cases, |case| case(s))
}

/// The modes that a case is for.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    /// The 16-bit types.
    Halves,
    /// `f32-split`.
    Split,
    /// `f64-split` and `c64-split`.
    Residues,
    /// The real ones that may use tensor cores, but for `f64-split`.
    Tiles,
    /// Those and the residues.
    All,
}

impl Scope {
    pub fn covers(self, mode: crate::Mode) -> bool {
        let has_residues = mode.precision() == Precision::F64Split;
        match self {
            Self::Residues => has_residues,
            Self::All if has_residues => true,
            _ if mode.dtype().is_complex() || has_residues => false,
            Self::Halves => mode.dtype() != mode.dtype().accumulator(),
            Self::Split => mode.precision() == Precision::F32Split,
            Self::Tiles | Self::All => mode != DType::F32.into(),
        }
    }
}
