//! `SPEC/SIZES`. A spec prints as one that means the same, agrees with its integer labels, and has
//! an order that uses each operand once and costs no more than going from left to right.

#![no_main]

use std::collections::BTreeSet;

use crosskern_einsum::{Error, Label, Network, Source, Spec};

/// The search for an order of more operands would take most of the time.
const MOST_ORDERED: usize = 7;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, sizes) = input.split_once('/').unwrap_or((input, ""));
    let spec = match Spec::parse(text) {
        Ok(spec) => spec,
        Err(error) => return check_refusal(&error),
    };
    let printed = spec.to_string();
    let again = Spec::parse(&printed).unwrap();
    assert_eq!(again.to_string(), printed);
    let bare = text.replace(' ', "");
    assert!(printed == bare || printed.starts_with(&format!("{bare}->")));

    // Each ellipsis stands for up to two axes, and some axes broadcast.
    let terms = printed.split_once("->").unwrap().0.split(',');
    let shape = |(at, term): (usize, &str)| -> Vec<usize> {
        let term = term.replace("...", &"*".repeat(at % 3));
        let size = |letter: char| 1 + letter as usize % 4;
        term.chars().map(size).collect()
    };
    let shapes: Vec<_> = terms.enumerate().map(shape).collect();
    let bound = spec.bind(&shapes);
    assert_eq!(bound.as_ref().ok(), again.bind(&shapes).as_ref().ok());
    let is_sound = |error: &Error| {
        text.contains("...")
            && matches!(
                error,
                Error::EllipsisDropped { .. } | Error::RankLimit { .. }
            )
    };
    assert!(bound.as_ref().err().is_none_or(is_sound), "{bound:?}");

    for network in [bound, spec.bind_sizes(sizes)] {
        match network {
            Ok(network) => {
                check_labels(&network);
                check_order(&network);
            }
            Err(error) => check_refusal(&error),
        }
    }
});

/// No input can steer a terminal through a message.
fn check_refusal(error: &Error) {
    let is_plain = |it: char| it == '\n' || !it.is_control();
    assert!(error.to_string().chars().all(is_plain), "{error:?}");
}

fn check_labels(network: &Network) {
    let operands = 0..network.operand_count();
    let labels: Vec<_> = operands.clone().map(|at| network.labels(at)).collect();
    let shapes: Vec<_> = operands.map(|at| network.shape(at)).collect();
    let spec = Spec::from_labels(&labels, Some(network.output())).unwrap();
    let numbered = spec.bind(&shapes).unwrap();
    assert_eq!(numbered.output_shape(), network.output_shape());
}

fn check_order(network: &Network) {
    let count = network.operand_count();
    if count > MOST_ORDERED {
        return;
    }
    let order = network.order();
    let (last, earlier) = order.steps.split_last().unwrap();
    assert_eq!(last.labels, network.output());
    let mut used: Vec<_> = (order.steps.iter().flat_map(|it| it.inputs.clone())).collect();
    used.sort();
    let all = ((0..count).map(Source::Operand)).chain((0..earlier.len()).map(Source::Step));
    assert_eq!(used, Vec::from_iter(all));
    if count > 1 && !network.has_empty_label() {
        // The search compares costs in floating point.
        assert!(order.cost as f64 <= left_to_right(network) as f64 * (1.0 + 1e-9));
    }
}

fn left_to_right(network: &Network) -> u128 {
    let varying = |at| {
        let axes = network.labels(at).iter().zip(network.shape(at));
        axes.filter(|it| *it.1 != 1).map(|it| *it.0)
    };
    let (mut held, mut cost): (BTreeSet<Label>, u128) = (varying(0).collect(), 0);
    for next in 1..network.operand_count() {
        held.extend(varying(next));
        cost = cost.saturating_add(network.elements(&Vec::from_iter(held.clone())));
        let later: Vec<_> = (next + 1..network.operand_count())
            .flat_map(varying)
            .collect();
        held.retain(|label| later.contains(label) || network.output().contains(label));
    }
    cost
}
