//! Rates in plots: against arithmetic intensity under the ceilings, and against size.

use std::collections::BTreeSet;

use super::axis::{Axis, is_drawable};
use super::page::{Panel, Section};
use super::plot::{Plot, Point};
use super::results::{grouped, kind, plain};
use crate::number;
use crate::row::is_main;
use crate::table::cell::variant_name;
use crate::{Bound, Device, Row, Run, speed};

const OPERATIONS: &str = "Throughput (FLOP/s)";

fn point(run: &Run, row: &Row, x: f64, y: f64) -> Point {
    let (workload, device, variant) = (&row.workload, &row.device, variant_name(run, row));
    let tip = format!("{workload}\n{device}, {variant}: {}", speed(row));
    Point { x, y, tip }
}

fn mode(row: &Row) -> &str {
    crate::mode::of(&row.workload)
}

/// Operations per byte and per second.
fn under_roof(row: &Row) -> Option<(f64, f64)> {
    let flops = row.work.flops;
    let place = (flops / row.work.bytes, flops / row.measurement()?.median_s);
    (is_drawable(place.0) && is_drawable(place.1)).then_some(place)
}

pub fn rooflines(run: &Run) -> Section {
    // A type has one colour on all devices.
    let ceilings = run.devices.iter().map(|it| &it.ceilings.flops_per_s);
    let modes = ceilings.flat_map(|it| it.keys().map(String::as_str));
    let modes: BTreeSet<_> = modes.chain(plain(run).map(mode)).collect();
    let plots = (run.devices.iter()).filter_map(|device| roofline(run, device, &modes));
    Section {
        id: "rooflines",
        link: "Rooflines",
        title: "Rooflines",
        intro: "The slope is the measured copy bandwidth, and each roof the measured peak of one \
                type. Hollow marks are peers. Point at a mark for its workload."
            .into(),
        panels: vec![Panel::plots(plots.collect())],
    }
}

fn roofline(run: &Run, device: &Device, modes: &BTreeSet<&str>) -> Option<Plot> {
    let rows = plain(run).filter(|row| row.device == device.id);
    let rows: Vec<_> = rows.filter_map(|it| Some((it, under_roof(it)?))).collect();
    rows.first()?;
    let bandwidth = device.ceilings.bytes_per_s.filter(|&it| is_drawable(it));
    let peaks = device.ceilings.flops_per_s.iter();
    let peaks: Vec<_> = peaks.filter(|it| is_drawable(*it.1)).collect();
    let ridges = peaks.iter().filter_map(|it| Some(it.1 / bandwidth?));
    let intensities = rows.iter().map(|it| it.1.0).chain(ridges);
    let x = Axis::logarithmic("Arithmetic intensity (FLOP/byte)", intensities);
    let (left, right) = x.ends();
    let foot = bandwidth.map(|it| it * left);
    let rates = rows.iter().map(|it| it.1.1).chain(foot);
    let y = Axis::logarithmic(OPERATIONS, rates.chain(peaks.iter().map(|it| *it.1)));
    let top = y.ends().1;

    let remark = match bandwidth.is_none() && peaks.is_empty() {
        true => " (no ceilings measured)",
        false => "",
    };
    let mut plot = Plot::new(format!("{} · {}{remark}", device.id, device.name), x, y);
    let style = |mode: &str| modes.iter().position(|it| *it == mode).unwrap_or(0);
    if let Some(bandwidth) = bandwidth {
        let highest = peaks.iter().map(|it| *it.1).reduce(f64::max).unwrap_or(top);
        let line = [left, right.min(highest / bandwidth)].map(|x| (x, x * bandwidth));
        let name = format!("copy {}", number::rate(bandwidth, number::BYTES));
        plot.add(name, (Plot::GREY, false), Vec::new(), &line);
    }
    for (mode, &peak) in peaks {
        let line = [bandwidth.map_or(left, |it| peak / it), right].map(|x| (x, peak));
        let name = format!("{mode} peak {}", number::rate(peak, number::FLOPS));
        plot.add(name, (style(mode), false), Vec::new(), &line);
    }
    for ((mode, peer), rows) in grouped(rows, |it| (mode(it.0), it.0.is_peer())) {
        let marks = rows.iter().map(|&(row, (x, y))| point(run, row, x, y));
        let name = format!("{mode}{}", if peer { ", peers" } else { "" });
        plot.add(name, (style(mode), peer), marks.collect(), &[]);
    }
    Some(plot)
}

pub fn sizes(run: &Run) -> Section {
    let rows = plain(run).filter(|row| row.rate().is_some_and(is_drawable));
    let groups = grouped(rows, |row| (kind(row), row.work.bound == Bound::Memory));
    let plots = groups.iter().map(|(_, rows)| against_size(run, rows));
    Section {
        id: "sizes",
        link: "Sizes",
        title: "Throughput against size",
        intro: "Lines join workloads whose extents are all equal, such as square matrices. Other \
                shapes stand alone."
            .into(),
        panels: vec![Panel::plots(plots.collect())],
    }
}

fn against_size(run: &Run, rows: &[&Row]) -> Plot {
    let place = |row: &Row| {
        let size = match row.work.bound {
            Bound::Compute => row.work.flops,
            Bound::Memory => row.work.bytes,
        };
        (size, row.rate().unwrap_or_default())
    };
    let (x, y) = match rows[0].work.bound {
        Bound::Compute => ("Work (FLOP)", OPERATIONS),
        Bound::Memory => ("Data moved (bytes)", "Bandwidth (bytes/s)"),
    };
    let mut plot = Plot::new(
        kind(rows[0]),
        Axis::logarithmic(x, rows.iter().map(|row| place(row).0)),
        Axis::logarithmic(y, rows.iter().map(|row| place(row).1)),
    );
    // A device's first own variant and first peer take its style, and the rest styles of their own.
    let (mut taken, mut spare) = (BTreeSet::new(), run.devices.len());
    for ((device, variant), rows) in grouped(rows, |row| (&row.device, &row.variant)) {
        let peer = rows[0].is_peer();
        let own = run.devices.iter().position(|it| it.id == *device);
        let style = own.filter(|&at| taken.insert((at, peer)));
        let style = style.unwrap_or_else(|| {
            spare += 1;
            spare - 1
        });
        let regular = rows.iter().filter(|row| is_regular(row));
        let mut line: Vec<_> = regular.map(|row| place(row)).collect();
        line.sort_by(|a, b| a.0.total_cmp(&b.0));
        if line.len() < 2 {
            line.clear();
        }
        let marks = (rows.iter()).map(|row| point(run, row, place(row).0, place(row).1));
        let name = match is_main(variant) {
            true => device.clone(),
            false => format!("{} on {device}", variant_name(run, rows[0])),
        };
        plot.add(name, (style, peer), marks.collect(), &line);
    }
    plot
}

/// Whether the sizes follow the type directly, as in `512x512x512`, and are all equal.
fn is_regular(row: &Row) -> bool {
    let sizes = row.workload.splitn(3, '/').nth(2).unwrap_or_default();
    let extents: BTreeSet<_> = sizes.split('x').map(|it| it.parse::<u64>().ok()).collect();
    extents.len() == 1 && !extents.contains(&None)
}
