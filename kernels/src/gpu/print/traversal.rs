//! Prints how the threads of the printed kernel find their items, and take them through each pass.

use crosskern_core::Language;

use super::dialect::{Text, say};
use super::interface::{Pace, Word};
use super::item::{Item, Printer};
use super::kernel::{K, LOOSE_LANES, M, Printed, Vectors};
use crate::program::{Op, Pass};

impl Printed {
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
            Vectors::Trimmed(_, anchor) => (false, Some(anchor)),
            Vectors::None | Vectors::Aligned(_) => (false, None),
        };
        let with_line = row.filter(|_| !has_line).map_or(&name, |row| &row.name);
        let item = Item {
            row: row.map_or((name.clone(), width), |row| row.row.clone()),
            edge: is_checked.then(|| with_line.clone()),
            name,
            width,
            anchor,
        };
        self.start_offsets(text, &item, row);
        let column = format!("column{}", item.name);
        if has_line {
            let is_trimmed = matches!(self.vectors, Vectors::Trimmed(..));
            text.variable("i32", &column, if is_trimmed { "head" } else { "0" });
        }
        let line = Some(&column[..]).filter(|_| has_line);
        self.interface
            .locate(text, group, index, |walk| item.offset(walk), line);
        let mut live = live.to_owned();
        if has_line && is_checked {
            if let Some(anchor) = anchor {
                say!(text, "{column} -= {};", self.misalignment(anchor, &item));
            }
            let whole = format!("{column} >= 0 && {column} <= {} - 4", Word::Length);
            text.constant("bool", format!("whole{}", item.name), whole);
            live += &format!(" && {column} < {}", Word::Length);
        }
        if has_line {
            self.move_along_line(text, &item, &column);
        }
        text.constant("bool", item.live(), live);
        item
    }

    fn start_offsets(&self, text: &mut Text, item: &Item, row: Option<&Item>) {
        for it in self.interface.walks() {
            text.variable(
                "i32",
                item.offset(it.walk),
                row.map_or("0".into(), |row| row.offset(it.walk)),
            );
        }
    }

    fn move_along_line(&self, text: &mut Text, item: &Item, column: &str) {
        for it in self.interface.walks() {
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
    }

    /// How many elements `operand` lies past the start of a vector, at `item`.
    fn misalignment(&self, operand: usize, item: &Item) -> String {
        let walk = self.interface.placement(operand).walk;
        format!("(({} + {}) & 3)", Word::Origin(operand), item.offset(walk))
    }

    /// Finds the `head` of the line before the first vector of `anchor`, the number of its `whole` vectors,
    /// and the element outside them that `lane` has if `is_first` holds.
    fn loose_element(
        &self,
        text: &mut Text,
        row: Option<&Item>,
        anchor: usize,
        is_first: &str,
    ) -> Item {
        let (length, name) = (Word::Length, String::from("_loose"));
        let own_row = row.map_or((name.clone(), 1), |row| row.row.clone());
        let item = Item {
            name,
            row: own_row,
            width: 1,
            edge: None,
            anchor: None,
        };
        self.start_offsets(text, &item, row);
        text.constant(
            "i32",
            "head",
            format!(
                "min((4 - {}) & 3, {length})",
                self.misalignment(anchor, &item)
            ),
        );
        text.constant("u32", "whole", format!("u32({length} - head) >> 2u"));
        text.constant(
            "i32",
            "loose",
            text.select("i32(lane) < head", "i32(lane)", "i32(lane + 4u * whole)"),
        );
        self.move_along_line(text, &item, "loose");
        text.constant(
            "bool",
            item.live(),
            format!("{is_first} && loose < {length}"),
        );
        item
    }

    /// A thread's items of a trimmed line, which lie `apart` from index `first` on, and end at `end`.
    /// Distances that are constants cost neither instructions nor registers.
    fn spaced(&self, text: &mut Text, group: usize, row: Option<&Item>, apart: u32) -> Vec<Item> {
        let first = self.item(text, "_0".into(), (group, "first"), "first < end", row);
        text.constant("i32", "left", "i32(end - first)");
        let further = (1..self.items).map(|nth| {
            let name = format!("_{nth}");
            let row = row.map_or((name.clone(), first.width), |row| row.row.clone());
            let item = Item {
                name,
                row,
                ..first.clone()
            };
            self.start_offsets(text, &item, Some(&first));
            self.move_along_line(text, &item, &(4 * apart * nth).to_string());
            text.constant("bool", item.live(), format!("left > {}", apart * nth));
            item
        });
        [first.clone()].into_iter().chain(further).collect()
    }

    /// The body where nothing is reduced.
    pub(super) fn map(&self, printer: &mut Printer<'_>) {
        let text = &mut printer.text;
        text.line("if (!has_work) { return; }");
        text.constant(
            "u32",
            "first",
            format!("group * {}u + thread", self.threads * self.items),
        );
        let Vectors::Trimmed(_, anchor) = self.vectors else {
            let item = |nth| {
                let index = format!("first + {}u", nth * self.threads);
                self.item(
                    text,
                    format!("_m{nth}"),
                    (M, &index),
                    &format!("{index} < {}", Word::Items(M)),
                    None,
                )
            };
            let items = Vec::from_iter((0..self.items).map(item));
            return Self::map_items(printer, &items);
        };
        text.constant("u32", "lane", "thread");
        let loose = self.loose_element(text, None, anchor, "group == 0u");
        text.constant("u32", "end", "whole");
        let items = self.spaced(text, M, None, self.threads);
        Self::map_items(printer, &items);
        printer.text.open_if(loose.live());
        Self::map_items(printer, &[loose]);
        printer.text.close();
    }

    /// Every load is issued before the first store.
    fn map_items(printer: &mut Printer<'_>, items: &[Item]) {
        let nodes = &printer.schedule.passes[0].rows;
        printer.fetch(nodes, items);
        for item in items {
            printer.text.open_if(item.live());
            printer.compute(nodes, item, &[]);
            printer.store(item, "");
            printer.text.close();
        }
    }

    fn lanes(&self) -> String {
        match self.is_solitary {
            true => "1u".into(),
            false => Word::Lanes.to_string(),
        }
    }

    /// Finds this thread's row, which has no other lane and no split.
    fn own_row(&self, text: &mut Text) -> (Item, Option<Item>) {
        text.constant("u32", "lane", "0u");
        text.constant("u32", "row", format!("group * {}u + thread", self.threads));
        say!(
            text,
            "if (!has_work || row >= {}) {{ return; }}",
            Word::Items(M)
        );
        text.constant("u32", "start", "0u");
        text.constant("u32", "end", Word::Items(K));
        (self.item(text, "_m".into(), (M, "row"), "true", None), None)
    }

    /// Finds this thread's row, and the items of it from `start` to `end` that its split has.
    fn row(&self, text: &mut Text) -> (Item, Option<Item>) {
        use Word::{Blocks, Items, LaneShift, Lanes, RowShift, Rows, SplitItems};
        text.variable("u32", "flip", "0u");
        text.constant(
            "u32",
            "lane",
            format!("(thread >> {LaneShift}) & ({Lanes} - 1u)"),
        );
        text.variable("u32", "split", "0u");
        say!(
            text,
            "if (group >= {Blocks}) {{ split = group / {Blocks}; }}"
        );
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
        let (loose, items) = match self.vectors {
            Vectors::Trimmed(_, anchor) => {
                let is_first = format!("{} && split == 0u", row.live());
                (
                    Some(self.loose_element(text, Some(&row), anchor, &is_first)),
                    "whole".into(),
                )
            }
            _ => (None, Items(K).to_string()),
        };
        text.constant("u32", "start", format!("split * {SplitItems}"));
        text.constant(
            "u32",
            "end",
            text.select(
                &row.live(),
                &format!("min(start + {SplitItems}, {items})"),
                "0u",
            ),
        );
        (row, loose)
    }

    /// The body where the lanes of a row reduce it. Threads without a row still reach every barrier.
    pub(super) fn rows(&self, printer: &mut Printer<'_>) {
        let (text, schedule) = (&mut printer.text, printer.schedule);
        let ((row, loose), copy) = match self.is_solitary {
            true => (self.own_row(text), String::new()),
            false => (
                self.row(text),
                format!(" + i32(split) * {}", Word::SplitStride),
            ),
        };
        let kept = self.keeps.then(|| {
            text.constant("u32", "first", self.first_term());
            [self.terms(text, &row), Vec::from_iter(loose.clone())].concat()
        });
        let shuffles = self.language == Language::CudaC && self.threads >= 32;
        for (nth, pass) in schedule.passes.iter().enumerate() {
            if pass.reductions.is_empty() && !schedule.stores_terms {
                printer
                    .text
                    .open_if(format!("{} && lane == 0u", row.live()));
                printer.fetch(&pass.rows, std::slice::from_ref(&row));
                printer.compute(&pass.rows, &row, &[]);
                printer.store(&row, &copy);
                return printer.text.close();
            }
            if !pass.rows.is_empty() {
                printer.fetch(&pass.rows, std::slice::from_ref(&row));
                pass.rows.iter().for_each(|&id| printer.declare(id, &row));
                printer.text.open_if(row.live());
                printer.compute(&pass.rows, &row, &pass.rows);
                printer.text.close();
            }
            printer.start_rows(&pass.reductions, &row);
            match &kept {
                Some(items) => self.sweep(printer, nth, &row, items),
                None => self.sweep_in_turns(printer, nth, &row, loose.as_slice()),
            }
            if !pass.reductions.is_empty() && !self.is_solitary {
                printer.exchange(&pass.reductions, &row, self.threads, shuffles);
            }
        }
    }

    fn sweep_in_turns(&self, printer: &mut Printer<'_>, nth: usize, row: &Item, loose: &[Item]) {
        let (text, stride) = (
            &mut printer.text,
            format!("{}u * {}", self.items, self.lanes()),
        );
        let first = text.declared("u32", "first");
        text.open(format!(
            "for ({first} = {}; first < end; first += {stride})",
            self.first_term()
        ));
        let items = self.terms(text, row);
        self.sweep(printer, nth, row, &items);
        printer.text.close();
        if !loose.is_empty() {
            printer.text.open("");
            self.sweep(printer, nth, row, loose);
            printer.text.close();
        }
    }

    /// The index of a thread's first item of its row.
    fn first_term(&self) -> String {
        match self.vectors {
            Vectors::Trimmed(..) => format!(
                "start + (lane & {0}u) + (lane & ~{0}u) * {1}u",
                LOOSE_LANES - 1,
                self.items
            ),
            _ => "start + lane".into(),
        }
    }

    /// Finds a thread's items of `row` from index `first` on.
    fn terms(&self, text: &mut Text, row: &Item) -> Vec<Item> {
        if let Vectors::Trimmed(..) = self.vectors {
            return self.spaced(text, K, Some(row), LOOSE_LANES);
        }
        let item = |nth| {
            let index = format!("first + {nth}u * {}", self.lanes());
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
        let (schedule, program, width) =
            (printer.schedule, &*self.interface.program, items[0].width);
        let Pass {
            terms, reductions, ..
        } = &schedule.passes[nth];
        let kept = Vec::from_iter(
            terms
                .iter()
                .copied()
                .filter(|&id| schedule.is_kept(program, nth, id)),
        );
        // Most items of a kept row exist, and computing the others on zeros costs less than a branch.
        let gathers = terms
            .iter()
            .any(|&id| matches!(program.nodes[id].op, Op::Gather(..)));
        let is_eager = self.keeps && !gathers && !reductions.is_empty();
        // What a row's last pass loads is mostly in a cache, and would only take registers to wait in.
        let together = if self.keeps && nth > 0 {
            2
        } else {
            items.len()
        };
        printer.start_blocks(reductions, width);
        for items in items.chunks(together) {
            printer.fetch(terms, items);
            for item in items {
                if is_eager {
                    printer.compute(terms, item, &[]);
                    printer.text.open_if(item.live());
                } else {
                    kept.iter().for_each(|&id| printer.declare(id, item));
                    printer.text.open_if(item.live());
                    printer.compute(terms, item, &kept);
                }
                printer.accumulate(reductions, item);
                if reductions.is_empty() {
                    printer.store(item, "");
                }
                printer.text.close();
            }
        }
        printer.finish_blocks(reductions, row, width);
    }
}
