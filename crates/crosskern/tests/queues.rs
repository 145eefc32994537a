//! Tests of transfers, replay and traces on every device.

fn main() {}
