//! The benchmark suites of crosskern, their peers and their child processes.
