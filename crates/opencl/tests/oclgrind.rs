//! The built-in OpenCL kernels under Oclgrind, which sees races, bad accesses and wrong API calls.

#[path = "../../cpu/tests/watched/mod.rs"]
mod watched;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use crosskern_core::{Backend, DType, DeviceInfo, DeviceKind, Grid, Language, Source};
use crosskern_opencl::OpenCl;
use crosskern_ops::{Planner, Settings, shipped_sources};
use watched::case::Storage::{self, *};
use watched::{Part, Problems, Rig};

const SETTINGS: [(&str, &str); 4] = [
    ("OCLGRIND_DATA_RACES", "1"),
    // By default, two work items may write one value to one place.
    ("OCLGRIND_UNIFORM_WRITES", "1"),
    ("OCLGRIND_CHECK_API", "1"),
    // What NVIDIA's driver offers, which lets every tile in.
    ("OCLGRIND_LOCAL_MEM_SIZE", "49152"),
];

const PARTS: &[Part] = &[
    Part::clean("default_plans_are_clean", default_plans),
    Part::clean("f32_kernels_are_clean", single_precision).slow(),
    Part::clean("f64_kernels_are_clean", || typed(&open(), DType::F64)).slow(),
    Part::clean("f16_kernels_are_clean", || typed(&open(), DType::F16)).slow(),
    Part::clean("bf16_kernels_are_clean", || typed(&open(), DType::BF16)).slow(),
    Part::faulty(
        "a_missing_barrier_is_seen",
        || planted("__local float t[16]; t[i] = y[i]; y[i] = t[15 - i];", 1),
        "data race at local memory",
    ),
    Part::faulty(
        "a_race_between_workgroups_is_seen",
        || planted("y[i % 16] = 2;", 2),
        "data race at global memory",
    ),
    Part::faulty(
        "a_read_past_the_end_is_seen",
        || planted("if (i == 0) y[0] = y[33];", 1),
        "Invalid read",
    ),
];

const DENSE: [Storage; 3] = [RowMajor; 3];

/// For the kernels that multiply in tiles. Each problem compiles to a kernel of its own.
const PRODUCTS: Problems<'_> = &[
    // Scalar loads, a second tile, and both stages of local memory used again.
    ("mk,kn->mn", &[13, 67, 131], DENSE),
    // Vectors along the terms of one input, along the rows of the other, and in the output.
    ("mk,kn->mn", &[36, 68, 20], DENSE),
    // A sum over two axes that is long enough for its ring of offsets to wrap.
    (
        "bdmc,bncd->bmn",
        &[1, 17, 5, 17, 7],
        [Padded, Reversed, Spread],
    ),
];

/// For the other kernels.
const STREAMS: Problems<'_> = &[
    ("i->i", &[1028], DENSE),
    ("ij,ij->ij", &[3, 67], [Reversed, Repeated, Padded]),
    ("ij->ji", &[67, 9], DENSE),
    ("ij,ij->ij", &[9, 12], [ColumnMajor, RowMajor, RowMajor]),
    ("mk,k->m", &[3, 1028], DENSE),
    ("k,kn->n", &[37, 68], DENSE),
    ("bmk,bkn->bmn", &[3, 5, 7, 3], DENSE),
    ("i->", &[2051], DENSE),
    ("->i", &[67], DENSE),
];

fn main() -> ExitCode {
    let find = || {
        let driver = driver().ok_or("Oclgrind and its OpenCL driver are not found")?;
        Ok(move |program: &Path, log: &Path| {
            let mut command = Command::new(program);
            // Khronos's loader reads the first variable, and ocl-icd the second.
            let loader = ["OCL_ICD_FILENAMES", "OCL_ICD_VENDORS"].map(|name| (name, &driver));
            command.envs(SETTINGS).envs(loader).env("OCLGRIND_LOG", log);
            command
        })
    };
    watched::main("oclgrind", find, PARTS)
}

