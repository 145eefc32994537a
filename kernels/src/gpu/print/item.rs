//! Prints what a thread does with one item: one element of each operand, or four along the line.

use super::dialect::{Text, say};
use super::interface::{Interface, Pace, Placement, Value, Word};
use super::memory::{Buffer, packed, raw_type, raws_in_four, widened};
use super::values::expression;
use crate::program::{Id, Level, Node, Op, Schedule};

/// An item, as the suffixes of the variables that describe it.
#[derive(Clone)]
pub(super) struct Item {
    /// That of its offsets, its values and `live`, which says whether it exists.
    pub name: String,
    /// That of its row's values, and how many of each node the row has.
    pub row: (String, usize),
    /// Its elements: 1 or 4.
    pub width: usize,
    /// If some of the four can lie outside the line, that of `column`, the index of the first along it,
    /// and of `whole`.
    pub edge: Option<String>,
    /// The operand whose four are known to be aligned, if not all are.
    pub anchor: Option<usize>,
}

impl Item {
    pub fn offset(&self, walk: usize) -> String {
        format!("at{walk}{}", self.name)
    }

    pub fn live(&self) -> String {
        format!("live{}", self.name)
    }

    /// The condition that `element` lies inside the line, if it may not.
    pub fn has(&self, element: usize) -> Option<String> {
        let column = |edge| format!("u32(column{edge} + {element}) < u32({})", Word::Length);
        self.edge.as_ref().map(column)
    }

    /// How far `element` lies from the first. With `is_clamped`, one inside the line stands in for it.
    fn distance(&self, placement: Placement, element: usize, is_clamped: bool) -> String {
        let along = match &self.edge {
            Some(edge) if is_clamped => {
                format!(
                    "min(max({element}, -column{edge}), {} - 1 - column{edge})",
                    Word::Length
                )
            }
            _ => element.to_string(),
        };
        match placement.pace {
            _ if self.width == 1 => String::new(),
            Pace::Still => String::new(),
            Pace::Unit => format!(" + {along}"),
            Pace::Strided => format!(" + {along} * {}", Word::Step(placement.walk)),
        }
    }

    fn first(&self, placement: Placement) -> String {
        format!(
            "{} + {}",
            Word::Origin(placement.operand),
            self.offset(placement.walk)
        )
    }

    /// The condition under which the four elements from `at` are one vector, if they may not be.
    fn is_vector(&self, operand: usize, at: &str) -> Option<String> {
        self.edge
            .as_ref()
            .map(|edge| match self.anchor == Some(operand) {
                true => format!("whole{edge}"),
                false => format!("whole{edge} && (({at}) & 3) == 0"),
            })
    }
}

/// A kernel's text, with all that its statements are made from.
pub(super) struct Printer<'a> {
    pub text: Text,
    pub interface: &'a Interface,
    pub schedule: &'a Schedule,
    pub buffers: Vec<Buffer>,
}

