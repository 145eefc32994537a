//! Project tasks: bench, test and dist.

fn main() {}
