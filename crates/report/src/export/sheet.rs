//! CSV: one line for each of the latest rows, in unscaled units.

use std::collections::HashMap;

use super::one_line;
use crate::row::UNVERIFIED;
use crate::{Change, Conditions, Measurement, Report, Row};

/// A cell, which is empty where there is no value.
fn number(value: Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

/// A cell that no spreadsheet evaluates.
///
/// Some locales split a line at semicolons whatever the file means, so a formula can also start
/// after one of those.
fn text(text: &str) -> String {
    let defuse = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        match start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            true => format!("'{part}"),
            false => part.to_owned(),
        }
    };
    let parts: Vec<_> = one_line(text).split(';').map(defuse).collect();
    parts.join(";")
}

/// Each column's name and its cell for `row`.
fn cells(report: &Report, row: &Row, change: Option<&Change>) -> Vec<(&'static str, String)> {
    let run = report.source(row);
    let device = run.device(&row.device);
    let times = row.measurement();
    let rate = |amount: f64| {
        times
            .filter(|_| amount > 0.0)
            .map(|it| amount / it.median_s)
    };
    let maybe = |value: Option<&str>| text(value.unwrap_or_default());
    let clock = times.map(|it| it.clock.to_string());
    let cache = times.map(|it| it.cache.to_string());
    let share = device.and_then(|device| row.share_of(&device.ceilings));
    let interval = change.and_then(|it| it.interval);
    let verdict = change.map(|it| it.verdict.name().replace(' ', "-"));
    // A reader that keeps the rows which are `ok` gets only verified ones.
    let status = if row.is_unverified() {
        UNVERIFIED
    } else {
        row.outcome.status()
    };
    let conditions = times.and_then(|it| it.conditions.as_ref());
    vec![
        ("workload", text(&row.workload)),
        ("device", text(&row.device)),
        ("variant", text(&row.variant)),
        ("status", text(status)),
        ("median_s", number(times.map(|it| it.median_s))),
        ("noise", number(times.and_then(Measurement::noise))),
        ("samples", number(times.map(|it| it.samples_s.len()))),
        ("flops_per_s", number(rate(row.work.flops))),
        ("bytes_per_s", number(rate(row.work.bytes))),
        ("share_of_ceiling", number(share)),
        ("rel_error", number(times.and_then(|it| it.rel_error))),
        ("verdict", maybe(verdict.as_deref())),
        ("time_ratio", number(change.and_then(|it| it.ratio))),
        ("time_ratio_low", number(interval.map(|it| it.0))),
        ("time_ratio_high", number(interval.map(|it| it.1))),
        ("clock", maybe(clock.as_deref())),
        ("cache", maybe(cache.as_deref())),
        ("configuration", maybe(times.map(|it| &*it.configuration))),
        ("reason", maybe(row.outcome.reason())),
        ("name", maybe(row.tags.id.as_deref())),
        ("family", maybe(row.tags.family.as_deref())),
        ("study", maybe(row.tags.study.as_deref())),
        ("device_name", maybe(device.map(|it| &*it.name))),
        ("driver", maybe(device.map(|it| &*it.driver))),
        ("host", text(&run.machine.hostname)),
        ("revision", maybe(run.revision.as_deref())),
        ("started", text(&run.started)),
        ("items_per_s", number(rate(row.work.items))),
        ("lowest_core_hz", number(conditions.map(|it| it.core_hz[0]))),
        (
            "throttled_share",
            number(conditions.map(Conditions::throttled_share)),
        ),
    ]
}

pub fn render(report: &Report) -> String {
    const IN_MEMORY: &str = "records of one length always fit into a vector";
    let changes = report.comparisons().iter().flat_map(|it| &it.changes);
    let changes: HashMap<_, _> = changes
        .filter_map(|it| Some(((&*it.workload, it.new_device.as_deref()?, &*it.variant), it)))
        .collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    let blank = Row {
        workload: String::new(),
        device: String::new(),
        variant: String::new(),
        tags: crate::Tags::default(),
        outcome: crate::Outcome::Ok(Measurement::default()),
        work: crate::Work::default(),
    };
    let names = cells(report, &blank, None).into_iter().map(|it| it.0);
    writer.write_record(names).expect(IN_MEMORY);
    for row in &report.latest().results {
        let cells = cells(report, row, changes.get(&row.key()).copied());
        (writer.write_record(cells.into_iter().map(|it| it.1))).expect(IN_MEMORY);
    }
    String::from_utf8_lossy(&writer.into_inner().expect(IN_MEMORY)).into_owned()
}
