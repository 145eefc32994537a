//! The measurement's rules, on the CPU behind clocks that lie and with variants that misbehave.

use std::cell::{Cell, RefCell};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crosskern_core::{
    Arg, Backend, Clock, DType, DeviceInfo, DeviceKind, Error, Executor, RawLaunch, Result,
    Runtime, Source,
};
use crosskern_cpu::Cpu;
use crosskern_harness::{
    Bench, Cache, Call, Method, Operands, Outcome, Stage, Tuned, Variant, VariantResult, Workload,
};
use crosskern_ops::{Planner, Settings};
use crosskern_records::{Conditions, Measurement};

thread_local! {
    /// The bytes of the largest argument of the latest launch on a `Clocked` device.
    static LAST_WINDOW: Cell<u64> = const { Cell::new(0) };
    /// What a `Clocked` device's clock shows in turn, in place of the time. The last one stays.
    static READINGS: RefCell<Vec<Duration>> = const { RefCell::new(Vec::new()) };
}

/// The CPU with a device clock that shows `PERCENT` of the true time.
struct Clocked<const PERCENT: u32>(Cpu);

// SAFETY: every call that touches memory goes to the CPU's backend unchanged.
unsafe impl<const PERCENT: u32> Backend for Clocked<PERCENT> {
    const NAME: &'static str = "clocked";
    type Buffer = <Cpu as Backend>::Buffer;
    type Kernel = <Cpu as Backend>::Kernel;
    type Recording = ();

    fn discover() -> Result<Vec<DeviceInfo>> {
        Cpu::discover()
    }

    fn open(info: &DeviceInfo) -> Result<Self> {
        Cpu::open(info).map(Self)
    }

    fn alloc(&self, bytes: u64) -> Result<Self::Buffer> {
        self.0.alloc(bytes)
    }

    unsafe fn upload(&self, buffer: &Self::Buffer, offset: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the caller has checked the range, and keeps other work off the buffer.
        unsafe { self.0.upload(buffer, offset, data) }
    }

    unsafe fn download(&self, buffer: &Self::Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        // SAFETY: the caller has checked the range and written it, and keeps other work off it.
        unsafe { self.0.download(buffer, offset, data) }
    }

    fn compile(&self, source: &Source) -> Result<Self::Kernel> {
        self.0.compile(source)
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        let windows = launches[0].args().iter().map(|arg| match arg {
            Arg::Buffer(_, window) => window.bytes,
            _ => 0,
        });
        LAST_WINDOW.set(windows.fold(0, u64::max));
        // SAFETY: the caller vouches that the kernels end, stay in their windows and have no race.
        unsafe { self.0.launch(launches) }
    }

    fn sync(&self) -> Result<()> {
        self.0.sync()
    }

    fn timed_launch(
        &self,
        _: bool,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        let began = Instant::now();
        enqueue()?;
        let reading = READINGS.with_borrow_mut(|readings| match readings[..] {
            [] | [_] => readings.first().copied(),
            _ => Some(readings.remove(0)),
        });
        // A clock that shows more than has passed is not believed.
        let reading = reading.inspect(|&reading| sleep(reading));
        Ok(reading.or(Some(began.elapsed() * PERCENT / 100)))
    }
}

type Script<'s> = dyn Fn(&dyn Executor, &Planner, &Workload, &Operands) -> Result<()> + 's;

/// A variant whose every run is a call of a closure.
struct Scripted<'s>(&'s Planner, &'s Script<'s>);

impl Variant for Scripted<'_> {
    fn name(&self) -> String {
        "scripted".into()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let (workload, operands) = (workload.clone(), operands.clone());
        let mut call = Call::new("", move || self.1(device, self.0, &workload, &operands));
        call.can_gate = false;
        Ok(call)
    }
}

fn right(device: &dyn Executor, planner: &Planner, _: &Workload, it: &Operands) -> Result<()> {
    device.run(&it.job(planner)?)
}

fn open<B: Backend>() -> (Runtime<B>, Planner) {
    let mut info = B::discover().unwrap().remove(0);
    // A small memory keeps the flush short, and on a CPU alone samples come in long turns.
    (info.kind, info.limits.memory_bytes) = (DeviceKind::Other, 256 << 20);
    let planner = Planner::new(&info, Settings::default()).unwrap();
    (Runtime::open(info).unwrap(), planner)
}

/// Takes exactly `samples` hot samples.
fn method(samples: usize) -> Method {
    let mut method = Method::default();
    (method.min_samples, method.max_samples) = (samples, samples);
    (method.cache, method.sampling_time) = (Cache::Hot, Duration::ZERO);
    method
}

