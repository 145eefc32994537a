//! The report as one HTML file that needs no network.
//!
//! Each section turns runs into the plain text and numbers of [`page`]. Markup comes from the
//! templates alone, and they escape every value, so no name in a run file can become markup.

mod axis;
mod fastest;
mod findings;
mod page;
mod plot;
mod results;
mod samples;
mod setting;
mod strip;
mod studies;
mod throughput;
mod trends;

use std::collections::BTreeSet;

use page::{Page, Section, Tile, counted};

use crate::Report;

/// The whole document.
pub fn render(report: &Report) -> String {
    let run = report.latest();
    let workloads = results::workloads(report);
    let (wrong_tile, wrong) = findings::wrong(run);
    let (regressed_tile, regressed) = findings::regressed(report);
    let mut sections = vec![
        findings::changed(report),
        fastest::section(report, &workloads),
        results::section(report, &workloads),
        throughput::rooflines(run),
        throughput::sizes(run),
        samples::section(run),
        studies::section(run),
        trends::section(report),
        setting::section(report),
    ];
    let has_content = |section: &Section| section.panels.iter().any(|panel| !panel.is_empty());
    sections.retain(has_content);
    // That nothing is wrong is worth saying too, but the pictures come before that.
    let pictures = sections
        .iter()
        .take_while(|it| ["changed", "fastest"].contains(&it.id))
        .count();
    sections.insert(pictures, regressed);
    sections.insert(if has_content(&wrong) { 0 } else { pictures }, wrong);
    for section in &mut sections {
        section.panels.retain(|panel| !panel.is_empty());
    }
    let times = run.results.iter().filter_map(crate::Row::measurement);
    let verified = times.clone().filter(|it| it.is_verified()).count();
    let label = match times.count() - verified {
        0 => "verified and timed".into(),
        others => format!("verified, and {others} unverified"),
    };
    let devices = if run.devices.len() == 1 {
        "device"
    } else {
        "devices"
    };
    let timed = if workloads.is_empty() {
        "studies"
    } else {
        "results"
    };
    let page = Page {
        subtitle: subtitle(report),
        caveats: caveats(report),
        tiles: vec![
            wrong_tile,
            regressed_tile,
            Tile::new(timed, "", verified, &label),
            Tile::new("setting", "", run.devices.len(), devices),
        ],
        sections,
    };
    page.to_string()
}

fn subtitle(report: &Report) -> String {
    let run = report.latest();
    let names: BTreeSet<_> = run.devices.iter().map(|it| it.name.as_str()).collect();
    let hardware = match names.len() {
        ..=3 => Vec::from_iter(names).join(", "),
        count => format!("{count} kinds of device"),
    };
    let machines = report.runs().iter().map(|it| it.machine.hostname.as_str());
    let machines = BTreeSet::from_iter(machines.filter(|it| !it.is_empty()));
    let machines = match machines.len() {
        ..=3 => Vec::from_iter(machines).join(", "),
        count => counted(count, "machine"),
    };
    let runs = counted(report.runs().len(), "run");
    let revision = run.revision.iter().map(|it| format!("revision {it}"));
    let mut parts = vec![hardware, machines, runs, setting::started(run)];
    parts.extend(revision);
    parts.retain(|part| !part.is_empty());
    parts.join(" · ")
}

fn caveats(report: &Report) -> Vec<String> {
    let runs = report.runs();
    let count = |holds: fn(&crate::Run) -> bool| runs.iter().filter(|run| holds(run)).count();
    let all = [
        (
            count(|it| !it.complete),
            "did not finish, so rows may be missing",
        ),
        (
            count(|it| it.method.debug_build),
            "came from an unoptimised build",
        ),
        (
            count(|it| it.method.traced),
            "took a trace, which adds to the times",
        ),
    ];
    let sentence = |(count, what): (usize, &str)| match runs.len() {
        1 => format!("The run {what}."),
        all => format!("{count} of {all} runs {what}."),
    };
    all.into_iter()
        .filter(|it| it.0 > 0)
        .map(sentence)
        .chain(report.latest().row_caveats())
        .collect()
}
