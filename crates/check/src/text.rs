//! The findings as users read them: the verdict, then the speed, the limit and the tuning.

use std::fmt;

use crate::speed::units::{byte_rate, count, flop_rate, percent, time, times};
use crate::{Correctness, Fate, Findings, Resources, Search, Speed};

const WIDTH: usize = 100;
/// The width of the column of labels.
const MARGIN: usize = 11;
/// The most candidates that are listed, of the timed and of the rejected.
const MOST_LISTED: usize = 12;
/// Noise, and the probes' own shortfall, can put a rate this far above a ceiling.
const ABOVE_CEILING: f64 = 1.1;

/// `text` without the control characters that could steer a terminal. Lines and tabs are kept.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_kept = |&c: &char| matches!(c, '\n' | '\t') || !(c.is_control() || reorders(c));
    text.chars().filter(is_kept).collect()
}

/// Lines of text beside a column of labels.
#[derive(Default)]
struct Page(Vec<String>);

impl Page {
    fn row(&mut self, mut label: &str, text: impl fmt::Display) {
        for paragraph in printable(&text.to_string()).lines() {
            let mut line = format!("{:MARGIN$}", std::mem::take(&mut label));
            for word in paragraph.split_inclusive(' ') {
                let used = line.chars().count();
                if used > MARGIN + 2 && used + word.trim_end().chars().count() > WIDTH {
                    self.0.push(line.trim_end().into());
                    line = " ".repeat(MARGIN + 2);
                }
                line += word;
            }
            self.0.push(line.trim_end().into());
        }
    }

    fn gap(&mut self) {
        self.0.push(String::new());
    }

    fn speed(&mut self, speed: &Speed) {
        let (timed, median) = (&speed.timed, speed.timed.median_s);
        let samples = count(timed.samples_s.len() as u64, "sample");
        let noise = match timed.samples_s.len() {
            0..3 => String::new(),
            _ => format!(" ± {:.1}%", 100.0 * timed.noise),
        };
        let method = format!("{samples}, {} caches, {} clock", timed.cache, timed.clock);
        self.row("time", format!("{}{noise} ({method})", time(median)));
        let conditions = timed.conditions.as_ref().map(ToString::to_string);
        self.row("clock", conditions.unwrap_or_default());
        if let Some(steps) = speed.repeat {
            let each = |seconds: f64| {
                format!(
                    "{}, or {} a step",
                    time(seconds),
                    time(seconds / steps as f64)
                )
            };
            self.row(
                "loop",
                format!("{} by launches: {}", count(steps, "step"), each(median)),
            );
            let replayed = |it: &crate::Timed| {
                format!(
                    "{}: {} the loop's speed",
                    each(it.median_s),
                    times(median / it.median_s)
                )
            };
            self.row(
                "replay",
                speed.replayed.as_ref().map(replayed).unwrap_or_default(),
            );
        }
        let phases = [
            ("compile", timed.compile_s),
            ("copy in", timed.upload_s),
            ("launch", timed.enqueue_s),
            ("kernel", median),
            ("copy out", timed.download_s),
        ];
        let phases = phases.map(|(name, seconds)| format!("{name} {}", time(seconds)));
        self.row("phases", phases.join(", "));

        let rate = |count: Option<f64>, ceiling: Option<f64>, name, unit: fn(f64) -> String| {
            let rate = count? / median;
            let beside = ceiling.map(|ceiling| {
                let (share, is_above) = (percent(rate / ceiling), rate > ABOVE_CEILING * ceiling);
                let flag = if is_above { " (above the ceiling)" } else { "" };
                format!(
                    ", {share} of the measured {name} of {}{flag}",
                    unit(ceiling)
                )
            });
            Some(unit(rate) + &beside.unwrap_or_default())
        };
        let rates = [
            rate(speed.flops, speed.peak, "peak", flop_rate),
            rate(speed.bytes, speed.bandwidth, "bandwidth", byte_rate),
        ];
        self.row(
            "rate",
            Vec::from_iter(rates.into_iter().flatten()).join("\n"),
        );
        if let Some(ours) = speed.ours.as_ref().map(|ours| ours.median_s) {
            let rate = speed.flops.map(|it| format!(", {}", flop_rate(it / ours)));
            let ratio = match median / ours {
                ratio @ 1.05.. => format!("takes {} as long", times(ratio)),
                ratio @ ..0.95 => format!("is {} as fast", times(1.0 / ratio)),
                _ => "is as fast".into(),
            };
            let (ours, rate) = (time(ours), rate.unwrap_or_default());
            self.row("crosskern", format!("{ours}{rate}: your kernel {ratio}"));
        }
        self.row("resources", resources(&speed.resources));
        if let Some(diagnosis) = &speed.diagnosis {
            self.gap();
            self.row(
                "limit",
                format!("{}: {}", diagnosis.limit, diagnosis.evidence),
            );
            self.row("try next", &diagnosis.next);
            self.row("caveat", diagnosis.caveat.as_deref().unwrap_or_default());
        }
    }

