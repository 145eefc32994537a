//! The device clock as a criterion measurement.
