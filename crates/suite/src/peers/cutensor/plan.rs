//! One of cuTENSOR's plans for an einsum, bound to its operands.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::rc::Rc;

use crosskern_core::{DType, Error, Result, c32, c64};
use crosskern_harness::{Call, Operands};
use crosskern_ops::{Array, Label};

use super::CuTensor;
use super::api::{self, OP_ADD, OP_IDENTITY, Object, Opaque, Status};
use crate::peers::problem::{Aligned, Problem, factor};

const MOST_WORKSPACE_BYTES: u64 = 1 << 30;
/// That of `cudaMalloc`. cuTENSOR asks it of a workspace, and has no use for more in an operand.
const ALIGNMENT: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Contraction,
    Reduction,
    Permutation,
}

impl Kind {
    /// The call of cuTENSOR's that computes the einsum. An error makes the row a skipped one.
    pub fn of(problem: &Problem<'_>) -> Result<Self> {
        let Operands { inputs, output, .. } = &problem.operands;
        let labels = &problem.operands.labels;
        let sets = Vec::from_iter(labels.iter().map(BTreeSet::from_iter));
        let is_shared = |label| sets.iter().filter(|set| set.contains(label)).count() > 1;
        let all_are_shared = sets.iter().flatten().all(is_shared);
        let mut arrays = inputs.iter().chain([output]);
        let what = match inputs.len() {
            _ if (sets.iter().zip(labels)).any(|(set, all)| set.len() < all.len()) => "a diagonal",
            _ if arrays.clone().any(|it| it.layout().is_empty()) => "a size of 0",
            _ if !arrays.all(Array::is_contiguous) => "a strided or conjugated operand",
            1 if !all_are_shared => return Ok(Self::Reduction),
            1 if problem.operands.beta == c64::ZERO => return Ok(Self::Permutation),
            1 => "a permutation with a beta",
            2 if all_are_shared => return Ok(Self::Contraction),
            2 => "a sum within one of two operands",
            _ => "more than two operands",
        };
        Err(problem.unsupported(what))
    }
}

/// An operand as cuTENSOR knows it.
struct Tensor {
    descriptor: Object,
    modes: Vec<i32>,
    address: *mut c_void,
}

pub struct Plan<'a> {
    peer: &'a CuTensor,
    problem: Problem<'a>,
    kind: Kind,
    workspace_bytes: u64,
    // Fields are dropped in order, so each object goes before those that it was made from.
    plan: Object,
    _sources: [Object; 2],
    /// The inputs, then the output.
    tensors: Vec<Tensor>,
}

impl<'a> Plan<'a> {
    /// Plans with a compute descriptor of `peer`'s and a `cutensorAlgo_t`.
    pub fn new(
        peer: &'a CuTensor,
        problem: Problem<'a>,
        compute: Opaque,
        algorithm: c_int,
    ) -> Result<Rc<Self>> {
        let (api, handle, kind) = (&peer.api, peer.handle.raw, Kind::of(&problem)?);
        let operands = &problem.operands;
        let arrays = operands.inputs.iter().chain([&operands.output]);
        let tensors = (arrays.zip(&operands.labels))
            .map(|(array, labels)| Tensor::new(peer, &problem, array, labels))
            .collect::<Result<Vec<_>>>()?;
        let limit = match kind {
            Kind::Permutation => 0,
            _ => MOST_WORKSPACE_BYTES,
        };
        let fault = |call| error(peer, &problem, call);

        // With one input, `b` is not used.
        let [(a, of_a), (b, of_b), (c, of_c)] = [0, 1, tensors.len() - 1]
            .map(|at| (tensors[at].descriptor.raw, tensors[at].modes.as_ptr()));
        // SAFETY: the handle and the descriptors are live, each list of modes has its tensor's rank,
        // each attribute has the size of its type, and each object is paired with its own destructor.
        unsafe {
            let same = OP_IDENTITY;
            let operation = Object::new(api.destroy_operation, |made| match kind {
                Kind::Contraction => (api.create_contraction)(
                    handle, made, a, of_a, same, b, of_b, same, c, of_c, same, c, of_c, compute,
                ),
                Kind::Reduction => (api.create_reduction)(
                    handle, made, a, of_a, same, c, of_c, same, c, of_c, OP_ADD, compute,
                ),
                Kind::Permutation => {
                    (api.create_permutation)(handle, made, a, of_a, same, c, of_c, compute)
                }
            });
            let operation = operation.map_err(fault("describing the operation"))?;

            let preference = Object::new(api.destroy_preference, |made| {
                (api.create_preference)(handle, made, algorithm, api::JIT_MODE_NONE)
            });
            let preference = preference.map_err(fault("making a preference"))?;
            // The cache must not answer for one algorithm with the plan of the other.
            let status = (api.set_preference)(
                handle,
                preference.raw,
                api::PLAN_PREFERENCE_CACHE_MODE,
                ptr::from_ref(&api::CACHE_MODE_NONE).cast(),
                size_of::<c_int>(),
            );
            checked(status).map_err(fault("turning the plan cache off"))?;

            let plan = Object::new(api.destroy_plan, |made| {
                (api.create_plan)(handle, made, operation.raw, preference.raw, limit)
            });
            let plan = plan.map_err(fault("planning"))?;
            let mut workspace_bytes = 0_u64;
            if kind != Kind::Permutation {
                let status = (api.plan_attribute)(
                    handle,
                    plan.raw,
                    api::PLAN_REQUIRED_WORKSPACE,
                    (&raw mut workspace_bytes).cast(),
                    size_of::<u64>(),
                );
                checked(status).map_err(fault("asking for the workspace"))?;
            }
            Ok(Rc::new(Self {
                peer,
                problem,
                kind,
                workspace_bytes,
                plan,
                _sources: [preference, operation],
                tensors,
            }))
        }
    }

