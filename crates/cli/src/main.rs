//! The crosskern command line.

fn main() {}
