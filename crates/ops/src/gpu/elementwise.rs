//! Plans work that reduces nothing: streams, and permutations through local memory.

use std::fmt;

use crosskern_core::{Language, Source, Step};
use crosskern_kernels::gpu::{Kernel, LOOSE_LANES, Vectors};

use super::access::{SECTOR, has_aligned_vectors, run, spacing, waste};
use super::family::{Family, Offer, SMALL_PRODUCT, named};
use super::limits::Excess;
use super::machine::{LAUNCH, Machine};
use super::printed::{Traversal, affordable, items};
use super::steps::{self, Builder, Extent, sampled};
use crate::form::{A, Axis, B, C, Form, Group, M, extent, sorted_for};

const THREADS: u32 = 256;
/// Without vectors, a thread takes this many elements, to have as many bytes in flight.
const SCALAR_ITEMS: u32 = 4;
/// The most instructions that an element's place along one axis costs.
const INSTRUCTIONS: f64 = 16.0;
/// The bytes of a cache line.
const LINE: u32 = 128;

/// How the elements are shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Path {
    /// In the output's order, four elements at a time.
    Vector,
    /// In the output's order, one element at a time.
    Scalar,
    /// In squares that are read in the order of an input.
    Permute,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Vector => "vector",
            Self::Scalar => "scalar",
            Self::Permute => "permute",
        })
    }
}

pub(super) struct Elementwise;

fn paths(machine: &Machine) -> impl Iterator<Item = Path> {
    let permute = permute_kernel(machine, 1, false).filter(|_| machine.dtype.is_float());
    [Path::Vector, Path::Scalar]
        .into_iter()
        .chain(permute.map(|_| Path::Permute))
}

impl Family for Elementwise {
    fn candidates(&self, machine: &Machine) -> Vec<String> {
        paths(machine).map(|path| path.to_string()).collect()
    }

    fn offer(
        &self,
        machine: &Machine,
        work: &Form,
        demand: Option<&str>,
    ) -> Option<Box<dyn Offer>> {
        (work.k.is_empty()).then(|| Box::new((work.clone(), named(paths(machine), demand))) as _)
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        let stream = |(inputs, size): (usize, usize)| {
            let strides = [inputs > 0, inputs > 1, true].map(isize::from);
            let work = Form::of_axes(machine.dtype, inputs, [Axis::new(size, strides)])
                .with_outputs_in_m();
            Some(
                traversal(machine, &work, None)
                    .describe(machine, &work, 1)
                    .ok()?
                    .0
                    .source(),
            )
        };
        let permutes = [1, 2].map(|inputs| Some(permute_kernel(machine, inputs, inputs == 1)?.0));
        let streams = [(0, 8), (1, 9), (2, 8)].into_iter().filter_map(stream);
        streams
            .chain(sampled(machine, permutes.into_iter().flatten()))
            .collect()
    }
}

/// A form, and the path that is forced on it.
impl Offer for (Form, Option<Path>) {
    /// No other family bids for such work.
    fn cycles(&self) -> f64 {
        0.0
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        let (step, path) = step(builder.machine(), &self.0, self.1)?;
        builder.add(vec![path.to_string()], path.to_string(), [step]);
        Ok(())
    }
}

/// The launch by the best path, or by `forced` if that can do the work.
pub(super) fn step(
    machine: &Machine,
    work: &Form,
    forced: Option<Path>,
) -> Result<(Step, Path), Excess> {
    let work = work.with_outputs_in_m();
    let turned = match forced {
        None => scattered_input(machine, &work),
        Some(Path::Permute) => turnable(&work).next(),
        Some(_) => None,
    };
    // Squares that are mostly empty lose more than coalescing gains.
    let is_full = |it: &Form| extent(&it.m).min(extent(&it.n)) >= SECTOR;
    let squares = turned.map(|input| in_squares(&work, input));
    if let Some(work) = squares.filter(|it| forced.is_some() || is_full(it))
        && let Some((kernel, side)) = permute_kernel(machine, work.inputs, has_whole_lines(&work))
    {
        let workgroups = extent(&work.m).div_ceil(side) * extent(&work.n).div_ceil(side);
        let extent = Extent::unsplit(workgroups, cycles(machine, &work, |_| 1.0));
        return Ok((
            steps::step(machine, kernel, &work, None, extent)?,
            Path::Permute,
        ));
    }

    let traversal = traversal(machine, &work, forced);
    let workgroups =
        items(&work, traversal.vectors)[0].div_ceil((traversal.threads * traversal.items) as usize);
    let of = |operand: usize| match spacing(&work.m, work.operands[operand].walk) {
        usize::MAX => 1.0,
        _ => waste(run(
            &work.m,
            work.operands[operand].walk,
            machine.subgroup(),
        )),
    };
    let extent = Extent::unsplit(workgroups, cycles(machine, &work, of));
    let step = traversal.step(machine, &work, extent, |word| {
        unreachable!("a stream has no {word:?}")
    })?;
    Ok((
        step,
        if traversal.vectors == Vectors::None {
            Path::Scalar
        } else {
            Path::Vector
        },
    ))
}

