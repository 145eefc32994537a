//! Every candidate against plain loops, on integers for which any order of summation is exact.

use std::collections::BTreeSet;

use crosskern_core::{DType, Executor, Plan, Runtime};
use crosskern_cpu::Cpu;
use crosskern_ops::{Planner, Settings};

use crate::case::Case;
use crate::case::Storage::{self, *};
use crate::{DTYPES, forced_planners, open, planners};

const DENSE: [Storage; 3] = [RowMajor; 3];
const STORAGES: [[Storage; 3]; 8] = [
    DENSE,
    [ColumnMajor, RowMajor, Padded],
    [Padded, ColumnMajor, RowMajor],
    [ColumnMajor, ColumnMajor, ColumnMajor],
    [Spread, Reversed, Spread],
    [Reversed, Spread, Reversed],
    [Repeated, Padded, ColumnMajor],
    [Padded, Repeated, Padded],
];
const SCALARS: [[f64; 2]; 5] = [[1.0, 0.0], [-2.0, 0.5], [3.0, 0.0], [1.0, 1.0], [0.5, -1.0]];
const WORKSPACE: u64 = 16 << 20;

/// Caches so small that small problems have several blocks and stores that go around the caches.
fn cramped() -> Runtime<Cpu> {
    open(|info| {
        info.unit_cache_bytes = Some(16 << 10);
        info.cache_bytes = Some(4 << 10);
    })
}

/// Each problem in each storage, with the scalars in turn.
fn cases<'a>(
    problems: &'a [(&str, &[usize])],
    storages: &'a [[Storage; 3]],
) -> impl Iterator<Item = Case> {
    let pairs = problems
        .iter()
        .flat_map(|problem| storages.iter().map(move |ways| (problem, ways)));
    let scalars = SCALARS.into_iter().cycle();
    pairs
        .zip(scalars)
        .map(|(((spec, sizes), ways), scalars)| Case::new(spec, sizes, *ways, scalars))
}

/// Checks each case under each planner, and shows every plan to `inspect`.
fn check(
    device: &dyn Executor,
    planners: &[Planner],
    cases: impl Iterator<Item = Case>,
    mut inspect: impl FnMut(&Settings, &Plan),
) {
    for case in cases {
        for dtype in DTYPES {
            let loaded = case.load(device, dtype);
            for planner in planners {
                inspect(planner.settings(), loaded.check(device, planner).plan());
            }
        }
    }
}

/// Checks the cases under every candidate. Those in `able` must be used for all of them.
fn check_forced(device: &dyn Executor, cases: impl Iterator<Item = Case>, able: &[&str]) {
    let planners = forced_planners(device.info(), WORKSPACE);
    check(device, &planners, cases, |settings, plan| {
        let configuration = &plan.configuration;
        assert!(configuration.ends_with(settings.simd.as_ref().unwrap()));
        if let Some(name) = settings
            .candidate
            .as_deref()
            .filter(|name| able.contains(name))
        {
            assert!(plan.uses(name), "{configuration} is not {name}");
        }
    });
}

const FOR_PRODUCTS: [&str; 7] = [
    "packed", "panel", "shared", "direct", "split-k", "dot", "sweep",
];

#[test]
fn every_register_tile_and_its_edges() {
    let widths = [
        1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 47, 48, 49, 63, 64, 65,
    ];
    let shapes = widths
        .into_iter()
        .flat_map(|n| [1, 2, 3, 4, 5, 6, 7].map(|m| (m, n)));
    let depths = [2, 7, 8, 9, 15, 16, 17, 33].into_iter().cycle();
    let cases = shapes.zip(depths).zip(SCALARS.into_iter().cycle());
    let cases =
        cases.map(|(((m, n), k), scalars)| Case::new("mk,kn->mn", &[m, k, n], DENSE, scalars));
    check_forced(&open(|_| ()), cases, &FOR_PRODUCTS);
}

