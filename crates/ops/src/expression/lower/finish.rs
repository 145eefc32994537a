//! Makes a form of what the lowering has collected.

use std::sync::Arc;

use crosskern_core::Precision;
use crosskern_kernels::program::Op;

use super::{Access, Lowered, Lowering, Memory, Refusal, access};
use crate::complex::Pair;
use crate::form::{A, Axis, B, C, Form, Obstacle, WALKS};

impl Lowering<'_> {
    /// Gives each operand its walk. Views of one array with equal strides share one. Other operands do so
    /// only if they must, since their strides can be equal by chance, and the kernel's text would follow.
    fn assign_walks(&mut self) -> Result<(), Obstacle> {
        for shares_freely in [false, true] {
            let mut walks = C + 1;
            for nth in 0..self.accesses.len() {
                let own = &self.accesses[nth];
                let is_output = self.program.writes(nth);
                let is_like = |it: &&Access| {
                    it.strides == own.strides
                        && (shares_freely || it.operand.home == own.operand.home)
                };
                let shared = self.accesses[..nth]
                    .iter()
                    .skip(C + 1)
                    .find(is_like)
                    .map(|it| it.operand.walk);
                self.accesses[nth].operand.walk = match nth {
                    ..=C => nth,
                    _ if is_output => C,
                    _ => shared.unwrap_or(walks),
                };
                walks = walks.max(self.accesses[nth].operand.walk + 1);
            }
            if walks <= WALKS {
                return Ok(());
            }
        }
        Err(Obstacle::Size)
    }

    /// The first few of the user's operations.
    fn label(&self) -> Arc<str> {
        const SHOWN: usize = 10;
        match self.names.len() {
            0 => "copy".into(),
            1..=SHOWN => self.names.join(", ").into(),
            count => format!(
                "{} and {} more",
                self.names[..SHOWN].join(", "),
                count - SHOWN
            )
            .into(),
        }
    }

    /// Makes the program store `value` in `output`, whose axes run along the loops `all`.
    fn add_stores(&mut self, value: Pair, output: &Memory, all: &[Option<u8>]) {
        if !output.dtype.is_complex() {
            return self.program.stores.push((C, value.re));
        }
        let value = value.conjugated_if(&mut self.program, output.is_conjugated);
        let [re, im] = value.both(&mut self.program);
        self.accesses[C] = access(None, &output.part(0), all);
        self.accesses.push(access(None, &output.part(1), all));
        self.program.stores = vec![(C, re), (self.accesses.len() - 1, im)];
        for absent in [A, B] {
            self.accesses[absent].operand.dtype = output.dtype.real();
        }
    }

    pub(super) fn finish(
        mut self,
        value: Pair,
        output: &Memory,
        all: &[Option<u8>],
    ) -> Result<Lowered, Refusal> {
        let has_complex_product = self.product.is_some() && output.dtype.is_complex();
        if !has_complex_product {
            self.add_stores(value, output, all);
        }
        let program = self.program.extract(&self.program.stores, |_, _| None);
        // A complex product has no epilogue. And a form must use its sums, which `imag` of a cast does not.
        let is_sound = match has_complex_product {
            true => value == self.complex_product(),
            false => self.reductions.is_empty() || program.reductions().next().is_some(),
        };
        if !is_sound {
            return Err(Refusal::Store(self.reductions));
        }
        self.assign_walks().map_err(Refusal::Obstacle)?;
        let mut form = self.form();
        if has_complex_product
            || self.product.is_some() && self.program.nodes[value.re].op.is_reduction()
        {
            form = form.bare_product(2);
        } else {
            form.program = Arc::new(program);
            (form.label, form.is_plain) = (Some(self.label()), false);
            form.scalars = self.scalars.into();
        }
        Ok(Lowered {
            precision: self
                .product
                .map_or(Precision::Full, |product| product.precision),
            accesses: self.accesses,
            reductions: self.reductions,
            form,
        })
    }

    /// What stands for the value of a complex product.
    pub(super) fn complex_product(&mut self) -> Pair {
        let compute = self.accesses[C].operand.dtype.compute();
        let [re, im] = [A, B].map(|it| self.program.push(Op::Load(it), compute));
        Pair::new(re, im)
    }

    /// A form with the operands and the axes.
    fn form(&self) -> Form {
        let dtype = self.accesses[C].operand.dtype;
        let mut form = Form::of_axes(dtype, if self.product.is_some() { 2 } else { 0 }, []);
        form.operands = self.accesses.iter().map(|it| it.operand).collect();
        form.set_types(form.types());
        for (along, &size) in self.loops.iter().enumerate().filter(|it| *it.1 > 1) {
            let mut axis = Axis::new(size, [0; 3]);
            for Access {
                operand, strides, ..
            } in &self.accesses
            {
                let own = strides.iter().find(|it| usize::from(it.0) == along);
                axis.strides[operand.walk] = own.map_or(0, |it| it.1);
            }
            let is_reduced = self
                .reduced
                .as_ref()
                .is_some_and(|it| it.contains(&(along as u8)));
            form.insert(axis, is_reduced);
        }
        form.tidy();
        form
    }
}
