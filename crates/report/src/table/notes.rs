//! The text around the table: the devices above, the key and the reasons beneath.

use std::collections::HashMap;

use super::cell;
use crate::number;
use crate::{Ceilings, Device, Row, Run, TUNED};

/// Each device with its ceilings and peers.
pub fn devices(run: &Run, width: usize) -> String {
    let longest = run.devices.iter().map(|device| device.id.len()).max();
    let indent = longest.unwrap_or(0) + 2;
    let mut text = String::new();
    for device in &run.devices {
        let title = match device.driver.as_str() {
            "" => device.name.clone(),
            driver => format!("{}; {driver}", device.name),
        };
        text += &wrap(&format!("{:indent$}", device.id), &title, width);
        let peers = device.peers.iter().map(|peer| match &peer.unavailable {
            Some(reason) => format!("no {}: {reason}", peer.name),
            None => {
                let version = peer.version.as_deref().unwrap_or_default();
                let title = format!("peer: {} {version}", peer.name);
                match &peer.configuration {
                    Some(configuration) => format!("{title} ({configuration})"),
                    None => title,
                }
            }
        });
        for line in ceilings(device).into_iter().chain(peers) {
            text += &wrap(&" ".repeat(indent), &line, width);
        }
    }
    text
}

/// Each ceiling with its name and unit.
pub fn printed_ceilings(ceilings: &Ceilings) -> impl Iterator<Item = String> {
    let copy = ceilings
        .bytes_per_s
        .map(|it| format!("copy {}", number::rate(it, number::BYTES)));
    let peak = |(mode, &rate)| format!("{mode} {}", number::rate(rate, number::FLOPS));
    copy.into_iter()
        .chain(ceilings.flops_per_s.iter().map(peak))
}

fn ceilings(device: &Device) -> Option<String> {
    let ceilings = &device.ceilings;
    let parts: Vec<_> = printed_ceilings(ceilings)
        .chain(ceilings.reason.iter().map(|why| format!("missing: {why}")))
        .collect();
    (!parts.is_empty()).then(|| format!("ceilings: {}", parts.join(", ")))
}

/// What the figures mean, and each mark that the table uses.
pub fn key(run: &Run, width: usize) -> String {
    let cache = run.method.cache;
    let rounds = match run.method.rounds {
        0 | 1 => String::new(),
        rounds => format!(" over {rounds} rounds"),
    };
    let has_unverified = run.results.iter().any(Row::is_unverified);
    let subject = if has_unverified {
        ""
    } else {
        " of verified results"
    };
    let mut key = format!(
        "Times are medians{rounds}{subject}, with {cache} caches. \
         Ceiling is the share of the device's measured ceiling."
    );
    if run.results.iter().any(|row| row.variant != TUNED) {
        key += " A ratio is our tuned speed over the other's; the fastest peer comes first.";
    }
    let mut text = wrap("", &key, width);
    let above = |row: &Row| {
        let device = run.device(&row.device);
        device.is_some_and(|device| row.share_of(&device.ceilings) > Some(1.0))
    };
    if run.results.iter().any(above) {
        let flag = "Above the measured ceiling: the data came from a cache, the kernel uses \
                    hardware that the ceiling's does not, or one of the two was disturbed.";
        text += &wrap("! ", flag, width);
    }
    if has_unverified {
        text += &wrap("? ", "The result is unverified.", width);
    }
    let mixed = |device| cell::clocks(run, device) == cell::MIXED;
    if run.devices.iter().any(mixed) {
        let mark = "On the host's clock, because the device's gave no usable time.";
        text += &wrap("* ", mark, width);
    }
    text
}

/// What lessens the worth of the whole run.
pub fn caveats(run: &Run, width: usize) -> String {
    let mut text = String::new();
    if run.method.debug_build {
        text += &wrap("", "This is an unoptimised build.", width);
    }
    if run.method.traced {
        text += &wrap("", "Tracing adds to these times.", width);
    }
    text.extend(run.row_caveats().iter().map(|it| wrap("", it, width)));
    if !run.complete {
        text += &wrap("", "The run did not finish; rows are missing.", width);
    }
    text
}

/// Why rows are not ok, the gravest first. Workloads with the same reason share an entry.
pub fn reasons(run: &Run, width: usize) -> String {
    let mut text = String::new();
    for status in ["wrong", "error", "timeout", "skipped"] {
        let mut entries: Vec<(&Row, Vec<&str>)> = Vec::new();
        let mut places = HashMap::new();
        let rows = run.results.iter();
        for row in rows.filter(|row| row.outcome.status() == status) {
            let ours = run.row(&row.workload, &row.device, TUNED);
            if row.variant != TUNED && ours.is_some_and(|ours| ours.outcome == row.outcome) {
                continue;
            }
            let alike = (&row.device, &row.variant, row.outcome.reason());
            let at = *places.entry(alike).or_insert(entries.len());
            match entries.get_mut(at) {
                Some((_, workloads)) => workloads.push(&row.workload),
                None => entries.push((row, vec![&row.workload])),
            }
        }
        for (row, workloads) in entries {
            let who = match row.variant.as_str() {
                TUNED => row.device.clone(),
                _ => format!("{} by {}", row.device, cell::variant_name(run, row)),
            };
            let reason = row.outcome.reason().unwrap_or_default();
            let entry = format!("{} on {who}: {reason}", workloads.join(", "));
            text += &wrap(&format!("{status:9}"), &entry, width);
        }
    }
    text
}

/// Fills lines after `lead`, indenting the later ones as far. A driver's control characters go.
pub fn wrap(lead: &str, text: &str, width: usize) -> String {
    let indent = lead.chars().count();
    let (mut out, mut column) = (lead.to_owned(), indent);
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    for word in words.filter(|word| !word.is_empty()) {
        let length = word.chars().count();
        if column > indent && column + 1 + length > width {
            out += &format!("\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            out.push(' ');
            column += 1;
        }
        out += word;
        column += length;
    }
    out + "\n"
}
