//! Users' own kernels.

use crosskern_core::{Arg, Grid, Kernel, Launch, Result, Scalar, Source, Storable};
use crosskern_ops::Array;

use crate::dispatch::{Dispatch, Vouched};
use crate::{AnyTensor, Device, Tensor};

/// One argument of a user's kernel: a tensor, a number or a struct's bytes.
///
/// A tensor arrives as its memory from its lowest element to its highest; the kernel applies any
/// strides itself. OpenCL and wgpu take a view only if it starts at a multiple of
/// [`binding_alignment`](crate::Limits::binding_alignment).
#[derive(Clone, Copy, Debug)]
pub struct KernelArg<'a>(Kind<'a>);

#[derive(Clone, Copy, Debug)]
enum Kind<'a> {
    Tensor(&'a Array),
    /// A tensor that was passed for writing.
    Output(&'a Array),
    Number(Scalar),
    Bytes(&'a [u8]),
}

impl<'a> KernelArg<'a> {
    /// A struct passed by value, laid out as the kernel declares it.
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self(Kind::Bytes(bytes))
    }
}

impl<'a, T: Storable> From<&'a Tensor<T>> for KernelArg<'a> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        Self(Kind::Tensor(tensor.array()))
    }
}

impl<'a, T: Storable> From<&'a mut Tensor<T>> for KernelArg<'a> {
    fn from(tensor: &'a mut Tensor<T>) -> Self {
        Self(Kind::Output(tensor.array()))
    }
}

impl<'a> From<&'a AnyTensor> for KernelArg<'a> {
    fn from(tensor: &'a AnyTensor) -> Self {
        Self(Kind::Tensor(&tensor.array))
    }
}

macro_rules! arg_from {
    ($($number:ty),*) => {$(
        impl From<$number> for KernelArg<'_> {
            fn from(value: $number) -> Self {
                Self(Kind::Number(value.into()))
            }
        }
    )*};
}

arg_from!(i32, u32, i64, u64, f32, f64);

impl Device {
    /// Compiles a kernel in the device's [`language`](crate::DeviceInfo::language).
    ///
    /// # Errors
    ///
    /// [`Error::Compile`](crate::Error::Compile), with the compiler's log.
    /// [`Error::Invalid`](crate::Error::Invalid) for a source in another language.
    pub fn compile(&self, source: &Source) -> Result<Kernel> {
        self.executor().compile(source)
    }

    /// Enqueues a kernel. [`Language`](crate::Language) says how the arguments reach it.
    ///
    /// ```
    /// # use crosskern::{Device, Grid, Source};
    /// # let Ok(dev) = Device::open("opencl") else { return Ok(()) };
    /// let code = "kernel void scale(global float* x, float by) { x[get_global_id(0)] *= by; }";
    /// let scale = dev.compile(&Source::new(crosskern::Language::OpenClC, code, "scale"))?;
    /// let mut x = dev.full(2.0_f32, [64])?;
    /// // SAFETY: each of the 64 work items touches its own element.
    /// unsafe { dev.launch(&scale, Grid::linear(2, 32), &[(&mut x).into(), 1.5_f32.into()]) }?;
    /// assert_eq!(x.to_vec()?, [3.0; 64]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Limit`](crate::Error::Limit) if the grid or a tensor passes a
    /// [limit](crate::Limits). [`Error::Invalid`](crate::Error::Invalid) for a view that is not
    /// aligned, for a read-only tensor passed by `&mut`, and for arguments that do not fit the kernel
    /// where the driver tells.
    ///
    /// # Safety
    ///
    /// Nothing checks what a kernel does, and on the CPU and on software devices it runs in this
    /// process's memory. It must take these arguments, end, stay inside its tensors, be free of data
    /// races, write no read-only tensor, and read no local memory that it has not written. A Rust kernel
    /// must not call its own device. Inside a [recording](Self::record), all this must hold at every
    /// replay, whatever the tensors hold by then.
    pub unsafe fn launch(&self, kernel: &Kernel, grid: Grid, args: &[KernelArg<'_>]) -> Result<()> {
        for arg in args {
            if let Kind::Tensor(array) | Kind::Output(array) = arg.0 {
                array.check_unconjugated("launch")?;
            }
            if let Kind::Output(array) = arg.0 {
                array.buffer().check_writable("launch")?;
            }
        }
        let args = args.iter().map(|arg| match &arg.0 {
            Kind::Tensor(array) | Kind::Output(array) => {
                Arg::Buffer(array.buffer(), array.window())
            }
            Kind::Number(number) => Arg::Value(number.as_bytes()),
            Kind::Bytes(bytes) => Arg::Value(bytes),
        });
        // SAFETY: tensors are always initialised, and the caller answers for the rest.
        let launch = unsafe { Vouched::new(Launch::new(kernel, grid, args)) };
        self.runtime().launch_user(launch)
    }
}
