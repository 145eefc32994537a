//! The arguments of printed code, which the planner fills and the printers declare.

use std::fmt;
use std::sync::Arc;

use crosskern_core::{Compute, DType};

use super::dialect::{Text, say};
use crate::program::{Op, Program};

/// How an operand moves along the line, the axis along which a thread takes four elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pace {
    /// Not at all.
    Still,
    /// To the next element.
    Unit,
    /// By any other stride.
    Strided,
}

/// What the text knows of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    /// Its position in the program.
    pub operand: usize,
    /// The window that holds it; none for an operand that is only a position.
    pub binding: Option<usize>,
    /// The number of its strides, which other operands may share.
    pub walk: usize,
    /// How it moves along the line.
    pub pace: Pace,
    /// Whether it moves along each of the groups batch, m, n and k.
    pub moves: [bool; 4],
}

/// A window that the kernel takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    /// The type of its elements.
    pub dtype: DType,
    /// Whether the launch writes its buffer, through this window or another.
    pub is_shared: bool,
}

/// A field of the kernel's first value, `sizes`. Each has 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// The first of the work's workgroups that this launch runs.
    FirstWorkgroup,
    /// The one after its last. A grid of several axes can hold a few more.
    EndWorkgroup,
    /// The items of a group.
    Items(usize),
    /// The elements of the line.
    Length,
    /// The threads that share a row, a power of two.
    Lanes,
    /// The rows of a workgroup, a power of two.
    Rows,
    /// The bits of a thread's number below those of its lane.
    LaneShift,
    /// The bits below those of its row.
    RowShift,
    /// The workgroups of one split.
    Blocks,
    /// The items of k in one split.
    SplitItems,
    /// The elements from one split's outputs to the next one's.
    SplitStride,
    /// An operand's element at index zero, counted from the start of its window.
    Origin(usize),
    /// 1 if this operand's fours are aligned wherever the anchor's are, and else 0.
    InStep(usize),
    /// A walk's stride along the line.
    Step(usize),
    /// The size of a group's slot. Its outermost axis has the last slot, and spare ones have size 1.
    Size(usize, u32),
    /// A walk's stride along that slot; 0 along the line.
    Stride(usize, u32, usize),
    /// The same for the index along the line.
    Column(usize, u32),
    /// The `f32` -0, which a compiler must not know.
    MinusZero,
    /// The `f32` infinity, which WGSL cannot write.
    Infinity,
    /// Padding.
    Spare(usize),
}

impl Word {
    fn ty(self) -> &'static str {
        match self {
            Self::MinusZero | Self::Infinity => "f32",
            Self::Length | Self::SplitStride | Self::Origin(_) | Self::Step(_) => "i32",
            Self::Stride(..) | Self::Column(..) => "i32",
            _ => "u32",
        }
    }

    fn name(self) -> String {
        const GROUPS: [&str; 4] = ["batch", "m", "n", "k"];
        match self {
            Self::FirstWorkgroup => "first_workgroup".into(),
            Self::EndWorkgroup => "end_workgroup".into(),
            Self::Items(group) => GROUPS[group].into(),
            Self::Length => "line_length".into(),
            Self::Lanes => "lanes".into(),
            Self::Rows => "rows".into(),
            Self::LaneShift => "lane_shift".into(),
            Self::RowShift => "row_shift".into(),
            Self::Blocks => "blocks".into(),
            Self::SplitItems => "split_items".into(),
            Self::SplitStride => "split_stride".into(),
            Self::Origin(operand) => format!("origin{operand}"),
            Self::InStep(operand) => format!("in_step{operand}"),
            Self::Step(walk) => format!("step{walk}"),
            Self::Size(group, slot) => format!("{}{slot}", GROUPS[group]),
            Self::Stride(group, slot, walk) => format!("{}{slot}_stride{walk}", GROUPS[group]),
            Self::Column(group, slot) => format!("{}{slot}_column", GROUPS[group]),
            Self::MinusZero => "minus_zero".into(),
            Self::Infinity => "infinity".into(),
            Self::Spare(nth) => format!("spare{nth}"),
        }
    }
}

/// As a kernel reads it.
impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sizes.{}", self.name())
    }
}

/// A value that follows `sizes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// The program's scalar with this number.
    Scalar(usize),
    /// The position at index zero of this operand, which has no memory.
    Start(usize),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(number) => write!(f, "scalar{number}"),
            Self::Start(operand) => write!(f, "start{operand}"),
        }
    }
}