/// How threads go through `work`, which has its outputs in m, in the output's order.
fn traversal(machine: &Machine, work: &Form, forced: Option<Path>) -> Traversal {
    // Items of a line that is shorter than they are would leave most of their work undone.
    let is_line =
        |axis: &Axis| axis.strides[C] == 1 && (axis.size >= 4 || work.terms() <= SMALL_PRODUCT);
    let is_narrow = work.operands[C].dtype.size() < 4;
    let vectors = match work.is_plain {
        _ if forced == Some(Path::Scalar) => Vectors::None,
        true if has_aligned_vectors(work, &work.m) => Vectors::Aligned(M),
        // Narrow elements are slow to write singly, which repays a large plain form another kernel.
        true if !is_narrow || work.terms() <= SMALL_PRODUCT => Vectors::None,
        _ if !machine.has_spare_bindings() || !work.m.first().is_some_and(is_line) => Vectors::None,
        _ if work.m.len() == 1 && machine.threads(THREADS) >= LOOSE_LANES => Vectors::Trimmed(M, C),
        _ => Vectors::Checked(M, Some(C)),
    };
    // Narrow elements come in more items, to have as many bytes in flight.
    let wanted = match vectors {
        Vectors::None => SCALAR_ITEMS,
        Vectors::Aligned(_) => 1,
        Vectors::Checked(..) | Vectors::Trimmed(..) => 2,
    } * (4 / machine.dtype.size() as u32).clamp(1, 2);
    Traversal {
        threads: machine.threads(if matches!(vectors, Vectors::Trimmed(..)) {
            THREADS / 2
        } else {
            THREADS
        }),
        items: affordable(machine, &work.program, vectors, wanted),
        keeps: false,
        is_solitary: false,
        resident: 1,
        vectors,
    }
}

/// The time of a launch that reduces nothing, and whose accesses each cost `waste` times their bytes.
pub(super) fn cycles(machine: &Machine, work: &Form, waste: impl Fn(usize) -> f64) -> f64 {
    let outputs = work.outputs() as f64;
    let issue = machine.issue_cycles(outputs * INSTRUCTIONS * work.axes().count() as f64);
    let operations = if work.is_plain {
        3
    } else {
        work.program.cost()
    };
    let arithmetic = machine.arithmetic_cycles(f64::from(operations) * outputs);
    // The output may be read as well as written.
    let traffic = machine.traffic_cycles(work, waste) + machine.memory_cycles(work.outputs());
    LAUNCH + traffic.max(issue).max(arithmetic)
}

/// The permutation kernel that suits the device, and its square's side.
///
/// Vulkan has little local memory, and needs either small squares or many threads to each. Small ones
/// lose unless their runs are whole cache lines, which `is_aligned` says.
fn permute_kernel(machine: &Machine, inputs: usize, is_aligned: bool) -> Option<(Kernel, usize)> {
    let size = machine.dtype.accumulator().size() as u32;
    let (run, per_thread) = match (machine.info.language, is_aligned) {
        (Language::Wgsl, true) => (LINE, 8),
        (Language::Wgsl, false) => (2 * LINE, 4),
        _ => (2 * LINE, 8),
    };
    let threads = |side: u32| machine.threads(side * side / per_thread);
    let fits = |&side: &u32| {
        let local_bytes = side * ((side + 1) * size + 32);
        u64::from(local_bytes) <= machine.local_bytes()
            && side >= per_thread
            && threads(side) >= side
    };
    let tile = [1, 2, 4]
        .into_iter()
        .map(|part| run / size / part)
        .find(fits)?;
    let (inputs, threads) = (inputs as u32, threads(tile));
    Some((
        Kernel::Permute {
            inputs,
            tile,
            threads,
        },
        tile as usize,
    ))
}

fn has_whole_lines(work: &Form) -> bool {
    let is_whole = |axis: &Axis| (axis.size * work.dtype.size()).is_multiple_of(LINE as usize);
    work.m.first().is_some_and(is_whole) && work.n.first().is_some_and(is_whole)
}

/// The inputs that the permutation kernel can turn: floats that are computed in the output's type.
fn turnable(work: &Form) -> impl Iterator<Item = usize> {
    let compute = work.operands[C].dtype.compute();
    let is_bare = !work.is_plain && work.program.reductions().next().is_some();
    let suits =
        move |&it: &usize| compute.is_float() && work.operands[it].dtype.compute() == compute;
    work.loaded()
        .filter(|_| work.program.stores.len() == 1)
        .filter(suits)
        .filter(move |&it| !is_bare || it < work.inputs)
}

/// The largest of them that is contiguous along some axis, but not in the output's order.
fn scattered_input(machine: &Machine, work: &Form) -> Option<usize> {
    let warp = machine.subgroup();
    let is_scattered = |&input: &usize| {
        let walk = work.operands[input].walk;
        let own = sorted_for(work.m.clone(), walk);
        // A warp whose threads mostly read the same element costs little, wherever it lies.
        let is_broadcast = spacing(&work.m, walk) == usize::MAX
            && work.m.first().is_some_and(|axis| axis.size >= SECTOR);
        let in_order = run(&work.m, walk, warp);
        !is_broadcast && in_order < SECTOR && in_order < run(&own, walk, warp)
    };
    // A small expression stays on one kernel, whatever its sizes.
    let pays = work.is_plain || work.terms() > SMALL_PRODUCT;
    turnable(work)
        .filter(|it| pays && is_scattered(it))
        .max_by_key(|&input| work.elements_of(input))
}

/// `work` with `input` as `a`, and its axes dealt to m in the order of `a` and to n in that of `c`.
/// The group with fewer indices takes the next axis, so that both start with long runs.
fn in_squares(work: &Form, input: usize) -> Form {
    let mut work = match input {
        A => work.clone(),
        B => work.swapped().with_outputs_in_m(),
        further => work.with_input(further),
    };
    let mut rest = std::mem::take(&mut work.m);
    while !rest.is_empty() {
        let (group, operand): (&mut Group, _) = match extent(&work.m) < extent(&work.n) {
            true => (&mut work.m, A),
            false => (&mut work.n, C),
        };
        rest = sorted_for(rest, operand);
        group.push(rest.remove(0));
    }
    work
}
