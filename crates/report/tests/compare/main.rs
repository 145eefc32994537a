//! Verdicts on made-up runs.

mod matching;
mod noise;
mod runs;
mod tails;
mod verdicts;