/// A program with all that its text must know of its operands. Sizes and strides are arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Interface {
    /// What is computed.
    pub program: Arc<Program>,
    /// The name in traces and messages.
    pub label: Arc<str>,
    /// The operands that the printed code touches.
    pub operands: Vec<Placement>,
    /// The windows.
    pub bindings: Vec<Binding>,
    /// The slots of batch, m, n and k; 0 for a group that the code lacks.
    pub ranks: [u32; 4],
}

impl Interface {
    pub(super) fn placement(&self, operand: usize) -> Placement {
        let placement = self.operands.iter().find(|it| it.operand == operand);
        *placement.expect("the planner places each operand of the program")
    }

    /// One operand of each walk.
    pub(super) fn walks(&self) -> impl Iterator<Item = Placement> + '_ {
        let is_first = |(nth, it): &(usize, &Placement)| {
            (self.operands[..*nth].iter()).all(|earlier| earlier.walk != it.walk)
        };
        self.operands
            .iter()
            .enumerate()
            .filter(is_first)
            .map(|it| *it.1)
    }

    /// The values that follow `sizes`, with their types.
    pub fn values(&self) -> impl Iterator<Item = (Value, Compute)> + '_ {
        self.program.nodes.iter().filter_map(|node| match node.op {
            Op::Scalar(number) => Some((Value::Scalar(number), node.compute)),
            Op::Position(operand) => Some((Value::Start(operand), node.compute)),
            _ => None,
        })
    }

    /// `words`, then those of the operands and of the tables of axes, up to a multiple of 16 bytes.
    /// The group `line` also has a column for its line.
    pub(super) fn words(&self, mut words: Vec<Word>, line: Option<usize>) -> Vec<Word> {
        words.extend([Word::MinusZero, Word::Infinity]);
        let stored = self.operands.iter().filter(|it| it.binding.is_some());
        words.extend(stored.map(|it| Word::Origin(it.operand)));
        let strided = self.walks().filter(|it| it.pace == Pace::Strided);
        words.extend(strided.map(|it| Word::Step(it.walk)));
        for (group, rank) in self.ranks.into_iter().enumerate() {
            // A lone line needs no table.
            for slot in (0..rank).filter(|_| rank > 1 || line != Some(group)) {
                words.extend((slot + 1 < rank).then_some(Word::Size(group, slot)));
                let moving = self.walks().filter(|it| it.moves[group]);
                words.extend(moving.map(|it| Word::Stride(group, slot, it.walk)));
                words.extend((line == Some(group)).then_some(Word::Column(group, slot)));
            }
        }
        words.extend((words.len()..words.len().next_multiple_of(4)).map(Word::Spare));
        words
    }

    pub(super) fn declare_sizes(text: &mut Text, words: &[Word]) {
        text.structure("Sizes", words.iter().map(|word| (word.ty(), word.name())));
    }

    /// `sizes` and the values, as the fields of a WGSL struct or as C's parameters.
    pub(super) fn value_list(&self, text: &Text) -> Vec<String> {
        let values = self
            .values()
            .map(|(value, compute)| text.typed(compute, value));
        [text.typed("Sizes", "sizes")]
            .into_iter()
            .chain(values)
            .collect()
    }

    /// Adds to the variable `offset(walk)` of each walk that moves along `group` where the `u32`
    /// `index` lies in it. If `column` is given, that variable gets the index along the line.
    pub(super) fn locate(
        &self,
        text: &mut Text,
        group: usize,
        index: &str,
        offset: impl Fn(usize) -> String,
        column: Option<&str>,
    ) {
        let advance = |text: &mut Text, slot: u32, by: &str| {
            for Placement { walk, .. } in self.walks().filter(|it| it.moves[group]) {
                say!(
                    text,
                    "{} += {by} * {};",
                    offset(walk),
                    Word::Stride(group, slot, walk)
                );
            }
            if let Some(column) = column {
                say!(text, "{column} += {by} * {};", Word::Column(group, slot));
            }
        };
        let last = self.ranks[group] - 1;
        if last == 0 {
            return match column {
                Some(column) => say!(text, "{column} += 4 * i32({index});"),
                None => advance(text, last, &format!("i32({index})")),
            };
        }
        text.open("");
        text.variable("u32", "rest", index);
        let sizes = Vec::from_iter((0..last).map(|slot| Word::Size(group, slot).to_string()));
        text.open_if(format!("({}) > 1u", sizes.join(" | ")));
        for slot in 0..last {
            let size = Word::Size(group, slot);
            text.open_if(format!("{size} > 1u"));
            text.constant("u32", "outer", format!("rest / {size}"));
            text.constant("i32", "inner", format!("i32(rest - outer * {size})"));
            advance(text, slot, "inner");
            text.line("rest = outer;");
            text.close();
        }
        text.close();
        advance(text, last, "i32(rest)");
        text.close();
    }
}
