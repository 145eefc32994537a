//! An epilogue on every kernel for products.
//!
//! All values are small integers, so each result is exact in every precision.

use crosskern_core::{DType, Job, Precision, Result};
use crosskern_ops::Function::{Abs, Add, Maximum, Mul, Sub};
use crosskern_ops::{Array, TensorCores};

use super::formula::Formula;
use super::placed::{Placed, integers};
use super::trial::{Trial, within_workspace};
use crate::conformance::generations::{forced, generation, has_clusters, is_clustered};
use crate::conformance::problems::View::{self, Dense, Offset, Padded, Transposed};
use crate::conformance::session::{Check, Session, Stop, compile_jobs, each, ensure};

/// The batch, `m`, `n` and `k`; the views of `a`, `b` and the output; and whether that has another type.
type Layer = ([usize; 4], [View; 3], bool);

/// No side is a multiple of a tile, and each sum is long enough for `f32-split`.
const LAYERS: [Layer; 5] = [
    ([1, 67, 41, 523], [Offset(1), Dense, Padded(3)], true),
    ([2, 41, 138, 528], [Dense, Dense, Offset(2)], false),
    ([3, 72, 40, 520], [Dense, Transposed, Transposed], false),
    ([1, 136, 264, 520], [Dense, Dense, Dense], false),
    ([1, 200, 136, 520], [Transposed, Transposed, Dense], true),
];
/// Long enough to be split, and for its `b` to pass a small binding.
const DEEP: [Layer; 2] = [
    ([1, 40, 72, 2056], [Dense, Dense, Dense], false),
    ([2, 41, 35, 2056], [Transposed, Dense, Transposed], true),
];

/// A trial, with the operands of its product alone.
struct Fused<'s> {
    trial: Trial<'s>,
    bare: [Array; 3],
}

/// The epilogue is not linear, and reads a row, a column, a matrix, both indices and the output itself. So
/// it shows if it is applied twice, to a partial sum or at the wrong place.
fn fused<'s>(s: &'s Session<'s>, layer: Layer) -> Result<Fused<'s>> {
    let ([batch, m, n, k], [of_a, of_b, of_c], converts) = layer;
    let (own, shape) = (s.dtype, [batch, m, n]);
    // The type of the epilogue, and that of the output.
    let (inner, stored) = match own {
        _ if !converts => (own, own),
        DType::F16 | DType::BF16 => (DType::F32, DType::F32),
        DType::F64 => (own, DType::F32),
        _ => (own, DType::F16),
    };
    let to = |dtype, it: Formula| {
        if it.dtype() == dtype {
            Ok(it)
        } else {
            it.cast(dtype)
        }
    };
    let mut placed = Placed::new(s);
    let a = placed.array(own, &[batch, m, k], of_a, integers(1, 2))?;
    let b = placed.array(own, &[batch, k, n], of_b, integers(2, 1))?;
    let row = placed.input(inner, &[n], Dense, integers(3, 20))?;
    let column = placed.input(inner, &[batch, m, 1], Dense, integers(4, 2))?;
    let matrix = placed.input(inner, &[m, n], Dense, integers(5, 20))?;
    let output = placed.array(stored, &shape, of_c, integers(6, 20))?;
    let [i, j] = [1, 2].map(|axis| Formula::index(s, DType::I32, &shape, axis));
    let product = placed
        .read(&a)
        .matmul(&placed.read(&b), s.mode().precision())?;
    let product = to(inner, product)?;
    let formula = (product
        .binary(Add, &row)?
        .unary(Abs)?
        .binary(Mul, &column)?)
    .binary(Sub, &product.binary(Maximum, &matrix)?)?
    .binary(Add, &i?.binary(Sub, &j?)?.cast(inner)?)?
    .binary(Sub, &to(inner, placed.read(&output))?)?;
    let bare = [a, b, placed.output(own, &shape, of_c)?];
    let trial = Trial {
        name: format!("{layer:?}"),
        formula: to(stored, formula)?,
        placed,
        output,
    };
    Ok(Fused { trial, bare })
}

