//! Axes: where a value lies, and which values get a label.

const MOST_TICKS: usize = 6;

pub struct Axis {
    /// The quantity and its unit.
    pub title: String,
    pub ticks: Vec<(f64, String)>,
    logarithmic: bool,
    span: (f64, f64),
}

/// Whether a value has a place on a logarithmic axis.
pub fn is_drawable(value: f64) -> bool {
    (1e-30..1e30).contains(&value)
}

/// The least and the greatest of the drawable values.
pub fn range(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let pairs = values.into_iter().filter(|&it| is_drawable(it));
    (pairs.map(|it| (it, it))).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl Axis {
    /// Covers the values with a margin, so that a single one has room too.
    pub fn logarithmic(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = range(values).unwrap_or((1.0, 1.0));
        let (low, high) = (least.log10(), most.log10());
        let margin = ((high - low) * 0.06).max((0.8 - (high - low)) / 2.0);
        let span = (low - margin, high + margin);
        let ticks = |multiples: &[f64]| -> Vec<f64> {
            let decades = span.0.floor() as i32..=span.1.ceil() as i32;
            let all = decades.flat_map(|at| multiples.iter().map(move |by| by * 10_f64.powi(at)));
            all.filter(|it| (span.0..=span.1).contains(&it.log10()))
                .collect()
        };
        let mut choices = [&[1.0, 2.0, 5.0][..], &[1.0, 3.0]].into_iter().map(ticks);
        let values = choices.find(|it| it.len() <= MOST_TICKS);
        let values = values.unwrap_or_else(|| ticks(&[1.0]));
        Self::new(title, true, span, thinned(values).map(|it| (it, si(it))))
    }

    /// Covers the ratios, and some room on both sides of 1. The roundest ratios that lie far enough apart get labels.
    pub fn ratios(values: impl IntoIterator<Item = f64>) -> Self {
        const ROUND: [f64; 21] = [
            1.0, 0.1, 10.0, 0.01, 100.0, 1e-3, 1e3, 1e-4, 1e4, 0.5, 2.0, 0.2, 5.0, 1.5, 0.8, 1.2,
            0.9, 1.1, 0.7, 0.95, 1.05,
        ];
        const LEAST_GAP: f64 = 14.0;
        let (least, most) = range(values.into_iter().chain([0.94, 1.06])).unwrap_or((1.0, 1.0));
        let (low, high) = (least.log10(), most.log10());
        let margin = (high - low) * 0.05;
        let mut axis = Self::new("", true, (low - margin, high + margin), [].into_iter());
        for ratio in ROUND {
            let at = axis.place(ratio);
            if (0.0..=100.0).contains(&at)
                && axis.ticks.iter().all(|it| (it.0 - at).abs() > LEAST_GAP)
            {
                axis.ticks.push((at, format!("{ratio}x")));
            }
        }
        axis
    }

    /// Covers the values with round steps.
    pub fn linear(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = range(values).unwrap_or((1.0, 1.0));
        let rough = (most - least).max(most * 0.04) / 4.0;
        let decade = 10_f64.powf(rough.log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|by| by * decade);
        let step = steps.find(|&it| it >= rough).unwrap_or(10.0 * decade);
        let first = (least / step - 0.1).floor().max(0.0) as i32;
        let last = (most / step + 0.1).ceil() as i32;
        let value = |at| f64::from(at) * step;
        let ticks = (first..=last).map(|at| (value(at), trimmed(value(at))));
        Self::new(title, false, (value(first), value(last)), ticks)
    }

    /// Has the places 1 to `count`.
    pub fn ordinal(title: &str, count: usize) -> Self {
        let places = (1..=count).map(|at| at as f64).collect();
        let ticks = thinned(places).map(|at| (at, at.to_string()));
        Self::new(title, false, (0.7, count as f64 + 0.3), ticks)
    }

    fn new(
        title: &str,
        logarithmic: bool,
        span: (f64, f64),
        ticks: impl Iterator<Item = (f64, String)>,
    ) -> Self {
        let mut axis = Self {
            title: title.into(),
            ticks: Vec::new(),
            logarithmic,
            span,
        };
        axis.ticks = ticks.map(|(at, label)| (axis.place(at), label)).collect();
        axis
    }

    /// The values at both ends.
    pub fn ends(&self) -> (f64, f64) {
        match self.logarithmic {
            true => (10_f64.powf(self.span.0), 10_f64.powf(self.span.1)),
            false => self.span,
        }
    }

    /// The percentage of the axis that lies below `value`.
    pub fn place(&self, value: f64) -> f64 {
        let at = if self.logarithmic {
            value.log10()
        } else {
            value
        };
        100.0 * (at - self.span.0) / (self.span.1 - self.span.0)
    }
}

fn thinned(values: Vec<f64>) -> impl Iterator<Item = f64> {
    let step = values.len().div_ceil(MOST_TICKS).max(1);
    values.into_iter().step_by(step)
}

fn trimmed(value: f64) -> String {
    ((value * 1e4).round() / 1e4).to_string()
}

/// A round number with its SI prefix.
fn si(value: f64) -> String {
    const PREFIXES: [&str; 7] = ["", " k", " M", " G", " T", " P", " E"];
    let thousands = (value.log10() / 3.0 + 1e-9) as usize;
    match PREFIXES.get(thousands).filter(|_| value >= 1e-4) {
        Some(prefix) => trimmed(value / 1e3_f64.powi(thousands as i32)) + prefix,
        None => format!("{value:.0e}"),
    }
}
