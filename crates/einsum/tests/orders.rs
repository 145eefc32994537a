//! Orders against a plain model of sets of labels, and the exact searches against brute force.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use crosskern_einsum::{Goal, Label, Name, Network, Order, Path, Search, Source, Spec};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

type Labels = BTreeSet<Label>;

fn sized(spec: &str, sizes: &str) -> Network {
    Spec::parse(spec).unwrap().bind_sizes(sizes).unwrap()
}

fn step_specs(network: &Network, order: &Order) -> Vec<String> {
    (0..order.steps.len())
        .map(|step| network.step_spec(order, step))
        .collect()
}

/// Has diagonals, broadcast axes, scalars, and labels of one, two or many operands.
fn random_network(seed: u8, operands: usize, labels: usize) -> Network {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut below = |bound: usize| rng.next_u32() as usize % bound;
    let (mut terms, mut shapes) = (vec![Vec::new(); operands], vec![Vec::new(); operands]);
    let mut output = Vec::new();
    for label in 0..labels as u32 {
        let size = 1 + below(6);
        let broadcaster = below(4 * operands);
        for _ in 0..[1, 2, 2, 2, 3, 4][below(6)] {
            let operand = below(operands);
            terms[operand].push(label);
            shapes[operand].push(if operand == broadcaster { 1 } else { size });
        }
        if below(labels) < 2 {
            output.insert(below(output.len() + 1), label);
        }
    }
    Spec::from_labels(&terms, Some(&output))
        .unwrap()
        .bind(&shapes)
        .unwrap()
}

fn operand_labels(network: &Network, operand: usize) -> Labels {
    let axes = network.labels(operand).iter().zip(network.shape(operand));
    axes.filter(|(_, size)| **size != 1)
        .map(|(label, _)| *label)
        .collect()
}

fn product(network: &Network, labels: &Labels) -> u128 {
    labels
        .iter()
        .map(|&label| network.size(label) as u128)
        .fold(1, u128::saturating_mul)
}

/// The best order whose intermediates have at most `cap` elements together.
fn within(network: &Network, cap: u128, may_slice: bool) -> Order {
    let fits = |order: &Order| order.peak_elements <= cap && (may_slice || order.cuts.is_empty());
    network.search(&Search {
        fits: Some(&fits),
        ..Search::default()
    })
}

/// The network of one slice of `order`.
fn slice_of(network: &Network, order: &Order) -> Network {
    let parts = |label| {
        order
            .cuts
            .iter()
            .find(|cut| cut.label == label)
            .map_or(1, |cut| cut.parts)
    };
    let shape = |operand| {
        let axes = network.labels(operand).iter().zip(network.shape(operand));
        Vec::from_iter(axes.map(|(&label, size)| size.div_ceil(parts(label))))
    };
    network
        .spec()
        .bind(&Vec::from_iter((0..network.operand_count()).map(shape)))
        .unwrap()
}

/// A square lattice of `side * side` tensors with bonds of size 2.
fn lattice(side: u32) -> Network {
    let bonds = |at: u32| {
        let (row, column) = (at / side, at % side);
        let across = [
            (column > 0).then(|| 2 * at - 2),
            (column + 1 < side).then_some(2 * at),
        ];
        let down = [
            (row > 0).then(|| 2 * (at - side) + 1),
            (row + 1 < side).then_some(2 * at + 1),
        ];
        Vec::from_iter(across.into_iter().chain(down).flatten())
    };
    let terms = Vec::from_iter((0..side * side).map(bonds));
    let shapes = Vec::from_iter(terms.iter().map(|term| vec![2; term.len()]));
    Spec::from_labels(&terms, Some(&[]))
        .unwrap()
        .bind(&shapes)
        .unwrap()
}

