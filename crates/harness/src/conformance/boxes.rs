//! The kernels that work in boxes, on devices so small that small problems have many boxes.

use crosskern_core::DeviceInfo;

use super::einsum::permutation;
use super::problems::View::{Dense, Offset, Repeated, Reversed, Stepped};
use super::property::{contraction, verify_random};
use super::session::{CONTRACT, Check, Session, compile_ahead, each, ensure};
use crate::Problem;
use crate::dice::Dice;

const NAME: &str = "boxed";

pub(super) fn boxes(s: &Session<'_>) -> Check {
    if s.is_native() {
        return on_the_cpu(s);
    }
    // Large boxes, and small ones that pass through registers and few threads.
    let roomy: fn(&mut DeviceInfo) = |info| info.compute_units = Some(1);
    let cramped = |info: &mut DeviceInfo| {
        info.compute_units = Some(2);
        (info.limits.local_bytes, info.limits.workgroup_size) = (6 << 10, 64);
        (
            info.capabilities.registers,
            info.capabilities.has_async_copies,
        ) = (96, false);
    };
    each([roomy, cramped].into_iter().enumerate(), |(nth, lower)| {
        s.reopened(lower, |s| {
            on_a_gpu(&s.with(|it| it.candidate = Some(NAME.into()))?, nth)
        })
    })
}

/// One or two axes in each group, in any order.
fn scattered(s: &Session<'_>, dice: &mut Dice) -> Problem {
    /// The operands that each group's axes are in, as bits, and how many it has at least.
    const GROUPS: [(u8, usize); 4] = [(0b111, 0), (0b101, 1), (0b110, 1), (0b011, 1)];
    let roles = GROUPS
        .map(|(role, least)| vec![role; least + dice.below(2)])
        .concat();
    let most = [90, 40, 20, 13, 9][roles.len() - 3];
    let mut sizes = Vec::from_iter(roles.iter().map(|_| 1 + dice.size(most)));
    // A long outermost axis is searched for at another size.
    sizes[dice.below(roles.len())] *= dice.pick(&[1, 1, 23]);
    let [a, b, c] = [0, 1, 2].map(|operand| {
        let letters = ('a'..).zip(&roles).filter(|it| it.1 >> operand & 1 == 1);
        dice.shuffled(letters.map(|it| it.0).collect())
    });
    s.problem(&format!("{a},{b}->{c}"), &sizes)
}

/// The printed kernel. A software device takes the problems of this `turn` of two.
fn on_a_gpu(s: &Session<'_>, turn: usize) -> Check {
    let split = s.with(|settings| settings.splits = Some(3))?;
    let mut all = vec![
        // Vectors in all operands; a batch that is innermost; gates; and a sum that lanes share.
        (s, s.problem("dac,dcb->dab", &[72, 40, 52, 3])),
        (
            s,
            s.problem("acd,cbd->abd", &[13, 11, 23, 37])
                .scaled(2.0, -3.0),
        ),
        (s, s.problem("abcdefghijkl,mnobfk->amcdenghijol", &[2; 15])),
        (
            s,
            s.problem("acd,bdc->ab", &[5, 7, 67, 131]).scaled(-2.0, 1.0),
        ),
        (
            &split,
            s.problem("acd,dcb->ba", &[20, 12, 44, 61])
                .scaled(2.0, -3.0)
                .viewed([Dense, Offset(2)]),
        ),
        (
            &split,
            s.matmul([67, 35, 1031])
                .viewed([Repeated, Stepped(2), Reversed]),
        ),
    ];
    // Two stages, and a last step that only some lanes take.
    all.push((s, s.problem("dab,eacd->ebc", &[17, 31, 9, 17, 2])));
    all.extend((0..s.afford([0, 40, 3])).map(|index| {
        let mut dice = Dice::numbered(2 * index + turn);
        let problem = scattered(s, &mut dice);
        (s, dice.vary(problem))
    }));
    if s.is_software() {
        all = all.into_iter().skip(turn).step_by(2).collect();
    }
    compile_ahead(all.iter().map(|(s, problem)| (*s, problem)), CONTRACT);
    each(&all, |(s, problem)| {
        let job = s.verify(problem, CONTRACT)?;
        ensure!(
            job.plan().uses(NAME),
            "{problem} is planned as `{}`",
            job.plan().configuration
        );
        Ok(())
    })?;
    if !s.info().has_non_finite || s.is_software() && turn == 0 {
        return Ok(());
    }
    // The last box of a prime number of terms repeats some, and no zero for one may meet an infinity.
    let infinities = |shape| s.array(shape, |_| f64::INFINITY);
    let (a, b, c) = (
        infinities(&[21, 2003])?,
        infinities(&[2003, 19])?,
        s.array(&[21, 19], |_| 0.0)?,
    );
    s.expect_run(&s.planner.matmul(1.0, &a, &b, 0.0, &c)?, &c, |_| {
        f64::INFINITY
    })
}

/// The CPU's kernels for boxes, under caches so small that small problems have many boxes of many shapes.
fn on_the_cpu(s: &Session<'_>) -> Check {
    s.reopened(
        |info| (info.unit_cache_bytes, info.cache_bytes) = (Some(32 << 10), Some(64 << 10)),
        |s| {
            let s = s.with(|settings| settings.candidate = Some(NAME.into()))?;
            verify_random(&s, 150, CONTRACT, |dice| match dice.one_in(3) {
                true => permutation(&s, dice),
                false => contraction(&s, dice),
            })?;
            let strips = s.with(|settings| settings.candidate = Some("strips".into()))?;
            verify_random(&strips, 60, CONTRACT, |dice| permutation(&strips, dice))?;
            // A run of the input that takes several blocks, and rows of the output that start inside cache lines.
            let job = strips.verify(&strips.problem("ab->ba", &[67, 2101]), CONTRACT)?;
            ensure!(
                job.plan().uses("strips"),
                "a long transpose is planned as `{}`",
                job.plan().configuration
            );
            // Lanes along n, the batch, k, and several axes of size 2; a long output; and both kinds of copy.
            let problems = [
                (s.problem("dbae,dec->abc", &[61, 43, 7, 5, 6]), "along n"),
                (s.problem("acd,cbd->abd", &[5, 7, 9, 203]), "along batch"),
                (s.problem("ac,bc->ab", &[3, 3, 20_011]), "along k"),
                (
                    s.problem("abcdefghijkl,mnobfk->amcdenghijol", &[2; 15]),
                    "along n",
                ),
                (s.matmul([67, 1031, 3]), "along n"),
                (s.problem("abc->bac", &[37, 41, 19]), "stretches"),
                (s.problem("abc->cab", &[97, 131, 3]), "stretches"),
            ];
            each(s.simd_paths()?, |s| {
                each(&problems, |(problem, words)| {
                    let job = s.verify(problem, CONTRACT)?;
                    let found = &job.plan().configuration;
                    // The best lanes depend on the width of a vector.
                    let is_as_meant = found.contains(words) || !found.ends_with("portable");
                    ensure!(
                        job.plan().uses(NAME) && is_as_meant,
                        "{problem} is planned as `{found}`"
                    );
                    Ok(())
                })
            })
        },
    )
}
