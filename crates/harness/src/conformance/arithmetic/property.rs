//! Random formulas from fixed seeds. A failure prints its seed and its formula.

use super::generator::{Mix, trial};
use super::trial::run_all;
use crate::conformance::session::{Check, Session, Stop, each};

/// So many trials hold their operands at once, and are compiled side by side.
const BATCH: usize = 128;

const SMALL: Mix = Mix {
    sizes: &[
        0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 7, 7, 8, 8, 8, 9, 12, 13, 16, 16, 17, 20,
        31, 32, 33, 64, 67, 128, 130,
    ],
    elements: 3000,
    depth: 4,
    parts: 2,
};
/// Rows that fill a workgroup's registers, that pass them, and that are split among workgroups.
const LARGE: Mix = Mix {
    sizes: &[
        1, 2, 3, 24, 136, 257, 264, 1024, 1031, 4099, 8192, 40_009, 65_536,
    ],
    elements: 140_000,
    depth: 3,
    parts: 2,
};
/// Enough to meet the lowered limits.
const MEDIUM: Mix = Mix {
    sizes: &[1, 2, 3, 24, 67, 136, 257, 1024, 4099, 20_011],
    elements: 41_000,
    ..LARGE
};

/// Checks `count` formulas, with seeds from `first` on.
fn check(s: &Session<'_>, mix: Mix, first: usize, count: usize) -> Check {
    let seeds = Vec::from_iter(first..first + count);
    each(seeds.chunks(BATCH), |seeds| {
        let made = seeds.iter().map(|&seed| {
            trial(s, mix, seed).map_err(|error| Stop::Failed(format!("seed {seed}: {error}")))
        });
        run_all(s, &made.collect::<Check<Vec<_>>>()?)
    })
}

pub(super) fn small(s: &Session<'_>) -> Check {
    check(s, SMALL, 0, s.afford([2000, 300, 3]))
}

pub(super) fn large(s: &Session<'_>) -> Check {
    check(s, LARGE, 10_000, s.afford([30, 60, 1]))
}

/// More operands than one kernel can take.
pub(super) fn many_operands(s: &Session<'_>) -> Check {
    let mix = Mix {
        depth: 1,
        parts: s.afford([100, 100, 30]),
        elements: 500,
        ..SMALL
    };
    check(s, mix, 20_000, s.afford([50, 8, 1]))
}

pub(super) fn no_workspace(s: &Session<'_>) -> Check {
    let s = s.with(|settings| settings.workspace_bytes = 0)?;
    check(&s, MEDIUM, 30_000, s.afford([30, 24, 1]))
}

pub(super) fn small_grids(s: &Session<'_>) -> Check {
    s.reopened(
        |info| info.limits.groups = [5, 3, 2],
        |s| check(s, MEDIUM, 40_000, s.afford([30, 24, 1])),
    )
}

pub(super) fn small_bindings(s: &Session<'_>) -> Check {
    super::limits::with_small_bindings(s, |s| check(s, MEDIUM, 50_000, s.afford([0, 24, 1])))
}

pub(super) fn few_bindings(s: &Session<'_>) -> Check {
    if s.info().language != crosskern_core::Language::Wgsl {
        return Err(Stop::Skipped("only WGSL limits their number".into()));
    }
    s.reopened(
        |info| info.limits.bindings = 4,
        |s| check(s, Mix { parts: 6, ..SMALL }, 60_000, s.afford([0, 24, 1])),
    )
}