/// Replays the order, and checks its labels and all its figures.
fn check(whole: &Network, order: &Order) {
    assert_eq!(
        whole
            .follow(&whole.path(order), &Search::default())
            .unwrap()
            .cost,
        order.cost
    );
    let network = &slice_of(whole, order);
    let mut open: Vec<_> = (0..network.operand_count())
        .map(|operand| {
            (
                Source::Operand(operand),
                operand_labels(network, operand),
                0,
            )
        })
        .collect();
    let (mut cost, mut peak) = (0u128, 0);
    for (index, step) in order.steps.iter().enumerate() {
        assert!(matches!(step.inputs.len(), 1 | 2));
        let live = open
            .iter()
            .map(|(_, _, held)| *held)
            .fold(0, u128::saturating_add);
        let mut labels = Labels::new();
        for input in &step.inputs {
            let at = open
                .iter()
                .position(|(source, ..)| source == input)
                .expect("an unused input");
            labels.extend(open.remove(at).1);
        }
        assert_eq!(step.cost, product(network, &labels));
        cost = cost.saturating_add(step.cost);
        labels.retain(|label| {
            network.output().contains(label) || open.iter().any(|other| other.1.contains(label))
        });
        assert_eq!(step.elements, product(network, &labels));
        if open.is_empty() {
            assert_eq!(
                (index + 1, &step.labels[..]),
                (order.steps.len(), network.output())
            );
            peak = peak.max(live);
        } else {
            assert_eq!(step.labels.len(), labels.len());
            assert_eq!(Labels::from_iter(step.labels.iter().copied()), labels);
            peak = peak.max(live.saturating_add(step.elements));
        }
        open.push((Source::Step(index), labels, step.elements));
    }
    assert_eq!(
        (open.len(), order.cost, order.peak_elements),
        (1, cost.saturating_mul(order.slices().into()), peak)
    );
}

/// One way to compute a set of operands.
struct Way {
    labels: Labels,
    cost: u128,
    written: u128,
    peak: u128,
    held: u128,
}

/// Every tree over the operands in `set`, in every depth-first sequence, with and without each unary step.
fn all_ways(network: &Network, set: usize) -> Vec<Way> {
    let others = (0..network.operand_count()).filter(|operand| set >> operand & 1 == 0);
    let mut needed: Labels = others
        .flat_map(|operand| operand_labels(network, operand))
        .collect();
    needed.extend(network.output());
    let last = set.count_ones() as usize == network.operand_count();
    let step = |inputs: &[&Way]| {
        let all: Labels = inputs
            .iter()
            .flat_map(|input| input.labels.iter().copied())
            .collect();
        let labels = &all & &needed;
        let held = if last { 0 } else { product(network, &labels) };
        let mut way = Way {
            labels,
            cost: product(network, &all),
            written: held,
            peak: 0,
            held,
        };
        let mut live = 0;
        for input in inputs {
            way.cost += input.cost;
            way.written += input.written;
            way.peak = way.peak.max(live + input.peak);
            live += input.held;
        }
        way.peak = way.peak.max(live + held);
        way
    };
    if set.is_power_of_two() {
        let labels = operand_labels(network, set.ilog2() as usize);
        let operand = Way {
            labels,
            cost: 0,
            written: 0,
            peak: 0,
            held: 0,
        };
        return vec![step(&[&operand]), operand];
    }
    let mut ways = Vec::new();
    for first in (1..set).filter(|first| first & !set == 0) {
        let seconds = all_ways(network, set ^ first);
        for first in all_ways(network, first) {
            ways.extend(seconds.iter().map(|second| step(&[&first, second])));
        }
    }
    ways
}

#[test]
fn small_networks_match_brute_force_under_every_cap() {
    for seed in 0..60 {
        let operands = 2 + usize::from(seed) % 4;
        let network = random_network(seed, operands, 2 * operands);
        let ways = all_ways(&network, (1 << operands) - 1);
        let order = network.order();
        check(&network, &order);
        let written = order
            .steps
            .iter()
            .rev()
            .skip(1)
            .map(|step| step.elements)
            .sum();
        assert_eq!(
            Some((order.cost, written)),
            ways.iter().map(|way| (way.cost, way.written)).min(),
            "seed {seed}"
        );

        let peaks: BTreeSet<_> = ways.iter().map(|way| way.peak).collect();
        for &cap in peaks.range(..=order.peak_elements) {
            let capped = within(&network, cap, false);
            check(&network, &capped);
            assert!(capped.peak_elements <= cap);
            let cheapest = ways
                .iter()
                .filter(|way| way.peak <= cap)
                .map(|way| way.cost)
                .min();
            assert_eq!(Some(capped.cost), cheapest, "seed {seed}, cap {cap}");
        }
    }
}

