//! What differs between two runs besides their rows.

use std::collections::BTreeSet;

use super::devices::{Basis, Counterparts, title};
use super::rows::Pair;
use crate::{Device, Measurement, Run};

/// `name old -> new` for each fact that differs.
pub fn differences<const N: usize>(
    old: [(&str, String); N],
    new: [(&str, String); N],
) -> Vec<String> {
    let shown = |value: String| match value.is_empty() {
        true => "(none)".into(),
        false => value,
    };
    let changed = old.into_iter().zip(new).filter(|(old, new)| old != new);
    changed
        .map(|((name, old), (_, new))| format!("{name} {} -> {}", shown(old), shown(new)))
        .collect()
}

fn sentence(subject: &str, differences: &[String]) -> Option<String> {
    (!differences.is_empty()).then(|| format!("{subject} changed: {}.", differences.join("; ")))
}

pub fn on_runs(old: &Run, new: &Run) -> Vec<String> {
    let machine = |Run { machine, .. }: &Run| {
        let gibibytes = (machine.memory_bytes as f64 / f64::from(1 << 30)).round();
        [
            ("host", machine.hostname.clone()),
            ("processor", machine.cpu.clone()),
            ("architecture", machine.architecture.clone()),
            ("threads", machine.threads.to_string()),
            ("memory", format!("{gibibytes} GiB")),
            ("system", machine.os.clone()),
            ("kernel", machine.kernel.clone()),
        ]
    };
    let method = |run: &Run| {
        let method = &run.method;
        [
            ("crosskern", run.version.clone()),
            ("tool", method.tool.clone().unwrap_or_default()),
            ("suite", method.suite.clone().unwrap_or_default()),
            ("caches", format!("{:?}", method.cache).to_lowercase()),
            ("debug build", method.debug_build.to_string()),
            ("traced", method.traced.to_string()),
            ("peers", method.peers.to_string()),
            ("rounds", method.rounds.to_string()),
            ("time cap", format!("{} s", method.time_cap_s)),
        ]
    };
    let mut methods = differences(method(old), method(new));
    let [before, after] = [old, new].map(|run| &run.method.environment);
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [before, after].map(|set| set.get(name).cloned().unwrap_or_default());
        methods.extend(differences([(name, old)], [(name, new)]));
    }
    let mut notes = Vec::new();
    let machines = differences(machine(old), machine(new));
    notes.extend(sentence("The machine", &machines));
    notes.extend(sentence("The method", &methods));
    if old.method.debug_build && new.method.debug_build {
        notes.push("Both runs come from debug builds, whose host times mean little.".into());
    }
    for (side, run) in [("old", old), ("new", new)] {
        if !run.complete {
            notes.push(format!("The {side} run is incomplete."));
        }
        let conditions = || {
            run.results
                .iter()
                .filter_map(|it| it.measurement()?.conditions.as_ref())
        };
        let again = conditions().filter(|it| it.resampled).count();
        let still = conditions().filter(|it| it.is_throttled()).count();
        if again + still > 0 {
            notes.push(format!(
                "The card was throttled in the {side} run: {} sampled again, and {} throttled in the samples that count.",
                rows(again),
                rows(still)
            ));
        }
    }
    notes
}

pub fn on_device(devices: &Counterparts, pairs: &[Pair<'_>]) -> Vec<String> {
    let (old, new) = match (&devices.old, &devices.new) {
        (Some(old), Some(new)) => (old, new),
        (Some(only), None) => return vec![format!("{} is not in the new run.", title(only))],
        (None, only) => {
            let note = |only| format!("{} is not in the old run.", title(only));
            return only.iter().map(note).collect();
        }
    };
    let (was, is) = (title(old), title(new));
    let mut notes = Vec::from_iter(match devices.basis {
        Basis::Choice => Some(format!(
            "{is} is held against {was} by choice, without the peers and kernels that it lacks."
        )),
        Basis::Model => Some(format!(
            "{is} has another identity than the old run's {}, and is matched by its model.",
            old.id
        )),
        Basis::Identity if old.id != new.id => Some(format!("{is} was {} in the old run.", old.id)),
        Basis::Identity => None,
    });
    let facts = |device: &Device| {
        let units = device.compute_units.map(|units| units.to_string());
        [
            ("name", device.name.clone()),
            ("driver", device.driver.clone()),
            ("compute units", units.unwrap_or_default()),
        ]
    };
    let mut changed = differences(facts(old), facts(new));
    for peer in &new.peers {
        if let Some(earlier) = old.peers.iter().find(|it| it.variant == peer.variant) {
            let [old, new] = [earlier, peer].map(|it| it.version.clone().unwrap_or_default());
            changed.extend(differences([(&peer.name, old)], [(&peer.name, new)]));
        }
    }
    if devices.basis != Basis::Choice {
        // The table folds rows that are the same, so their reasons would go unseen.
        type Differs = fn(&Measurement, &Measurement) -> bool;
        let aspects: [(&str, Differs); 2] = [
            ("the clock", |a, b| a.clock != b.clock || a.gated != b.gated),
            ("the configuration", |a, b| {
                a.configuration != b.configuration
            }),
        ];
        for (aspect, differs) in aspects {
            let measured = pairs.iter().filter_map(Pair::measurements);
            let count = measured.filter(|(old, new)| differs(old, new)).count();
            changed.extend((count > 0).then(|| format!("{aspect} of {}", rows(count))));
        }
        notes.extend(sentence(&is, &changed));
    }
    notes
}

/// A count of rows in words.
pub fn rows(count: usize) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}
