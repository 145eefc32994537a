//! Prints what a thread does with one item: one element of each operand, or four along the line.

use crosskern_core::Language;

use super::dialect::{Text, say};
use super::interface::{Interface, Pace, Placement, Value, Word};
use super::memory::{Buffer, packed, raw_type, raws_in_four, widened};
use super::values::expression;
use crate::program::{Function, Id, Level, Node, Op, Reducer, Schedule};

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
        match (&self.edge, self.anchor == Some(operand)) {
            (None, _) => self.is_in_step(operand),
            (Some(edge), true) => Some(format!("whole{edge}")),
            (Some(edge), false) => Some(format!("whole{edge} && (({at}) & 3) == 0")),
        }
    }

    /// That condition, where it is the same for all items of a launch.
    fn is_in_step(&self, operand: usize) -> Option<String> {
        let may_differ =
            self.width == 4 && self.edge.is_none() && self.anchor.is_some_and(|it| it != operand);
        may_differ.then(|| format!("{} != 0u", Word::InStep(operand)))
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

    /// Issues the loads among `nodes`, for each of `items`.
    pub fn fetch(&mut self, nodes: &[Id], items: &[Item]) {
        let loads = Vec::from_iter(Schedule::loads(&self.interface.program, nodes));
        for (&id, item) in loads
            .iter()
            .flat_map(|id| items.iter().map(move |it| (id, it)))
        {
            let dtype = self.loaded(id).1.binding.dtype;
            self.raws(id, item)
                .iter()
                .for_each(|raw| self.text.variable(raw_type(dtype), raw, 0));
        }
        // One branch serves all items, so that each side is a run of loads.
        let choice = |printer: &Self, id: Id, item: &Item| {
            let placement = printer.loaded(id).0;
            item.is_in_step(placement.operand)
                .filter(|_| placement.pace == Pace::Unit)
        };
        for item in items {
            let own = Vec::from_iter(loads.iter().filter(|&&id| choice(self, id, item).is_none()));
            if !own.is_empty() {
                self.text.open_if(item.live());
                own.into_iter().for_each(|&id| self.load(id, item, None));
                self.text.close();
            }
        }
        for &id in &loads {
            let chosen =
                Vec::from_iter(items.iter().filter(|item| choice(self, id, item).is_some()));
            let Some(condition) = chosen.first().and_then(|item| choice(self, id, item)) else {
                continue;
            };
            self.text.open_if(condition);
            for is_vector in [true, false] {
                for item in &chosen {
                    self.text.open_if(item.live());
                    self.load(id, item, Some(is_vector));
                    self.text.close();
                }
                if is_vector {
                    self.text.otherwise()
                } else {
                    self.text.close()
                }
            }
        }
    }

    fn loaded(&self, id: Id) -> (Placement, Buffer) {
        self.stored(
            self.interface.program.nodes[id]
                .op
                .operand()
                .expect("it is a load"),
        )
    }

    /// The variables that the load `id` sets for `item`.
    fn raws(&self, id: Id, item: &Item) -> Vec<String> {
        let (placement, buffer) = self.loaded(id);
        let is_single = item.width == 1 || placement.pace == Pace::Still;
        let count = if is_single {
            1
        } else {
            raws_in_four(buffer.binding.dtype)
        };
        (0..count).map(|nth| Self::raw(id, item, nth)).collect()
    }

    /// Issues one load of a live item. Whether it `is_vector` may be known.
    fn load(&mut self, id: Id, item: &Item, is_vector: Option<bool>) {
        let ((placement, buffer), raws) = (self.loaded(id), self.raws(id, item));
        let (op, text, at) = (
            self.interface.program.nodes[id].op,
            &mut self.text,
            item.first(placement),
        );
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
        match (
            placement.pace,
            is_vector,
            item.is_vector(placement.operand, &at),
        ) {
            (pace, ..) if item.width == 1 || pace == Pace::Still => {
                say!(text, "{} = {};", raws[0], buffer.load(text, &at))
            }
            (Pace::Unit, Some(true), _) | (Pace::Unit, None, None) => {
                buffer.load_four(text, &at, &raws)
            }
            (Pace::Unit, None, Some(condition)) => {
                text.open_if(condition);
                buffer.load_four(text, &at, &raws);
                text.otherwise();
                singly(text);
                text.close();
            }
            (Pace::Unit, Some(false), _) if text.is_wgsl() && buffer.binding.dtype.size() == 2 => {
                buffer.load_four_halves(text, &at, &raws);
            }
            _ => singly(text),
        }
        if let Op::LoadUnless(..) = op {
            text.close();
        }
    }

    /// Whether node `id` is a term over its row's sum, which goes straight into 16 bits. CUDA would round
    /// that quotient correctly, at three times the cost.
    fn is_rough_share(&self, id: Id) -> bool {
        let program = &*self.interface.program;
        let Op::Apply(Function::Div, [_, divisor, ..]) = program.nodes[id].op else {
            return false;
        };
        let is_rounded = |&(operand, value): &(usize, Id)| {
            let dtype = self.stored(operand).1.binding.dtype;
            value == id && dtype != dtype.unrounded()
        };
        self.text.language == Language::CudaC
            && self.schedule.levels[id] == Level::Term
            && matches!(program.nodes[divisor].op, Op::Reduce(Reducer::Sum, _))
            && program.stores.iter().any(is_rounded)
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
                Op::Apply(_, [x, y, ..]) if self.is_rough_share(id) => {
                    format!(
                        "rough_quotient({}, {})",
                        self.value(x, item, element),
                        self.value(y, item, element)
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