#[test]
fn orders_of_any_size_are_valid_and_repeatable() {
    for (seed, (operands, labels)) in (0..).zip([
        (1, 4),
        (9, 20),
        (14, 30),
        (15, 8),
        (30, 70),
        (64, 0),
        (64, 300),
        (400, 500),
    ]) {
        let network = random_network(seed, operands, labels);
        let order = network.order();
        check(&network, &order);
        assert_eq!(order, network.order());
    }
}

#[test]
fn slices_meet_any_cap_that_one_element_a_result_meets() {
    for (seed, operands) in (0..).zip([3, 12, 13, 24, 70]) {
        let network = random_network(seed, operands, operands + operands / 2);
        let free = network.order();
        assert_eq!(within(&network, free.peak_elements, true), free);
        for cap in [free.peak_elements / 2, free.peak_elements / 9].map(|cap| cap.max(8)) {
            let order = within(&network, cap, true);
            check(&network, &order);
            assert!(order.peak_elements <= cap, "{operands} operands, cap {cap}");
        }
    }
}

#[test]
fn a_lattice_costs_no_more_than_a_sweep_and_little_more_in_slices() {
    let network = lattice(16);
    let sweep = Path {
        steps: (0..255)
            .map(|step| vec![0, if step == 0 { 1 } else { 255 - step }])
            .collect(),
        sliced: Vec::new(),
    };
    let (sweep, order) = (
        network.follow(&sweep, &Search::default()).unwrap(),
        network.order(),
    );
    assert_eq!(sweep.largest(), 1 << 17);
    assert!(
        order.cost <= sweep.cost / 2,
        "{} against {}",
        order.cost,
        sweep.cost
    );
    let sliced = within(&network, order.peak_elements / 4, true);
    check(&network, &sliced);
    assert!(
        sliced.slices() > 1 && sliced.cost <= 8 * order.cost,
        "{} against {}",
        sliced.cost,
        order.cost
    );
}

#[test]
fn networks_with_nothing_to_choose_are_ordered_and_sliced() {
    type Term = fn(u32) -> Vec<u32>;
    let families: [Term; 6] = [
        |_| vec![],
        |at| vec![at],
        |at| vec![at, at],
        |_| vec![0],
        |at| vec![0, at + 1],
        |at| vec![at / 2],
    ];
    for (term, count) in families
        .into_iter()
        .flat_map(|term| [(term, 65), (term, 300)])
    {
        let terms = Vec::from_iter((0..count).map(term));
        let shapes = Vec::from_iter(terms.iter().map(|term| vec![2; term.len()]));
        let network = Spec::from_labels(&terms, Some(&[]))
            .unwrap()
            .bind(&shapes)
            .unwrap();
        let order = network.order();
        check(&network, &order);
        assert!(
            order.cost <= 6 * u128::from(count),
            "{:?} costs {}",
            terms[1],
            order.cost
        );
        check(
            &network,
            &network.search(&Search {
                least_slices: 2,
                ..Search::default()
            }),
        );
    }
}

#[test]
fn the_longest_chain_gets_its_best_order() {
    let terms = Vec::from_iter((0..10_000).map(|link| [link, link + 1]));
    let mut shapes = vec![[4, 4]; 10_000];
    shapes[9_999][1] = 1;
    let network = Spec::from_labels(&terms, Some(&[0]))
        .unwrap()
        .bind(&shapes)
        .unwrap();
    assert_eq!(network.order().cost, 16 * 9_999);
}

#[test]
fn a_timed_search_ends_when_it_is_told_to_and_loses_nothing() {
    let (network, reports) = (lattice(8), Cell::new(0));
    let watch = |_| reports.replace(reports.get() + 1) < 2;
    let time = Some(Duration::from_secs(100_000));
    let order = network.search(&Search {
        time,
        watch: Some(&watch),
        ..Search::default()
    });
    check(&network, &order);
    assert!(reports.get() >= 3 && order.cost <= network.order().cost);
}