fn results<B: Backend>(
    workload: &str,
    method: &Method,
    scripts: &[&Script<'_>],
) -> Vec<VariantResult> {
    let (device, planner) = open::<B>();
    let scripted: Vec<_> = scripts.iter().map(|it| Scripted(&planner, it)).collect();
    let variants: Vec<_> = scripted.iter().map(|it| it as &dyn Variant).collect();
    let mut bench = Bench::new(&device, &planner);
    bench.measure(&workload.parse().unwrap(), &variants, method, &mut |_| ())
}

fn outcomes<B: Backend>(workload: &str, method: &Method, scripts: &[&Script<'_>]) -> Vec<Outcome> {
    let rows = results::<B>(workload, method, scripts);
    rows.into_iter().map(|row| row.outcome).collect()
}

#[track_caller]
fn measured(outcome: &Outcome) -> &Measurement {
    match outcome {
        Outcome::Ok(measured) => measured,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_clock_that_stands_still_lags_or_races_gives_way_to_the_hosts() {
    const PAUSE: Duration = Duration::from_millis(15);
    fn clock<const PERCENT: u32>() -> Clock {
        let slow: &Script<'_> = &|device, planner, workload, operands| {
            sleep(PAUSE);
            right(device, planner, workload, operands)
        };
        let outcomes = outcomes::<Clocked<PERCENT>>("saxpy/f32/100", &method(3), &[slow]);
        let measured = measured(&outcomes[0]);
        assert!(measured.median_s >= PAUSE.as_secs_f64(), "{measured:?}");
        measured.clock
    }
    assert_eq!(clock::<100>(), Clock::Device);
    assert_eq!(
        [clock::<0>(), clock::<30>(), clock::<900>()],
        [Clock::Host; 3]
    );
}

#[test]
fn wrong_variants_get_no_time_and_leave_no_trace() {
    let half = |start: usize| {
        move |device: &dyn Executor, planner: &Planner, _: &Workload, it: &Operands| {
            let rows =
                |of: &crosskern_ops::Array| of.view(of.layout().slice(0, start..start + 4, 1)?);
            let (a, c) = (rows(&it.inputs[0])?, rows(&it.output)?);
            device.run(&planner.matmul(1.0, &a, &it.inputs[1], 0.0, &c)?)
        }
    };
    let spoils_input: &Script<'_> = &|device, planner, workload, it| {
        right(device, planner, workload, it)?;
        device.run(&planner.fill(0.0, &it.inputs[1])?)
    };
    let scripts: [&Script<'_>; 5] = [&right, &half(0), &half(4), spoils_input, &right];
    let outcomes = outcomes::<Cpu>("matmul/f32/8x8x8", &method(4), &scripts);
    for outcome in &outcomes[1..4] {
        assert!(matches!(outcome, Outcome::Wrong { .. }), "{outcome:?}");
    }
    for outcome in [&outcomes[0], &outcomes[4]] {
        assert_eq!(measured(outcome).samples_s.len(), 4);
    }
}

#[test]
fn samples_alternate_and_an_in_place_output_stays_finite() {
    let order = RefCell::new(Vec::new());
    let logged = |name: u8| {
        let order = &order;
        move |device: &dyn Executor, planner: &Planner, workload: &Workload, it: &Operands| {
            right(device, planner, workload, it)?;
            let output: Vec<f32> = it.output.to_vec(device, planner)?;
            let is_finite = output.iter().all(|value| value.is_finite());
            order
                .borrow_mut()
                .push(if is_finite { name } else { u8::MAX });
            Ok(())
        }
    };
    let outcomes = outcomes::<Cpu>("saxpy/f32/50", &method(200), &[&logged(0), &logged(1)]);
    assert_eq!(measured(&outcomes[1]).samples_s.len(), 200);
    // Each hot sample follows a run that warms the caches, and one more pass follows them all.
    let samples = [0, 0, 1, 1].repeat(199);
    assert!(order.borrow().ends_with(&[&samples[..], &[0, 1]].concat()));
}

#[test]
fn an_in_place_workload_is_reset_after_the_runs_that_predict_it() {
    let mut method = method(2);
    method.time_cap = Duration::MAX;
    let outcomes = outcomes::<Cpu>("saxpy/f32/2000000", &method, &[&right]);
    assert_eq!(measured(&outcomes[0]).samples_s.len(), 2);
}

#[test]
fn a_gpu_is_kept_busy_before_its_first_sample() {
    let mut info = open::<Cpu>().0.info().clone();
    (info.kind, info.limits.memory_bytes) = (DeviceKind::DiscreteGpu, 8 << 20);
    let planner = Planner::new(&info, Settings::default()).unwrap();
    let device = Runtime::<Cpu>::open(info).unwrap();
    let (workload, mut sampling) = ("saxpy/f32/100".parse().unwrap(), None);
    let mut bench = Bench::new(&device, &planner);
    let rows = bench.measure(
        &workload,
        &[&Tuned(&planner)],
        &method(2),
        &mut |progress| {
            sampling = sampling.or((progress.stage == Stage::Sampling).then(Instant::now));
        },
    );
    assert_eq!(measured(&rows[0].outcome).samples_s.len(), 2);
    assert!(sampling.unwrap().elapsed() >= Duration::from_millis(400));
}

#[test]
fn a_row_over_its_cap_is_skipped_before_it_runs() {
    let asked = "matmul/f32/2048x2048x2048";
    let slow: &Script<'_> = &|device, planner, workload, operands| {
        assert_ne!(workload.to_string(), asked);
        sleep(Duration::from_secs_f64(workload.flops() / 1e9));
        right(device, planner, workload, operands)
    };
    let outcomes = outcomes::<Cpu>(asked, &Method::default(), &[slow]);
    assert!(outcomes[0].is_over_cap(), "{outcomes:?}");
    assert!(outcomes[0].reason().unwrap().contains("time cap of 6 s"));
}

#[test]
fn a_workload_that_does_not_fit_is_an_error_with_both_sizes() {
    let results = results::<Cpu>("saxpy/f32/100000000", &method(1), &[&right]);
    assert!(matches!(results[0].outcome, Outcome::Error { .. }));
    let Some(Error::OutOfMemory {
        requested,
        available,
        ..
    }) = results[0].error
    else {
        panic!("{results:?}");
    };
    assert_eq!((requested, available), (800_000_000, 256 << 20));
}

#[test]
fn cold_samples_are_labelled_and_keep_a_flush_buffer() {
    let (device, planner) = open::<Cpu>();
    let (mut bench, mut method) = (Bench::new(&device, &planner), method(3));
    let workload = "saxpy/f32/262144".parse().unwrap();
    for cache in [Cache::Hot, Cache::Cold] {
        method.cache = cache;
        let rows = bench.measure(&workload, &[&Tuned(&planner)], &method, &mut |_| ());
        let measured = measured(&rows[0].outcome);
        assert_eq!((measured.cache, measured.clock), (cache, Clock::Host));
        assert_eq!(device.memory().in_use > 0, cache == Cache::Cold);
    }
}

#[test]
fn each_cold_sample_and_no_hot_one_follows_a_flush() {
    for (cache, expected) in [(Cache::Cold, 7), (Cache::Hot, 0)] {
        let (mut method, flushed) = (method(7), Cell::new(0));
        method.cache = cache;
        let script: &Script<'_> = &|device, planner, workload, operands| {
            flushed.set(flushed.get() + u32::from(LAST_WINDOW.get() >= 32 << 20));
            right(device, planner, workload, operands)
        };
        let outcomes = outcomes::<Clocked<100>>("saxpy/f32/262144", &method, &[script]);
        assert_eq!(measured(&outcomes[0]).samples_s.len(), 7);
        assert_eq!(flushed.get(), expected);
    }
}

/// The outcomes of a variant that does `instead` in its runs from 8 to `end`, and of a right one.
fn beside_a_lapse(workload: &str, end: u32, instead: &Script<'_>) -> (String, usize) {
    let runs = Cell::new(0);
    let tiring: &Script<'_> = &|device, planner, workload, operands| {
        let is_lapse = (8..end).contains(&runs.replace(runs.get() + 1));
        (if is_lapse { instead } else { &right })(device, planner, workload, operands)
    };
    let outcomes = outcomes::<Cpu>(workload, &method(9), &[tiring, &right]);
    let Outcome::Wrong { reason: what } = &outcomes[0] else {
        panic!("{outcomes:?}");
    };
    (what.clone(), measured(&outcomes[1]).samples_s.len())
}

