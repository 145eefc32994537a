//! How the times of one device moved over several runs.

use super::axis::{Axis, is_drawable, range};
use super::page::{Cell, Panel, Section, Sketch, counted};
use super::plot::{Plot, Point, path};
use super::results::{MOST_UNFOLDED, name, plain, status};
use super::setting::started;
use crate::number;
use crate::table::cell::variant_name;
use crate::{Device, Report, Row, Run};

const MOST_PLOTTED: usize = 6;
const MOST_LISTED: usize = 500;
const SKETCH_HEIGHT: usize = 22;

/// One row through the runs of its device.
struct Trend<'a> {
    latest: &'a Row,
    /// The median in each run, where it has a verified one.
    times: Vec<Option<f64>>,
    first: f64,
    last: f64,
}

pub fn section(report: &Report) -> Section {
    let devices = report.latest().devices.iter();
    Section {
        id: "trends",
        link: "Trends",
        title: "Trends",
        intro:
            "Median times through the runs of each device, oldest first. A gap is a run without \
                a verified result. These are observations, without a test for noise."
                .into(),
        panels: devices.filter_map(|it| panel(report, it)).collect(),
    }
}

fn panel(report: &Report, device: &Device) -> Option<Panel> {
    let runs: Vec<_> = report.history(&device.id).collect();
    let rows = plain(report.latest()).filter(|row| row.device == device.id);
    let mut trends: Vec<_> = rows.filter_map(|row| Trend::new(row, &runs)).collect();
    trends.first()?;
    let moved = |trend: &Trend<'_>| (trend.last / trend.first).ln().abs();
    trends.sort_by(|a, b| moved(b).total_cmp(&moved(a)));

    let head = ["Workload", "Variant", "First", "Latest", "Change", "Time"];
    let lines = trends
        .iter()
        .take(MOST_LISTED)
        .map(|it| it.line(report.latest()));
    let mut panel = Panel::table(&head, lines.collect());
    if trends.len() > MOST_LISTED {
        let all = trends.len();
        panel.notes.push(format!(
            "The {MOST_LISTED} of {all} results that moved most are listed."
        ));
    }
    let plotted = &trends[..trends.len().min(MOST_PLOTTED)];
    panel.plots.push(plot(plotted, &runs));
    let (id, count) = (&device.id, counted(runs.len(), "run"));
    let title = format!("{id} · {}, {count}", device.name);
    Some(panel.titled(title, trends.len() > MOST_UNFOLDED))
}

fn plot(trends: &[Trend<'_>], runs: &[&Run]) -> Plot {
    let percent = |trend: &Trend<'_>, time: f64| 100.0 * time / trend.first;
    let all = trends.iter().flat_map(|trend| {
        let times = trend.times.iter().flatten();
        times.map(move |&time| percent(trend, time))
    });
    let mut plot = Plot::new(
        "The results that moved most",
        Axis::ordinal("Run, oldest first", runs.len()),
        Axis::linear("Time (% of the first)", all),
    );
    for (style, trend) in trends.iter().enumerate() {
        let row = trend.latest;
        let title = row.tags.id.as_ref().unwrap_or(&row.workload);
        let name = format!("{title}, {}", row.variant);
        let (mut marks, mut line) = (Vec::new(), Vec::new());
        for (at, (time, run)) in trend.times.iter().zip(runs).enumerate() {
            let (x, y) = ((at + 1) as f64, time.map_or(0.0, |it| percent(trend, it)));
            line.push((x, y));
            marks.extend(time.map(|time| {
                let revision = run.revision.as_deref().unwrap_or_default();
                let time = number::seconds(time);
                let tip = format!("{name}: {time}\n{} {revision}", started(run));
                Point { x, y, tip }
            }));
        }
        plot.add(name, (style, row.is_peer()), marks, &line);
    }
    plot
}

impl<'a> Trend<'a> {
    /// The trend of a row that was verified in two runs or more.
    fn new(latest: &'a Row, runs: &[&Run]) -> Option<Self> {
        let time = |run: &&Run| {
            let row = run.row(&latest.workload, &latest.device, &latest.variant)?;
            Some(row.measurement()?.median_s).filter(|&it| is_drawable(it))
        };
        let times: Vec<_> = runs.iter().map(time).collect();
        let mut known = times.iter().flatten().copied();
        let (first, last) = (known.next()?, known.next_back()?);
        Some(Self {
            latest,
            times,
            first,
            last,
        })
    }

    fn line(&self, run: &Run) -> Vec<Cell> {
        let change = format!("{:+.1}%", 100.0 * (self.last / self.first - 1.0));
        let (latest, change) = match self.latest.measurement() {
            Some(_) => (Cell::figure(number::seconds(self.last)), Some(change)),
            None => (status(self.latest), None),
        };
        vec![
            name(self.latest),
            Cell::figure(variant_name(run, self.latest).to_owned()),
            Cell::figure(number::seconds(self.first)),
            latest,
            Cell::figure(change),
            self.sparkline(),
        ]
    }

    fn sparkline(&self) -> Cell {
        let known = self.times.iter().flatten().copied();
        let (least, most) = range(known).unwrap_or((self.first, self.last));
        // The height stands for a tenth of the time at least, so that noise looks flat.
        let span = (most - least).max(0.1 * least);
        let vertices = self.times.iter().enumerate().map(|(at, time)| {
            let x = 100.0 * at as f64 / (self.times.len() - 1) as f64;
            Some((x, (1.0 - ((*time)? - least) / span) * 18.0 + 2.0))
        });
        let sketch = Sketch {
            height: SKETCH_HEIGHT,
            path: path(vertices),
            median: None,
            ends: ["run 1".into(), format!("run {}", self.times.len())],
        };
        Cell {
            sketch: Some(sketch),
            ..Cell::styled("drawn", "")
        }
    }
}
