//! The printed kernel, which computes any program over strided axes straight from global memory.
//!
//! The kept axes are the group m, and the reduced ones k. With no k, a workgroup takes
//! `threads * items` consecutive items, with neighbouring threads on neighbouring items. Otherwise
//! `lanes` threads share a row, and each takes every lanes-th item of it in one pass for each layer of
//! reductions. With several splits of k, each split writes its own copy of the outputs.
//!
//! Its arguments are its [windows](Printed::windows), its [sizes](Printed::words), and the
//! [values](Interface::values). Offsets count elements from the start of a window, within 31 bits.

use crate::gpu::assemble::AWAIT;
use crosskern_core::{Compute, Language, Source};

use super::dialect::{Text, say};
use super::interface::{Interface, Pace, Word};
use super::item::Printer;
use super::memory::Buffer;
use super::reduction::state_types;
use super::values::{define_functions, expression};
use crate::gpu::assemble::{Assembly, numbers};
use crate::program::{Op, Pass, Schedule};

pub(super) const M: usize = 1;
pub(super) const K: usize = 3;

/// The fewest lanes of a [trimmed](Vectors::Trimmed) row. So many share each run of its items.
pub const LOOSE_LANES: u32 = 8;

/// How items of four elements lie along the line, which is the first axis of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vectors {
    /// An item is one element.
    None,
    /// Along this group. Its length is a multiple of 4, and all contiguous operands are aligned.
    Aligned(usize),
    /// Along this group, whatever its length and the operands' alignment, which each item looks at.
    /// If an operand is named, items start where that one is aligned, so the first of a line may start
    /// before it.
    Checked(usize, Option<usize>),
    /// Along this group, which is one axis and the last. Items are the whole vectors of this operand, and
    /// so need no checks. The up to six elements around them are one more item each, for as many threads.
    Trimmed(usize, usize),
}

impl Vectors {
    /// The group of the line.
    pub fn group(self) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Aligned(group) | Self::Checked(group, _) | Self::Trimmed(group, _) => Some(group),
        }
    }
}

/// All that the text of a printed kernel depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Printed {
    /// The device's language.
    pub language: Language,
    /// The program and its operands. Without k, the program has no reduction.
    pub interface: Interface,
    /// How items are made.
    pub vectors: Vectors,
    /// The workgroup's size, a power of two.
    pub threads: u32,
    /// The items whose loads a thread has in flight.
    pub items: u32,
    /// Whether those are all of its items of a row, and stay in its registers from pass to pass.
    pub keeps: bool,
    /// Whether each thread has a whole row to itself. The text is then short, which a short launch gains by.
    pub is_solitary: bool,
    /// The workgroups whose registers must fit in a compute unit, where a language can ask for that.
    pub resident: u32,
    /// Whether the device [rounds pairs](crosskern_core::Capabilities::rounds_pairs).
    pub rounds_pairs: bool,
}

impl Printed {
    pub(super) fn has_terms(&self) -> bool {
        self.interface.ranks[K] > 0
    }

    fn schedule(&self) -> Schedule {
        let has_terms = |operand| self.interface.placement(operand).moves[K];
        Schedule::new(&self.interface.program, has_terms, self.keeps)
    }

    /// The elements of an item of m, and of an item of k.
    pub(super) fn widths(&self) -> [usize; 2] {
        match self.vectors.group() {
            None => [1, 1],
            Some(M) => [4, 4],
            Some(_) => [1, 4],
        }
    }

    fn buffers(&self) -> Vec<Buffer> {
        let Interface {
            program,
            operands,
            bindings,
            ..
        } = &self.interface;
        let buffer = |(number, &binding)| {
            let mut buffer = Buffer {
                number,
                binding,
                has_vectors: false,
                stores: [false; 2],
            };
            for it in operands.iter().filter(|it| it.binding == Some(number)) {
                let is_gathered = (program.nodes.iter())
                    .any(|node| matches!(node.op, Op::Gather(operand, _) if operand == it.operand));
                let width = self.widths()[usize::from(it.moves[K])];
                let is_vector = width == 4 && it.pace == Pace::Unit && !is_gathered;
                buffer.has_vectors |= is_vector;
                if program.writes(it.operand) {
                    buffer.stores[0] |= is_vector;
                    buffer.stores[1] |= !is_vector || !matches!(self.vectors, Vectors::Aligned(_));
                }
            }
            buffer
        };
        bindings.iter().enumerate().map(buffer).collect()
    }

    /// The binding that each of its windows is of. WGSL takes some twice.
    pub fn windows(&self) -> Vec<usize> {
        let times = |buffer: &Buffer| match (self.language, buffer.views()) {
            (Language::Wgsl, [true, true]) => 2,
            _ => 1,
        };
        (self.buffers().iter())
            .flat_map(|it| std::iter::repeat_n(it.number, times(it)))
            .collect()
    }

