//! Sampled timings of a caller's own work.
