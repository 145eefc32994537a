//! cuTENSOR 2 on the CUDA backend's own context and stream.

mod api;
mod choice;
mod plan;
#[cfg(all(test, feature = "cpu"))]
mod tests;

use crosskern_core::{Executor, Result};
use crosskern_harness::{Call, Operands, Variant, Workload};

use super::library::{Library, Search, text};
use super::{Interface, Known, Loaded};
use api::{Api, Object, Opaque, Status};
use choice::Compute;

pub(super) const PEER: Known = Known {
    variant: "peer:cutensor",
    name: "cuTENSOR",
    backend: "cuda",
    interface: Interface::Einsum,
    load: |device| {
        // This makes the context current, and so decides the device of the handle.
        let queue = device.native_queue();
        let stream = queue.ok_or("the device has no native handles")?.queue;
        SEARCH.find(|library| adopt(library, stream as Opaque))
    },
};

const SEARCH: Search = Search {
    variable: "CROSSKERN_CUTENSOR",
    names: &["libcutensor.so.2", "libcutensor.so", "cutensor.dll"],
    folders: &[
        "/usr/lib/x86_64-linux-gnu/libcutensor/13",
        "/usr/lib/x86_64-linux-gnu/libcutensor/12",
        "/usr/local/cuda/lib64",
        "/opt/cuda/lib64",
    ],
    // It needs cuBLASLt, which its wheel does not ask for.
    cure: "install PyPI's cutensor-cu13 and nvidia-cublas",
};

struct CuTensor {
    api: Api,
    handle: Object,
    stream: Opaque,
    /// The compute descriptors that this version has.
    computes: Vec<(Compute, Opaque)>,
}

fn adopt(library: &Library, stream: Opaque) -> Result<Loaded, String> {
    let api = Api::new(library)?;
    // SAFETY: the call takes nothing.
    let number = unsafe { (api.version)() };
    let (major, minor, patch) = (number / 10_000, number / 100 % 100, number % 100);
    let version = format!("{major}.{minor}.{patch}");
    if major != 2 {
        return Err(format!("it is version {version}, not 2.x"));
    }
    // SAFETY: `cutensorDestroy` frees what `cutensorCreate` makes.
    let handle = unsafe { Object::new(api.destroy, |handle| (api.create)(handle)) };
    let handle = handle.map_err(|it| format!("cutensorCreate failed with {}", name(&api, it)))?;
    let descriptor = |compute: Compute| {
        // SAFETY: cutensor/types.h declares each as a constant pointer.
        let found = unsafe { library.constant(&format!("CUTENSOR_COMPUTE_DESC_{}", compute.0)) };
        Some((compute, found.ok()?))
    };
    Ok(Loaded {
        variant: Box::new(CuTensor {
            api,
            handle,
            stream,
            computes: Compute::ALL.into_iter().filter_map(descriptor).collect(),
        }),
        version: Some(version),
        library: library.file_of("cutensorContract"),
        configuration: "the faster of the default and patient plans, up to 1 GiB of workspace"
            .into(),
    })
}

fn name(api: &Api, status: Status) -> String {
    // SAFETY: the call takes any status, and gives a static string.
    unsafe { text((api.error_string)(status)) }.unwrap_or_else(|| format!("status {status}"))
}

impl Variant for CuTensor {
    fn name(&self) -> String {
        PEER.variant.into()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        // This makes the context current.
        device.native_queue();
        choice::fastest(self, device, workload, operands)
    }
}
