//! The foot of the table: geometric means for each group of workloads and over all, and beside the
//! mean of ratios, their median and the lowest.

use std::collections::HashMap;

use super::Block;
use super::cell::{CARD_PEERS, Cell, Subject};
use super::grid::Grid;
use crate::Run;
use crate::number;

/// Some workloads under a name.
type Group<'b, 'a> = (String, Vec<&'b Block<'a>>);
type Value<'v> = &'v dyn Fn(&Cell<'_>) -> Option<f64>;

/// Adds each device's means, over those workloads of each group that have the figure.
pub fn add(grid: &mut Grid, run: &Run, blocks: &[Block<'_>]) {
    if blocks.len() < 2 {
        return;
    }
    for (name, group) in groups(blocks) {
        let mut heading = Some(format!("geometric mean{name} (of how many)"));
        let mut line = |label: &str, value: Value<'_>, print: &dyn Fn(&[f64]) -> String| {
            let text = |device: usize| {
                let values = group.iter().filter_map(|it| value(&it.cells[device]));
                match &values.filter(|&value| value > 0.0).collect::<Vec<_>>()[..] {
                    [] => String::new(),
                    values => print(values),
                }
            };
            let texts: Vec<_> = (0..run.devices.len()).map(text).collect();
            if texts.iter().any(|text| !text.is_empty()) {
                heading.take().inspect(|heading| grid.heading(heading));
                grid.spanning(label, texts);
            }
        };
        line("  ceiling", &|it| it.share(), &|all| {
            mean(all, number::percent)
        });
        let mut ratios = |peer: &str, value: Value<'_>| {
            line(&format!("  to {peer}"), value, &|all| {
                mean(all, number::ratio)
            });
            line("    median", value, &|all| number::ratio(median(all)));
            line("    lowest", value, &|all| number::ratio(least(all)));
        };
        ratios("peer", &|cell| cell.ratio(Subject::Peer(0)));
        for (variant, name) in CARD_PEERS {
            ratios(name, &|cell| cell.ratio_on_card(variant));
        }
    }
}

fn mean(values: &[f64], print: fn(f64) -> String) -> String {
    let mean = geometric_mean(values.iter().copied()).map(print);
    format!("{} ({})", mean.unwrap_or_default(), values.len())
}

/// The geometric mean of the positive values, if there are any.
pub fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let logs: Vec<_> = values.filter(|&it| it > 0.0).map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

/// The middle one of some ratios. Of two it is their geometric mean, so that the inverse ratios have
/// the inverse median.
pub fn median(ratios: &[f64]) -> f64 {
    let mut sorted = ratios.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] * sorted[sorted.len() / 2]).sqrt()
}

pub fn least(ratios: &[f64]) -> f64 {
    ratios.iter().copied().fold(f64::INFINITY, f64::min)
}

/// The families, then the ids that agree up to their first hyphen if they span families, then the
/// types, then all. Where types differ, each has families and series of its own.
fn groups<'b, 'a>(blocks: &'b [Block<'a>]) -> Vec<Group<'b, 'a>> {
    let by = |name_of: &dyn Fn(&Block<'_>) -> Option<String>| {
        let mut groups: Vec<Group<'b, 'a>> = Vec::new();
        let mut places = HashMap::new();
        for (name, block) in blocks.iter().filter_map(|it| Some((name_of(it)?, it))) {
            let at = *places.entry(name.clone()).or_insert(groups.len());
            match groups.get_mut(at) {
                Some((_, members)) => members.push(block),
                None => groups.push((name, vec![block])),
            }
        }
        groups.retain(|(_, members)| members.len() < blocks.len());
        groups
    };
    let is_mixed = blocks.iter().any(|block| block.mode() != blocks[0].mode());
    let of = |block: &Block<'_>, name: &str| match is_mixed {
        true => format!(" of {name} in {}", block.mode()),
        false => format!(" of {name}"),
    };
    let mut groups = by(&|block| Some(of(block, block.tags.family.as_ref()?)));
    let series = by(&|block| {
        let (series, _) = block.tags.id.as_ref()?.split_once('-')?;
        Some(of(block, &format!("{series}-*")))
    });
    groups.extend(series.into_iter().filter(|(_, members)| {
        let family = &members[0].tags.family;
        members.iter().any(|block| block.tags.family != *family)
    }));
    let modes = by(&|block| Some(format!(" of {}", block.mode())));
    groups.extend(modes.into_iter().filter(|(_, members)| members.len() > 1));
    let name = if groups.is_empty() { "" } else { " of all" };
    groups.push((name.into(), blocks.iter().collect()));
    groups
}

/// Names the workload on which each device does worst against a peer.
pub fn lowest(run: &Run, blocks: &[Block<'_>]) -> String {
    let of_device = |(index, device): (usize, &crate::Device)| {
        let ratios = blocks.iter().flat_map(|block| {
            let ratios = [Subject::Peer(0), Subject::Card].map(|it| block.cells[index].ratio(it));
            ratios
                .into_iter()
                .flatten()
                .map(move |ratio| (ratio, block))
        });
        let (ratio, block) = ratios.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let (ratio, title) = (number::ratio(ratio), block.title());
        Some(format!("{ratio} on {} at {title}", device.id))
    };
    let entries: Vec<_> = run
        .devices
        .iter()
        .enumerate()
        .filter_map(of_device)
        .collect();
    match blocks.len() < 2 || entries.is_empty() {
        true => String::new(),
        false => format!("Lowest ratio: {}.", entries.join("; ")),
    }
}