impl Fused<'_> {
    fn bare_job(&self, s: &Session<'_>) -> Result<Job> {
        let [a, b, c] = &self.bare;
        s.planner.matmul(1.0, a, b, 0.0, c)
    }

    fn check(&self, s: &Session<'_>) -> Check {
        let (job, bare, name) = (self.trial.plan(s)?, self.bare_job(s)?, &self.trial.name);
        let (plan, bare) = (job.plan(), bare.plan());
        // The kernels store the type that they sum in, or round that to 16 bits.
        if self.trial.output.dtype().accumulator() == s.dtype.accumulator() {
            within_workspace(s, &job)?;
            let is_whole = !s.is_native() && s.planner.settings().splits == Some(1);
            // The kernel that joins residues has no epilogue.
            let further = usize::from(forced(s).ends_with("-residues"));
            ensure!(
                !is_whole || plan.steps.len() <= bare.steps.len() + further,
                "{name}: {} takes {} launches, and the product alone {}",
                plan.configuration,
                plan.steps.len(),
                bare.steps.len()
            );
        }
        let is_split = plan.steps.len() > 1 || is_clustered(plan);
        ensure!(
            s.is_native() || s.planner.settings().splits == Some(1) || is_split,
            "{name}: {} leaves the sum whole",
            plan.configuration
        );
        let is_converted = self.trial.output.dtype() != s.dtype;
        ensure!(
            is_converted || plan.uses(forced(s)) || !bare.uses(forced(s)),
            "{name}: the epilogue moves the product from {} to {}",
            bare.configuration,
            plan.configuration
        );
        self.trial.check(&job)
    }
}

/// A session for each candidate that computes products in this mode, with its share of five layers.
fn contenders<'s>(s: &Session<'s>, probe: &Fused<'_>) -> Check<Vec<(Session<'s>, usize)>> {
    let mut all = Vec::new();
    for name in s.planner.candidates(s.dtype) {
        let count = match generation(&name) {
            _ if s.is_native() => 3,
            // A GPU's boxes and tails are for plain products.
            _ if name.starts_with("boxed") || name == "tiled-tail" => continue,
            // They would repeat the cases of `f32`.
            TensorCores::Off if s.mode().precision() != Precision::Full => continue,
            TensorCores::Off => 1 + usize::from(s.dtype == DType::F32),
            TensorCores::Mma => 3,
            TensorCores::Wgmma => LAYERS.len(),
        };
        let s = s.with(|settings| settings.candidate = Some(name))?;
        if probe.bare_job(&s)?.plan().uses(forced(&s)) {
            all.push((s, count));
        }
    }
    if s.is_software() {
        // Three types take a candidate each: the last, a tiled one, and the printed one.
        let last = all.len() - 1;
        let own = match s.dtype {
            DType::F32 => last,
            DType::BF16 => last.saturating_sub(3),
            DType::F16 => 0,
            _ => return Err(Stop::Skipped("its kernels are those of `f32`".into())),
        };
        all = vec![all.swap_remove(own)];
    }
    if all.is_empty() {
        return Err(Stop::Skipped(format!(
            "no kernel is offered for {}",
            s.mode()
        )));
    }
    Ok(all)
}

/// Tries the `layers` in turn on the contenders, with sums in so many `splits`.
fn check(s: &Session<'_>, layers: &[Layer], splits: Option<usize>) -> Check {
    let layers = layers.iter().map(|&layer| fused(s, layer));
    let layers = layers.collect::<Result<Vec<_>>>()?;
    let s = s.with(|settings| settings.splits = splits)?;
    let contenders = contenders(&s, &layers[0])?;
    let (mut turns, mut pairs) = (layers.iter().cycle(), Vec::new());
    for (s, share) in &contenders {
        let own = turns
            .by_ref()
            .take((share * layers.len()).div_ceil(LAYERS.len()));
        pairs.extend(own.map(|layer| (s, layer)));
    }
    let jobs = pairs.iter().map(|(s, it)| (s.device, it.trial.plan(s)));
    compile_jobs(jobs.filter_map(|(device, job)| Some((device, job.ok()?))));
    each(pairs, |(s, layer)| layer.check(s))
}

/// On a GPU, the epilogue takes no launch of its own.
pub(super) fn whole_sums(s: &Session<'_>) -> Check {
    // The panel kernel stores no other type than its own.
    let first = usize::from(s.dtype == DType::F32);
    check(
        s,
        &LAYERS[s.afford([0..3, 0..5, first..first + 1])],
        Some(1),
    )
}

fn one_type_on_software(s: &Session<'_>) -> Check {
    match s.is_software() && s.dtype != DType::BF16 {
        true => Err(Stop::Skipped(
            "partial sums are tried in `bf16` here".into(),
        )),
        false => Ok(()),
    }
}

pub(super) fn split_sums(s: &Session<'_>) -> Check {
    one_type_on_software(s)?;
    // Where there are clusters, 3 splits meet in one, and 5 in the workspace.
    let counts = [3, 5].into_iter().take(1 + usize::from(has_clusters(s)));
    each(counts, |splits| check(s, &DEEP, Some(splits)))
}

/// The pieces of a sum that the device's limits, or the CPU's workspace, cut into several launches.
pub(super) fn cut_sums(s: &Session<'_>) -> Check {
    one_type_on_software(s)?;
    match s.is_native() {
        true => check(&s.with(|it| it.workspace_bytes = 128 << 10)?, &DEEP, None),
        false => super::limits::with_small_bindings(s, |s| check(s, &DEEP, None)),
    }
}
