//! Decides which values of an expression go through memory, and joins its kernels into one plan.

use crosskern_core::{DType, Error, Plan, Result, Slot};

use super::graph::Graph;
use super::lower::{Access, Lowered, Memory, Refusal, Sources, lower};
use super::node::{Kind, MAX_NODES};
use crate::array::check_dtype;
use crate::buffers::{Buffers, Need};
use crate::form::{C, Home, Obstacle};
use crate::network::step_settings;
use crate::select::plan_kernels;
use crate::{Layout, Planner, Settings, overlap, sequence};

/// One kernel's share of an expression.
struct Part {
    /// The item that it stores; none if it writes the output.
    item: Option<usize>,
    lowered: Lowered,
    plan: Plan,
}

impl Part {
    fn reads(&self, item: usize) -> bool {
        self.lowered
            .accesses
            .iter()
            .any(|access| access.item == Some(item))
    }
}

/// An expression on its way to being divided among kernels. Stored item `i` is operand `first_stored + i`
/// until the parts are joined.
pub(super) struct Division<'a> {
    planner: &'a Planner,
    graph: &'a Graph<'a>,
    sources: Sources,
    output: Memory,
    /// Whether each item is an input that shares bytes with the output from another buffer.
    aliases: Vec<bool>,
    first_stored: usize,
}

impl<'a> Division<'a> {
    pub fn new(
        planner: &'a Planner,
        graph: &'a Graph<'a>,
        mut inputs: impl Iterator<Item = Memory>,
        output: Memory,
        aliases: Vec<bool>,
    ) -> Result<Self> {
        let mut numbers = 0..;
        let kinds = || graph.items.iter().map(|item| &item.node.kind);
        let sources = Sources {
            memory: kinds()
                .map(|kind| matches!(kind, Kind::Input).then(|| inputs.next())?)
                .collect(),
            scalars: kinds()
                .map(|kind| matches!(kind, Kind::Scalar).then(|| numbers.next())?)
                .collect(),
        };
        let mut division = Self {
            planner,
            graph,
            sources,
            output,
            aliases,
            first_stored: graph.items.len() + 1,
        };
        for (number, item) in graph.items.iter().enumerate() {
            check_dtype(&planner.info, item.node.dtype)?;
            match &item.node.kind {
                Kind::Stored(_) => division.store(number)?,
                Kind::Product(product) => drop(planner.with_precision(product.precision)?),
                _ => {}
            }
        }
        Ok(division)
    }

    fn store(&mut self, item: usize) -> Result<()> {
        let node = self.graph.items[item].node;
        self.sources.memory[item] = Some(Memory {
            home: Home::Operand(self.first_stored + item),
            layout: Layout::contiguous(&node.shape)?,
            dtype: match node.kind {
                Kind::Stored(storage) => storage,
                _ if item == self.graph.root() => node.dtype,
                _ => node.dtype.unrounded(),
            },
            is_conjugated: false,
        });
        Ok(())
    }

    fn stored(&self) -> usize {
        self.sources.memory.iter().flatten().count()
    }

    fn is_stored(&self, item: usize) -> bool {
        self.sources.memory[item].is_some() && self.graph.items[item].node.array().is_none()
    }

    pub fn plan(mut self) -> Result<Plan> {
        if self.output.layout.is_empty() {
            return Ok(Plan {
                configuration: "empty".into(),
                ..Plan::default()
            });
        }
        let mut parts = Vec::new();
        let plans = sequence::within_workspace::<Error>(self.planner.settings(), |settings| {
            parts = self.parts(settings)?;
            Ok(parts
                .iter_mut()
                .map(|part| std::mem::take(&mut part.plan))
                .collect())
        })?;
        Ok(self.join(&parts, plans))
    }

    /// The parts in the order in which they run. A value that one part finds it must store changes the
    /// parts that were made before, so they are made again until nothing changes.
    fn parts(&mut self, settings: &Settings) -> Result<Vec<Part>> {
        loop {
            let mut parts = vec![self.part(settings, None)?];
            let stored = self.stored();
            for item in (0..self.graph.items.len()).rev() {
                if self.is_stored(item) && parts.iter().any(|part| part.reads(item)) {
                    parts.push(self.part(settings, Some(item))?);
                }
            }
            // A product is too dear to be computed by two kernels.
            let mut computed = Vec::from_iter(
                parts
                    .iter()
                    .flat_map(|part| part.lowered.reductions.clone()),
            );
            computed.retain(|&item| matches!(self.graph.items[item].node.kind, Kind::Product(_)));
            computed.sort_unstable();
            for twice in computed.windows(2).filter(|pair| pair[0] == pair[1]) {
                self.store(twice[0])?;
            }
            if stored == self.stored() {
                parts.reverse();
                return Ok(parts);
            }
        }
    }

    /// The part that stores `item`, or writes the output, after storing what it cannot compute itself.
    fn part(&mut self, settings: &Settings, item: Option<usize>) -> Result<Part> {
        let (info, root) = (&self.planner.info, item.unwrap_or(self.graph.root()));
        loop {
            let output = item
                .and_then(|item| self.sources.memory[item].as_ref())
                .unwrap_or(&self.output);
            let (obstacle, reductions) = match lower(
                (info, self.graph, &self.sources),
                (root, item.is_some()),
                output,
            ) {
                Err(Refusal::Store(items)) => (Obstacle::Fusion, items),
                Err(Refusal::Obstacle(obstacle)) => (obstacle, Vec::new()),
                Ok(lowered) if item.is_none() && self.has_race(&lowered) => {
                    (Obstacle::Fusion, vec![root])
                }
                Ok(lowered) => match self.plan_part(settings, item, &lowered) {
                    Ok(plan) => {
                        return Ok(Part {
                            item,
                            lowered,
                            plan,
                        });
                    }
                    Err(obstacle) => (obstacle, lowered.reductions),
                },
            };
            let mut more = match obstacle {
                Obstacle::Error(error) => return Err(error),
                Obstacle::Fusion => reductions,
                Obstacle::Size => Vec::from_iter(self.middle(root)),
            };
            more.retain(|&it| Some(it) != item);
            if more.is_empty() {
                return Err(Obstacle::Size.into_error(info));
            }
            more.into_iter().try_for_each(|it| self.store(it))?;
        }
    }

