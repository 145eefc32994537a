//! A subject and its buffers as a call.

use crosskern_core::{
    Arg, Buffer, DType, Executor, Grid, Kernel, Launch, NumberType, ParameterKind, Result, Window,
    c64,
};
use crosskern_harness::{Call, Operands};
use crosskern_ops::Array;

use super::Subject;
use super::compile::Compiled;
use super::matching::Amount;
use crate::argument::{Argument, FACTORS, Number, Part};
use crate::expression::{Expression, Scope};
use crate::{CheckError, Refusal, Sizes};

/// An argument with its value worked out.
pub(super) enum Passed {
    Array(usize),
    Value(Vec<u8>),
    /// The contents of a buffer that is yet to be made.
    Table(Vec<u8>),
    Local(u64),
    Null,
}

pub(crate) type View = (Buffer, Window);

impl Subject {
    /// The grid and the arguments in `scope`, with these `alpha` and `beta`.
    pub(super) fn prepare(
        &self,
        kernel: &Kernel,
        scope: &Scope,
        factors: (c64, c64),
    ) -> Result<(Grid, Vec<Passed>), Refusal> {
        let geometry = &self.recipe.geometry;
        let grid = geometry.grid(scope, kernel, &self.device)?;
        let bytes = |it: &Expression| it.count::<u64>(scope, 0);
        let dynamic = geometry.local_bytes.as_ref().map_or(Ok(0), bytes)?;
        let encode =
            |number: &Number, known, width| self.encode(number, known, width, scope, factors);
        let mut passed = Vec::new();
        for ((_, argument), &kind) in self.recipe.arguments.items.iter().zip(&self.kinds) {
            let (known, width) = match kind {
                ParameterKind::Value { number, bytes } => (number, bytes),
                ParameterKind::Buffer { element, .. } => (element, None),
                _ => (None, None),
            };
            passed.push(match argument {
                Argument::Array(index) => Passed::Array(*index),
                Argument::Number(number) => Passed::Value(match self.in_parts(number, kind) {
                    Some((part, [re, im])) => [
                        encode(&re, Some(part), None)?,
                        encode(&im, Some(part), None)?,
                    ]
                    .concat(),
                    None => encode(number, known, width)?,
                }),
                Argument::Local(size) => Passed::Local(size.as_ref().map_or(Ok(dynamic), bytes)?),
                Argument::Null => Passed::Null,
                Argument::Table(numbers) => {
                    let fields = numbers.iter().map(|it| encode(it, known, Some(4)));
                    let mut fields = fields.collect::<Result<Vec<_>, _>>()?.concat();
                    // `[alpha]` may be read as a complex number, whose imaginary part is then 0.
                    let least = match kind {
                        ParameterKind::Buffer { .. } if self.dtype.is_complex() => {
                            self.dtype.size()
                        }
                        _ => width.unwrap_or(1),
                    };
                    fields.resize(fields.len().max(least), 0);
                    match kind {
                        ParameterKind::Value { .. } => Passed::Value(fields),
                        _ => Passed::Table(fields),
                    }
                }
            });
        }
        let locals = local_arguments(&passed);
        let (asked, declared) = (
            locals.unwrap_or(dynamic),
            kernel.info().local_bytes.unwrap_or(0),
        );
        let (device, most) = (&self.device, self.device.limits.local_bytes);
        if asked.saturating_add(declared) > most {
            return Err(Refusal(format!(
                "the kernel declares {declared} bytes of local memory and is given {asked} more, \
                 and {device} has {most} for a workgroup; use smaller tiles"
            )));
        }
        Ok((grid.with_local_bytes(locals.map_or(dynamic, |_| 0)), passed))
    }

    /// The local memory that a launch at `sizes` gives each workgroup, beyond what the kernel
    /// declares: CUDA's dynamic shared memory, or all of OpenCL's `__local` arguments.
    pub(crate) fn given_local_bytes(&self, sizes: &Sizes) -> Result<u64, Refusal> {
        let (grid, passed) = self.prepare(&self.kernel, &self.scope(sizes)?, self.factors())?;
        Ok(local_arguments(&passed).unwrap_or(grid.local_bytes))
    }

