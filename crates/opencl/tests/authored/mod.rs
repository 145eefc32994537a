//! Kernels as their authors have them.

use std::fs;

use crosskern_core::NumberType::{F32, U32};
use crosskern_core::{Arg, Grid, Language, ParameterKind, Source};
use tempfile::TempDir;

use crate::contract::{Fixture, assert_refused, whole};

/// A file with a byte-order mark and CRLF, beside `types.h` in a folder whose name has a space.
fn authored(code: &str, header: &str) -> (Source, TempDir) {
    let folder = TempDir::with_prefix("my kernels").unwrap();
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    fs::write(folder.path().join("types.h"), as_on_windows(header)).unwrap();
    let source = Source::new(Language::OpenClC, as_on_windows(code), "run").with_label("mine.cl");
    (
        source.define("N", 4).with_include_dir(&folder).authored(),
        folder,
    )
}

pub fn a_file_runs_as_its_author_has_it(f: &Fixture) {
    let header = "#pragma once
        #include \"types.h\"
        typedef float real;
        typedef unsigned int count;
        typedef __global real *reals;
        real twice(real x) { return 2 * x; }";
    let code = "#include \"types.h\"
        #include <types.h> /* once
        #include \"types.h\" */
        __kernel void other(__global int *x) {}
        __kernel __attribute__((reqd_work_group_size(N, 1, 1)))
        void run(__local real *p, reals y, __constant float4 *x, __local real *q, const real a,
                 count n, __global const real *z) {
            int i = get_local_id(0);
            p[i] = y[i];
            q[i] = a * x[0].w + z[0];
            barrier(CLK_LOCAL_MEM_FENCE);
            y[i] = twice(p[n - 1 - i]) + q[0];
        }";
    let (source, _folder) = authored(code, header);
    let mut entries = f.device.entries(&source).unwrap();
    entries.sort();
    assert_eq!(entries, ["other", "run"]);
    let only_helpers = Source::new(Language::OpenClC, "int one(void) { return 1; }", "");
    assert_eq!(f.device.entries(&only_helpers), Ok(Vec::new()));

    let kernel = f.device.compile(&source).unwrap();
    let signature = kernel.signature().unwrap();
    let buffer = |read_only| ParameterKind::Buffer {
        element: Some(F32),
        read_only,
    };
    let expected = [
        ("p", ParameterKind::Local),
        ("y", buffer(false)),
        ("x", buffer(true)),
        ("q", ParameterKind::Local),
        ("a", ParameterKind::number(F32)),
        ("n", ParameterKind::number(U32)),
        ("z", buffer(true)),
    ];
    let found = signature.parameters.iter();
    let found = found.map(|p| (p.name.as_deref().unwrap(), p.kind));
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!(signature.workgroup, Some([4, 1, 1]));

    let [y, x] = [(); 2].map(|()| f.upload(&[1.0, 2.0, 3.0, 4.0]));
    let (a, n, local) = (10_f32.to_ne_bytes(), 4_u32.to_ne_bytes(), Arg::Local(16));
    let (a, n) = (Arg::Value(&a), Arg::Value(&n));
    let args = [local, whole(&y), whole(&x), local, a, n, whole(&x)];
    f.launch(&kernel, Grid::linear(1, 4), &args).unwrap();
    assert_eq!(f.download(&y), [49.0, 47.0, 45.0, 43.0]);
}

pub fn a_later_standard_is_found(f: &Fixture) {
    let code = "__kernel void run(__global float *y) { y[get_global_linear_id()] = 7; }";
    let (source, _folder) = authored(code, "");
    let (y, kernel) = (f.upload(&[0.0]), f.device.compile(&source).unwrap());
    f.launch(&kernel, Grid::linear(1, 1), &[whole(&y)]).unwrap();
    assert_eq!(f.download(&y), [7.0]);
}

pub fn messages_name_the_file_and_line(f: &Fixture) {
    let code = "#include \"types.h\"
        #if 0
        #include \"types.h\"
        #endif
        __kernel void run(__global float *y) { y[0] = absent; }";
    let (source, _folder) = authored(code, "\nfloat helper(void) { return missing; }");
    let refused = f.device.compile(&source);
    assert_refused(refused.clone(), "mine.cl:5:");
    assert_refused(refused, "types.h:2:");
}
