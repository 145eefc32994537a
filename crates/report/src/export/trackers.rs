//! The JSON that Bencher and github-action-benchmark keep histories from.
//!
//! Both know a benchmark by its name alone, so a name holds nothing that changes from run to run: no
//! index, no driver, and a host or an address only where two devices would otherwise be one.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

use super::one_line;
use crate::row::UNVERIFIED;
use crate::{Device, Measurement, Report, Row};

/// Bencher takes 1,024 bytes. The rest is room for a digest and a number.
const LONGEST_NAME: usize = 990;

/// The Bencher Metric Format: the median as the built-in `latency`, between the quartiles.
pub fn bencher(report: &Report) -> String {
    let entry = |(name, (_, times)): (String, (&Row, &Measurement))| {
        let mut samples = times.samples_s.clone();
        samples.sort_by(f64::total_cmp);
        let quarter = samples.len() / 4;
        let (lower, upper) = (samples.get(quarter), samples.iter().nth_back(quarter));
        let median = times.median_s;
        let latency = json!({
            "value": nanoseconds(median),
            "lower_value": nanoseconds(lower.map_or(median, |time| time.min(median))),
            "upper_value": nanoseconds(upper.map_or(median, |time| time.max(median))),
        });
        (name, json!({ "latency": latency }))
    };
    let entries: Map<_, _> = named(report).into_iter().map(entry).collect();
    format!("{:#}\n", Value::Object(entries))
}

/// The input of github-action-benchmark's tool `customSmallerIsBetter`.
pub fn github(report: &Report) -> String {
    let entry = |(name, (row, times)): (String, (&Row, &Measurement))| {
        let value = nanoseconds(times.median_s);
        let extra = format!("{}\n{}", crate::speed(row), inert(&times.configuration));
        let mut entry = json!({"name": name, "unit": "ns", "value": value, "extra": extra.trim()});
        if let Some(noise) = times.noise() {
            entry["range"] = format!("± {:.1}", noise * value).into();
        }
        entry
    };
    let entries = named(report).into_iter().map(entry).collect();
    format!("{:#}\n", Value::Array(entries))
}

/// Rounded to a picosecond, since the trackers print every digit.
fn nanoseconds(seconds: f64) -> f64 {
    (seconds * 1e12).round() / 1e3
}

/// The rows that are ok, each under a name of its own.
fn named(report: &Report) -> BTreeMap<String, (&Row, &Measurement)> {
    let devices = device_names(report);
    let mut named = BTreeMap::new();
    for row in &report.latest().results {
        let device = devices.get(&*row.device).unwrap_or(&row.device);
        // A name is all that Bencher shows, and the start of a long one is what stays.
        let mark = if row.is_unverified() {
            format!("{UNVERIFIED}: ")
        } else {
            String::new()
        };
        let plain = shortened(inert(&format!(
            "{mark}{} {} on {device}",
            row.workload, row.variant
        )));
        let (mut name, mut number) = (plain.clone(), 1);
        // A row that is not ok keeps its name from the others, whose names then do not depend on it.
        while named.contains_key(&name) {
            number += 1;
            name = format!("{plain} ({number})");
        }
        named.insert(name, row);
    }
    let timed = |(name, row)| Some((name, (row, Row::measurement(row)?)));
    named.into_iter().filter_map(timed).collect()
}

/// Each device's backend and model, by its label.
fn device_names(report: &Report) -> HashMap<&str, String> {
    let devices = &report.latest().devices;
    let host = |device: &Device| {
        let run = report.history(&device.id).next_back();
        run.map(|run| run.machine.hostname.clone())
    };
    let name = |device: &Device| {
        let alike = |it: &&Device| (&it.backend, &it.name) == (&device.backend, &device.name);
        let hosts: Vec<_> = devices.iter().filter(alike).map(host).collect();
        let own = host(device);
        let here = hosts.iter().filter(|host| **host == own).count();
        let model = match device.has_namesake || here > 1 {
            true => &device.identity,
            false => &device.name,
        };
        let kind = match *model == device.backend {
            true => model.clone(),
            false => format!("{} {model}", device.backend),
        };
        match own.filter(|_| here < hosts.len()) {
            Some(host) => format!("{kind} at {host}"),
            None => kind,
        }
    };
    devices.iter().map(|it| (&*it.id, name(it))).collect()
}

/// Both tools put names into the code spans and tables of their comments, which these would end.
fn inert(text: &str) -> String {
    one_line(text).replace(['`', '|', '<'], "_")
}

/// A long name's start, and the FNV-1a digest of all of it, which is the same on every machine.
fn shortened(mut name: String) -> String {
    if name.len() > LONGEST_NAME {
        let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        let digest = name.bytes().fold(0xcbf2_9ce4_8422_2325, step);
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        name += &format!(" {digest:016x}");
    }
    name
}
