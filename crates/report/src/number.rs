//! Numbers as tables and reports print them.

use crate::Bound;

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

/// A rate in the unit that [`unit()`] names.
pub fn giga(rate: f64) -> String {
    significant(rate / 1e9)
}

pub fn unit(bound: Bound) -> &'static str {
    match bound {
        Bound::Compute => "GFLOP/s",
        Bound::Memory => "GB/s",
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
