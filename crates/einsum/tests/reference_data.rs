//! Shapes and errors against NumPy's, and costs against opt_einsum's.
//!
//! `data/einsum-cases.jsonl` has 300 cases with NumPy 2.4.6's answer (`out`, row-major, and
//! `out_shape`) or the kind of its `error`. Element j of operand t, both counted from 0, is
//! `(3*j*j + 7*j + 5*t + 1) mod 11 - 5`, so every result is exact in `f32`.
//!
//! `data/paths.tsv` has 26 networks, with the cost of opt_einsum 3.4's greedy order and that of the
//! best order known. Those found by `dp-outer` are optimal.

use std::time::Instant;

use crosskern_einsum::{Error, Spec};
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    id: String,
    spec: String,
    shapes: Vec<Vec<usize>>,
    out_shape: Option<Vec<usize>>,
    error: Option<String>,
}

fn kind(error: &Error) -> &'static str {
    match error {
        Error::Syntax { .. } => "syntax",
        Error::OutputLabelRepeated { .. } => "output-label-repeated",
        Error::OutputLabelUnknown { .. } => "output-label-unknown",
        Error::OperandCount { .. } => "operand-count",
        Error::Rank { .. } => "rank",
        Error::EllipsisDropped { .. } => "ellipsis",
        Error::Mismatch { .. } => "dimension-mismatch",
        _ => "other",
    }
}

#[test]
fn shapes_and_errors() {
    let text = include_str!("data/einsum-cases.jsonl");
    for line in text.lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        match Spec::parse(&case.spec).and_then(|spec| spec.bind(&case.shapes)) {
            Ok(network) => {
                assert_eq!(Some(network.output_shape()), case.out_shape, "{}", case.id);
                assert_eq!(
                    network.order().steps.last().unwrap().labels,
                    network.output(),
                    "{}",
                    case.id
                );
            }
            Err(error) => assert_eq!(
                Some(kind(&error)),
                case.error.as_deref(),
                "{}: {error}",
                case.id
            ),
        }
    }
    assert_eq!(text.lines().count(), 300);
}

/// Prints each row's cost over the best known, and its time.
#[test]
fn costs() {
    let text = include_str!("data/paths.tsv");
    let mut logs = Vec::new();
    for line in text.lines().skip(1) {
        let fields: Vec<_> = line.split('\t').collect();
        let [id, spec, sizes, greedy, best, method] = fields[..] else {
            panic!("not six columns: {line}");
        };
        let [greedy, best] = [greedy, best].map(|cost| cost.parse::<u128>().unwrap());
        let network = Spec::parse(spec).unwrap().bind_sizes(sizes).unwrap();
        let start = Instant::now();
        let order = network.order();
        let ratio = order.cost as f64 / best as f64;
        println!("{id:20} {ratio:.4} {:10.1?}", start.elapsed());
        assert!(
            order.cost <= greedy,
            "{id}: {} is worse than greedy, {greedy}",
            order.cost
        );
        if method == "dp-outer" && network.operand_count() <= 12 {
            assert_eq!(order.cost, best, "{id}");
        }
        logs.push(ratio.ln());
    }
    let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
    println!("geometric mean {mean:.4}");
    assert!(mean <= 1.1, "the costs are {mean} of the best known");
}