    /// The fields of its first value.
    pub fn words(&self) -> Vec<Word> {
        let mut words = vec![
            Word::FirstWorkgroup,
            Word::EndWorkgroup,
            Word::Items(M),
            Word::Length,
        ];
        words.extend(self.has_terms().then_some(Word::Items(K)));
        if self.has_terms() && !self.is_solitary {
            words.extend([Word::Lanes, Word::Rows, Word::LaneShift, Word::RowShift]);
            words.extend([Word::Blocks, Word::SplitItems, Word::SplitStride]);
        }
        if let Vectors::Trimmed(_, anchor) = self.vectors {
            let others = self
                .interface
                .operands
                .iter()
                .filter(|it| it.pace == Pace::Unit && it.operand != anchor);
            words.extend(others.map(|it| Word::InStep(it.operand)));
        }
        self.interface.words(words, self.vectors.group())
    }

    /// The elements of local memory that it has for each compute type.
    fn partials(&self, schedule: &Schedule) -> [(Compute, usize); 4] {
        let of_pass = |pass: &Pass, compute| {
            let types = pass
                .reductions
                .iter()
                .flat_map(|&id| state_types(&self.interface.program, id));
            types.filter(|&it| it == compute).count() * self.widths()[0] * 2 * self.threads as usize
        };
        Compute::ALL.map(|it| {
            (
                it,
                schedule
                    .passes
                    .iter()
                    .filter(|_| !self.is_solitary)
                    .map(|pass| of_pass(pass, it))
                    .fold(0, usize::max),
            )
        })
    }

    /// The bytes of that.
    pub fn local_bytes(&self) -> u64 {
        let partials = self.partials(&self.schedule()).into_iter();
        partials
            .map(|(compute, len)| (len * compute.dtype().size()) as u64)
            .sum()
    }

    /// Its text.
    pub fn source(&self) -> Source {
        let schedule = self.schedule();
        let mut printer = Printer {
            text: Text::new(self.language),
            interface: &self.interface,
            schedule: &schedule,
            buffers: self.buffers(),
        };
        let entry = if self.has_terms() { "reduce" } else { "map" };
        define_functions(&mut printer.text, &self.interface.program);
        Interface::declare_sizes(&mut printer.text, &self.words());
        self.open(&mut printer, entry);
        for &id in &schedule.launch {
            let program = &*self.interface.program;
            let value = expression(&printer.text, program, id, |arg| format!("v{arg}"));
            printer
                .text
                .constant(program.nodes[id].compute, format!("v{id}"), value);
        }
        match self.has_terms() {
            true => self.rows(&mut printer),
            false => self.map(&mut printer),
        }
        printer.text.close();
        let assembly = Assembly::new(self.language, Compute::F32).using(&self.interface.program);
        let assembly = assembly.with(vec![("ROUNDS_PAIRS", self.rounds_pairs.into())]);
        let files = [numbers(self.language), &printer.text.text];
        assembly
            .source(entry, &files)
            .with_label(&*self.interface.label)
    }

    /// Declares the arguments and the local memory, and opens the kernel's body.
    fn open(&self, printer: &mut Printer<'_>, entry: &str) {
        let (text, threads) = (&mut printer.text, self.threads);
        let values = self.interface.value_list(text);
        let partials = self
            .partials(printer.schedule)
            .into_iter()
            .filter(|it| it.1 > 0);
        if text.is_wgsl() {
            let mut next = 0;
            printer
                .buffers
                .iter()
                .for_each(|it| it.declare(text, &mut next));
            say!(text, "struct Values {{ {} }}", values.join(", "));
            say!(
                text,
                "@group(0) @binding({next}) var<uniform> values: Values;"
            );
            partials.for_each(|(ty, len)| {
                say!(text, "var<workgroup> partial_{ty}: array<{ty}, {len}>;")
            });
            text.open(format!(
                "@compute @workgroup_size({threads}) fn {entry}(at: Invocation)"
            ));
            text.line("let sizes = values.sizes;");
            text.line("let thread = at.thread;");
            say!(
                text,
                "let group = {} + workgroup_id(at.position, at.grid);",
                Word::FirstWorkgroup
            );
        } else {
            let is_alone = printer
                .buffers
                .iter()
                .filter(|it| it.binding.is_shared)
                .count()
                == 1;
            let buffers = printer.buffers.iter().map(|it| it.parameter(is_alone));
            let parameters = Vec::from_iter(buffers.chain(values)).join(", ");
            text.open(format!(
                "KERNEL({threads}, {}) {entry}({parameters})",
                self.resident
            ));
            text.line(AWAIT);
            partials.for_each(|(ty, len)| say!(text, "SHARED {ty} partial_{ty}[{len}];"));
            say!(
                text,
                "const u32 thread = THREAD_ID, group = {} + WORKGROUP_ID;",
                Word::FirstWorkgroup
            );
        }
        text.constant(
            "bool",
            "has_work",
            format!("group < {}", Word::EndWorkgroup),
        );
    }
}
