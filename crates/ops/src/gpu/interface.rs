//! Describes a form to the printers, and binds the arguments of what they print.

use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{DType, Language, Slot, Window};
use crosskern_kernels::gpu::{Binding, Interface, Pace, Placement, Value, Word};
use crosskern_kernels::program::Program;

use super::limits::{Excess, aligned_window};
use super::machine::{MAX_INDEX, Machine};
use crate::form::{A, Axis, Form, Home, K, M};

/// Groups of up to this many axes share one compiled kernel, and so do each further as many.
pub(super) const RANK_STEP: u32 = 4;
/// The bytes of arguments that every OpenCL device takes, and that the others do.
const ARGUMENT_BYTES: [usize; 2] = [1024, 4000];
/// A form with more operands and scalars than this is blamed for too many arguments, not its axes.
const FEW_ARGUMENTS: usize = 16;

/// The slots for a group of `axes`, rounded up so that few kernels serve all problems.
pub(super) fn rank(axes: usize) -> u32 {
    match axes as u32 {
        0 | 1 => 1,
        rank => rank.next_multiple_of(RANK_STEP),
    }
}

/// The first axis of a group, along which an item has four elements.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub group: usize,
    /// The items along it.
    pub items: usize,
}

/// A form as printed code sees it.
pub(super) struct Described<'a> {
    work: &'a Form,
    line: Option<Line>,
    pub interface: Interface,
    /// The home and the window of each binding.
    windows: Vec<(Home, Window)>,
}

impl<'a> Described<'a> {
    /// Describes the operands of `program`, a kernel's that writes `copies` of its outputs or, with
    /// none, an epilogue's. The latter leaves the sum and the output to its kernel.
    pub fn new(
        machine: &Machine,
        work: &'a Form,
        (program, name): (Arc<Program>, &str),
        (ranks, line): ([u32; 4], Option<Line>),
        copies: Option<usize>,
    ) -> Result<Self, Excess> {
        let along = line.and_then(|line| work.groups()[line.group].first());
        let (mut operands, mut bindings) = (Vec::new(), Vec::<Binding>::new());
        let mut spans = Vec::<(Home, Range<usize>)>::new();
        for operand in program.operands() {
            let is_written = program.writes(operand);
            if copies.is_none() && (operand == A || is_written) {
                continue;
            }
            let (own, mut span) = (work.operands[operand], work.span(operand));
            if is_written {
                span.end += (copies.unwrap_or(1) - 1) * work.outputs();
            }
            let mut binding = None;
            if own.home != Home::Nowhere {
                let hull =
                    |known: &Range<usize>| known.start.min(span.start)..known.end.max(span.end);
                let joins = |&it: &usize| {
                    (spans[it].0, bindings[it].dtype) == (own.home, own.dtype)
                        && window(machine, own.dtype, hull(&spans[it].1)).is_some()
                };
                let known = (0..spans.len()).find(joins).unwrap_or(spans.len());
                if known == spans.len() {
                    window(machine, own.dtype, span.clone()).ok_or(Excess::Span(operand))?;
                    let is_shared = work.is_in_written_buffer(operand);
                    bindings.push(Binding {
                        dtype: own.dtype,
                        is_shared,
                    });
                    spans.push((own.home, span.clone()));
                }
                spans[known].1 = hull(&spans[known].1);
                binding = Some(known);
            }
            let mut moves = work.groups().map(|group| work.moves(group, operand));
            // A kernel is the same for one row as for many.
            moves[M] |= copies.is_some();
            moves[K] &= copies.is_some();
            let pace = match along.map_or(0, |axis| work.stride(axis, operand)) {
                0 => Pace::Still,
                1 => Pace::Unit,
                _ => Pace::Strided,
            };
            operands.push(Placement {
                operand,
                binding,
                walk: own.walk,
                pace,
                moves,
            });
        }
        let bound = |((home, span), binding): ((Home, Range<usize>), &Binding)| {
            (
                home,
                window(machine, binding.dtype, span).expect("each span was tried"),
            )
        };
        Ok(Self {
            windows: spans.into_iter().zip(&bindings).map(bound).collect(),
            interface: Interface {
                label: work.label.clone().unwrap_or_else(|| name.into()),
                program,
                operands,
                bindings,
                ranks,
            },
            work,
            line,
        })
    }

