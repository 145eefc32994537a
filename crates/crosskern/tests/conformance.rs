//! The conformance suite on every device.

fn main() {}
