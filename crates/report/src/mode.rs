//! The second field of a workload's name: its element type, or the precision of its products.

pub fn of(workload: &str) -> &str {
    workload.split('/').nth(1).unwrap_or_default()
}

/// The mode in which a complex one computes its parts. Any other is its own.
pub fn real(mode: &str) -> &str {
    match mode {
        "c32" => "f32",
        "c64" => "f64",
        "c32-split" => "f32-split",
        "c64-split" => "f64-split",
        other => other,
    }
}