/// The `oclgrind` command preloads a library, which a loader that is opened at run time never sees.
fn driver() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let program = env::split_paths(&path).find_map(|it| it.join("oclgrind").canonicalize().ok())?;
    let prefix = program.parent()?.parent()?;
    let folders = ["lib/oclgrind", "lib", "lib64/oclgrind", "lib64"];
    let drivers = folders.map(|folder| prefix.join(folder).join("liboclgrind-rt-icd.so"));
    drivers.into_iter().find(|driver| driver.is_file())
}

fn open() -> Rig {
    let mut all = OpenCl::discover().unwrap().into_iter();
    Rig::open::<OpenCl>(all.find(|info| info.name.contains("Oclgrind")).unwrap())
}

/// Oclgrind passes for a CPU, which gets some kernels of its own.
fn as_gpu(info: &mut DeviceInfo) {
    info.kind = DeviceKind::DiscreteGpu;
}

fn forcing(candidate: &str) -> Settings {
    Settings {
        candidate: Some(candidate.into()),
        ..Settings::default()
    }
}

/// Every candidate. The 16-bit types differ only in their loads and stores, so they take one product.
fn typed(rig: &Rig, dtype: DType) {
    let free = rig.planner(Settings::default(), |_| ());
    let is_product = |name: &String| {
        ["tiled", "boxed", "panel"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    let (products, streams) = free.candidates(dtype).into_iter().partition(is_product);
    let forced = |names: Vec<String>| -> Vec<Planner> {
        let planner = |name: &String| rig.planner(forcing(name), |_| ());
        names.iter().map(planner).collect()
    };
    let shapes = match dtype {
        DType::F16 => &PRODUCTS[..1],
        DType::BF16 => &PRODUCTS[1..2],
        _ => PRODUCTS,
    };
    rig.contractions(dtype, &forced(products), shapes);
    rig.contractions(dtype, &forced(streams), STREAMS);
    rig.arithmetic(dtype, &free).unwrap();
    if dtype == dtype.accumulator() {
        rig.peak(dtype, &free);
        rig.peak(dtype, &rig.planner(Settings::default(), as_gpu));
    }
}

/// The kernels that a GPU gets unless one is forced.
fn default_plans() {
    let rig = open();
    let planners = [rig.planner(Settings::default(), as_gpu)];
    rig.contractions(DType::F32, &planners, PRODUCTS);
    rig.contractions(DType::F32, &planners, STREAMS);
}

fn single_precision() {
    let rig = open();
    typed(&rig, DType::F32);
    rig.studies();
    let shipped = shipped_sources(rig.device.info());
    rig.assert_launched(shipped.iter().map(Source::label));

    // Five workgroups in rows of three leave one spare, which must store nothing.
    let narrow = |name| rig.planner(forcing(name), |info| info.limits.groups[0] = 3);
    let spare: [(_, Problems<'_>); 5] = [
        ("scalar", &[("i->i", &[4099], DENSE)]),
        ("permute", &[("ij->ji", &[3, 259], DENSE)]),
        ("direct", &[("bk,bk->b", &[1027, 2], DENSE)]),
        ("tiled-in-place", &[("bmk,bkn->bmn", &[5, 3, 3, 3], DENSE)]),
        ("panel", &[("bmk,bkn->bmn", &[5, 3, 3, 3], DENSE)]),
    ];
    for (name, problems) in spare {
        rig.contractions(DType::F32, &[narrow(name)], problems);
    }
    rig.arithmetic(DType::F32, &narrow("direct-split")).unwrap();
}

/// Runs `body` in `groups` workgroups of 16, with `i` as the work item's number.
fn planted(body: &str, groups: u32) {
    let code = format!(
        "__kernel void planted(__global float *y) {{ const size_t i = get_global_id(0); {body} }}"
    );
    let source = Source::new(Language::OpenClC, code, "planted");
    open().planted(source, Grid::linear(groups, 16));
}
