//! Where and how the figures were measured.

use super::page::{Cell, Panel, Section};
use super::results::{MOST_UNFOLDED, device_name, name};
use crate::number;
use crate::table::cell::{clocks, variant_name};
use crate::table::printed_ceilings;
use crate::{Device, Outcome, Report, Run};

pub fn section(report: &Report) -> Section {
    let run = report.latest();
    let devices = run.devices.iter().map(|it| device(report, it)).collect();
    let devices = Panel::table(&["Device", "Driver", "Ceilings", "Peers"], devices);
    let own = report.runs().iter().map(|it| describe(it, ""));
    let runs = own.chain(report.baseline().map(|it| describe(it, "baseline")));
    let runs = Panel::table(&["Run", "Machine", "Drivers", "Method"], runs.collect());

    let skipped = run.results.iter().filter_map(|row| match &row.outcome {
        Outcome::Skipped(skip) => Some(vec![
            name(row),
            Cell::figure(row.device.clone()).note("", variant_name(run, row)),
            Cell::styled("prose", &skip.reason),
        ]),
        _ => None,
    });
    let skipped = Panel::table(&["Workload", "Device", "Reason"], skipped.collect());
    let count = skipped.lines.len();
    Section {
        id: "setting",
        link: "Method",
        title: "Machines, drivers and method",
        intro:
            "A result that failed verification has no time. Our own timers never stop before the \
                device does."
                .into(),
        panels: vec![
            devices.titled("Devices", false),
            runs.titled("Runs", false),
            skipped.titled(format!("Skipped: {count}"), count > MOST_UNFOLDED),
        ],
    }
}

/// When the run began, as prose has it.
pub fn started(run: &Run) -> String {
    match run.started.strip_suffix('Z') {
        Some(time) => format!("{} UTC", time.replacen('T', " ", 1)),
        None => run.started.clone(),
    }
}

/// The first line that says something as the text, and the others under it.
fn stacked(lines: impl IntoIterator<Item = String>) -> Cell {
    let mut lines = lines.into_iter().filter(|line| !line.trim().is_empty());
    let first = Cell::styled("prose", lines.next().unwrap_or_else(|| "–".into()));
    lines.fold(first, |cell, line| cell.note("", line))
}

/// The text, if the file gave the figure that it is about.
fn known(is_known: bool, text: String) -> String {
    if is_known { text } else { String::new() }
}

fn memory(bytes: u64) -> String {
    let gibibytes = number::significant(bytes as f64 / f64::from(1 << 30));
    known(bytes > 0, format!("{gibibytes} GiB of memory"))
}

fn device(report: &Report, device: &Device) -> Vec<Cell> {
    let (run, ceilings) = (report.latest(), &device.ceilings);
    let ceilings = printed_ceilings(ceilings).chain(ceilings.reason.clone());
    let peers = device.peers.iter().flat_map(|peer| {
        let version = peer.version.as_deref().unwrap_or_default();
        let remark = peer.unavailable.as_ref().or(peer.configuration.as_ref());
        let remark = remark.cloned().unwrap_or_default();
        [format!("{} {version}", peer.name), remark]
    });
    let clock = clocks(run, device);
    let driver = [
        device.driver.clone(),
        device.architecture.clone().unwrap_or_default(),
        memory(device.memory_bytes),
        device
            .pci_address
            .iter()
            .map(|it| format!("PCI {it}"))
            .collect(),
        known(!clock.is_empty(), format!("{clock} clock")),
    ];
    let details = [stacked(driver), stacked(ceilings), stacked(peers)];
    [device_name(report, device)]
        .into_iter()
        .chain(details)
        .collect()
}

fn describe(run: &Run, role: &str) -> Vec<Cell> {
    let (machine, method) = (&run.machine, &run.method);
    let title = Cell::new(started(run))
        .note("", role)
        .note(
            "",
            known(
                !run.version.is_empty(),
                format!("crosskern {}", run.version),
            ),
        )
        .note("", run.revision.clone().unwrap_or_default());
    let host = [
        machine.hostname.clone(),
        machine.cpu.clone(),
        known(machine.threads > 0, format!("{} threads", machine.threads)),
        memory(machine.memory_bytes),
        format!("{} {} {}", machine.os, machine.kernel, machine.architecture),
    ];
    let drivers = run.drivers.iter().map(|driver| {
        let state = driver.unavailable.clone();
        let state = state.unwrap_or_else(|| driver.versions.join("; "));
        format!("{}: {state}", driver.backend)
    });
    let (cache, cap) = (method.cache, method.time_cap_s);
    let choices = [
        format!("{cache} caches"),
        known(method.rounds > 0, format!("rounds: {}", method.rounds)),
        known(cap > 0.0, format!("time cap: {}", number::seconds(cap))),
    ];
    let named = [
        ("suite", &method.suite),
        ("measured by", &method.tool),
        ("command", &method.command),
    ];
    let suite = named
        .into_iter()
        .filter_map(|(what, it)| Some(format!("{what}: {}", it.as_ref()?)));
    let variables = method.environment.iter();
    let variables = variables.map(|(name, value)| format!("{name}={value}"));
    let method = choices.into_iter().chain(suite).chain(variables);
    vec![title, stacked(host), stacked(drivers), stacked(method)]
}
