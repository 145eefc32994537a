//! The printed kernel, which computes any program over strided axes straight from global memory.
//!
//! The kept axes are the group m, and the reduced ones k. With no k, a workgroup takes
//! `threads * items` consecutive items, with neighbouring threads on neighbouring items. Otherwise
//! `lanes` threads share a row, and each takes every lanes-th item of it in one pass for each layer of
//! reductions. With several splits of k, each split writes its own copy of the outputs.
//!
//! Its arguments are its [windows](Printed::windows), its [sizes](Printed::words), and the
//! [values](Interface::values). Offsets count elements from the start of a window, within 31 bits.

use crosskern_core::{Compute, Language, Source};

use super::dialect::{Text, say};
use super::interface::{Interface, Pace, Word};
use super::item::{Item, Printer};
use super::memory::Buffer;
use super::reduction::state_types;
use super::values::{define_functions, expression};
use crate::gpu::assemble::{Assembly, numbers};
use crate::program::{Op, Pass, Schedule};

const M: usize = 1;
const K: usize = 3;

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
}

impl Vectors {
    /// The group of the line.
    pub fn group(self) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Aligned(group) | Self::Checked(group, _) => Some(group),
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
}

impl Printed {
    fn has_terms(&self) -> bool {
        self.interface.ranks[K] > 0
    }

    fn schedule(&self) -> Schedule {
        let has_terms = |operand| self.interface.placement(operand).moves[K];
        Schedule::new(&self.interface.program, has_terms, self.keeps)
    }

