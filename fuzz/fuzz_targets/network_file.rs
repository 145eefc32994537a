//! A network file that is taken is written as one that means the same. Its order, or one that is searched for, can be
//! given back, and then costs the same.

#![no_main]

use crosskern_einsum::{Network, Order, Search};

/// The search for an order of more operands would take most of the time.
const MOST_ORDERED: usize = 6;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (network, path) = match Network::from_json(text) {
        Ok(read) => read,
        Err(error) => return assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    };
    let again = Network::from_json(&network.to_json(path.as_ref())).unwrap();
    assert_eq!((&again.0, &again.1), (&network, &path));
    let fits = |order: &Order| order.largest() <= 16;
    let order = match path {
        Some(path) => network.follow(&path, &Search::default()).unwrap(),
        None if network.operand_count() > MOST_ORDERED || network.has_empty_label() => return,
        None => network.search(&Search {
            fits: Some(&fits),
            ..Search::default()
        }),
    };
    let followed = network
        .follow(&network.path(&order), &Search::default())
        .unwrap();
    assert_eq!((followed.cost, followed.cuts), (order.cost, order.cuts));
});