    /// Allocates the workspace, which lives as long as the call.
    pub fn call(self: &Rc<Self>, configuration: String) -> Result<Call<'a>> {
        let (plan, bytes) = (Rc::clone(self), self.workspace_bytes);
        // SAFETY: only cuTENSOR touches it, and writes before it reads.
        let workspace = unsafe { self.problem.device.alloc(bytes + ALIGNMENT as u64) }?;
        let mut call = Call::new(configuration, move || {
            let start = plan.problem.native(&workspace)?.next_multiple_of(ALIGNMENT);
            plan.enqueue(start as *mut c_void)
        });
        call.workspace_bytes = Some(bytes);
        // Its documentation does not promise that a call never waits for the stream.
        call.may_wait = true;
        Ok(call)
    }

    fn enqueue(&self, workspace: *mut c_void) -> Result<()> {
        let (api, handle, stream) = (&self.peer.api, self.peer.handle.raw, self.peer.stream);
        let (plan, bytes, operands) = (self.plan.raw, self.workspace_bytes, &self.problem.operands);
        let factors = [operands.alpha, operands.beta];
        // A factor has the type of the sums. A real one is the start of the complex one.
        let single = factors.map(|it| Aligned(factor::<c32>(it)));
        let double = factors.map(Aligned);
        let [alpha, beta] = match self.problem.workload.dtype().real() {
            DType::F64 => double.each_ref().map(|it| ptr::from_ref(it).cast()),
            _ => single.each_ref().map(|it| ptr::from_ref(it).cast()),
        };
        let [a, b, c] = [0, 1, self.tensors.len() - 1].map(|at| self.tensors[at].address);
        // SAFETY: the operands are live device arrays as the plan describes them, the workspace has the
        // size that it asked for, the factors are read from the host before the call returns, and the
        // work goes onto the device's one stream.
        let status = unsafe {
            match self.kind {
                Kind::Contraction => (api.contract)(
                    handle, plan, alpha, a, b, beta, c, c, workspace, bytes, stream,
                ),
                Kind::Reduction => {
                    (api.reduce)(handle, plan, alpha, a, beta, c, c, workspace, bytes, stream)
                }
                Kind::Permutation => (api.permute)(handle, plan, alpha, a, c, stream),
            }
        };
        checked(status).map_err(error(self.peer, &self.problem, "running the plan"))
    }
}

impl Tensor {
    /// Describes a dense array. Its axes go in the order of rising strides, as NVIDIA recommends.
    fn new(
        peer: &CuTensor,
        problem: &Problem<'_>,
        array: &Array,
        labels: &[Label],
    ) -> Result<Self> {
        let (api, layout, dtype) = (&peer.api, array.layout(), array.dtype());
        let data_type = api::data_type(dtype).ok_or_else(|| problem.unsupported(dtype.name()))?;
        let extents = Vec::from_iter(layout.shape().iter().rev().map(|&it| it as i64));
        let address = problem.address(array)?;
        let alignment = 1 << (address | ALIGNMENT).trailing_zeros();
        // SAFETY: there is an extent for each axis, and without strides the axes are packed in order.
        let descriptor = unsafe {
            Object::new(api.destroy_tensor, |made| {
                let (handle, rank) = (peer.handle.raw, extents.len() as u32);
                let (extents, strides) = (extents.as_ptr(), ptr::null());
                (api.create_tensor)(handle, made, rank, extents, strides, data_type, alignment)
            })
        };
        Ok(Self {
            descriptor: descriptor.map_err(error(peer, problem, "describing an operand"))?,
            modes: labels.iter().rev().map(|&label| label as i32).collect(),
            address: address as *mut c_void,
        })
    }
}

fn checked(status: Status) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(status) }
}

/// Makes the error of a status that came while `doing` something.
fn error(peer: &CuTensor, problem: &Problem<'_>, doing: &str) -> impl Fn(Status) -> Error {
    move |status| {
        let cause = format!("{} while {doing}", super::name(&peer.api, status));
        match status {
            api::STATUS_NOT_SUPPORTED | api::STATUS_ARCH_MISMATCH => {
                problem.unsupported(&format!("this einsum ({cause})"))
            }
            _ => problem.failed(cause),
        }
    }
}
