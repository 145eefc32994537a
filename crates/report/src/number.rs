//! Numbers as tables and reports print them.

/// Three significant digits, or all of those before the point.
pub fn significant(value: f64) -> String {
    let decimals = match value {
        ..0.9995 => 3,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

pub fn seconds(seconds: f64) -> String {
    let (scale, unit) = match seconds {
        ..0.9995e-6 => (1e9, "ns"),
        ..0.9995e-3 => (1e6, "µs"),
        ..0.9995 => (1e3, "ms"),
        _ => (1.0, "s"),
    };
    format!("{} {unit}", significant(seconds * scale))
}

pub const FLOPS: &str = "FLOP/s";
pub const BYTES: &str = "B/s";

/// A rate with the prefix that leaves it at most three digits before the point, as in `771 TFLOP/s`.
pub fn rate(rate: f64, unit: &str) -> String {
    const PREFIXES: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];
    let scaled = |at: usize| rate / 1e3_f64.powi(at as i32);
    match (0..PREFIXES.len()).find(|&at| scaled(at) < 999.5) {
        Some(at) => format!("{} {}{unit}", significant(scaled(at)), PREFIXES[at]),
        None => format!("{rate:.2e} {unit}"),
    }
}

/// The same for a column whose heading names the unit, as in `771T`.
pub fn bare_rate(value: f64) -> String {
    rate(value, "").replace(' ', "")
}

pub fn error(rel_error: Option<f64>) -> String {
    match rel_error {
        None => "unknown".into(),
        Some(0.0) => "0".into(),
        Some(error) => format!("{error:.1e}"),
    }
}

pub fn percent(share: f64) -> String {
    let decimals = usize::from(share < 0.0995);
    format!("{:.decimals$}%", share * 100.0)
}

pub fn ratio(ratio: f64) -> String {
    let decimals = if ratio < 0.0995 { 3 } else { 2 };
    format!("{ratio:.decimals$}x")
}
