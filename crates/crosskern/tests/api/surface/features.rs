//! What the features `harness`, `criterion` and `ndarray` add.

#[cfg(feature = "harness")]
mod harness {
    use std::fmt::{Debug, Display};
    use std::path::PathBuf;
    use std::time::Duration;

    use crosskern::check::{Bottleneck, Cause, Check, CheckError, Findings};
    use crosskern::conformance::{self, Case, Verdict};
    use crosskern::{
        BenchOptions, Benchmark, Clock, Device, Error, Result, TuneProgress, TuneRejection,
        TuneWinner, Tuning,
    };

    fn timing<Work: FnMut() -> Result<()>, Progress: FnMut(TuneProgress<'_>)>() {
        implements!([Clone + Default + PartialEq + Debug + Send + Sync] BenchOptions);
        implements!([Clone + PartialEq + Debug + Display + Send + Sync] Benchmark);
        implements!([Clone + Eq + Debug + Send + Sync] Tuning, TuneWinner, TuneRejection);
        implements!([Copy + Eq + Debug + Send + Sync] TuneProgress<'static>);
        signatures! {
            Device::bench => fn(&Device, BenchOptions, Work) -> Result<Benchmark>;
            Device::bench_with_reset => fn(&Device, BenchOptions, Work, Work) -> Result<Benchmark>;
            Device::tune => fn(&Device, &str, Duration, Progress) -> Result<Tuning>;
            BenchOptions::new => fn() -> BenchOptions;
            BenchOptions::hot => fn(BenchOptions, bool) -> BenchOptions;
            BenchOptions::max_time => fn(BenchOptions, Duration) -> BenchOptions;
            BenchOptions::samples => fn(BenchOptions, usize, usize) -> BenchOptions;
            BenchOptions::stability => fn(BenchOptions, f64) -> BenchOptions;
        }
        fields!(Benchmark {
            samples: Vec<Duration>, median: Duration, min: Duration, mean: Duration,
            deviation: Duration, noise: f64, clock: Clock, hot: bool,
        });
        fields!(TuneProgress<'static> { candidate: &'static str, tried: usize });
        fields!(TuneWinner {
            configuration: String,
            time: Duration
        });
        fields!(TuneRejection {
            candidate: String,
            reason: String
        });
        fields!(Tuning {
            default: String, default_time: Duration, winner: Option<TuneWinner>,
            tried: usize, rejected: Vec<TuneRejection>, is_complete: bool,
            cache_error: Option<String>,
        });
    }

    fn check<Text: Into<String>>() {
        use Bottleneck::{Compute, Launch, Memory, Spills, TooFewGroups, Transfer};
        use Cause::*;

        implements!([Clone + Debug + Send + Sync] Check, Findings);
        implements!([Display] Findings);
        implements!([Copy + Eq + Debug + Display + Send + Sync] Cause, Bottleneck);
        implements!([std::error::Error + From<Error> + Clone + Eq + Send + Sync] CheckError);
        signatures! {
            Check::new => fn(&'static str) -> Check;
            Check::new => fn(PathBuf) -> Check;
            Check::from_file => fn(&'static str) -> Result<Check, CheckError>;
            Check::from_file => fn(PathBuf) -> Result<Check, CheckError>;
            [
                Check::kernel, Check::operation, Check::args, Check::global, Check::groups,
                Check::local, Check::local_bytes, Check::layout, Check::size, Check::multiple_of,
                Check::define, Check::tune, Check::constraint, Check::budget, Check::dtype,
            ] => [fn(Check, Text) -> Check; 15];
            Check::include_dir => fn(Check, PathBuf) -> Check;
            Findings::races_not_checked => fn(&Findings) -> Option<&str>;
            Check::cleared => fn(Check, bool) -> Check;
            Check::tolerance => fn(Check, f64) -> Check;
            Check::verify_only => fn(Check, bool) -> Check;
            Check::run => unsafe fn(&Check, &Device) -> Result<Findings, CheckError>;
            Findings::is_right => fn(&Findings) -> bool;
            Findings::cause => fn(&Findings) -> Option<Cause>;
            Findings::median => fn(&Findings) -> Option<Duration>;
            Findings::limit => fn(&Findings) -> Option<Bottleneck>;
            Findings::tuned => fn(&Findings, &str) -> Option<i64>;
            [CheckError::Input, CheckError::Compile] => [fn(String) -> CheckError; 2];
            CheckError::Device => fn(Error) -> CheckError;
            CheckError::is_input => fn(&CheckError) -> bool;
            [
                Transposed, SwappedOperands, OperandTransposed, TermsMissing, TermsRepeated,
                Unwritten, NotCleared, AlphaIgnored, BetaIgnored, OutOfBoundsWrite, OutOfBoundsRead,
                InputsChanged, LoweredPrecision, Varying, Unknown,
            ] => [Cause; 15];
            [Launch, Transfer, Memory, Compute, TooFewGroups, Spills, Bottleneck::Unknown] => [Bottleneck; 7];
        }
    }

    fn conformance(verdict: Verdict) {
        let (Verdict::Passed | Verdict::Failed(_) | Verdict::Skipped(_)) = verdict;
        implements!([Debug + Send + Sync + 'static] Case);
        implements!([Clone + Eq + Debug + Display + Send + Sync] Verdict);
        signatures! {
            conformance::cases => fn(&Device) -> Vec<Case>;
            Case::name => fn(&Case) -> &str;
            Case::run => fn(&Case) -> Verdict;
            [Verdict::Failed, Verdict::Skipped] => [fn(String) -> Verdict; 2];
        }
    }
}

#[cfg(feature = "criterion")]
fn criterion<Work: FnMut() -> crosskern::Result<()>>() {
    use std::fmt::Debug;
    use std::time::Duration;

    use criterion::measurement::Measurement;
    use crosskern::criterion::{DeviceTime, OpenBatch};
    use crosskern::results::Row;
    use crosskern::{Clock, Device, Result};

    implements!([Measurement<Value = Duration, Intermediate = OpenBatch>] DeviceTime);
    implements!([Clone + Debug + Send + Sync] DeviceTime);
    signatures! {
        DeviceTime::new => fn(&Device) -> Result<DeviceTime>;
        DeviceTime::with_flops => fn(DeviceTime) -> DeviceTime;
        DeviceTime::row => fn(&DeviceTime, String) -> Row;
        Row::new => fn(String) -> Row;
        Row::samples => fn(Row, Vec<Duration>) -> Row;
        Row::benchmark => fn(Row, &crosskern::Benchmark) -> Row;
        Row::on => fn(Row, &Device) -> Row;
        Row::on_named => fn(Row, &str) -> Row;
        [Row::flops, Row::bytes, Row::items] => [fn(Row, f64) -> Row; 3];
        Row::check => fn(Row, bool) -> Row;
        Row::error => fn(Row, f64, f64) -> Row;
        Row::write => fn(Row) -> std::io::Result<()>;
        DeviceTime::clock => fn(&DeviceTime) -> Clock;
        DeviceTime::time => fn(&DeviceTime, u64, Work) -> Result<Duration>;
    }
}

#[cfg(feature = "ndarray")]
fn ndarray<T: crosskern::Element, D: ndarray::Dimension>() {
    use crosskern::{Device, Result, Tensor};
    use ndarray::{Array, ArrayRef};

    signatures! {
        Device::upload_ndarray::<T, D> => fn(&Device, &ArrayRef<T, D>) -> Result<Tensor<T>>;
        Tensor::to_ndarray::<D> => fn(&Tensor<T>) -> Result<Array<T, D>>;
    }
}