#[test]
fn a_variant_that_skips_even_one_timed_run_gets_no_speed() {
    for workload in [
        "matmul/f32/30x30x30",
        "saxpy/f32/1",
        "saxpy/f16/300000",
        "einsum/f32/i,j->ij/i=2000,j=1500",
    ] {
        let (what, samples_of_other) = beside_a_lapse(workload, 10, &|_, _, _, _| Ok(()));
        assert!(
            what.contains("in a timed run") && what.contains("skipped"),
            "{what}"
        );
        assert_eq!(samples_of_other, 9);
    }
}

#[test]
fn a_variant_that_is_less_precise_while_it_is_timed_gets_no_speed() {
    let rough: &Script<'_> = &|device, planner, workload, it| {
        right(device, planner, workload, it)?;
        let exact: Vec<f32> = it.output.to_vec(device, planner)?;
        let rounded = exact.iter().map(|&x| DType::F16.round(x.into()) as f32);
        it.output.write(device, planner, &Vec::from_iter(rounded))
    };
    let (what, _) = beside_a_lapse("matmul/f32/30x30x300", 10, rough);
    assert!(what.contains("in a timed run"), "{what}");
}

#[test]
fn a_variant_that_keeps_the_result_of_its_timed_runs_gets_no_speed() {
    let kept = RefCell::new(None);
    let cached: &Script<'_> = &|device, planner, workload, it| {
        right(device, planner, workload, it)?;
        let fresh: Vec<f32> = it.output.to_vec(device, planner)?;
        it.output
            .write(device, planner, kept.borrow_mut().get_or_insert(fresh))
    };
    let (what, _) = beside_a_lapse("matmul/f32/30x30x30", u32::MAX, cached);
    assert!(what.contains("after sampling"), "{what}");
}

