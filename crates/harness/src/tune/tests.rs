//! Faults that a tuner can have, planted on the CPU.

use crosskern_core::{Backend, DType, Runtime};
use crosskern_cpu::Cpu;
use crosskern_ops::Layout;

use super::*;
use crate::{Operand, Problem};

fn cpu() -> (Runtime<Cpu>, Planner) {
    let device = Runtime::<Cpu>::open(Cpu::discover().unwrap().remove(0)).unwrap();
    // The buffer that flushes the caches is a share of this.
    device.set_memory_budget(32 << 20);
    let planner = Planner::new(device.info(), Settings::default()).unwrap();
    (device, planner)
}

fn problem(workload: &str) -> Problem {
    workload.parse::<Workload>().unwrap().problem().unwrap()
}

#[test]
fn a_cached_winner_is_used_in_its_class_and_spoils_no_other() {
    let (device, planner) = &cpu();
    let square = |side: usize, offset: usize| {
        let layout = Layout::strided(&[side; 2], &[side as isize, 1], offset).unwrap();
        let [a, b, c] = [[0, 2], [2, 1], [0, 1]].map(|labels| Operand {
            layout: layout.clone(),
            labels: labels.into(),
        });
        Problem::new(DType::F32, vec![a, b], c).unwrap()
    };
    let space = Space {
        device,
        settings: planner.settings(),
    };
    let verified = |problem: &Problem, winners: Winners| {
        let mut verifier = Verifier::new(device, problem, 1).unwrap();
        let job = space.job(winners, verifier.operands()).unwrap();
        verifier.verify(&mut || device.run(&job)).unwrap();
        job.plan().configuration.clone()
    };
    let watch = Winners::trial(Choices::new());
    let default = verified(&square(1024, 0), watch.clone());
    let root = tempfile::tempdir().unwrap();
    let cache = || Winners::in_cache(root.path());
    let named = |name: &str| TuningPoint {
        candidate: Some(name.into()),
        splits: None,
    };
    let plant = |name| cache().set(&watch.asked()[0], &named(name)).unwrap();

    plant("split-k");
    for (side, offset, is_tuned) in [
        (1024, 0, true),
        (1020, 0, true),
        (1023, 0, false),
        (1024, 1, false),
    ] {
        let configuration = verified(&square(side, offset), cache());
        let is_marked = configuration.ends_with("autotuned");
        assert_eq!(is_marked, is_tuned, "{side} from {offset}: {configuration}");
    }
    for unfit in ["permute", "no such kernel"] {
        plant(unfit);
        assert_eq!(verified(&square(1024, 0), cache()), default);
    }

    // A table that is in use takes a winner even if its cache cannot be written.
    let file = tempfile::NamedTempFile::new().unwrap();
    let (open, small) = (Winners::in_cache(file.path()), square(64, 0));
    let default = verified(&small, watch.clone());
    assert_eq!(verified(&small, open.clone()), default);
    assert!(open.set(&watch.asked()[1], &named("dot")).is_err());
    assert!(verified(&small, open).starts_with("dot"));
}

#[test]
fn each_step_is_searched_after_the_default_and_within_the_budget() {
    let (device, planner) = &cpu();
    let workload = "einsum/f32/ab,bc,cd->ad/a=24,b=32,c=48,d=64"
        .parse()
        .unwrap();
    let search = |budget, skip: &[String]| {
        let mut names = Vec::new();
        let mut note = |attempt: Attempt<'_>| {
            names.extend((attempt.verdict.is_none()).then(|| attempt.candidate.to_owned()));
        };
        let tuning = Search { budget, skip }.run(device, planner, &workload, &mut note);
        (tuning.unwrap(), names)
    };
    let (tuning, names) = search(Duration::ZERO, &[]);
    assert_eq!((tuning.is_complete, tuning.winner), (false, None));
    assert_eq!(names, [DEFAULT]);

    let (tuning, names) = search(Duration::MAX, &["dot on contraction 2".into()]);
    assert_eq!((tuning.is_complete, tuning.rejected), (true, vec![]));
    let ran = |name: &str| names.iter().any(|it| it == name);
    assert!(ran("dot on contraction 1") && ran("sweep on contraction 2"));
    // The first is left out, and the second gives the plan of the default.
    assert!(!ran("dot on contraction 2") && !ran("permute on contraction 1"));
}

#[test]
fn an_einsum_leaves_the_winners_of_its_small_steps_alone() {
    let (device, _) = &cpu();
    let winners = Winners::trial(Choices::new());
    let settings = Settings {
        winners: Some(winners.clone()),
        ..Settings::default()
    };
    let planner = Planner::new(device.info(), settings).unwrap();
    let workload = "einsum/f32/ab,bc,cd->ad/a=24,b=32,c=48,d=64";
    let verifier = Verifier::new(device, &problem(workload), 1).unwrap();
    verifier.operands().job(&planner).unwrap();
    let class = winners.asked().pop().unwrap();
    let earlier = TuningPoint {
        candidate: Some("dot".into()),
        splits: None,
    };
    winners.set(&class, &earlier).unwrap();
    let search = Search {
        budget: Duration::MAX,
        skip: &[],
    };
    (search.run(device, &planner, &workload.parse().unwrap(), &mut |_| ())).unwrap();
    assert_ne!(winners.get(&class), TuningPoint::default());
}