#[test]
fn the_fastest_order_moves_less_than_the_cheapest() {
    let network = sized("ab,bc,cd->ad", "a=1000,b=2,c=3,d=1000");
    let fastest = |network: &Network| {
        network.search(&Search {
            goal: Goal::Time { balance: 50.0 },
            ..Search::default()
        })
    };
    assert_eq!(fastest(&network), network.order());
    // Two thin matrices cost less one after the other, and their product reads the large tensor once.
    let network = sized("xab,ac,bd->xcd", "x=100000,a=4,b=4,c=4,d=4");
    assert_eq!(step_specs(&network, &fastest(&network))[0], "ac,bd->acbd");
    assert!(network.order().cost < fastest(&network).cost);
}

#[test]
fn a_given_order_is_followed_or_its_fault_is_named() {
    let network = sized("ab,bc,cd->ad", "a=2,b=6,c=4,d=5");
    let follow = |steps: &[&[usize]], sliced: &[(&str, Option<usize>)]| {
        let steps = steps.iter().map(|step| step.to_vec()).collect();
        let sliced = sliced
            .iter()
            .map(|&(name, parts)| (Name::new(name), parts))
            .collect();
        network.follow(&Path { steps, sliced }, &Search::default())
    };
    let order = follow(&[&[1, 2], &[0, 1]], &[("b", Some(3)), ("d", None)]).unwrap();
    assert_eq!(step_specs(&network, &order), ["bc,cd->b", "ab,b->ad"]);
    assert_eq!((order.slices(), order.cost), (15, 15 * (8 + 4)));
    assert_eq!(follow(&[&[0, 1, 2]], &[]).unwrap().cost, 48 + 40);
    let both: &[&[usize]] = &[&[0, 1], &[0, 1]];
    for (refused, cause) in [
        (follow(&[&[0, 1]], &[]), "no step takes operand 2"),
        (follow(&[&[0, 1], &[0, 2]], &[]), "step 1 names position 2"),
        (follow(&[&[1, 1]], &[]), "position 1 twice"),
        (follow(&[&[]], &[]), "names no tensor"),
        (follow(both, &[("z", None)]), "z is in no operand"),
        (
            follow(both, &[("b", None), ("b", None)]),
            "b is given twice",
        ),
        (follow(both, &[("b", Some(4))]), "not 4 equal parts"),
    ] {
        let message = refused.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_unary_step_comes_only_where_it_pays() {
    let steps = |spec, sizes| {
        let network = sized(spec, sizes);
        step_specs(&network, &network.order())
    };
    assert_eq!(steps("iij->j", "i=3,j=4"), ["iij->j"]);
    assert_eq!(steps("ij,j->", "i=10,j=10"), ["ij,j->"]);
    assert_eq!(steps("ij,jk->k", "i=10,j=10,k=10"), ["ij->j", "j,jk->k"]);
    let network = sized("ij,jk->k", "i=10,j=10,k=10");
    assert_eq!(
        step_specs(&network, &within(&network, 9, false)),
        ["ij,jk->k"]
    );
}

#[test]
fn a_broadcast_axis_does_not_keep_its_label_alive() {
    let network = Spec::parse("ij,ij,ij->j")
        .unwrap()
        .bind(&[[100, 2], [100, 2], [1, 2]])
        .unwrap();
    let order = network.order();
    assert_eq!((order.cost, order.peak_elements), (202, 2));
}

#[test]
fn huge_sizes_saturate() {
    for (operands, labels) in [(2, 3), (4, 6), (5, 60), (16, 120)] {
        let pairs = (0..operands)
            .flat_map(|b| (0..b).map(move |a| [a, b]))
            .cycle();
        let mut terms = vec![Vec::new(); operands];
        for (label, pair) in (0..labels).zip(pairs) {
            pair.into_iter()
                .for_each(|operand| terms[operand].push(label));
        }
        let shapes: Vec<_> = terms
            .iter()
            .map(|term| vec![usize::MAX; term.len()])
            .collect();
        let network = Spec::from_labels(&terms, Some(&[0]))
            .unwrap()
            .bind(&shapes)
            .unwrap();
        let order = network.order();
        check(&network, &order);
        assert_eq!(order.cost, u128::MAX);
        assert_eq!(within(&network, 1 << 40, true), order);
    }
}