    /// `number` as the `known` type, or else as the usual type of its kind with `width` bytes.
    fn encode(
        &self,
        number: &Number,
        known: Option<NumberType>,
        width: Option<usize>,
        scope: &Scope,
        (alpha, beta): (c64, c64),
    ) -> Result<Vec<u8>, Refusal> {
        let (amount, text) = match number {
            &Number::Factor(factor, part) => {
                let c64 { re, im } = [alpha, beta][factor];
                let value = if part == Part::Imaginary { im } else { re };
                (
                    Amount::Real(value),
                    format!("{} = {value}", FACTORS[factor]),
                )
            }
            Number::Complex(value) => {
                return Err(Refusal(format!(
                    "--args: {value} is complex, and its place takes one real number"
                )));
            }
            Number::Real(real) => (Amount::Real(*real), format!("{real:?}")),
            Number::Whole(expression) => {
                let whole = expression.exact(scope)?;
                (Amount::Whole(whole), format!("{expression} = {whole}"))
            }
        };
        let number = known.unwrap_or(match (amount, width, self.dtype.real()) {
            (Amount::Whole(_), Some(8), _) => NumberType::I64,
            (Amount::Whole(_), ..) => NumberType::I32,
            (_, Some(8), _) | (_, None, DType::F64) => NumberType::F64,
            _ => NumberType::F32,
        });
        let refusal = || {
            Refusal(format!(
                "--args: {text} does not fit its parameter's type, {number}"
            ))
        };
        amount.encode(number).ok_or_else(refusal)
    }

    /// The launch at `sizes` on `operands`, which are those of [`problem`](Self::problem).
    pub fn bind<'a>(
        &self,
        device: &'a dyn Executor,
        sizes: &Sizes,
        operands: &Operands,
    ) -> Result<Call<'a>, CheckError> {
        let view = |array: &Array| (array.buffer().clone(), array.window());
        let arrays = operands.inputs.iter().chain(&operands.addend);
        let views = arrays.chain([&operands.output]).map(view).collect();
        let call = self.call(device, sizes, views, (operands.alpha, operands.beta))?;
        self.clearing(device, call, vec![view(&operands.output)])
    }

    /// The launch of a kernel that `.npy` files judge, on a buffer for each of its [`slots`](Self::slots).
    ///
    /// The call's `reset`, if it has one, must run before each `enqueue`.
    pub fn bind_buffers<'a>(
        &self,
        device: &'a dyn Executor,
        buffers: &[(Buffer, Window)],
    ) -> Result<Call<'a>, CheckError> {
        let call = self.call(device, self.sizes(), buffers.to_vec(), self.factors())?;
        let slots = self.recipe.arguments.slots.iter().zip(buffers);
        let outputs = slots.filter(|(slot, _)| slot.input.is_none());
        self.clearing(device, call, outputs.map(|it| it.1.clone()).collect())
    }

    pub(crate) fn call<'a>(
        &self,
        device: &'a dyn Executor,
        sizes: &Sizes,
        mut views: Vec<View>,
        factors: (c64, c64),
    ) -> Result<Call<'a>, CheckError> {
        let scope = self.scope(sizes)?;
        let kernel = match self.recipe.defines(&scope) {
            defines if defines == self.defines => self.kernel.clone(),
            defines => {
                let source = self.recipe.program.source(&self.entry, &defines);
                Compiled::new(device, &source)?.kernel
            }
        };
        let prepared = self.prepare(&kernel, &scope, factors);
        let (grid, mut passed) = prepared.map_err(|it| self.at(sizes, it))?;
        let given = views.len();
        for argument in &mut passed {
            match argument {
                Passed::Array(index) if *index >= given => {
                    let problem = format!("{} takes more than {given} arrays", self.entry);
                    return Err(CheckError::Input(problem));
                }
                Passed::Table(bytes) => {
                    views.push(filled(device, bytes)?);
                    *argument = Passed::Array(views.len() - 1);
                }
                _ => {}
            }
        }
        let configuration = format!("{} {}", self.entry, self.tuning());
        let mut call = Call::new(configuration.trim(), move || {
            let args = passed.iter().map(|argument| match argument {
                Passed::Array(index) => Arg::Buffer(&views[*index].0, views[*index].1),
                Passed::Value(bytes) | Passed::Table(bytes) => Arg::Value(bytes),
                Passed::Local(bytes) => Arg::Local(*bytes),
                Passed::Null => Arg::Null,
            });
            // SAFETY: the arguments match the signature, and their buffers are initialised. For
            // what the kernel does with them its author answers, as `Subject::new` documents.
            unsafe { device.launch(&[Launch::new(&kernel, grid, args)]) }
        });
        (call.own_threads, call.workspace_bytes) = (false, Some(0));
        Ok(call)
    }
}

/// The bytes of all `__local` arguments, if there are any.
fn local_arguments(passed: &[Passed]) -> Option<u64> {
    let sizes = passed.iter().filter_map(|it| match it {
        Passed::Local(bytes) => Some(*bytes),
        _ => None,
    });
    sizes.reduce(u64::saturating_add)
}

pub(crate) fn filled(device: &dyn Executor, bytes: &[u8]) -> Result<View> {
    // SAFETY: all of it is written before anything reads it.
    let buffer = unsafe { device.alloc(bytes.len() as u64)? };
    device.upload(&buffer, 0, bytes)?;
    Ok((buffer, Window::first(bytes.len() as u64)))
}
