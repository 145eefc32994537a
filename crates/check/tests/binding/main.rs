//! Descriptions matched with real signatures, and the bound calls verified.

#[path = "../../../core/tests/contract/require.rs"]
mod require;

mod complex;
mod cuda_files;
mod defines;

use std::path::Path;
use std::process::ExitCode;

use crosskern_check::{CheckError, Description, Sizes, Subject, Tuning, npy};
use crosskern_core::{Backend, Executor, Runtime};
use crosskern_harness::Verifier;
use crosskern_opencl::OpenCl;
use crosskern_ops::Array;
use libtest_mimic::{Arguments, Trial};

/// A file, the keys of its description, and part of its refusal; nothing if it is right.
type Case = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const OPENCL: &[Case] = &[
    ("gemm", "size=5x7x3; global=n,m", ""),
    ("gemm", "size=5x7x3; args=M,N,K,1.0,A,k,B,0,C; groups=cdiv(n,T),cdiv(m,T); local=T,T; tune=T=4,8", ""),
    ("gemm", "size=6; args=n,n,n,alpha,a,n,b,beta,c; global=n,n", ""),
    ("gemm", "as=einsum:ip,pj->ij; size=i=2,p=3,j=4; args=i,j,p,1,in0,p,in1,beta,out; global=j,i", ""),
    ("columns", "size=5x7x3; layout=col; global=m,n", ""),
    ("built_in", "size=8; args=a,b,c; global=SIDE,SIDE", ""),
    ("built_in", "size=5; args=a,b,c; global=n,n; defines=SIDE=n", ""),
    ("staged", "as=saxpy; size=96; args=local:4*32,alpha,x,y,out; global=n; local=32", ""),
    ("staged", "as=saxpy; size=96; global=n; local=32; local-bytes=128", ""),
    ("staged", "as=saxpy; args=local:1<<40,alpha,x,y,out; global=n", "bytes of local memory"),
    ("gemm", "args=m,n,k,a,b,c; global=n,m", "6 items, and the kernel has 9 parameters"),
    ("columns", "args=a,b,c,m,k; global=m,n", "`a` to parameter 1, which takes a number"),
    ("columns", "args=m,k,c,a,b; global=m,n", "is read-only"),
    ("gemm", "size=1x1x70000; global=n,m", "k = 70000 does not fit its parameter's type, u16"),
    ("gemm", "size=300; global=n/4,m/4; local=16,16", "75 on axis 0, which is no multiple"),
    ("gemm", "global=n,m; local=1024,1024", "has 1048576 work items"),
    ("gemm", "size=12; global=n,m; multiple-of=k=8", "k is 12"),
    ("built_in", "size=8; type=f32; global=n,n", "differs in type"),
    ("built_in", "global=n,n", "is not given n"),
    ("biased", "size=5x7x3; args=m,n,k,a,k,b,null,c; global=n,m", ""),
    ("biased", "size=5x7x3; args=m,n,k,a,depth,b,NULL,c; global=M,N; constraint=stride==k", ""),
    ("biased", "size=5x7x3; args=M,N,K,a,K,b,null,c; global=N,M", ""),
    ("biased", "size=5x7x3; args=m,n,k,a,k+0,b,null,c; groups=cdiv(M,4),N*stride/DEPTH; local=4", ""),
    ("biased", "args=m,n,k,a,null,b,null,c; global=n,m", "`null` to parameter 5, which takes a number"),
    ("biased", "args=m,n,k,a,k,b,null,c; global=n,sum", "`sum` is unknown"),
    ("biased", "args=m,n,k,a,stride,b,null,c; global=n,m", "`stride` is unknown"),
    ("biased", "args=m,n,k,a,k,b,null,c; global=n,bias", "`bias` is unknown"),
    ("gem", "global=n,m", "--kernel takes"),
];

#[rustfmt::skip]
const WGSL: &[Case] = &[
    ("matmul", "size=5x9x3; groups=cdiv(n,8),cdiv(m,4)", ""),
    ("matmul", "size=5x9x3; args=m,k,n,a,b,c; global=(n+7)/8*8,roundup(m,T); tune=T=4", ""),
    ("matmul", "size=8; args=a,b,c,n,n,n,0; global=n,n; local=8,4", ""),
    ("headers", "size=5x9x3; args=a,b,c; global=n,m", ""),
    ("headers", "size=5x9x3; args=m,k,a,k,n,b,c; global=n,m", ""),
    ("matmul", "size=5x9x3; groups=cdiv(dims.N,8),cdiv(dims.M,4)", ""),
    ("matmul", "args=m,k,n,a,null,c; global=n,m", "WGSL has no null pointers"),
    ("matmul", "global=n,m; local=16,16", "declares workgroups of 8x4x1"),
    ("matmul", "args=n,a,b,c; global=n,n", "dims.K: u32"),
];

