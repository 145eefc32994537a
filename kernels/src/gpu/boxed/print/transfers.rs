//! Prints the transfers between global and local memory.

use super::memory::Place;
use super::{NAMES, Printer, all_of, combination, digit};
use crate::gpu::boxed::K;
use crate::gpu::boxed::transfer::Repeats;
use crate::gpu::print::dialect::say;
use crate::program::{A, B, C};

/// A thread reads about this many elements of the output's box before it stores any.
const STORED_TOGETHER: usize = 16;

/// One access of a thread in a transfer.
struct Access {
    global: Place,
    local: Place,
    /// Whether it lies in the box, and whether it is no repeat from the box before.
    is_inside: Vec<String>,
    is_fresh: Vec<String>,
    /// Whether its places can pass the box.
    is_ragged: bool,
}

impl Access {
    fn in_the_box(&self) -> Vec<String> {
        self.is_inside.clone()
    }

    fn conditions(&self) -> Vec<String> {
        [&self.is_inside[..], &self.is_fresh].concat()
    }
}

/// The variable that holds an element of an input's `nth` access on its way to local memory.
fn held(input: usize, nth: usize, element: usize) -> String {
    format!("{}_held{nth}_{element}", NAMES[input])
}

impl Printer<'_> {
    /// Finds the thread's places in the transfer of `operand`.
    pub(super) fn slots(&mut self, operand: usize) {
        let (boxed, staged, name) = (self.boxed, &self.staging.operands[operand], NAMES[operand]);
        let (transfer, radices) = (&staged.transfer, staged.transfer.radices(boxed));
        for slot in 0..transfer.slots {
            let (number, mut place) = (format!("thread + {}", slot * boxed.threads()), 1);
            let mut indices = Vec::new();
            for (position, &radix) in radices.iter().enumerate() {
                let (axis, index) = (transfer.axes[position], digit(&number, place, Some(radix)));
                let variable = format!("{name}{slot}_along{axis}");
                self.out.constant(
                    "i32",
                    &variable,
                    format!("{index} * {}", transfer.width(position)),
                );
                indices.push((variable, axis));
                place *= radix;
            }
            let global = combination(
                indices
                    .iter()
                    .map(|(it, axis)| (it, boxed.axes[*axis].strides[operand])),
            );
            self.cursor(
                operand,
                &format!("{name}{slot}_global"),
                &format!("{name}_start + ({global})"),
            );
            let local = combination(
                indices
                    .iter()
                    .map(|(it, axis)| (it, staged.strides[*axis] as isize)),
            );
            self.out
                .constant("i32", format!("{name}{slot}_local"), local);
        }
    }

    /// Names those places moved by `offset` in global memory.
    fn move_globally(&mut self, operand: usize, offset: &str) {
        let name = NAMES[operand];
        self.out.constant("i32", format!("{name}_offset"), offset);
        for slot in 0..self.staging.operands[operand].transfer.slots {
            self.cursor(
                operand,
                &format!("{name}{slot}_now"),
                &format!("{name}{slot}_global + {name}_offset"),
            );
        }
    }

    /// The same in local memory.
    fn move_locally(&mut self, operand: usize, offset: &str) {
        let name = NAMES[operand];
        for slot in 0..self.staging.operands[operand].transfer.slots {
            self.out.constant(
                "i32",
                format!("{name}{slot}_here"),
                format!("{name}{slot}_local + {offset}"),
            );
        }
    }

    /// The thread's unrolled accesses, from the moved places.
    fn accesses(&self, operand: usize, repeats: &[Repeats]) -> Vec<Access> {
        let slots = self.staging.operands[operand].transfer.slots;
        let mut all = Vec::new();
        for mut nth in 0..repeats.iter().map(|it| it.unrolled).product() {
            let starts = Vec::from_iter(repeats.iter().map(|it| {
                let own = nth % it.unrolled;
                nth /= it.unrolled;
                (it, own * it.step)
            }));
            all.extend((0..slots).map(|slot| self.access(operand, slot, &starts)));
        }
        all
    }

    /// That of `slot` in the repeat that `starts` at these indices.
    fn access(&self, operand: usize, slot: usize, starts: &[(&Repeats, usize)]) -> Access {
        let (boxed, staged, name) = (self.boxed, &self.staging.operands[operand], NAMES[operand]);
        let left = staged.transfer.accesses - slot * boxed.threads();
        let mut access = Access {
            global: Place {
                operand: Some(operand),
                base: format!("{name}{slot}_now"),
                constant: 0,
            },
            local: Place::local(format!("{name}{slot}_here"), 0),
            is_inside: Vec::from_iter((left < boxed.threads()).then(|| format!("thread < {left}"))),
            is_fresh: Vec::new(),
            is_ragged: false,
        };
        for &(along, at) in starts {
            let (nth, axis) = (along.axis, boxed.axes[along.axis]);
            access.global.constant += at as isize * axis.strides[operand];
            access.local.constant += (at * staged.strides[nth]) as isize;
            let index = combination([
                (format!("{name}{slot}_along{nth}"), along.has_index.into()),
                (format!("round{nth}"), (along.rounds > 1).into()),
            ]);
            if at + ((along.rounds - 1) * along.unrolled + 1) * along.step > axis.extent {
                access
                    .is_inside
                    .push(format!("{index} < {}", axis.extent - at));
                access.is_ragged = true;
            }
            let repeated = match boxed.free_axis() == Some(nth) {
                true => axis.extent,
                false => axis.boxes() * axis.extent - axis.size,
            };
            // An input's repeated rows only give outputs that are not stored.
            if axis.overlaps() && at < repeated && (operand == C || axis.group == K) {
                access
                    .is_fresh
                    .push(format!("repeated{nth} - ({index}) <= {at}"));
            }
        }
        access
    }

    /// Prints `body` for each of `accesses` with its position. Those under the same `conditions` share a branch.
    fn for_each(
        &mut self,
        accesses: &[Access],
        conditions: fn(&Access) -> Vec<String>,
        body: impl Fn(&mut Self, usize, &Access),
    ) {
        let mut all = Vec::from_iter(accesses.iter().map(conditions).enumerate());
        all.sort_by(|x, y| x.1.cmp(&y.1));
        for alike in all.chunk_by(|x, y| x.1 == y.1) {
            self.guarded(&alike[0].1, |it| {
                alike
                    .iter()
                    .for_each(|&(nth, _)| body(it, nth, &accesses[nth]))
            });
        }
    }

    /// All of a thread's accesses to `input`.
    fn loads(&self, input: usize) -> Vec<Access> {
        let transfer = &self.staging.operands[input].transfer;
        self.accesses(input, &transfer.repeats_along(self.boxed, usize::MAX))
    }

    /// The pieces in which local memory takes a vector of `operand`: their places and first elements.
    fn pieces(&self, operand: usize, place: &Place) -> Vec<(Place, usize)> {
        let staged = &self.staging.operands[operand];
        let stride = staged
            .transfer
            .axes
            .first()
            .map_or(0, |&it| staged.strides[it]);
        let firsts = (0..staged.transfer.vector).step_by(staged.width);
        firsts
            .map(|first| (place.moved(first * stride), first))
            .collect()
    }

    pub(super) fn declare_held(&mut self) {
        for input in [A, B].into_iter().filter(|_| !self.boxed.loading.is_async) {
            let transfer = &self.staging.operands[input].transfer;
            for nth in 0..transfer.slots * transfer.repeats {
                (0..transfer.vector)
                    .for_each(|element| self.out.variable("real", held(input, nth, element), 0));
            }
        }
    }

    /// Starts the loads of the box of terms with this `number`: into the stage `filled`, or into registers.
    pub(super) fn fetch(&mut self, number: &str) {
        self.corner(number, true);
        for input in [A, B] {
            self.move_globally(input, &self.start(input, true));
            match self.boxed.loading.is_async {
                true => self.copy(input),
                false => self.hold(input),
            }
        }
    }

    fn copy(&mut self, input: usize) {
        let bytes = self.staging.operands[input].transfer.vector * self.boxed.element_bytes;
        let is_small = self.boxed.is_small(input);
        self.move_locally(input, &self.stage_of(input, "filled"));
        self.for_each(&self.loads(input), Access::in_the_box, |it, _, access| {
            let [to, from] = [&access.local, &access.global].map(|place| it.at(place, 1));
            let is_fresh = all_of(&access.is_fresh);
            say!(
                it.out,
                "copy_async<{bytes}, {is_small}>(&{to}, &{from}, {is_fresh});"
            );
        });
    }

    fn hold(&mut self, input: usize) {
        let (vector, loads) = (
            self.staging.operands[input].transfer.vector,
            self.loads(input),
        );
        for (nth, _) in loads
            .iter()
            .enumerate()
            .filter(|it| !it.1.is_fresh.is_empty())
        {
            (0..vector).for_each(|element| say!(self.out, "{} = 0;", held(input, nth, element)));
        }
        self.for_each(&loads, Access::conditions, |it, nth, access| {
            for (element, value) in it.read(&access.global, vector).into_iter().enumerate() {
                say!(it.out, "{} = {value};", held(input, nth, element));
            }
        });
    }

    /// Moves what [`fetch`](Self::fetch) left in registers to the stage `filled`.
    pub(super) fn stash(&mut self) {
        for input in [A, B] {
            let width = self.staging.operands[input].width;
            self.move_locally(input, &self.stage_of(input, "filled"));
            self.for_each(&self.loads(input), Access::in_the_box, |it, nth, access| {
                for (place, first) in it.pieces(input, &access.local) {
                    let values = (first..first + width).map(|element| held(input, nth, element));
                    it.write(&place, &Vec::from_iter(values));
                }
            });
        }
    }

    /// Stores the output's box. This is a loop, since a compiler takes long over many guarded stores.
    pub(super) fn store(&mut self, beta: Option<&str>) {
        let (boxed, staged) = (self.boxed, &self.staging.operands[C]);
        let vector = staged.transfer.vector;
        let repeats = staged.transfer.repeats_along(
            boxed,
            STORED_TOGETHER / vector.min(2) / boxed.k_lanes.min(4),
        );
        let rolled = Vec::from_iter(repeats.iter().filter(|it| it.rounds > 1));
        for it in rolled.iter().rev() {
            let step = it.unrolled * it.step;
            self.open_loop(&format!("round{}", it.axis), 0, it.rounds * step, step);
        }
        let offset = |stride: &dyn Fn(usize) -> isize| {
            combination(
                rolled
                    .iter()
                    .map(|it| (format!("round{}", it.axis), stride(it.axis))),
            )
        };
        self.move_globally(C, &offset(&|axis| boxed.axes[axis].strides[C]));
        self.move_locally(C, &offset(&|axis| staged.strides[axis] as isize));
        let accesses = self.accesses(C, &repeats);
        let mut values = Vec::from_iter(accesses.iter().map(|access| self.totals(access)));
        if let Some(beta) = beta {
            for (nth, values) in values.iter_mut().enumerate() {
                for (element, value) in values.iter_mut().enumerate() {
                    self.out.variable("real", format!("old{nth}_{element}"), 0);
                    *value += &format!(" + {beta} * old{nth}_{element}");
                }
            }
            self.for_each(&accesses, Access::conditions, |it, nth, access| {
                for (element, old) in it.read(&access.global, vector).into_iter().enumerate() {
                    say!(it.out, "old{nth}_{element} = {old};");
                }
            });
        }
        self.for_each(&accesses, Access::conditions, |it, nth, access| {
            it.write(&access.global, &values[nth])
        });
        rolled.iter().for_each(|_| self.out.close());
    }

    /// Reads the sums of one store, and adds up those of the lanes along k.
    fn totals(&mut self, access: &Access) -> Vec<String> {
        let (staged, lanes) = (&self.staging.operands[C], self.boxed.k_lanes);
        let factor = if lanes > 1 {
            self.out.argument("alpha") + " * "
        } else {
            String::new()
        };
        let mut place = access.local.clone();
        if access.is_ragged {
            let inside = format!("{} + {}", place.base, place.constant);
            place = Place::local(self.out.select(&all_of(&access.is_inside), &inside, "0"), 0);
        }
        let mut totals = Vec::new();
        for (piece, _) in self.pieces(C, &place) {
            let lane = |nth: usize| self.read(&piece.moved(nth * staged.pitches[K]), staged.width);
            let parts = Vec::from_iter((0..lanes).map(lane));
            totals.extend((0..staged.width).map(|element| {
                let terms = Vec::from_iter(parts.iter().map(|part| &*part[element]));
                format!("{factor}({})", terms.join(" + "))
            }));
        }
        totals
    }
}