    fn search(&mut self, search: &Search) {
        let all = &search.candidates;
        let tried = count(all.len() as u64, "candidate");
        let mut summary = format!("{tried} in {}", time(search.seconds));
        if search.excluded > 0 {
            summary += &format!("; {} ruled out by constraints", search.excluded);
        }
        if search.untried > 0 {
            summary += &format!("; {} not tried, for want of --budget", search.untried);
        }
        self.row("tuning", summary);
        let width = all.iter().map(|it| it.tuning.to_string().len()).max();
        let width = width.unwrap_or_default();
        let passed = all.partition_point(|it| matches!(it.fate, Fate::Timed(_) | Fate::Passed));
        for (part, name) in [(&all[..passed], "slower"), (&all[passed..], "rejected")] {
            for candidate in part.iter().take(MOST_LISTED) {
                let fate = match &candidate.fate {
                    Fate::Timed(seconds) => time(*seconds),
                    Fate::Passed => "right at the size asked for".into(),
                    Fate::Wrong(what) => format!("wrong: {}", what.lines().next().unwrap_or(what)),
                    Fate::Failed(why) => why.clone(),
                };
                self.row("", format!("{:width$}  {fate}", candidate.tuning));
            }
            if part.len() > MOST_LISTED {
                self.row("", format!("and {} more, {name}", part.len() - MOST_LISTED));
            }
        }
    }
}

fn resources(resources: &Resources) -> String {
    let groups = count(resources.groups, "group");
    let parts = [
        Some(format!("{groups} of {}", resources.group_size)),
        (resources.registers).map(|registers| count(registers.into(), "register")),
        (resources.spill_bytes).map(|bytes| format!("{bytes} B spilled")),
        (resources.local_bytes).map(|bytes| format!("{bytes} B of local memory")),
        (resources.occupancy).map(|share| format!("occupancy {}", percent(share))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn ranges(ranges: &[(&str, [usize; 2])]) -> String {
    let range = |&(name, [least, most]): &(&str, [usize; 2])| match least == most {
        true => format!("{name} = {least}"),
        false => format!("{name} from {least} to {most}"),
    };
    Vec::from_iter(ranges.iter().map(range)).join(", ") + "; the verdict covers none beyond these"
}

impl Findings {
    /// What the verdict is about: the kernel, the workload and the tuning candidate.
    pub fn title(&self) -> String {
        let mut what = self.kernel.clone();
        what.extend(self.workload.iter().map(|name| format!(" as {name}")));
        if !self.tuning.is_empty() {
            what += &format!(" with {}", self.tuning);
        }
        printable(&what).replace('\n', " ")
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut page = Page::default();
        let mut what = self.title();
        if self.races_not_checked.is_some() {
            what += "; races were not looked for";
        }
        // It is never wrapped, so that whoever reads only the first line gets all of it.
        let word = if self.is_right() { "RIGHT" } else { "WRONG" };
        page.0.push(format!("{word:MARGIN$}{what}"));
        page.row("device", &self.device);
        match &self.verdict {
            Correctness::Wrong(fault) => page.row("cause", fault),
            Correctness::Right(right) => {
                let grounds = match (&self.workload, right.sizes.len() as u64) {
                    (None, ..2) => "against the expected files".into(),
                    (_, ..2) => "at this size".into(),
                    (_, sizes) => format!("at this size and {}", count(sizes - 1, "other")),
                };
                let error = right.rel_error;
                page.row("verified", format!("{grounds}; relative error {error:.1e}"));
                if self.workload.is_some() || right.sizes.len() > 1 {
                    page.row("sizes", ranges(&self.size_ranges()));
                }
                page.row("note", right.notes.join("\n"));
            }
        }
        let why = self.races_not_checked.iter();
        page.row(
            "races",
            String::from_iter(why.map(|why| format!("not looked for: {why}"))),
        );
        if let Some(speed) = &self.speed {
            page.gap();
            page.speed(speed);
        }
        if let Some(search) = &self.search {
            page.gap();
            page.search(search);
            if self.is_right() {
                let flag = |(name, value)| format!("-D {name}={value}");
                page.row(
                    "best",
                    Vec::from_iter(self.tuning.iter().map(flag)).join(" "),
                );
            }
        }
        page.row("warning", self.warnings.join("\n"));
        f.write_str(&page.0.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_wrapped_and_cannot_steer_a_terminal() {
        let mut page = Page::default();
        page.row("cause", format!("\u{1b}[2J\r{}", "word ".repeat(50)));
        assert!(page.0[0].starts_with("cause      [2Jword word"));
        assert!(page.0.iter().all(|line| line.len() <= WIDTH));
        assert_eq!(page.0.concat().matches("word").count(), 50);
    }
}
