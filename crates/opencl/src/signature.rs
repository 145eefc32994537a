//! What a kernel demands of a launch.

use cl3::kernel::{
    CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_GLOBAL, CL_KERNEL_ARG_ADDRESS_LOCAL,
    CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_NAME, CL_KERNEL_ARG_TYPE_CONST,
    CL_KERNEL_ARG_TYPE_NAME, CL_KERNEL_ARG_TYPE_QUALIFIER, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
    CL_KERNEL_NUM_ARGS, CL_KERNEL_WORK_GROUP_SIZE, get_kernel_arg_info, get_kernel_info,
    get_kernel_work_group_info,
};
use crosskern_core::{Arg, Error, Launch, Parameter, ParameterKind, Result, Signature, Source};

use crate::buffer::Buffer;
use crate::handle::{Handle, Status};
use crate::program::Recipe;
use crate::queue::Queue;
use crate::types::{self, Builtin};

pub(crate) struct Demands {
    pub label: String,
    pub signature: Signature,
    /// The positions of the `__constant` parameters.
    constants: Vec<usize>,
}

impl Demands {
    pub fn of(queue: &Queue, kernel: &Handle, source: &Source, recipe: &Recipe) -> Status<Self> {
        let count = u32::from(get_kernel_info(kernel.raw(), CL_KERNEL_NUM_ARGS)?);
        let (mut parameters, mut unresolved) = (Vec::new(), Vec::new());
        for index in 0..count {
            let (kind, alias) = declared(kernel, index).unwrap_or((ParameterKind::Unknown, None));
            unresolved.extend(alias.map(|alias| (parameters.len(), alias)));
            let name = get_kernel_arg_info(kernel.raw(), index, CL_KERNEL_ARG_NAME);
            let mut parameter = Parameter::new(kind);
            parameter.name = name.ok().map(String::from);
            parameters.push(parameter);
        }
        // The probe costs a second build, which only an author's file needs.
        if !unresolved.is_empty() && source.is_authored() {
            let (places, aliases): (Vec<_>, Vec<_>) = unresolved.into_iter().unzip();
            for (at, builtin) in places
                .into_iter()
                .zip(types::probe(queue, recipe, &aliases))
            {
                parameters[at].kind = typed(parameters[at].kind, builtin);
            }
        }

        let query = |name| get_kernel_work_group_info(kernel.raw(), queue.device.id(), name);
        let required = Vec::<usize>::from(query(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?);
        let required = <[usize; 3]>::try_from(required).ok();
        let largest = usize::from(query(CL_KERNEL_WORK_GROUP_SIZE)?);
        let mut signature = Signature::new(parameters);
        signature.workgroup = required
            .filter(|size| *size != [0; 3])
            .map(|size| size.map(|side| side as u32));
        // NVIDIA answers 256 for kernels that run with more, and refuses at the launch instead.
        signature.largest_workgroup = (!queue.is_nvidia).then_some(largest as u64);
        let is_constant = |&index: &u32| {
            let space = get_kernel_arg_info(kernel.raw(), index, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
            space.map(u32::from) == Ok(CL_KERNEL_ARG_ADDRESS_CONSTANT)
        };
        Ok(Self {
            label: source.label().into(),
            signature,
            constants: (0..count)
                .filter(is_constant)
                .map(|at| at as usize)
                .collect(),
        })
    }

    pub fn is_constant(&self, index: usize) -> bool {
        self.constants.contains(&index)
    }

    pub fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        Error::Invalid {
            operation: "launch",
            problem: format!("{} {problem}", self.label),
        }
    }

    pub fn check<K>(&self, queue: &Queue, launch: &Launch<'_, K, Buffer>) -> Result<()> {
        let (grid, args) = (launch.grid(), launch.args());
        let all = &self.signature.parameters[..];
        let last = all.split_last().map(|(last, rest)| (last.kind, rest));
        let parameters = match (last, grid.local_bytes > 0) {
            (Some((ParameterKind::Local | ParameterKind::Unknown, rest)), true) => rest,
            (_, true) => {
                return Err(self.invalid("is given local bytes, but has no last __local parameter"));
            }
            (Some((ParameterKind::Local, rest)), false) if rest.len() == args.len() => {
                return Err(self.invalid("has a __local parameter; give the grid local bytes"));
            }
            (_, false) => all,
        };
        if args.len() != parameters.len() {
            let (wanted, given) = (parameters.len(), args.len());
            return Err(self.invalid(format!("takes {wanted} arguments, and got {given}")));
        }
        for (index, (parameter, arg)) in parameters.iter().zip(args).enumerate() {
            let wanted = match (parameter.kind, arg) {
                (ParameterKind::Unknown, _)
                | (ParameterKind::Buffer { .. }, Arg::Buffer(..) | Arg::Null)
                | (ParameterKind::Local, Arg::Local(_)) => continue,
                // The driver judges the size of a type that is not built in.
                (ParameterKind::Value { bytes, .. }, Arg::Value(given))
                    if bytes.is_none_or(|bytes| bytes == given.len()) =>
                {
                    continue;
                }
                (ParameterKind::Value { bytes, .. }, _) => bytes
                    .map_or("a value".into(), |bytes| {
                        format!("a value of {bytes} bytes")
                    }),
                (ParameterKind::Buffer { .. }, _) => "a buffer".into(),
                (ParameterKind::Local, _) => "local memory".into(),
                _ => "an image or sampler, which cannot be passed,".into(),
            };
            let given = match arg {
                Arg::Value(bytes) => format!("a value of {} bytes", bytes.len()),
                Arg::Local(_) => "local memory".into(),
                Arg::Null => "a null pointer".into(),
                _ => "a buffer".into(),
            };
            return Err(self.invalid(format!("takes {wanted} as argument {index}, not {given}")));
        }
        for &index in &self.constants {
            if let Some(Arg::Buffer(_, window)) = args.get(index)
                && window.bytes > queue.constant_bytes
            {
                return Err(Error::Limit {
                    device: queue.info.to_string(),
                    what: format!(
                        "the size in bytes of __constant argument {index} of {}",
                        self.label
                    ),
                    requested: window.bytes,
                    max: queue.constant_bytes,
                });
            }
        }
        let given = grid.workgroup;
        if let Some(required) = self.signature.workgroup.filter(|&size| size != given) {
            return Err(self.invalid(format!("needs workgroups of {required:?}, not {given:?}")));
        }
        let requested = grid.workgroup.into_iter().map(u64::from).product();
        match self.signature.largest_workgroup {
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

/// A parameter as the driver reports it, and its type or that of its elements if that is not built in.
fn declared(kernel: &Handle, index: u32) -> Status<(ParameterKind, Option<String>)> {
    let query = |name| get_kernel_arg_info(kernel.raw(), index, name);
    let name = String::from(query(CL_KERNEL_ARG_TYPE_NAME)?);
    if name == "sampler_t" || (name.starts_with("image") && name.ends_with("_t")) {
        return Ok((ParameterKind::Opaque, None));
    }
    let space = u32::from(query(CL_KERNEL_ARG_ADDRESS_QUALIFIER)?);
    let (kind, ty) = match space {
        CL_KERNEL_ARG_ADDRESS_LOCAL => return Ok((ParameterKind::Local, None)),
        CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT => {
            let qualifiers = query(CL_KERNEL_ARG_TYPE_QUALIFIER).map_or(0, u64::from);
            let is_const = qualifiers & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0;
            let kind = ParameterKind::Buffer {
                element: None,
                read_only: is_const || space == CL_KERNEL_ARG_ADDRESS_CONSTANT,
            };
            // Without a star, the name is a typedef of the pointer itself.
            let element = name.strip_suffix('*').map(|element| element.trim().into());
            (kind, element.unwrap_or(format!("__typeof__(*({name})0)")))
        }
        _ => {
            let (number, bytes) = (None, None);
            (ParameterKind::Value { number, bytes }, name)
        }
    };
    let builtin = Builtin::named(&ty);
    Ok((typed(kind, builtin), builtin.is_none().then_some(ty)))
}

fn typed(kind: ParameterKind, builtin: Option<Builtin>) -> ParameterKind {
    match (kind, builtin) {
        (ParameterKind::Buffer { read_only, .. }, Some(builtin)) => ParameterKind::Buffer {
            element: Some(builtin.number),
            read_only,
        },
        (ParameterKind::Value { .. }, Some(Builtin { number, lanes })) => ParameterKind::Value {
            number: (lanes == 1).then_some(number),
            bytes: Some(number.size() * lanes),
        },
        _ => kind,
    }
}
