//! Tries a device's cooperative matrices before any plan relies on them, since drivers claim support that they lack.
//!
//! That happens once for each device, driver and version of the kernels, and the verdict is kept in the cache.

use crosskern_core::{
    DType, DeviceInfo, Element, Error, Executor, MatrixInstruction, Precision, Result, bf16, f16,
};
use crosskern_disk::DiskCache;
use parking_lot::Mutex;

use crate::{Array, Planner, Settings, TensorCores};

/// No side is a multiple of a tile, and there are several tiles and slices.
const SIZES: [usize; 3] = [135, 132, 77];

/// `info`, without the cooperative matrices that fail on the device. `open` opens it for that.
///
/// Those of `f16` stand or fall alone, and those for scaled inputs together.
pub fn with_tried_matrices(
    mut info: DeviceInfo,
    open: impl FnOnce(DeviceInfo) -> Result<Box<dyn Executor>>,
) -> DeviceInfo {
    /// Also where the cache is off, a process tries a device once.
    static KNOWN: Mutex<Vec<(String, [bool; 2])>> = Mutex::new(Vec::new());

    let Some(unit) = info
        .capabilities
        .matrix_unit(MatrixInstruction::Cooperative, DType::F16)
    else {
        return info;
    };
    // This is the way past a driver that crashes in the trial.
    if Settings::from_env().is_ok_and(|it| it.tensor_cores == TensorCores::Off) {
        info.capabilities.matrix_units.clear();
        return info;
    }
    let key = format!(
        "{:?}",
        (
            unit,
            &info.name,
            &info.driver,
            &info.limits,
            crosskern_kernels::SOURCE_HASH
        )
    );
    let mut known = KNOWN.lock();
    let cache = crosskern_disk::root().map(|root| DiskCache::speeds(&root));
    let stored = || {
        cache
            .as_ref()?
            .read(&key)
            .map(|fields: [Vec<u8>; 2]| fields.map(|it| it == [1]))
    };
    let tried = || {
        let device = open(info.clone()).ok()?;
        let verdicts = [
            works::<f16>(&*device, Precision::Full),
            works::<bf16>(&*device, Precision::Full)
                .and_then(|is_right| Ok(is_right && works::<f32>(&*device, Precision::F32Split)?)),
        ];
        // A lack of memory or a driver's failure may pass, so a verdict that rests on one is not stored.
        let is_lasting = !verdicts
            .iter()
            .any(|it| matches!(it, Err(Error::OutOfMemory { .. } | Error::Driver { .. })));
        let verdicts = verdicts.map(|it| it.unwrap_or(false));
        let [plain, scaled] = verdicts.map(|it| [u8::from(it)]);
        // A cache that cannot be written costs only another trial.
        let _ = cache
            .as_ref()
            .filter(|_| is_lasting)
            .map(|cache| cache.write(&key, &[&plain, &scaled]));
        Some(verdicts)
    };
    let verdicts = known.iter().find(|it| it.0 == key).map(|it| it.1);
    let [plain, scaled] = verdicts.unwrap_or_else(|| {
        let verdicts = stored().or_else(tried).unwrap_or_default();
        known.push((key.clone(), verdicts));
        verdicts
    });
    let units = &mut info.capabilities.matrix_units;
    units.retain(|it| {
        it.instruction != MatrixInstruction::Cooperative
            || plain && (scaled || it.dtype == DType::F16)
    });
    info
}

/// Whether each tile gives the exact product of numbers that need subnormal `f16` numbers, or both parts of an `f32`.
fn works<T: Element>(device: &dyn Executor, precision: Precision) -> Result<bool> {
    let [m, n, k] = SIZES;
    let small = |at: usize| (at * at / 7 % 3) as f64 - 1.0;
    let of_a = |at: usize| match T::DTYPE {
        DType::F16 => small(at) * 2_f64.powi(-20 * (at / k % 2) as i32),
        DType::F32 => small(at) * (1.0 + 2_f64.powi(-15)),
        _ => small(at) * 2_f64.powi(at as i32 / k as i32 % 40),
    };
    let upload = |shape: [usize; 2], value: &dyn Fn(usize) -> f64| {
        let elements = Vec::from_iter((0..shape[0] * shape[1]).map(|at| T::from_f64(value(at))));
        Array::upload(device, &elements, &shape)
    };
    let (a, b) = (upload([m, k], &of_a)?, upload([k, n], &|at| small(at + 1))?);
    let right = |at: usize| {
        (0..k)
            .map(|term| of_a(at / n * k + term) * small(term * n + at % n + 1))
            .sum::<f64>()
    };
    let settings = Settings {
        precision,
        ..Settings::default()
    };
    let mut candidates = Planner::new(device.info(), settings.clone())?.candidates(T::DTYPE);
    candidates.retain(|it| it.starts_with("cooperative-"));
    for candidate in candidates {
        let planner = Planner::new(
            device.info(),
            Settings {
                candidate: Some(candidate),
                ..settings.clone()
            },
        )?;
        let c = upload([m, n], &|_| f64::NAN)?;
        device.run(&planner.matmul(1.0, &a, &b, 0.0, &c)?)?;
        let found = c.to_vec::<T>(device, &planner)?;
        if found
            .iter()
            .enumerate()
            .any(|(at, it)| it.to_f64() != right(at))
        {
            return Ok(false);
        }
    }
    Ok(true)
}
