//! Shapes and errors against NumPy's, and costs against opt_einsum's. Ignored where the data folder is absent.

use std::path::Path;
use std::time::Instant;

use crosskern_einsum::{Error, Spec};
use libtest_mimic::{Arguments, Trial};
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

fn shapes_and_errors(text: &str) {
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
fn costs(text: &str) {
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

fn main() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let trial = |name: &str, file: &str, check: fn(&str)| {
        let path = folder.join(file);
        let run = move || {
            check(&std::fs::read_to_string(path)?);
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(!folder.is_dir())
    };
    let trials = vec![
        trial("shapes_and_errors", "einsum-cases.jsonl", shapes_and_errors),
        trial("costs", "paths.tsv", costs),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
