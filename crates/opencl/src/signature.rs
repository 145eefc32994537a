//! What a kernel demands of a launch.

use cl3::kernel::{
    CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_GLOBAL, CL_KERNEL_ARG_ADDRESS_LOCAL,
    CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_TYPE_NAME, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
    CL_KERNEL_NUM_ARGS, CL_KERNEL_WORK_GROUP_SIZE, get_kernel_arg_info, get_kernel_info,
    get_kernel_work_group_info,
};
use crosskern_core::{Arg, Error, RawLaunch, Result};

use crate::OpenCl;
use crate::handle::{Handle, Status};
use crate::queue::Queue;

#[derive(Clone, Copy, PartialEq)]
enum Parameter {
    Buffer,
    Local,
    /// The size is known for built-in types. The driver judges that of the others.
    Value(Option<usize>),
    /// An image or a sampler.
    Opaque,
    /// The driver does not tell.
    Unknown,
}

pub(crate) struct Signature {
    pub label: String,
    parameters: Vec<Parameter>,
    required_workgroup: Option<[usize; 3]>,
    largest_workgroup: Option<u64>,
}

impl Signature {
    pub fn of(queue: &Queue, kernel: &Handle, label: &str) -> Status<Self> {
        let count = u32::from(get_kernel_info(kernel.raw(), CL_KERNEL_NUM_ARGS)?);
        let query = |name| get_kernel_work_group_info(kernel.raw(), queue.device.id(), name);
        let required = Vec::<usize>::from(query(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?);
        let largest = usize::from(query(CL_KERNEL_WORK_GROUP_SIZE)?);
        let parameter = |index| parameter(kernel, index).unwrap_or(Parameter::Unknown);
        Ok(Self {
            label: label.into(),
            parameters: (0..count).map(parameter).collect(),
            required_workgroup: required.try_into().ok().filter(|size| *size != [0; 3]),
            // NVIDIA answers 256 for kernels that run with more, and refuses at the launch instead.
            largest_workgroup: (!queue.is_nvidia).then_some(largest as u64),
        })
    }

    pub fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        Error::Invalid {
            operation: "launch",
            problem: format!("{} {problem}", self.label),
        }
    }

    pub fn check(&self, queue: &Queue, launch: &RawLaunch<'_, OpenCl>) -> Result<()> {
        let (grid, args) = (launch.grid(), launch.args());
        let has_local = grid.local_bytes > 0;
        let parameters = match (self.parameters.split_last(), has_local) {
            (Some((Parameter::Local | Parameter::Unknown, rest)), true) => rest,
            (_, true) => {
                return Err(self.invalid("is given local bytes, but has no last __local parameter"));
            }
            (Some((Parameter::Local, _)), false) => {
                return Err(self.invalid("has a __local parameter; give the grid local bytes"));
            }
            (_, false) => &self.parameters,
        };
        if args.len() != parameters.len() {
            let (wanted, given) = (parameters.len(), args.len());
            return Err(self.invalid(format!("takes {wanted} arguments, and got {given}")));
        }
        for (index, (parameter, arg)) in parameters.iter().zip(args).enumerate() {
            let wanted = match (*parameter, arg) {
                (Parameter::Unknown, _)
                | (Parameter::Buffer, Arg::Buffer(..))
                | (Parameter::Value(None), Arg::Value(_)) => continue,
                (Parameter::Value(Some(size)), Arg::Value(bytes)) if bytes.len() == size => {
                    continue;
                }
                (Parameter::Value(Some(size)), _) => format!("a value of {size} bytes"),
                (Parameter::Value(None), _) => "a value".into(),
                (Parameter::Buffer, _) => "a buffer".into(),
                (Parameter::Local, _) => "local memory, which only the last can be,".into(),
                (Parameter::Opaque, _) => "an image or sampler, which cannot be passed,".into(),
            };
            let given = match arg {
                Arg::Value(bytes) => format!("a value of {} bytes", bytes.len()),
                _ => "a buffer".into(),
            };
            return Err(self.invalid(format!("takes {wanted} as argument {index}, not {given}")));
        }
        let given = grid.workgroup.map(|size| size as usize);
        if let Some(required) = self.required_workgroup.filter(|&size| size != given) {
            return Err(self.invalid(format!("needs workgroups of {required:?}, not {given:?}")));
        }
        let requested = grid.workgroup.into_iter().map(u64::from).product();
        match self.largest_workgroup {
            Some(max) if requested > max => Err(Error::Limit {
                device: queue.info.to_string(),
                what: format!("the workgroup size in a launch of {}", self.label),
                requested,
                max,
            }),
            _ => Ok(()),
        }
    }
}

fn parameter(kernel: &Handle, index: u32) -> Status<Parameter> {
    let query = |name| get_kernel_arg_info(kernel.raw(), index, name);
    let name = String::from(query(CL_KERNEL_ARG_TYPE_NAME)?);
    if name == "sampler_t" || (name.starts_with("image") && name.ends_with("_t")) {
        return Ok(Parameter::Opaque);
    }
    Ok(match u32::from(query(CL_KERNEL_ARG_ADDRESS_QUALIFIER)?) {
        CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT => Parameter::Buffer,
        CL_KERNEL_ARG_ADDRESS_LOCAL => Parameter::Local,
        _ => Parameter::Value(builtin_size(&name)),
    })
}

/// The size of a scalar or vector type such as `uint` or `float4`.
fn builtin_size(name: &str) -> Option<usize> {
    let scalar = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let lanes = match &name[scalar.len()..] {
        "" => 1,
        "2" => 2,
        "3" | "4" => 4,
        "8" => 8,
        "16" => 16,
        _ => return None,
    };
    let bytes = match scalar {
        "char" | "uchar" => 1,
        "short" | "ushort" | "half" => 2,
        "int" | "uint" | "float" => 4,
        "long" | "ulong" | "double" => 8,
        _ => return None,
    };
    Some(bytes * lanes)
}