    /// The arguments: the windows of `bindings`, the `words`, and the values. `schedule` gives the
    /// words that do not follow from the form.
    pub fn arguments(
        &self,
        bindings: impl IntoIterator<Item = usize>,
        words: &[Word],
        schedule: impl Fn(Word) -> usize,
    ) -> Vec<Slot> {
        let window = |binding: usize| self.windows[binding].0.slot(self.windows[binding].1);
        let word = |&word: &Word| self.word(word).unwrap_or_else(|| schedule(word) as isize);
        let sizes = words.iter().flat_map(|it| (word(it) as i32).to_ne_bytes());
        let values = self.interface.values().map(|(value, compute)| match value {
            Value::Scalar(number) => self.work.scalar(number),
            Value::Start(operand) => {
                let start = self.work.operands[operand].offset as i64;
                Slot::Value(compute.scalar(start.into()).as_bytes().into())
            }
        });
        let sizes = Slot::Value(sizes.collect());
        bindings
            .into_iter()
            .map(window)
            .chain([sizes])
            .chain(values)
            .collect()
    }

    fn word(&self, word: Word) -> Option<isize> {
        let groups = self.work.groups();
        let along = self.line.and_then(|line| groups[line.group].first());
        // The line counts items, and its strides are applied apart.
        let axis = |group: usize, position: usize| match self.line {
            Some(line) if (line.group, position) == (group, 0) => Axis::new(line.items, [0; 3]),
            _ => groups[group]
                .get(position)
                .copied()
                .unwrap_or(Axis::new(1, [0; 3])),
        };
        let outermost = |group: usize| groups[group].len().saturating_sub(1);
        let position = |group: usize, slot: u32| match slot + 1 == self.interface.ranks[group] {
            true => outermost(group),
            false => Some(slot as usize)
                .filter(|&it| it < outermost(group))
                .unwrap_or(usize::MAX),
        };
        Some(match word {
            Word::Items(group) => (0..=outermost(group))
                .map(|it| axis(group, it).size as isize)
                .product(),
            Word::Length => along.map_or(1, |axis| axis.size as isize),
            Word::Origin(operand) => {
                let own = self.work.operands[operand];
                let placement = self
                    .interface
                    .operands
                    .iter()
                    .find(|it| it.operand == operand)?;
                own.offset as isize
                    - (self.windows[placement.binding?].1.offset as usize / own.dtype.size())
                        as isize
            }
            Word::Step(walk) => along?.strides[walk],
            Word::Size(group, slot) => axis(group, position(group, slot)).size as isize,
            Word::Stride(group, slot, walk) => axis(group, position(group, slot)).strides[walk],
            Word::Column(group, slot) => 4 * isize::from(position(group, slot) == 0),
            Word::MinusZero => (-0.0_f32).to_bits() as isize,
            Word::Infinity => f32::INFINITY.to_bits() as isize,
            Word::Spare(_) | Word::FirstWorkgroup => 0,
            _ => return None,
        })
    }
}

/// The window of printed code over `span`, if one binding and 32-bit offsets can cover it.
fn window(machine: &Machine, dtype: DType, span: Range<usize>) -> Option<Window> {
    /// An item may start this many elements before its line, and end as many behind it.
    const MARGIN: usize = 8;
    let most = machine
        .binding_bytes(dtype)
        .min(((MAX_INDEX - MARGIN) * dtype.size()) as u64);
    // A WGSL binding holds whole vectors.
    let unit = if machine.info.language == Language::Wgsl {
        16
    } else {
        1
    };
    let mut window = aligned_window(machine, dtype, span, most - most % unit);
    window.bytes = (window.offset + window.bytes).next_multiple_of(unit) - window.offset;
    (window.bytes <= most).then_some(window)
}

/// Refuses more arguments than a kernel of `work` can take.
pub(super) fn check_arguments(machine: &Machine, work: &Form, args: &[Slot]) -> Result<(), Excess> {
    let language = machine.info.language;
    let windows = args
        .iter()
        .filter(|it| matches!(it, Slot::Operand(..) | Slot::Temporary(..)));
    if language == Language::Wgsl && windows.count() > machine.info.limits.bindings as usize {
        return Err(Excess::Operands);
    }
    let bytes = args.iter().map(|arg| match arg {
        Slot::Value(bytes) => bytes.len().next_multiple_of(8),
        _ => 8,
    });
    match bytes.sum::<usize>() <= ARGUMENT_BYTES[usize::from(language != Language::OpenClC)] {
        true => Ok(()),
        false if work.program.operands().len() + work.program.scalars().count() > FEW_ARGUMENTS => {
            Err(Excess::Operands)
        }
        false => Err(Excess::Axes),
    }
}