#[test]
fn strided_products_over_several_blocks() {
    let problems: [(_, &[_]); 6] = [
        ("mk,kn->mn", &[49, 67, 131]),
        ("mk,kn->mn", &[97, 33, 18]),
        ("bmk,bkn->bmn", &[5, 7, 9, 19]),
        ("mk,k->m", &[37, 131]),
        ("k,kn->n", &[37, 131]),
        ("k,k->", &[9001]),
    ];
    check_forced(&cramped(), cases(&problems, &STORAGES), &FOR_PRODUCTS);
}

#[test]
fn groups_of_several_axes() {
    let problems: [(_, &[_]); 7] = [
        ("aebf,dfce->abcd", &[3, 5, 4, 6, 7, 5]),
        ("adb,cd->cba", &[48, 9, 5, 3]),
        ("dca,cbd->ba", &[32, 17, 7, 5]),
        ("aged,cbfg->fedcba", &[24, 3, 2, 3, 2, 3, 2]),
        ("bqhd,bkhd->bhqk", &[2, 7, 3, 9, 18]),
        ("ikl,kjm->ij", &[7, 5, 3, 18, 2]),
        ("iik,kj->ji", &[7, 5, 18]),
    ];
    check_forced(&cramped(), cases(&problems, &STORAGES), &FOR_PRODUCTS);
}

/// Two operands are contiguous along different axes of the columns, the sum or the rows.
const CROSSED: [(&str, &[usize]); 6] = [
    ("adb,cd->cba", &[37, 5, 21, 7]),
    ("adb,cd->cba", &[70, 40, 19, 3]),
    ("aebd,ce->dcba", &[23, 3, 2, 35, 5]),
    ("dac,bcd->ba", &[19, 18, 37, 7]),
    ("dac,bcd->ba", &[35, 7, 21, 66]),
    ("bged,cag->edcba", &[5, 3, 2, 17, 13, 21]),
];

#[test]
fn operands_that_are_contiguous_along_different_axes() {
    for device in [cramped(), open(|_| ())] {
        check_forced(&device, cases(&CROSSED, &STORAGES[..4]), &FOR_PRODUCTS);
    }
}

#[test]
fn many_short_axes() {
    let problems: [(_, &[_]); 4] = [
        ("abcdefghijklm->kcmafhbjdlgei", &[2; 13]),
        ("abcdefghijklm->lbdjfh", &[2; 13]),
        ("gbkdeafhcij,lmjcn->nakmbdlefghi", &[2; 14]),
        ("abcdefg,hgcb->fdhae", &[3, 2, 3, 5, 2, 3, 3, 4]),
    ];
    check_forced(&cramped(), cases(&problems, &STORAGES), &["dot", "sweep"]);
}

#[test]
fn products_with_no_sum() {
    let problems: [(_, &[_]); 3] = [
        ("ij,ij->ij", &[5, 147]),
        ("i,j->ij", &[13, 67]),
        ("bi,b->ib", &[19, 7]),
    ];
    let able = [
        "packed", "panel", "shared", "direct", "dot", "sweep", "stream",
    ];
    check_forced(&cramped(), cases(&problems, &STORAGES), &able);
}

#[test]
fn copies_and_permutations() {
    let problems: [(_, &[_]); 11] = [
        ("ij->ji", &[291, 67]),
        ("ij->ji", &[64, 80]),
        ("abc->bac", &[5, 11, 32]),
        ("abcd->badc", &[3, 4, 19, 37]),
        ("i->i", &[1]),
        ("i->i", &[144]),
        ("ij->ij", &[3, 301]),
        ("ij->ji", &[65, 63]),
        ("ij->ji", &[2, 129]),
        ("abcd->cadb", &[3, 17, 5, 18]),
        ("i->ji", &[17, 5]),
    ];
    let able = ["dot", "sweep", "stream", "permute"];
    check_forced(&cramped(), cases(&problems, &STORAGES), &able);
}

