//! The backend under users' own kernels: grids, ordering, failures and foreign threads.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use crosskern_core::{
    Arg, Backend, Error, Executor, Grid, Kernel, Language, Launch, Result, Runtime, Source, Window,
    Workgroup,
};
use crosskern_cpu::Cpu;
use rayon::prelude::*;

fn open(threads: u32) -> Runtime<Cpu> {
    let mut info = Cpu::discover().unwrap().remove(0);
    info.compute_units = Some(threads);
    info.limits.local_bytes = u64::MAX;
    Runtime::open(info).unwrap()
}

fn compile(device: &dyn Executor, body: impl Fn(&Workgroup<'_>) + Send + Sync + 'static) -> Kernel {
    device.compile(&Source::rust("mine", body)).unwrap()
}

fn run(device: &dyn Executor, kernel: &Kernel, grid: Grid) -> Result<()> {
    // SAFETY: the kernels given to this function take no argument.
    unsafe { device.launch(&[Launch::new(kernel, grid, [])]) }
}

fn assert_each_group_runs_once(device: &dyn Executor, groups: [u32; 3]) {
    let runs = (0..groups.iter().product()).map(|_: u32| AtomicU32::new(0));
    let runs: Arc<[_]> = runs.collect();
    let counts = Arc::clone(&runs);
    let kernel = compile(device, move |group| {
        let ([x, y, z], [width, height, _]) = (group.id(), group.count());
        counts[(x + width * (y + height * z)) as usize].fetch_add(1, SeqCst);
    });
    run(device, &kernel, Grid::new(groups, [1; 3])).unwrap();
    assert!(runs.iter().all(|count| count.load(SeqCst) == 1));
}

#[test]
fn each_group_runs_once() {
    for threads in [1, 2, 5] {
        let device = open(threads);
        for groups in [[1, 1, 1], [2, 1, 1], [7, 5, 3], [10_007, 1, 2]] {
            assert_each_group_runs_once(&device, groups);
        }
    }
}

#[test]
fn a_single_group_runs_on_the_caller() {
    let (device, caller) = (open(4), thread::current().id());
    let kernel = compile(&device, move |_| assert_eq!(thread::current().id(), caller));
    run(&device, &kernel, Grid::linear(1, 1)).unwrap();
}

#[test]
fn all_threads_come_whether_awake_leaving_or_parked() {
    let (device, meeting) = (open(6), Barrier::new(6));
    let kernel = compile(&device, move |_| {
        meeting.wait();
    });
    for pause in (0..1500).step_by(25) {
        run(&device, &kernel, Grid::linear(6, 1)).unwrap();
        thread::sleep(Duration::from_micros(pause));
    }
}

#[test]
fn a_brief_kernel_runs_each_group_once_however_it_is_shared() {
    let device = open(3);
    let runs: Arc<[_]> = (0..50).map(|_| AtomicU32::new(0)).collect();
    let counts = Arc::clone(&runs);
    let source = Source::rust("brief", move |group| {
        counts[group.id()[0] as usize].fetch_add(1, SeqCst);
    });
    let kernel = device.compile(&source.with_brief(true)).unwrap();
    for launch in 1..=2000 {
        run(&device, &kernel, Grid::linear(50, 1)).unwrap();
        assert!(runs.iter().all(|count| count.load(SeqCst) == launch));
        if launch % 500 < 5 {
            thread::sleep(Duration::from_millis(2));
        }
    }
}

#[test]
fn all_threads_come_to_a_brief_kernel_that_proves_long() {
    let (device, meeting) = (open(4), Barrier::new(4));
    let caller = thread::current().id();
    let source = Source::rust("brief", move |group| {
        if group.id()[0] == 0 {
            assert_eq!(thread::current().id(), caller);
            thread::sleep(Duration::from_millis(5));
        } else {
            meeting.wait();
        }
    });
    let kernel = device.compile(&source.with_brief(true)).unwrap();
    run(&device, &kernel, Grid::linear(5, 1)).unwrap();
}

#[test]
fn a_panic_in_a_brief_kernel_is_an_error() {
    let device = open(2);
    let source = Source::rust("brief", |_| panic!("no good"));
    let kernel = device.compile(&source.with_brief(true)).unwrap();
    let error = run(&device, &kernel, Grid::linear(4, 1)).unwrap_err();
    assert!(error.to_string().contains("brief panicked: no good"));
}

#[test]
fn scratch_is_aligned_and_private() {
    let device = open(4);
    let kernel = compile(&device, |group| {
        let (scratch, id) = (group.scratch::<u32>(), group.id()[0]);
        assert_eq!(scratch.addr() % 64, 0);
        // SAFETY: the scratch memory is this group's, and is written before it is read.
        let words = unsafe {
            scratch.cast::<u32>().write_bytes(id as u8, scratch.len());
            &*scratch
        };
        thread::yield_now();
        assert!(words.iter().all(|&word| word == id * 0x0101_0101));
    });
    for bytes in [64, 200 << 10, 4096] {
        run(
            &device,
            &kernel,
            Grid::linear(16, 1).with_local_bytes(bytes),
        )
        .unwrap();
    }
}

#[test]
fn a_panic_is_an_error_and_ends_the_list() {
    let device = open(4);
    let faulty = compile(&device, |group| {
        assert!(group.id()[0] % 2 == 1, "even group")
    });
    let reached = Arc::new(AtomicU32::new(0));
    let counter = Arc::clone(&reached);
    let later = compile(&device, move |_| counter.store(1, SeqCst));
    for groups in [1, 64] {
        let list = [&faulty, &later].map(|kernel| Launch::new(kernel, Grid::linear(groups, 1), []));
        // SAFETY: neither kernel takes an argument.
        let message = unsafe { device.launch(&list) }.unwrap_err().to_string();
        assert!(message.contains("mine panicked: even group"), "{message}");
        assert_eq!(reached.load(SeqCst), 0);
        assert_each_group_runs_once(&device, [100, 1, 1]);
    }
}

#[test]
fn lack_of_memory_is_an_error() {
    let device = open(3);
    let backend = Cpu::open(device.info()).unwrap();
    let kernel = compile(&device, |_| ());
    for bytes in [1 << 60, u64::MAX - 15] {
        assert!(matches!(
            backend.alloc(bytes),
            Err(Error::OutOfMemory { .. })
        ));
        let launched = run(&device, &kernel, Grid::linear(8, 1).with_local_bytes(bytes));
        let message = launched.unwrap_err().to_string();
        assert!(message.contains(&format!("no memory for {bytes} local bytes")));
    }
    assert_each_group_runs_once(&device, [100, 1, 1]);
    for bytes in [16, 4112, 3 << 20] {
        let address = backend.native_buffer(&backend.alloc(bytes).unwrap());
        assert_eq!(address.unwrap() % 64, 0);
    }
}

#[test]
fn text_is_no_rust_kernel() {
    let compiled = open(1).compile(&Source::new(Language::Rust, "fn main() {}", "main"));
    assert!(matches!(compiled, Err(Error::Compile { .. })));
}

#[test]
fn jobs_of_another_pool_can_launch() {
    let device = open(3);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build();
    pool.unwrap().install(|| {
        let jobs = (0..300).into_par_iter().with_max_len(1);
        jobs.for_each(|_| assert_each_group_runs_once(&device, [50, 1, 1]));
    });
}

#[test]
fn each_launch_of_a_replay_sees_the_one_before() {
    const LEN: usize = 64;
    let device = open(4);
    let shift = compile(&device, |group| {
        let (from, to) = (group.buffer::<u8>(0), group.buffer::<u8>(1));
        let index = group.id()[0] as usize;
        // SAFETY: both hold `LEN` bytes, and each group writes its own.
        unsafe { (*to)[index] = (*from)[(index + 1) % LEN] + 1 };
    });
    // SAFETY: the upload writes the first half, and the first launch the second.
    let buffer = unsafe { device.alloc(2 * LEN as u64) }.unwrap();
    let start: [u8; LEN] = std::array::from_fn(|index| index as u8);
    device.upload(&buffer, 0, &start).unwrap();
    let bytes = LEN as u64;
    let half = |offset| Arg::Buffer(&buffer, Window { offset, bytes });
    let list = [[0, bytes], [bytes, 0]]
        .map(|offsets| Launch::new(&shift, Grid::linear(LEN as u32, 1), offsets.map(half)));
    // SAFETY: these are the kernel's arguments, and they are disjoint.
    let recording = device.record(&mut || unsafe { device.launch(&list) });
    device.replay(&recording.unwrap(), 75).unwrap();

    let mut end = [0; LEN];
    device.download(&buffer, 0, &mut end).unwrap();
    assert_eq!(
        end,
        std::array::from_fn(|index| ((index + 150) % LEN + 150) as u8)
    );
}

#[test]
fn a_traced_replay_keeps_its_values_and_encloses_its_kernels() {
    let cpu = Cpu::open(&Cpu::discover().unwrap()[0]).unwrap();
    let (sender, calls) = std::sync::mpsc::channel();
    let report = move |group: &Workgroup<'_>| {
        sender.send((group.value::<u8>(0), Instant::now())).unwrap();
    };
    let kernel = cpu.compile(&Source::rust("report", report)).unwrap();
    let launch = |value| Launch::new(&kernel, Grid::linear(1, 1), [Arg::Value(value)]);
    let before = Instant::now();
    // SAFETY: the kernel takes one byte and touches no buffer.
    let events = unsafe {
        let recording = cpu.record(&[launch(&[1]), launch(&[2])]).unwrap().unwrap();
        [
            cpu.replay_traced(&recording, 2),
            cpu.launch_traced(&launch(&[3])),
        ]
    };
    let [replay, single] = events.map(|event| event.unwrap().unwrap().span().unwrap().unwrap());
    assert!(before <= replay.start && replay.end <= single.start && single.end <= Instant::now());
    let (values, times): (Vec<_>, Vec<_>) = calls.try_iter().unzip();
    assert_eq!(values, [1, 2, 1, 2, 3]);
    assert!(replay.start <= times[0] && times[3] <= replay.end);
    assert!(single.start <= times[4] && times[4] <= single.end);
}
