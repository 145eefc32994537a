//! Prints the kernel in CUDA C, OpenCL C or WGSL.
//!
//! A workgroup finds its box of outputs. For each of its boxes of terms, it [loads](transfers) the inputs
//! and [multiplies](products) them. Then it passes its sums through local memory, and stores them.

mod memory;
mod products;
mod transfers;

use crate::gpu::assemble::AWAIT;
use std::fmt::Display;

use crosskern_core::Language;

use super::{Boxed, K, Staging};
use crate::gpu::print::dialect::{Text, say};
use crate::program::{A, B, C};

const NAMES: [&str; 3] = ["a", "b", "c"];
const LANES: [&str; 4] = ["batch_lane", "m_lane", "n_lane", "k_lane"];

impl Boxed {
    /// The axis whose size is an argument, so that one kernel serves a growing batch or a growing sum.
    pub fn free_axis(&self) -> Option<usize> {
        let is_split = self.splits > 1;
        (self.axes.iter()).rposition(|axis| axis.boxes() > 1 && (axis.group == K) == is_split)
    }

    /// The text behind the headers, for `resident` workgroups on a multiprocessor.
    pub fn text(&self, staging: &Staging, language: Language, resident: usize) -> String {
        let mut printer = Printer {
            boxed: self,
            staging,
            out: Text::new(language),
            reads: 0,
        };
        printer.kernel(resident);
        printer.out.text
    }
}

/// The sum of `terms`, each a value times a constant.
fn combination<T: Display>(terms: impl IntoIterator<Item = (T, isize)>) -> String {
    let terms = terms.into_iter().filter(|it| it.1 != 0);
    let terms = Vec::from_iter(terms.map(|(value, factor)| match factor {
        1 => value.to_string(),
        _ => format!("{value} * {factor}"),
    }));
    if terms.is_empty() {
        "0".into()
    } else {
        terms.join(" + ")
    }
}

/// A digit of `number`, which is never negative. The last one needs no `radix`.
fn digit(number: &str, place: usize, radix: Option<usize>) -> String {
    let remainder = radix.map(|it| format!(" % {it}u")).unwrap_or_default();
    format!("i32(u32({number}) / {place}u{remainder})")
}

struct Printer<'a> {
    boxed: &'a Boxed,
    staging: &'a Staging,
    out: Text,
    /// Numbers the values that have been read.
    reads: usize,
}