    /// The kernels of one part. If it stores a complex sum that must be split, each of the two real sums
    /// gets its own.
    fn plan_part(
        &self,
        settings: &Settings,
        item: Option<usize>,
        lowered: &Lowered,
    ) -> Result<Plan, Obstacle> {
        let (info, settings) = (&self.planner.info, self.settings_for(settings, lowered));
        let is_own_sum = item.is_some_and(|item| lowered.reductions == [item]);
        match plan_kernels(info, &settings, &lowered.form) {
            Err(Obstacle::Fusion) if is_own_sum && lowered.form.program.stores.len() > 1 => {
                let plans = sequence::within_workspace(&settings, |settings| {
                    let forms = lowered.form.by_stores();
                    forms
                        .map(|form| plan_kernels(info, settings, &form))
                        .collect()
                })?;
                Ok(sequence::join(plans, 0, &[], |_, slot| slot.clone()))
            }
            whole => whole,
        }
    }

    fn settings_for(&self, settings: &Settings, lowered: &Lowered) -> Settings {
        let product = lowered
            .reductions
            .first()
            .map(|&item| self.graph.items[item].node.dtype);
        let settings = Settings {
            precision: lowered.precision,
            ..settings.clone()
        };
        step_settings(
            &self.planner.info,
            settings,
            product.unwrap_or(DType::F32),
            &lowered.form,
        )
    }

    /// Whether the kernel could read an element of the output after writing it. A thread that reads only
    /// what it writes is safe, unless that goes into a sum that may be written in several pieces.
    fn has_race(&self, Lowered { form, accesses, .. }: &Lowered) -> bool {
        let nodes = &form.program.nodes;
        let mut is_term = vec![false; nodes.len()];
        for (id, node) in nodes.iter().enumerate().rev() {
            let feeds_sum = is_term[id] || node.op.is_reduction() && !form.moves(&form.k, C);
            node.op
                .args()
                .iter()
                .for_each(|&arg| is_term[arg] |= feeds_sum);
        }
        let races = |(operand, access): (usize, &Access)| {
            let Some(memory) = access
                .item
                .and_then(|item| self.sources.memory[item].as_ref())
            else {
                return false;
            };
            let is_summed = (nodes.iter().zip(&is_term))
                .any(|(node, &it)| it && node.op.operand() == Some(operand));
            let is_written = |&(stored, _): &(usize, usize)| {
                (access.operand.offset, access.operand.reach)
                    == (accesses[stored].operand.offset, 0)
            };
            let is_own_element =
                access.strides == accesses[C].strides && form.program.stores.iter().any(is_written);
            let both = [memory, &self.output].map(|it| (&it.layout, it.dtype.size()));
            memory.home == self.output.home
                && (is_summed || operand < C || !is_own_element)
                && overlap::overlap_in_buffer(both)
        };
        // Kernels take the pointers of different buffers to be apart, so even an own element is a race.
        let is_alias = |access: &Access| access.item.is_some_and(|item| self.aliases[item]);
        accesses.iter().enumerate().any(races) || accesses.iter().any(is_alias)
    }

    /// The operation below `root` that has closest to half of that kernel's items below itself.
    fn middle(&self, root: usize) -> Option<usize> {
        let mut below = vec![[0_u64; MAX_NODES / 64]; root + 1];
        for (number, item) in self.graph.items[..=root].iter().enumerate() {
            below[number][number / 64] = 1 << (number % 64);
            for &arg in item
                .args
                .iter()
                .filter(|_| number == root || !self.is_stored(number))
            {
                below[number] =
                    std::array::from_fn(|word| below[number][word] | below[usize::from(arg)][word]);
            }
        }
        let count = |item: usize| {
            below[item]
                .iter()
                .map(|word| word.count_ones())
                .sum::<u32>()
        };
        let is_open =
            |&item: &usize| below[root][item / 64] >> (item % 64) & 1 == 1 && count(item) > 1;
        (0..root)
            .filter(is_open)
            .min_by_key(|&item| (2 * count(item)).abs_diff(count(root)))
    }

    fn join(&self, parts: &[Part], plans: Vec<Plan>) -> Plan {
        let need = |(step, part): (usize, &Part)| {
            let (item, memory) = (part.item?, self.sources.memory[part.item?].as_ref()?);
            let bytes = (memory.layout.len() * memory.dtype.size()) as u64;
            Some(Need {
                bytes,
                steps: step..=parts.iter().rposition(|it| it.reads(item))?,
            })
        };
        let stored = Buffers::share(&Vec::from_iter(parts.iter().enumerate().filter_map(need)));
        let largest = (0..parts.len())
            .max_by_key(|&step| parts[step].lowered.form.terms())
            .unwrap_or(0);
        sequence::join(plans, largest, &stored.bytes, |_, slot| match *slot {
            Slot::Operand(number, window) if number >= self.first_stored => {
                let step = parts
                    .iter()
                    .position(|part| part.item == Some(number - self.first_stored));
                Slot::Temporary(
                    stored.homes[step.expect("a part stores each value that is read")],
                    window,
                )
            }
            _ => slot.clone(),
        })
    }
}
