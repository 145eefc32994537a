//! Prints reads and writes, of single elements and of vectors.
//!
//! C casts a pointer for a vector. In WGSL an array has one type of item: a binding has the vectors of its
//! transfer, and local memory has single elements, whose accesses a driver joins by itself.

use super::{NAMES, Printer};
use crate::gpu::print::dialect::say;
use crate::program::C;

const COMPONENTS: [&str; 4] = ["x", "y", "z", "w"];

/// An element in memory.
#[derive(Clone)]
pub(super) struct Place {
    /// The operand in whose global memory it lies, or else it is in local memory.
    pub operand: Option<usize>,
    /// A cursor in global memory, or an offset in local memory.
    pub base: String,
    /// The elements from there.
    pub constant: isize,
}

impl Place {
    pub fn local(base: impl Into<String>, constant: usize) -> Self {
        Self {
            operand: None,
            base: base.into(),
            constant: constant as isize,
        }
    }

    pub fn moved(&self, elements: usize) -> Self {
        Self {
            constant: self.constant + elements as isize,
            ..self.clone()
        }
    }
}

impl Printer<'_> {
    /// Names the types of the WGSL bindings' items.
    pub(super) fn declare_items(&mut self) {
        for (name, staged) in NAMES.into_iter().zip(&self.staging.operands) {
            match staged.transfer.vector {
                1 => say!(self.out, "alias {name}_item = real;"),
                width => say!(self.out, "alias {name}_item = vec{width}<real>;"),
            }
        }
    }

    /// Names a place in `operand`. In C it is a pointer, from which constant offsets cost nothing.
    pub(super) fn cursor(&mut self, operand: usize, name: &str, value: &str) {
        match (self.out.is_wgsl(), operand) {
            (true, _) => self.out.constant("i32", name, value),
            (_, C) => say!(self.out, "GLOBAL real *{name} = {value};"),
            _ => say!(self.out, "GLOBAL const real *{name} = {value};"),
        }
    }

    /// The `width` elements at `place`, as something to read or to assign.
    pub(super) fn at(&self, place: &Place, width: usize) -> String {
        let (base, constant) = (&place.base, place.constant);
        let (space, element) = match place.operand {
            Some(operand) if self.out.is_wgsl() => {
                let shift = width.ilog2();
                return format!(
                    "{}[({base} >> {shift}) + {}]",
                    NAMES[operand],
                    constant >> shift
                );
            }
            Some(_) => ("GLOBAL", format!("{base}[{constant}]")),
            None => ("LOCAL", format!("stage[{base} + {constant}]")),
        };
        match width {
            1 => element,
            _ => format!("*({space} real{width} *)&{element}"),
        }
    }

    fn is_by_elements(&self, place: &Place, width: usize) -> bool {
        width > 1 && place.operand.is_none() && self.out.is_wgsl()
    }

    /// Reads `width` elements, and returns their names.
    pub(super) fn read(&mut self, place: &Place, width: usize) -> Vec<String> {
        if self.is_by_elements(place, width) {
            return (0..width)
                .flat_map(|nth| self.read(&place.moved(nth), 1))
                .collect();
        }
        self.reads += 1;
        let (name, value) = (format!("v{}", self.reads), self.at(place, width));
        match (self.out.is_wgsl(), width) {
            (true, _) => say!(self.out, "let {name} = {value};"),
            (_, 1) => self.out.constant("real", &name, value),
            _ => self.out.constant(format!("real{width}"), &name, value),
        }
        match width {
            1 => vec![name],
            _ => COMPONENTS[..width]
                .iter()
                .map(|it| format!("{name}.{it}"))
                .collect(),
        }
    }

    pub(super) fn write(&mut self, place: &Place, values: &[String]) {
        if self.is_by_elements(place, values.len()) {
            let each = values.chunks(1).enumerate();
            return each.for_each(|(nth, value)| self.write(&place.moved(nth), value));
        }
        let (width, all) = (values.len(), values.join(", "));
        let value = match (width, self.out.is_wgsl()) {
            (1, _) => all,
            (_, true) => format!("vec{width}({all})"),
            _ => format!("make{width}({all})"),
        };
        say!(self.out, "{} = {value};", self.at(place, width));
    }
}