impl Printer<'_> {
    fn kernel(&mut self, resident: usize) {
        let boxed = self.boxed;
        self.open_kernel(resident);
        // A workgroup with no work goes through every barrier too, as `portable/axes.h` explains.
        let [first, end] = ["first_workgroup", "end_workgroup"].map(|it| self.placement(it));
        self.out
            .constant("bool", "has_work", format!("{first} + number < {end}"));
        let workgroup = self
            .out
            .select("has_work", &format!("i32({first} + number)"), "0");
        self.out.constant("i32", "workgroup", workgroup);
        let split = match boxed.splits {
            1 => "0".into(),
            _ => digit("workgroup", boxed.boxes()[0], None),
        };
        self.out.constant("i32", "split", split);
        self.corner("workgroup", false);
        for (operand, name) in NAMES.into_iter().enumerate() {
            let mut start = self.start(operand, false);
            if operand == C && boxed.splits > 1 {
                let kept = boxed.axes.iter().filter(|axis| axis.group != K);
                start += &format!(
                    " + split * {}",
                    kept.map(|axis| axis.size).product::<usize>()
                );
            }
            let origin = self.placement(&format!("origin_{name}"));
            let whole = if self.out.is_wgsl() {
                origin
            } else {
                format!("{name} + {origin}")
            };
            self.cursor(
                operand,
                &format!("{name}_start"),
                &format!("{whole} + ({start})"),
            );
        }
        self.slots(A);
        self.slots(B);
        self.start_sums();
        self.turns();
        self.stage_sums();
        self.out.barrier();
        self.out.open_if("has_work");
        self.slots(C);
        let beta = self.out.argument("beta");
        self.out.open_if(format!("{beta} == 0"));
        self.store(None);
        self.out.otherwise();
        self.store(Some(&beta));
        (0..3).for_each(|_| self.out.close());
    }

    fn open_kernel(&mut self, resident: usize) {
        let (boxed, threads) = (self.boxed, self.boxed.threads());
        let elements = self.staging.local_bytes(boxed) / boxed.element_bytes;
        if self.out.is_wgsl() {
            self.declare_items();
            say!(self.out, "var<workgroup> stage: array<real, {elements}>;");
            say!(self.out, "@compute @workgroup_size({threads})");
            self.out.open("fn boxed(at: Invocation)");
            self.out.constant("i32", "thread", "i32(at.thread)");
            self.out
                .constant("u32", "number", "workgroup_id(at.position, at.grid)");
        } else {
            self.out
                .open(format!("KERNEL({threads}, {resident}) boxed(PARAMETERS)"));
            self.out.line(AWAIT);
            say!(self.out, "STAGE({elements});");
            self.out.constant("i32", "thread", "THREAD_ID");
            self.out.constant("u32", "number", "WORKGROUP_ID");
        }
    }

    fn placement(&self, field: &str) -> String {
        let of = if self.out.is_wgsl() {
            "values"
        } else {
            "placement"
        };
        format!("{of}.{field}")
    }

    fn size(&self, axis: usize) -> String {
        match self.boxed.free_axis() == Some(axis) {
            true => self.placement("length"),
            false => self.boxed.axes[axis].size.to_string(),
        }
    }

    /// The kept or the reduced axes that have several boxes.
    fn cut_axes(&self, is_reduced: bool) -> Vec<usize> {
        let is_cut = |&it: &usize| {
            let axis = self.boxed.axes[it];
            axis.boxes() > 1 && (axis.group == K) == is_reduced
        };
        (0..self.boxed.axes.len()).filter(is_cut).collect()
    }

    /// Finds the first index along each of those axes in the box with this `number`, and how many of its
    /// indices the box before has too.
    fn corner(&mut self, number: &str, is_reduced: bool) {
        let mut place = 1;
        for nth in self.cut_axes(is_reduced) {
            let axis = self.boxed.axes[nth];
            let radix = (self.boxed.free_axis() != Some(nth)).then(|| axis.boxes());
            let first = format!("{} * {}", digit(number, place, radix), axis.extent);
            place *= axis.boxes();
            if axis.overlaps() {
                let last = format!("{} - {}", self.size(nth), axis.extent);
                self.out.constant(
                    "i32",
                    format!("first{nth}"),
                    format!("min({first}, {last})"),
                );
                self.out.constant(
                    "i32",
                    format!("repeated{nth}"),
                    format!("{first} - first{nth}"),
                );
            } else {
                self.out.constant("i32", format!("first{nth}"), first);
            }
        }
    }

    /// What that corner adds to the offset in `operand`.
    fn start(&self, operand: usize, is_reduced: bool) -> String {
        let axes = self.cut_axes(is_reduced).into_iter();
        combination(axes.map(|it| (format!("first{it}"), self.boxed.axes[it].strides[operand])))
    }

    /// Starts a loop that is not unrolled, in which `name` goes from `first` by `step` while below `end`.
    fn open_loop(&mut self, name: &str, first: impl Display, end: impl Display, step: usize) {
        if !self.out.is_wgsl() {
            self.out.line("_Pragma(\"unroll 1\")");
        }
        let declared = self.out.declared("i32", name);
        self.out.open(format!(
            "for ({declared} = {first}; {name} < {end}; {name} += {step})"
        ));
    }

    /// Prints `body`, to run only if all `conditions` hold.
    fn guarded(&mut self, conditions: &[String], body: impl FnOnce(&mut Self)) {
        if conditions.is_empty() {
            return body(self);
        }
        self.out.open_if(all_of(conditions));
        body(self);
        self.out.close();
    }

    /// Multiplies each of the workgroup's boxes of terms, while the next ones are on their way.
    fn turns(&mut self) {
        let (boxed, loading) = (self.boxed, self.boxed.loading);
        self.declare_held();
        self.out.variable("i32", "filled", 0);
        if boxed.boxes()[1] == boxed.splits {
            self.fetch("split");
            match loading.is_async {
                true => self.out.line("close_copies(), await_copies<0>();"),
                false => self.stash(),
            }
            self.out.barrier();
            self.multiply("0");
            return self.out.barrier();
        }
        let count = |nth: usize| {
            let extent = boxed.axes[nth].extent;
            digit(&format!("{} - 1", self.size(nth)), extent, None) + " + 1"
        };
        let counts = Vec::from_iter(self.cut_axes(true).into_iter().map(count));
        self.out
            .constant("i32", "boxes", format!("({})", counts.join(") * (")));
        let (splits, stages) = (boxed.splits, loading.stages);
        // The loads run this many boxes ahead of the products.
        let ahead = splits * if loading.is_async { stages - 1 } else { 1 };
        self.open_loop("next", "split", format!("boxes + {ahead}"), splits);
        // The stages form a ring, so the one after `filled` is multiplied now and filled in the next turn.
        let oldest = self
            .out
            .select(&format!("filled == {}", stages - 1), "0", "filled + 1");
        self.out.constant("i32", "oldest", oldest);
        if loading.is_async {
            say!(self.out, "await_copies<{}>();", stages - 2);
            self.out.barrier();
        }
        let has_next = ["next < boxes".into()];
        self.guarded(&has_next, |it| it.fetch("next"));
        if loading.is_async {
            self.out.line("close_copies();");
        }
        self.guarded(&[format!("next >= {ahead}")], |it| it.multiply("oldest"));
        if !loading.is_async {
            if stages == 1 {
                self.out.barrier();
            } else if !self.out.is_wgsl() {
                self.out.line("POCL_BARRIER();");
            }
            self.guarded(&has_next, Self::stash);
            self.out.barrier();
        }
        self.out.line("filled = oldest;");
        self.out.close();
        if loading.is_async {
            self.out.barrier();
        }
    }

    /// Where the box of `input` starts in the stage `nth`.
    fn stage_of(&self, input: usize, nth: &str) -> String {
        format!(
            "{nth} * {} + {}",
            self.staging.stage(),
            input * self.staging.operands[A].size
        )
    }
}

fn all_of(conditions: &[String]) -> String {
    match conditions {
        [] => "true".into(),
        [only] => only.clone(),
        _ => format!("({})", conditions.join(") && (")),
    }
}
