//! Joins tensors along an axis.

use crosskern_core::{Error, Result, Storable};
use crosskern_ops::{Array, Layout};

use crate::Tensor;

/// `tensors` one after another along `axis`, in a new contiguous tensor. Their other axes agree.
///
/// ```
/// # let dev = crosskern::Device::best()?;
/// let x = dev.upload(&[1, 2, 3, 4], [2, 2])?;
/// let wider = crosskern::concat(&[&x, &x.slice(1, ..1)?], 1)?;
/// assert_eq!((wider.shape(), wider.to_vec()?), (&[2, 3][..], vec![1, 2, 1, 3, 4, 3]));
/// # Ok::<(), crosskern::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Invalid`] if there is no tensor. [`Error::Shape`] if there is no such axis, or another differs.
#[doc(alias("cat", "concatenate"))]
pub fn concat<T: Storable>(tensors: &[&Tensor<T>], axis: usize) -> Result<Tensor<T>> {
    join("concat", tensors, axis, |array| Ok(array.clone()))
}

/// `tensors`, which have one shape, along a new `axis` of a new contiguous tensor.
///
/// ```
/// # let dev = crosskern::Device::best()?;
/// let (x, y) = (dev.upload(&[1, 2], [2])?, dev.upload(&[3, 4], [2])?);
/// assert_eq!(crosskern::stack(&[&x, &y], 1)?.to_vec()?, [1, 3, 2, 4]);
/// # Ok::<(), crosskern::Error>(())
/// ```
///
/// # Errors
///
/// As for [`concat()`].
pub fn stack<T: Storable>(tensors: &[&Tensor<T>], axis: usize) -> Result<Tensor<T>> {
    join("stack", tensors, axis, |array| {
        let (mut shape, mut strides) = (array.shape().to_vec(), array.layout().strides().to_vec());
        if axis > shape.len() {
            let problem = format!("shape {shape:?} cannot gain an axis {axis}");
            return Err(Error::Shape {
                operation: "stack",
                problem,
            });
        }
        shape.insert(axis, 1);
        strides.insert(axis, 0);
        array.view(Layout::strided(&shape, &strides, array.layout().offset())?)
    })
}

/// Joins the `view` of each tensor.
fn join<T: Storable>(
    operation: &'static str,
    tensors: &[&Tensor<T>],
    axis: usize,
    view: impl Fn(&Array) -> Result<Array>,
) -> Result<Tensor<T>> {
    let refused = |problem| Err(Error::Shape { operation, problem });
    let parts: Vec<_> = tensors
        .iter()
        .map(|tensor| view(tensor.array()))
        .collect::<Result<_>>()?;
    let Some(first) = parts.first().map(Array::shape) else {
        return Err(Error::Invalid {
            operation,
            problem: "there is no tensor; pass at least one".into(),
        });
    };
    if axis >= first.len() {
        return refused(format!("shape {first:?} has no axis {axis}"));
    }
    let mut shape = first.to_vec();
    shape[axis] = 0;
    for (nth, own) in parts.iter().map(Array::shape).enumerate() {
        if own.len() != first.len() || (0..own.len()).any(|it| it != axis && own[it] != first[it]) {
            let [own, first] = [nth, 0].map(|it| tensors[it].shape());
            return refused(format!(
                "tensor {nth} has shape {own:?}, which does not fit the first one's, {first:?}"
            ));
        }
        shape[axis] = shape[axis].saturating_add(own[axis]);
    }
    let device = tensors[0].device();
    let write = |whole: &Array| {
        let mut start = 0;
        parts.iter().try_for_each(|part| {
            let end = start + part.shape()[axis];
            let place = whole.view(whole.layout().slice(
                axis,
                std::mem::replace(&mut start, end)..end,
                1,
            )?)?;
            device.run(|planner| planner.copy(part, &place))
        })
    };
    // SAFETY: the places cover the axis, and a copy writes every element of its own and reads none.
    unsafe { device.produce_with(&shape, write) }
}
