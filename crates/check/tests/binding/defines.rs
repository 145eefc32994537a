//! Each `-D` replaces the source's own definition, whichever compiler gets the text.

use std::fs;

use crosskern_check::cuda::Instance;
use crosskern_check::{Check, CheckError, Description};
use crosskern_core::{Backend, Executor, Runtime};
use crosskern_cuda::Compiler;
use crosskern_opencl::OpenCl;
use crosskern_ops::{Planner, Settings};
use crosskern_wgpu::Wgpu;
use libtest_mimic::Trial;
use tempfile::TempDir;

use crate::require;

/// Each name is 0 here, and is given a bit of its own.
const HEADERS: [(&str, &str); 4] = [
    (
        "with space/outer.h",
        "#ifndef OUTER_H\n#define OUTER_H\n#include \"deep/inner.h\"\n#define JOINED \\\n  0\n\
         #undef AGAIN\n#define AGAIN 0 /* it\n ends */\n#define CALL(x) 0\n#endif\n",
    ),
    (
        "with space/deep/inner.h",
        "#pragma once\n#include \"plain.h\"\n# define DEEP 0\n#define EMPTY\n\
         enum { FIRST, LISTED = 0, LAST };\nCONSTANT const int OTHER = 0, FIXED = (0 +\n 0);\n",
    ),
    (
        "with space/deep/plain.h",
        "#ifndef DEFAULT\n#define DEFAULT 0\n#endif\n#define PLAIN 0\n",
    ),
    (
        "named.h",
        "#define NAMED 0\n#ifndef EITHER\nCONSTANT const int EITHER = 0;\n#endif\n",
    ),
];
const START: &str = "#include <outer.h>\n#include \"outer.h\"\n#define NAME \"named.h\"\n#include NAME\n\
    #define SUM (JOINED + AGAIN + CALL(2) + DEEP + EMPTY + LISTED + FIXED + DEFAULT + NAMED + EITHER)\n";
const DEFINES: [&str; 10] = [
    "JOINED=1",
    "AGAIN=2",
    "CALL(x)=2*x",
    "DEEP=8",
    "EMPTY=16",
    "LISTED=32",
    "FIXED=64",
    "DEFAULT=128",
    "NAMED=256",
    "EITHER=512",
];

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::from_iter(
        on::<OpenCl>(in_opencl)
            .into_iter()
            .chain(on::<Wgpu>(in_wgsl)),
    );
    for (name, ending) in [("nvrtc", ""), ("nvcc", "int main() {}")] {
        let (_folder, probe) = saxpy("k.cu", &format!("__global__ void k() {{}}\n{ending}"), &[]);
        let compiled = Compiler::new(90).and_then(|it| it.compile(&probe.source("k").unwrap()));
        trials.push(match compiled {
            Err(error) => require::absent(name, error),
            Ok(_) => Trial::test(format!("{name}::defines_take_effect"), move || {
                in_cuda(ending);
                Ok(())
            }),
        });
    }
    trials
}

fn on<B: Backend>(test: fn(&dyn Executor)) -> Option<Trial> {
    let info = B::discover().ok()?.into_iter().next()?;
    Some(Trial::test(
        format!("{}::defines_take_effect", info.id()),
        move || {
            test(&Runtime::<B>::open(info)?);
            Ok(())
        },
    ))
}

fn saxpy(file: &str, code: &str, defines: &[&str]) -> (TempDir, Description) {
    let folder = TempDir::new().unwrap();
    for (name, code) in HEADERS.into_iter().chain([(file, code)]) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, code).unwrap();
    }
    let mut it = Description::new(folder.path().join(file));
    [it.operation, it.args, it.global, it.size] =
        ["saxpy", "x,y", "n", "64"].map(|it| Some(it.into()));
    it.defines = defines.iter().map(ToString::to_string).collect();
    if !file.ends_with("wgsl") {
        it.include_dirs = vec![folder.path().join("with space")];
    }
    it.validate().unwrap();
    (folder, it)
}

/// The kernel must be right, if it compiles.
fn run(device: &dyn Executor, description: &Description) -> Result<(), CheckError> {
    let check = Check {
        verify_only: true,
        one_size: true,
        ..Check::default()
    };
    let planner = Planner::new(device.info(), Settings::default())?;
    // SAFETY: these kernels end, and stay within their arrays.
    let findings = unsafe { check.run(device, &planner, description, &mut |_| ()) }?;
    assert!(findings.is_right(), "{findings}");
    Ok(())
}

fn in_opencl(device: &dyn Executor) {
    let code = format!(
        "#define CONSTANT __constant\n{START}\
         kernel void k(global const float *x, global float *y) {{\n\
         y[get_global_id(0)] += (SUM - 1022 + PLAIN) * x[get_global_id(0)];\n}}"
    );
    let (folder, it) = saxpy("k.cl", &code, &DEFINES);
    run(device, &it).unwrap();
    // The driver's cache must not hide a change to a header.
    fs::write(folder.path().join(HEADERS[2].0), "\n#error changed").unwrap();
    let message = run(device, &it).unwrap_err().to_string();
    assert!(
        message.contains("plain.h:2:") && message.contains("changed"),
        "{message}"
    );
}

fn in_cuda(ending: &str) {
    let code = format!(
        "#define CONSTANT static\n{START}\
         template <int WIDTH, int GIVEN = 1> __global__ void k(const float *x, float *y) {{\n\
         const int INSIDE = 0;\n\
         static_assert(SUM + PLAIN == 1023 && WIDTH == 5 && INSIDE == 6 && __LINE__ == 9);\n}}\n\
         __device__ void other() {{ const int WIDTH = 2; static_assert(WIDTH == 2); }}\n{ending}"
    );
    let defines = [&DEFINES[..], &["WIDTH=5", "INSIDE=6"]].concat();
    let (_folder, it) = saxpy("k.cu", &code, &defines);
    let instance = Instance::of(&it.source("k").unwrap()).unwrap();
    let compiled = Compiler::new(90).unwrap().compile(&instance.source);
    assert_eq!(compiled.unwrap().parameters().len(), 2);
}

fn in_wgsl(device: &dyn Executor) {
    let code = "
        const TYPED = 0u; /* const /* nested */ NEW = 0; */
        const REAL = 0.5;
        const IS_ON = false;
        override LATE: u32 = 0;
        @group(0) @binding(0) var<storage, read> x: array<T>;
        @group(0) @binding(1) var<storage, read_write> y: array<T>;
        @compute @workgroup_size(NEW)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            let typed = TYPED;
            let real = REAL;
            if IS_ON { y[id.x] += (f32(typed + LATE) - real) * x[id.x]; }
        }";
    let defines = ["TYPED=2", "REAL=5", "IS_ON", "LATE=4", "NEW=2", "T=f32"];
    run(device, &saxpy("k.wgsl", code, &defines).1).unwrap();
}
