//! Orders against a plain model of sets of labels, and the exact searches against brute force.

use std::collections::BTreeSet;

use crosskern_einsum::{Error, Label, Network, Order, Source, Spec};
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

/// Replays the order, and checks its labels and all its figures.
fn check(network: &Network, order: &Order) {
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
        (1, cost, peak)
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
        let least = *peaks.first().unwrap();
        for &cap in peaks.range(..=order.peak_elements) {
            let capped = network.order_within(cap).unwrap();
            check(&network, &capped);
            assert!(capped.peak_elements <= cap);
            let cheapest = ways
                .iter()
                .filter(|way| way.peak <= cap)
                .map(|way| way.cost)
                .min();
            assert_eq!(Some(capped.cost), cheapest, "seed {seed}, cap {cap}");
        }
        if let Some(cap) = least.checked_sub(1) {
            assert_eq!(
                network.order_within(cap),
                Err(Error::MemoryCap { cap, least })
            );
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
    ]) {
        let network = random_network(seed, operands, labels);
        let order = network.order();
        check(&network, &order);
        assert_eq!(order, network.order());
    }
}

#[test]
fn the_least_peak_that_an_error_reports_can_be_had() {
    for (seed, operands) in (0..).zip([12, 13, 24]) {
        let network = random_network(seed, operands, 2 * operands);
        let Err(Error::MemoryCap { cap: 0, least }) = network.order_within(0) else {
            panic!("{operands} operands need an intermediate");
        };
        let order = network.order_within(least).unwrap();
        check(&network, &order);
        assert!(order.peak_elements <= least);
    }
}

#[test]
fn a_cap_trades_cost_for_memory_in_a_large_network() {
    // The scalars take the network beyond the exact searches.
    let network = sized(&format!("ij,jk,k{}->", ",".repeat(14)), "i=50,j=40,k=30");
    let free = network.order();
    assert_eq!(network.order_within(free.peak_elements).as_ref(), Ok(&free));
    // Only summing i and j within one step with `jk` avoids an intermediate that has j.
    let capped = network.order_within(39).unwrap();
    check(&network, &capped);
    assert!(capped.peak_elements <= 39 && capped.cost > free.cost);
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
        step_specs(&network, &network.order_within(9).unwrap()),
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
        assert_eq!(network.order_within(1 << 40).is_ok(), operands == 2);
    }
}
