//! The CPU backend and its kernels under valgrind's memcheck, which hides AVX-512 from them.

mod watched;

use std::env;
use std::hint::black_box;
use std::path::Path;
use std::process::{Command, ExitCode};

use crosskern_core::{Backend, DType, DeviceInfo, Grid, Source};
use crosskern_cpu::Cpu;
use crosskern_kernels::cpu::Simd;
use crosskern_ops::Settings;
use watched::case::Storage::{self, *};
use watched::{Part, Problems, Rig};

const OPTIONS: [&str; 6] = [
    "--quiet",
    // By default, an aligned vector may reach past the end of a block.
    "--partial-loads-ok=no",
    "--redzone-size=1024",
    "--leak-check=full",
    "--show-leak-kinds=definite",
    // Without it, a spinning helper can keep the caller from running.
    "--fair-sched=try",
];

const PARTS: &[Part] = &[
    Part::clean("f32_kernels_are_clean", single_precision).slow(),
    Part::clean("f64_kernels_are_clean", || typed(&open(), DType::F64)).slow(),
    Part::clean("f16_kernels_are_clean", || typed(&open(), DType::F16)).slow(),
    Part::clean("bf16_kernels_are_clean", || typed(&open(), DType::BF16)).slow(),
    Part::faulty("a_read_past_the_end_is_seen", read_past, "Invalid read"),
    Part::faulty(
        "a_write_before_the_start_is_seen",
        write_before,
        "Invalid write",
    ),
];

const DENSE: [Storage; 3] = [RowMajor; 3];

/// Every operand ends inside a vector, and together they have every height of a register tile.
const PROBLEMS: Problems<'_> = &[
    ("mk,kn->mn", &[1, 9, 3], DENSE),
    ("mk,kn->mn", &[2, 17, 7], DENSE),
    ("mk,kn->mn", &[9, 7, 13], DENSE),
    ("mk,kn->mn", &[12, 8, 32], DENSE),
    ("mk,kn->mn", &[16, 67, 35], [ColumnMajor, RowMajor, Padded]),
    ("mk,kn->mn", &[17, 33, 18], [Padded, ColumnMajor, RowMajor]),
    ("mk,kn->mn", &[19, 11, 21], [ColumnMajor; 3]),
    ("mk,kn->mn", &[7, 9, 19], [Spread, Reversed, Spread]),
    (
        "bmk,bkn->bmn",
        &[3, 7, 9, 11],
        [Reversed, Repeated, Reversed],
    ),
    ("aebf,dfce->abcd", &[3, 5, 4, 3, 7, 2], DENSE),
    ("adb,cd->cba", &[19, 5, 11, 3], DENSE),
    ("dac,bcd->ba", &[11, 5, 19, 7], DENSE),
    ("mk,k->m", &[13, 131], DENSE),
    ("k,kn->n", &[13, 131], DENSE),
    ("k,k->", &[1031], DENSE),
    ("ij->i", &[5, 67], DENSE),
    ("ij->j", &[67, 3], DENSE),
    ("ij,ij->ij", &[3, 147], [Padded, RowMajor, RowMajor]),
    ("i,j->ij", &[5, 67], DENSE),
    ("i->i", &[1], DENSE),
    ("i->i", &[1301], DENSE),
    ("i->i", &[145], [Reversed, RowMajor, Spread]),
    ("ij->ji", &[35, 37], DENSE),
    ("ij->ji", &[32, 48], DENSE),
    ("abcd->cadb", &[3, 9, 2, 18], DENSE),
    ("->ij", &[3, 45], [Padded; 3]),
];

/// Large enough for the helpers to take part, each with its own scratch memory.
const THREADED: Problems<'_> = &[
    ("mk,kn->mn", &[67, 53, 131], DENSE),
    ("i->", &[100_003], DENSE),
];

fn main() -> ExitCode {
    let find = || {
        // An installed valgrind can still be one for another processor than this program's.
        let mut trial = Command::new("valgrind");
        let trial = trial.arg("--tool=none").arg(env::current_exe().unwrap());
        match trial.env(watched::PART, "none").output() {
            Ok(output) if output.status.success() => {}
            other => return Err(format!("valgrind cannot run this program: {other:?}")),
        }
        Ok(|program: &Path, log: &Path| {
            let mut command = Command::new("valgrind");
            let log = format!("--log-file={}", log.display());
            command.args(OPTIONS).arg(log).arg(program);
            command
        })
    };
    watched::main("valgrind", find, PARTS)
}

fn open() -> Rig {
    let mut info = Cpu::discover().unwrap().remove(0);
    info.compute_units = Some(2);
    Rig::open::<Cpu>(info)
}

/// Caches so small that small problems have several blocks, and stores that go around the caches.
fn cramped(info: &mut DeviceInfo) {
    info.unit_cache_bytes = Some(8 << 10);
    info.cache_bytes = Some(4 << 10);
}

/// Every candidate on every SIMD path.
fn typed(rig: &Rig, dtype: DType) {
    let planner = |simd: Simd, candidate| {
        let settings = Settings {
            simd: Some(simd.name().into()),
            candidate,
            ..Settings::default()
        };
        rig.planner(settings, cramped)
    };
    let free: Vec<_> = Simd::available().map(|simd| planner(simd, None)).collect();
    let names = free[0].candidates(dtype);
    let forced = |simd| {
        names
            .iter()
            .map(move |name| planner(simd, Some(name.clone())))
    };
    rig.contractions(
        dtype,
        &Vec::from_iter(Simd::available().flat_map(forced)),
        PROBLEMS,
    );
    rig.arithmetic(dtype, &free[0]).unwrap();
    if dtype == dtype.accumulator() {
        rig.contractions(dtype, &free, THREADED);
        free.iter().for_each(|planner| rig.peak(dtype, planner));
    }
}

fn single_precision() {
    let rig = open();
    typed(&rig, DType::F32);
    rig.studies();
    rig.assert_launched([
        "matmul", "boxed", "dot", "sweep", "stream", "permute", "peak",
    ]);
}

fn read_past() {
    let source = Source::rust("read_past", |group| {
        let values = group.buffer::<f32>(0);
        // SAFETY: none. This is the fault, and it lands in valgrind's red zone.
        let past = unsafe { values.cast::<f32>().add(values.len()).read_volatile() };
        black_box(past);
    });
    open().planted(source, Grid::linear(1, 1));
}

fn write_before() {
    let source = Source::rust("write_before", |group| {
        let before = group.buffer::<f32>(0).cast::<f32>().wrapping_sub(1);
        // SAFETY: none. This is the fault, and it lands in valgrind's red zone.
        unsafe { before.write_volatile(0.0) };
    });
    open().planted(source, Grid::linear(1, 1));
}
