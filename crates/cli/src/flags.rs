//! Flags and values that several commands share.

use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use crosskern_suite::Mode;

pub const COMPARING: &str = "Comparing";

#[derive(Args)]
pub struct Devices {
    /// cpu, cuda, opencl, wgpu, cuda:1, opencl:nvidia, gpu or all; repeatable
    /// [default: $CROSSKERN_DEVICE, or all]
    #[arg(long = "device", short = 'd', value_name = "SEL")]
    pub selectors: Vec<String>,
}

/// The values of `--type`, which may also be spelt as in NumPy.
pub fn modes() -> impl TypedValueParser<Value = Mode> {
    let value = |mode: Mode| PossibleValue::new(mode.name()).aliases(mode.aliases());
    PossibleValuesParser::new(Mode::ALL.map(value)).try_map(|name| name.parse::<Mode>())
}

/// Seconds, or a time with its unit, as in a suite file.
pub fn time(text: &str) -> Result<Duration, String> {
    const MOST: f64 = 1e6;
    let spelt = || humantime::parse_duration(&text.to_lowercase()).ok();
    let seconds = (text.parse().ok()).or_else(|| spelt().map(|time| time.as_secs_f64()));
    let seconds = seconds.filter(|seconds| (1e-6..=MOST).contains(seconds));
    let refusal =
        || format!("give seconds above 0 and up to {MOST}, or a time such as 30s or 2min");
    seconds.map(Duration::from_secs_f64).ok_or_else(refusal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_seconds_or_has_a_unit() {
        for (text, millis) in [
            ("2", 2000),
            ("0.5", 500),
            ("30s", 30_000),
            ("2MIN", 120_000),
        ] {
            assert_eq!(time(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "0s", "-1", "inf", "1y", "soon"] {
            assert!(time(text).is_err(), "{text}");
        }
    }
}
