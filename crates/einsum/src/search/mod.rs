//! The search for a contraction order.

use crate::order::Builder;
use crate::{Network, Order, Source};

/// Takes the cheapest step each time.
pub(crate) fn cheapest(network: &Network) -> Order {
    let mut builder = Builder::new(network);
    let mut open: Vec<(Source, Vec<_>)> = (0..network.operand_count())
        .map(|i| (Source::Operand(i), network.varying(i).collect()))
        .collect();
    if open.len() == 1 {
        builder.step(&[open[0].0]);
    }
    let union = |a: &[u32], b: &[u32]| {
        let mut labels = [a, b].concat();
        labels.sort_unstable();
        labels.dedup();
        labels
    };
    while let Some((a, b)) = (0..open.len())
        .flat_map(|b| (0..b).map(move |a| (a, b)))
        .min_by_key(|&(a, b)| network.elements(&union(&open[a].1, &open[b].1)))
    {
        let (b, a) = (open.remove(b), open.remove(a));
        let mut labels = union(&a.1, &b.1);
        labels.retain(|label| {
            network.output().contains(label) || open.iter().any(|other| other.1.contains(label))
        });
        open.push((builder.step(&[a.0, b.0]), labels));
    }
    builder.finish()
}

pub(crate) fn within(network: &Network, cap: u128) -> Result<Order, u128> {
    let order = cheapest(network);
    if order.peak_elements <= cap {
        Ok(order)
    } else {
        Err(order.peak_elements)
    }
}