#[test]
fn fills() {
    let problems: [(_, &[_]); 3] = [("->", &[]), ("->i", &[145]), ("->ij", &[3, 200])];
    check_forced(&cramped(), cases(&problems, &STORAGES), &["stream"]);
}

#[test]
fn reductions() {
    let problems: [(_, &[_]); 5] = [
        ("ij->", &[3, 2749]),
        ("ij->i", &[19, 65]),
        ("ij->j", &[4099, 3]),
        ("ij->j", &[9, 2049]),
        ("abcd->db", &[3, 5, 4, 17]),
    ];
    check_forced(
        &cramped(),
        cases(&problems, &STORAGES),
        &["split-k", "dot", "sweep"],
    );
}

/// Large enough for several tasks.
const THREADED: [(&str, &[usize]); 8] = [
    ("mk,kn->mn", &[131, 70, 135]),
    ("mk,kn->mn", &[7, 12_001, 17]),
    ("bmk,bkn->bmn", &[601, 4, 5, 6]),
    ("mk,k->m", &[400, 501]),
    ("k,kn->n", &[400, 501]),
    ("i->", &[200_003]),
    ("i->i", &[100_003]),
    ("ij->ji", &[321, 323]),
];

#[test]
fn work_cut_into_tasks() {
    let device = open(|_| ());
    let planners = planners(device.info(), &Settings::default());
    let mut used = BTreeSet::new();
    check(&device, &planners, cases(&THREADED, &[DENSE]), |_, plan| {
        assert!(plan.steps[0].grid.groups[0] > 1, "{}", plan.configuration);
        used.insert((
            plan.steps[0].source.label().to_owned(),
            plan.steps.len() > 1,
        ));
    });
    for kernel in ["matmul", "dot", "sweep"] {
        assert!(
            used.contains(&(kernel.into(), true)),
            "no split {kernel} in {used:?}"
        );
    }
}

#[test]
fn lowered_limits_are_kept() {
    let device = open(|info| {
        info.limits.groups = [2; 3];
        info.limits.local_bytes = 16 << 10;
    });
    check_forced(
        &device,
        cases(&THREADED[..1], &STORAGES[..2]),
        &FOR_PRODUCTS,
    );
}

#[test]
fn the_workspace_cap_covers_scratch_and_temporaries() {
    let device = cramped();
    let problems: [(_, &[_]); 3] = [
        ("mk,kn->mn", &[50, 67, 70]),
        ("dca,cbd->ba", &[9, 17, 7, 20]),
        ("i->", &[9001]),
    ];
    let caps = [0, 100, 30_000, 70_000].into_iter();
    let planners: Vec<_> = caps
        .flat_map(|cap| forced_planners(device.info(), cap))
        .collect();
    check(
        &device,
        &planners,
        cases(&problems, &STORAGES[..5]),
        |settings, plan| {
            let scratch = plan.steps.iter().map(|step| step.grid.local_bytes).max();
            assert_eq!(scratch, Some(0), "scratch memory comes from the pool");
            let used = plan.workspace_bytes();
            assert!(
                used <= settings.workspace_bytes,
                "{used}: {}",
                plan.configuration
            );
        },
    );
}

#[test]
fn the_peak_probe_counts_every_step() {
    let device = open(|_| ());
    for planner in planners(device.info(), &Settings::default()) {
        for dtype in DTYPES {
            let probe = planner.peak_probe(&device, dtype, 100).unwrap();
            device.run(&probe.job).unwrap();
            let found: Vec<f64> = match dtype {
                DType::F32 => {
                    let found = probe.output.to_vec::<f32>(&device, &planner).unwrap();
                    found.into_iter().map(f64::from).collect()
                }
                _ => probe.output.to_vec(&device, &planner).unwrap(),
            };
            assert!(found.iter().all(|&count| count == probe.expected));
            assert_eq!(probe.flops, 2.0 * found.iter().sum::<f64>());
        }
    }
}