    /// The elements of an item of m, and of an item of k.
    fn widths(&self) -> [usize; 2] {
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
                    buffer.stores[1] |= !is_vector || matches!(self.vectors, Vectors::Checked(..));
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
        if self.has_terms() {
            words.extend([
                Word::Items(K),
                Word::Lanes,
                Word::Rows,
                Word::LaneShift,
                Word::RowShift,
            ]);
            words.extend([Word::Blocks, Word::SplitItems, Word::SplitStride]);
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
            text.open(format!("KERNEL({threads}, 1) {entry}({parameters})"));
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

    /// Finds the item at `index` of `group`, which exists under the condition `live`. An item of k is
    /// in a `row`.
    fn item(
        &self,
        text: &mut Text,
        name: String,
        (group, index): (usize, &str),
        live: &str,
        row: Option<&Item>,
    ) -> Item {
        let width = self.widths()[usize::from(group == K)];
        let has_line = self.vectors.group() == Some(group);
        let (is_checked, anchor) = match self.vectors {
            Vectors::Checked(_, anchor) => (width == 4, anchor),
            _ => (false, None),
        };
        let with_line = row.filter(|_| !has_line).map_or(&name, |row| &row.name);
        let item = Item {
            row: row.map_or((name.clone(), width), |row| row.row.clone()),
            edge: is_checked.then(|| with_line.clone()),
            name,
            width,
            anchor,
        };
        let walks = || self.interface.walks();
        for it in walks() {
            text.variable(
                "i32",
                item.offset(it.walk),
                row.map_or("0".into(), |row| row.offset(it.walk)),
            );
        }
        let column = format!("column{}", item.name);
        if has_line {
            text.variable("i32", &column, 0);
        }
        let line = Some(&column[..]).filter(|_| has_line);
        self.interface
            .locate(text, group, index, |walk| item.offset(walk), line);
        let mut live = live.to_owned();
        if has_line {
            if let Some(anchor) = anchor.map(|it| self.interface.placement(it)) {
                say!(
                    text,
                    "{column} -= ({} + {}) & 3;",
                    Word::Origin(anchor.operand),
                    item.offset(anchor.walk)
                );
            }
            for it in walks() {
                match it.pace {
                    Pace::Still => {}
                    Pace::Unit => say!(text, "{} += {column};", item.offset(it.walk)),
                    Pace::Strided => say!(
                        text,
                        "{} += {column} * {};",
                        item.offset(it.walk),
                        Word::Step(it.walk)
                    ),
                }
            }
            if is_checked {
                let whole = format!("{column} >= 0 && {column} <= {} - 4", Word::Length);
                text.constant("bool", format!("whole{}", item.name), whole);
                live += &format!(" && {column} < {}", Word::Length);
            }
        }
        text.constant("bool", item.live(), live);
        item
    }

    /// The body where nothing is reduced. Every load is issued before the first store.
    fn map(&self, printer: &mut Printer<'_>) {
        let nodes = &printer.schedule.passes[0].rows;
        let text = &mut printer.text;
        text.line("if (!has_work) { return; }");
        text.constant(
            "u32",
            "first",
            format!("group * {}u + thread", self.threads * self.items),
        );
        let mut items = Vec::new();
        for nth in 0..self.items {
            let index = format!("first + {}u", nth * self.threads);
            let live = format!("{index} < {}", Word::Items(M));
            items.push(self.item(
                &mut printer.text,
                format!("_m{nth}"),
                (M, &index),
                &live,
                None,
            ));
            printer.fetch(nodes, &items[nth as usize]);
        }
        for item in &items {
            printer.text.open_if(item.live());
            printer.compute(nodes, item, &[]);
            printer.store(item, "");
            printer.text.close();
        }
    }

    /// The body where the lanes of a row reduce it. Threads without a row still reach every barrier.
    fn rows(&self, printer: &mut Printer<'_>) {
        use Word::{Blocks, Items, LaneShift, Lanes, RowShift, Rows, SplitItems, SplitStride};
        let (text, schedule) = (&mut printer.text, printer.schedule);
        text.variable("u32", "flip", "0u");
        text.constant(
            "u32",
            "lane",
            format!("(thread >> {LaneShift}) & ({Lanes} - 1u)"),
        );
        text.constant("u32", "split", format!("group / {Blocks}"));
        let within = format!("(thread >> {RowShift}) & ({Rows} - 1u)");
        text.constant(
            "u32",
            "row",
            format!("(group - split * {Blocks}) * {Rows} + ({within})"),
        );
        let row = self.item(
            text,
            "_m".into(),
            (M, "row"),
            &format!("has_work && row < {}", Items(M)),
            None,
        );
        text.constant("u32", "start", format!("split * {SplitItems}"));
        let end = text.select(
            &row.live(),
            &format!("min(start + {SplitItems}, {})", Items(K)),
            "0u",
        );
        text.constant("u32", "end", end);

        let kept = self.keeps.then(|| self.terms(text, &row, "start + lane"));
        let shuffles = self.language == Language::CudaC && self.threads >= 32;
        for (nth, pass) in schedule.passes.iter().enumerate() {
            if pass.reductions.is_empty() && !schedule.stores_terms {
                printer
                    .text
                    .open_if(format!("{} && lane == 0u", row.live()));
                printer.fetch(&pass.rows, &row);
                printer.compute(&pass.rows, &row, &[]);
                printer.store(&row, &format!(" + i32(split) * {SplitStride}"));
                return printer.text.close();
            }
            if !pass.rows.is_empty() {
                printer.fetch(&pass.rows, &row);
                pass.rows.iter().for_each(|&id| printer.declare(id, &row));
                printer.text.open_if(row.live());
                printer.compute(&pass.rows, &row, &pass.rows);
                printer.text.close();
            }
            printer.start_rows(&pass.reductions, &row);
            match &kept {
                Some(items) => self.sweep(printer, nth, &row, items),
                None => {
                    let (text, stride) = (&mut printer.text, format!("{}u * {Lanes}", self.items));
                    let first = text.declared("u32", "first");
                    text.open(format!(
                        "for ({first} = start + lane; first < end; first += {stride})"
                    ));
                    let items = self.terms(text, &row, "first");
                    self.sweep(printer, nth, &row, &items);
                    printer.text.close();
                }
            }
            if !pass.reductions.is_empty() {
                printer.exchange(&pass.reductions, &row, self.threads, shuffles);
            }
        }
    }

    /// Finds a thread's items of `row` from index `first` on.
    fn terms(&self, text: &mut Text, row: &Item, first: &str) -> Vec<Item> {
        let item = |nth| {
            let index = format!("{first} + {nth}u * {}", Word::Lanes);
            self.item(
                text,
                format!("_k{nth}"),
                (K, &index),
                &format!("{index} < end"),
                Some(row),
            )
        };
        (0..self.items).map(item).collect()
    }

    /// Takes `items` through pass number `nth`.
    fn sweep(&self, printer: &mut Printer<'_>, nth: usize, row: &Item, items: &[Item]) {
        let (schedule, width) = (printer.schedule, self.widths()[1]);
        let Pass {
            terms, reductions, ..
        } = &schedule.passes[nth];
        let is_kept = |id: &usize| schedule.is_kept(&self.interface.program, nth, *id);
        let kept = Vec::from_iter(terms.iter().copied().filter(is_kept));
        // What a row's last pass loads is mostly in a cache, and would only take registers to wait in.
        let is_late = self.keeps && nth > 0;
        items
            .iter()
            .filter(|_| !is_late)
            .for_each(|item| printer.fetch(terms, item));
        printer.start_blocks(reductions, width);
        for item in items {
            if is_late {
                printer.fetch(terms, item);
            }
            kept.iter().for_each(|&id| printer.declare(id, item));
            printer.text.open_if(item.live());
            printer.compute(terms, item, &kept);
            printer.accumulate(reductions, item);
            if reductions.is_empty() {
                printer.store(item, "");
            }
            printer.text.close();
        }
        printer.finish_blocks(reductions, row, width);
    }
}