impl Printer<'_> {
    /// The variable with `element` of node `id` at `item`.
    pub fn value(&self, id: Id, item: &Item, element: usize) -> String {
        match self.schedule.levels[id] {
            Level::Launch => format!("v{id}"),
            Level::Row => format!("v{id}{}_{}", item.row.0, element % item.row.1),
            Level::Term => format!("v{id}{}_{element}", item.name),
        }
    }

    fn stored(&self, operand: usize) -> (Placement, Buffer) {
        let placement = self.interface.placement(operand);
        let binding = placement.binding.expect("only a position has no window");
        (placement, self.buffers[binding])
    }

    fn raw(id: Id, item: &Item, nth: usize) -> String {
        format!("raw{id}{}_{nth}", item.name)
    }

    /// Issues the loads among `nodes`.
    pub fn fetch(&mut self, nodes: &[Id], item: &Item) {
        let program = &*self.interface.program;
        let mut loads = Vec::new();
        for id in Schedule::loads(program, nodes) {
            let op = program.nodes[id].op;
            let (placement, buffer) = self.stored(op.operand().expect("it is a load"));
            let dtype = buffer.binding.dtype;
            let is_single = item.width == 1 || placement.pace == Pace::Still;
            let count = if is_single { 1 } else { raws_in_four(dtype) };
            let raws = Vec::from_iter((0..count).map(|nth| Self::raw(id, item, nth)));
            (raws.iter()).for_each(|raw| self.text.variable(raw_type(dtype), raw, 0));
            loads.push((op, placement, buffer, raws, is_single));
        }
        if loads.is_empty() {
            return;
        }
        let text = &mut self.text;
        text.open_if(item.live());
        for (op, placement, buffer, raws, is_single) in loads {
            let at = item.first(placement);
            let singly = |text: &mut Text| {
                let element =
                    |nth| buffer.load(text, &(at.clone() + &item.distance(placement, nth, true)));
                let elements = Vec::from_iter((0..4).map(element));
                for (raw, value) in raws.iter().zip(packed(buffer.binding.dtype, &elements)) {
                    say!(text, "{raw} = {value};");
                }
            };
            if let Op::LoadUnless(_, scalar) = op {
                text.open_if(format!("v{scalar} != 0"));
            }
            match (placement.pace, item.is_vector(placement.operand, &at)) {
                _ if is_single => say!(text, "{} = {};", raws[0], buffer.load(text, &at)),
                (Pace::Unit, None) => buffer.load_four(text, &at, &raws),
                (Pace::Unit, Some(condition)) => {
                    text.open_if(condition);
                    buffer.load_four(text, &at, &raws);
                    text.otherwise();
                    singly(text);
                    text.close();
                }
                _ => singly(text),
            }
            if let Op::LoadUnless(..) = op {
                text.close();
            }
        }
        text.close();
    }

    /// Declares the variables of node `id`, for [`compute`](Self::compute) to set inside a block.
    pub fn declare(&mut self, id: Id, item: &Item) {
        let compute = self.interface.program.nodes[id].compute;
        for element in 0..item.width {
            self.text
                .variable(compute, self.value(id, item, element), 0);
        }
    }

    /// Computes `nodes`, whose loads have been fetched, and of which some are `declared`.
    pub fn compute(&mut self, nodes: &[Id], item: &Item, declared: &[Id]) {
        let program = &*self.interface.program;
        for (&id, element) in nodes
            .iter()
            .flat_map(|id| (0..item.width).map(move |it| (id, it)))
        {
            let Node { op, compute } = program.nodes[id];
            let value = match op {
                Op::Load(operand) | Op::LoadUnless(operand, _) => {
                    let (placement, buffer) = self.stored(operand);
                    let element = if placement.pace == Pace::Still {
                        0
                    } else {
                        element
                    };
                    widened(buffer.binding.dtype, element, |nth| {
                        Self::raw(id, item, nth)
                    })
                }
                Op::Gather(operand, further) => {
                    let (placement, buffer) = self.stored(operand);
                    let at = item.first(placement) + &item.distance(placement, element, true);
                    let at = format!("{at} + {}", self.value(further, item, element));
                    widened(buffer.binding.dtype, 0, |_| buffer.load(&self.text, &at))
                }
                Op::Position(operand) => {
                    let placement = self.interface.placement(operand);
                    let offset =
                        item.offset(placement.walk) + &item.distance(placement, element, false);
                    format!(
                        "{} + {compute}({offset})",
                        self.text.argument(Value::Start(operand))
                    )
                }
                _ => expression(&self.text, program, id, |arg| {
                    self.value(arg, item, element)
                }),
            };
            let name = self.value(id, item, element);
            match declared.contains(&id) {
                true => say!(self.text, "{name} = {value};"),
                false => self.text.constant(compute, name, value),
            }
        }
    }

    /// Writes the program's results, `further` elements on.
    pub fn store(&mut self, item: &Item, further: &str) {
        for &(operand, id) in &self.interface.program.stores {
            let (placement, buffer) = self.stored(operand);
            let values = Vec::from_iter((0..item.width).map(|it| self.value(id, item, it)));
            let (text, at) = (&mut self.text, item.first(placement) + further);
            let singly = |text: &mut Text| {
                for (element, value) in values.iter().enumerate() {
                    let at = at.clone() + &item.distance(placement, element, false);
                    let condition = item.has(element);
                    condition.iter().for_each(|it| text.open_if(it));
                    buffer.store(text, &at, value);
                    condition.iter().for_each(|_| text.close());
                }
            };
            match (item.width, placement.pace, item.is_vector(operand, &at)) {
                (4, Pace::Unit, None) => buffer.store_four(text, &at, &values),
                (4, Pace::Unit, Some(condition)) => {
                    text.open_if(condition);
                    buffer.store_four(text, &at, &values);
                    text.otherwise();
                    singly(text);
                    text.close();
                }
                _ => singly(text),
            }
        }
    }
}