fn main() -> ExitCode {
    let mut trials = trials_of::<OpenCl>(OPENCL);
    if let Some(info) = OpenCl::discover().into_iter().flatten().next() {
        trials.push(Trial::test(format!("{}::binds_files", info.id()), || {
            Ok(binds_files(&Runtime::<OpenCl>::open(info)?)?)
        }));
    }
    trials.extend(trials_of::<crosskern_wgpu::Wgpu>(WGSL));
    trials.extend(complex::trials());
    trials.extend(defines::trials());
    trials.extend(cuda_files::trials());
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trials_of<B: Backend>(cases: &'static [Case]) -> Vec<Trial> {
    let devices = match B::discover() {
        Ok(devices) => devices,
        Err(error) => return vec![require::absent(B::NAME, error)],
    };
    let trial = |info: crosskern_core::DeviceInfo| {
        Trial::test(format!("{}::binds_or_explains", info.id()), move || {
            let device = Runtime::<B>::open(info)?;
            for &(name, keys, refusal) in cases {
                match run(&device, &describe(B::NAME, name, keys)) {
                    Ok(()) => assert_eq!(refusal, "", "{name}: {keys}"),
                    Err(error) => assert!(
                        error.is_input()
                            && !refusal.is_empty()
                            && error.to_string().contains(refusal),
                        "{name}: {keys}: {error}"
                    ),
                }
            }
            Ok(())
        })
    };
    devices.into_iter().take(1).map(trial).collect()
}

fn describe(backend: &str, name: &str, keys: &str) -> Description {
    let operation = if keys.starts_with("as=") {
        ""
    } else {
        "as=matmul; "
    };
    match backend {
        "opencl" => description_of("kernels.cl", &format!("kernel={name}; {operation}{keys}")),
        _ => description_of(&format!("{name}.wgsl"), &format!("{operation}{keys}")),
    }
}

/// A file of this folder with `keys` such as `as=matmul; global=n,m`, read as TOML.
fn description_of(file: &str, keys: &str) -> Description {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/binding");
    let lines = keys
        .split("; ")
        .map(|key| key.replacen('=', " = '", 1) + "'\n");
    let lines: String = lines.collect();
    let toml = tempfile::NamedTempFile::new().unwrap();
    let text = format!("file = '{}'\n{lines}", folder.join(file).display());
    std::fs::write(&toml, text).unwrap();
    Description::read(&toml).unwrap()
}

/// Verifies the kernel at the sizes asked for and at other allowed ones.
fn run(device: &dyn Executor, description: &Description) -> Result<(), CheckError> {
    let subject = Subject::new(device, description, &Tuning::default())?;
    subject.grid(subject.sizes())?;
    let all: [Sizes; 2] = [subject.sizes().clone(), subject.sizes_from(2)];
    assert_eq!(
        subject.has_fixed_sizes(),
        description.global.as_deref() == Some("SIDE,SIDE")
    );
    for sizes in &all {
        let mut verifier = Verifier::new(device, &subject.problem(sizes)?, 1)?;
        let mut call = subject.bind(device, sizes, verifier.operands())?;
        let verdict = verifier.verify(&mut call.enqueue);
        assert!(verdict.is_ok(), "{description:?}: {verdict:?}");
    }
    subject.launch_bare(device, subject.sizes(), true)
}

fn binds_files(device: &dyn Executor) -> Result<(), CheckError> {
    let (folder, values) = (tempfile::tempdir().unwrap(), [2.0_f32, 4.0]);
    let path = folder.path().join("x.npy");
    let header = npy::of_floats(4, &[2]).unwrap();
    std::fs::write(&path, [&header, bytemuck::bytes_of(&values)].concat()).unwrap();
    let keys = "as=npy; args=local:8,0.5,in0,in0,in1:out0; global=n; flops=2*n";
    let mut description = describe("opencl", "staged", keys);
    (description.inputs, description.expected) = (vec![path.clone(); 2], vec![path]);
    let subject = Subject::new(device, &description, &Tuning::default())?;
    let slots: Vec<_> = (subject.slots().iter())
        .map(|it| (it.input, it.expected))
        .collect();
    assert_eq!(slots, [(Some(0), None), (Some(1), Some(0))]);
    assert_eq!(subject.counts(), (Some(4.0), None));

    let upload = || Array::upload(device, &values, &[2]);
    let views = [upload()?, upload()?].map(|it| (it.buffer().clone(), it.window()));
    (subject.bind_buffers(device, &views)?.enqueue)()?;
    let mut result = [0.0_f32; 2];
    device.download(&views[1].0, 0, bytemuck::cast_slice_mut(&mut result))?;
    assert_eq!(result, [3.0, 6.0]);
    subject.launch_bare(device, subject.sizes(), true)
}