#[test]
fn a_variant_that_spoils_shared_inputs_while_it_is_timed_costs_the_others_nothing() {
    let spoils: &Script<'_> = &|device, planner, workload, it| {
        right(device, planner, workload, it)?;
        device.run(&planner.fill(0.0, &it.inputs[1])?)
    };
    let (what, samples_of_other) = beside_a_lapse("matmul/f32/30x30x30", u32::MAX, spoils);
    assert!(what.contains("input 1 is overwritten"), "{what}");
    assert_eq!(samples_of_other, 9);
}

#[test]
fn ceilings_are_verified_finite_rates() {
    let (device, planner) = open::<Cpu>();
    let ceilings = Bench::new(&device, &planner).ceilings();
    // Some processors have instructions for `bf16`, and the others widen it.
    let mut modes = Vec::from_iter(ceilings.flops_per_s.keys().chain(&ceilings.widened));
    modes.sort();
    assert_eq!(modes, ["bf16", "f16", "f32", "f64"]);
    assert_eq!(ceilings.reason, None);
    let peaks = ceilings.flops_per_s.into_values().map(Some);
    for rate in peaks.chain([ceilings.bytes_per_s]) {
        assert!(rate.unwrap().is_normal());
    }
}

#[test]
fn a_stall_does_not_cut_the_peak_probe_short() {
    let (device, planner) = open::<Clocked<100>>();
    let rate = |millis: &[u64]| {
        READINGS.set(millis.iter().copied().map(Duration::from_millis).collect());
        Bench::new(&device, &planner).peak_rate(DType::F32).unwrap()
    };
    let calm = rate(&[1, 1, 5]);
    assert_eq!(rate(&[50, 1, 1, 5]), calm);
    assert_eq!(rate(&[5]) * 16.0, calm);
}

#[test]
fn a_stall_does_not_vouch_for_a_clock_that_misses_most_of_the_work() {
    let waits: &Script<'_> = &|device, planner, workload, operands| {
        sleep(Duration::from_millis(10));
        right(device, planner, workload, operands)
    };
    READINGS.set([1, 1, 1, 1, 1, 200, 1].map(Duration::from_millis).into());
    let outcomes = outcomes::<Clocked<100>>("saxpy/f32/1000", &method(9), &[waits]);
    let measured = measured(&outcomes[0]);
    assert_eq!(measured.clock, Clock::Host);
    let stalls = measured.samples_s.iter().filter(|&&it| it >= 0.2);
    assert!(stalls.count() >= 1, "{:?}", measured.samples_s);
}

#[test]
fn a_throttled_card_is_sampled_again_and_the_calmer_samples_count() {
    let (device, planner) = open::<Cpu>();
    // With one sample, each set of samples has one reading.
    let sampled = |throttling: &[bool]| {
        let readings = RefCell::new(throttling.iter().zip([1e9, 2e9]));
        let mut bench = Bench::new(&device, &planner);
        bench.sensors = Some(Box::new(|| {
            let (&is_throttled, hertz) = readings.borrow_mut().next().expect("one more reading");
            Some(Conditions {
                core_hz: [hertz; 2],
                readings: 1,
                throttled_readings: is_throttled.into(),
                ..Conditions::default()
            })
        }));
        let mut rows = bench.measure(
            &"saxpy/f32/64".parse().unwrap(),
            &[&Tuned(&planner)],
            &method(1),
            &mut |_| (),
        );
        let it = measured(&rows.remove(0).outcome)
            .conditions
            .clone()
            .unwrap();
        (it.core_hz[0], it.throttled_readings, it.resampled)
    };
    assert_eq!(sampled(&[false]), (1e9, 0, false));
    assert_eq!(sampled(&[true, false]), (2e9, 0, true));
    assert_eq!(sampled(&[true, true]), (2e9, 1, true));
}
