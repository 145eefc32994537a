//! Brings the user's arrays to the device.

use crosskern::{Device, Element, Tensor};
use crosskern_check::npy::{Converted, Input, Kind};

use super::{Einsum, Task, blame};
use crate::event::Observer;
use crate::{Event, Failure};

/// Of thousands of operands, all may have the same to say.
const MOST_NOTICES: usize = 8;

impl Einsum {
    /// Uploads the operands, and tells of their conversions. With `is_exact`, no later step will round.
    pub(super) fn load<T: Element>(
        &self,
        task: &Task,
        is_exact: bool,
        observer: &mut Observer<'_>,
    ) -> Result<Vec<Tensor<T>>, Failure> {
        let mut notices = 0;
        let mut load = |input: &Input| {
            self.upload(&task.devices[0], input, is_exact, &mut |what| {
                notices += 1;
                if notices <= MOST_NOTICES {
                    observer(Event::Notice(&format!("{}: {what}", input.path.display())));
                }
            })
        };
        let operands = task.inputs.iter().map(&mut load).collect();
        if notices > MOST_NOTICES {
            observer(Event::Notice(&format!(
                "{} more notices about operands are left out",
                notices - MOST_NOTICES
            )));
        }
        operands
    }

    fn upload<T: Element>(
        &self,
        device: &Device,
        input: &Input,
        is_exact: bool,
        note: &mut dyn FnMut(String),
    ) -> Result<Tensor<T>, Failure> {
        let Converted { elements, rounded } = input.read::<T>()?;
        let (name, header, dtype) = (input.path.display(), &input.header, T::DTYPE);
        let scalar = header.scalar;
        match rounded {
            Some(value) if self.dtype.is_none() => {
                return Err(Failure::Usage(format!(
                    "{name} holds the {scalar} {value}, which {dtype} cannot hold exactly; \
                     --type {dtype} allows rounding"
                )));
            }
            Some(value)
                if elements
                    .iter()
                    .any(|it| it.to_number().to_complex().is_infinite()) =>
            {
                note(format!(
                    "{scalar} converted to {dtype}, rounding {value} first; some values are infinite there"
                ));
            }
            Some(value) => note(format!(
                "{scalar} converted to {dtype}, rounding {value} first"
            )),
            None if scalar.kind == Kind::Bfloat || (is_exact && scalar.kind == Kind::Bool) => {}
            None if scalar.to_string() == dtype.numpy_name() => {}
            None if scalar.part().kind == Kind::Float || is_exact => note(format!(
                "{scalar} converted to {dtype}, which holds its values exactly"
            )),
            None => note(format!(
                "{scalar} converted to {dtype}, which holds its values exactly; products and sums \
                 are those of {dtype}, and large ones round"
            )),
        }
        if header.surplus > 0 {
            note(format!(
                "{} bytes after the array are ignored",
                header.surplus
            ));
        }
        // In Fortran order the file holds the transpose, of which the operand is a view.
        let mut axes: Vec<_> = (0..header.shape.len()).collect();
        if header.is_fortran {
            axes.reverse();
        }
        let stored: Vec<_> = axes.iter().map(|&axis| header.shape[axis]).collect();
        let tensor = device.upload(&elements, stored);
        tensor
            .and_then(|tensor| tensor.permute(axes))
            .map_err(blame)
    }
}

pub(super) fn load_booleans(device: &Device, input: &Input) -> Result<Tensor<bool>, Failure> {
    let truths = Vec::from_iter(input.read_bytes()?.into_iter().map(|byte| byte != 0));
    device.upload(&truths, &input.header.shape).map_err(blame)
}
