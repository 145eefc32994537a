//! .cu files as their authors have them, compiled without a device.

use std::fs;
use std::path::{Path, PathBuf};

use crosskern_check::cuda::{self, Instance};
use crosskern_core::{Language, ParameterKind, Source};
use crosskern_cuda::Compiler;
use libtest_mimic::Trial;
use toml::de::DeTable;

use crate::require;

type Case = (&'static str, fn(&Compiler));

const WITH_NVRTC: [Case; 5] = [
    ("types_are_exact", types_are_exact),
    ("kernels_are_listed_and_found", kernels_are_listed_and_found),
    ("defines_fill_templates", defines_fill_templates),
    ("files_beside_are_included", files_beside_are_included),
    ("mistakes_have_their_line", mistakes_have_their_line),
];
const WITH_NVCC: [Case; 6] = [
    ("a_folder_only_finds_headers", a_folder_only_finds_headers),
    ("toolkit_headers_are_found", toolkit_headers_are_found),
    (
        "complex_types_tell_their_parts",
        complex_types_tell_their_parts,
    ),
    ("whole_programs_compile", whole_programs_compile),
    ("a_programs_mistake_is_shown", a_programs_mistake_is_shown),
    ("the_gallery_compiles", the_gallery_compiles),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    let mut add = |what, capability, cases: &[Case], probe| {
        let compiler = Compiler::new(capability);
        match compiler.and_then(|compiler| compiler.compile(&file(probe, "k"))) {
            Err(error) => trials.push(require::absent(what, error)),
            Ok(_) => trials.extend(cases.iter().map(|&(name, case)| {
                Trial::test(format!("{what}::{name}"), move || {
                    case(&Compiler::new(capability)?);
                    Ok(())
                })
            })),
        }
    };
    let (kernel, program) = (
        "__global__ void k() {}",
        "__global__ void k() {} int main() {}",
    );
    add("nvrtc12", 61, &WITH_NVRTC[..1], kernel);
    add("nvrtc", 90, &WITH_NVRTC, kernel);
    add("nvcc", 90, &WITH_NVCC, program);
    trials
}

fn file(code: &str, entry: &str) -> Source {
    let source = Source::new(Language::CudaC, code, entry).with_label("mine.cu");
    source
        .with_include_dir(env!("CARGO_MANIFEST_DIR"))
        .authored()
}

/// Compiles `source`, and writes its parameters as `name: type`.
#[track_caller]
fn signature(compiler: &Compiler, source: &Source) -> String {
    try_signature(compiler, source).unwrap_or_else(|error| panic!("{error}"))
}

fn try_signature(compiler: &Compiler, source: &Source) -> Result<String, String> {
    let instance = Instance::of(source)?;
    let image = compiler
        .compile(&instance.source)
        .map_err(|it| it.to_string())?;
    let has = |part: &[u8]| image.code().windows(part.len()).any(|own| own == part);
    assert!(image.code().starts_with(b"\x7fELF") && has(b".debug_line"));
    let mut parameters = image.parameters().to_vec();
    instance.name_parameters(&mut parameters);
    let parameters = parameters.iter().map(|parameter| {
        let kind = match parameter.kind {
            ParameterKind::Buffer { element, read_only } => {
                let element = element.map_or("?".into(), |element| element.to_string());
                format!("{}{element}", if read_only { "&" } else { "*" })
            }
            ParameterKind::Value { number, bytes } => {
                number.map_or(format!("{} bytes", bytes.unwrap()), |own| own.to_string())
            }
            other => panic!("{other:?}"),
        };
        format!("{}: {kind}", parameter.name.as_deref().unwrap_or("_"))
    });
    Ok(parameters.collect::<Vec<_>>().join(", "))
}

#[track_caller]
fn assert_refused(compiler: &Compiler, source: &Source, part: &str) {
    let error = try_signature(compiler, source).unwrap_err();
    assert!(error.contains(part), "{error}");
    assert!(
        !error.contains("crosskern_") && !error.contains("JIT"),
        "{error}"
    );
}

fn types_are_exact(compiler: &Compiler) {
    let code = r#"
        #include <stdio.h>
        #include <cuda.h>
        #include <cuda_runtime.h>
        #include "device_launch_parameters.h"
        struct Pair { float x; int y; };
        extern "C" __global__ void values(int m, unsigned n, const size_t k, long l, float alpha,
            double beta, std::uint8_t u, int64_t, unsigned int, float2 v, Pair p) { printf("!"); }
        __global__ void buffers(const float *__restrict__ a, float4 *const b, double c[],
            const int (*d)[4], volatile uint *e, void *f, const Pair *g, double4 *__restrict__) {}
    "#;
    assert_eq!(
        signature(compiler, &file(code, "values")),
        "m: i32, n: u32, k: u64, l: i64, alpha: f32, beta: f64, u: u8, _: i64, _: u32, \
         v: 8 bytes, p: 8 bytes"
    );
    assert_eq!(
        signature(compiler, &file(code, "buffers")),
        "a: &f32, b: *f32, c: *f64, d: &i32, e: *u32, f: *?, g: &?, _: *f64"
    );
}

fn kernels_are_listed_and_found(compiler: &Compiler) {
    let code = r#"
        // __global__ void commented() {}
        #if 0
        __global__ void dead() {}
        #endif
        #define BOUNDS(n) __launch_bounds__(n)
        __global__ void first(int);
        extern "C" { __global__ void BOUNDS(64) second(void) { printf("} __global__ void no()"); } }
        namespace a::b { template <class T, int N = (2 > 1)> __global__ void third(T *out) {} }
        namespace { static __global__ __launch_bounds__(32) void fourth(short s) {} }
        __global__ void first(int n) {}
    "#;
    let entries = cuda::entries(&file(code, ""));
    assert_eq!(entries, ["first", "second", "a::b::third", "fourth"]);
    for (entry, parameters) in [
        ("first", "n: i32"),
        ("second", ""),
        ("a::b::third<double, 3>", "out: *f64"),
        ("third<float>", "out: *f32"),
        ("fourth", "s: i16"),
    ] {
        assert_eq!(signature(compiler, &file(code, entry)), parameters);
    }
    assert_refused(compiler, &file(code, "fifth"), "mine.cu has first, second");
    assert_refused(compiler, &file(code, "third"), "`T` has no value");
}

fn defines_fill_templates(compiler: &Compiler) {
    let code = "
        template <int N> struct Bytes { char all[N]; };
        template <const int BM, int BK = BM * 2, int BN = 1>
        __global__ void mm(Bytes<TILE> t, Bytes<DEPTH> d, Bytes<BM + BK + BN> b) {
            static_assert(__LINE__ == 5);
        }";
    for (entry, bytes) in [("mm", 35), ("mm<BM, TILE>", 14), ("mm<2>", 7)] {
        let source = file(code, entry).define("TILE", 3).define("DEPTH", 6);
        assert_eq!(
            signature(compiler, &source.define("BM", 10).define("BN", 5)),
            format!("t: 3 bytes, d: 6 bytes, b: {bytes} bytes")
        );
    }
}

fn files_beside_are_included(compiler: &Compiler) {
    let folder = tempfile::Builder::new()
        .prefix("with space")
        .tempdir()
        .unwrap();
    let header = "\u{feff}#pragma once\r\n#include \"k.cuh\"\r\n__global__ void k(real *x) {}\r\n";
    fs::write(folder.path().join("k.cuh"), header).unwrap();
    fs::write(folder.path().join("tile.h"), "#define TILE 16\n").unwrap();
    let fixed =
        file("#include <tile.h>\n__global__ void k() {}", "k").with_include_dir(folder.path());
    assert_refused(compiler, &fixed.define("TILE", 32), "inside `#ifndef TILE`");
    let code = "\u{feff}#define real \\\r\n double\r\n#include \"k.cuh\"\r\n";
    for ending in ["", "int main() {}"] {
        let source = file(&format!("{code}{ending}"), "k").with_include_dir(folder.path());
        assert_eq!(cuda::entries(&source), ["k"]);
        match try_signature(compiler, &source) {
            Ok(parameters) => assert_eq!(parameters, "x: *f64"),
            Err(error) => assert!(
                !ending.is_empty() && error.contains("CROSSKERN_NVCC"),
                "{error}"
            ),
        }
    }
}

fn mistakes_have_their_line(compiler: &Compiler) {
    let typo = file("#include <math.h>\n__global__ void k() {\n oops;\n}", "k");
    assert_refused(compiler, &typo.define("UNUSED", 1), "mine.cu(3): error");
    let code = "template <int N> __global__ void k() {\n static_assert(N > 1);\n}";
    assert_refused(compiler, &file(code, "k<1>"), "mine.cu(2): error");
    let assembly = file("__global__ void k() { asm(\"nonsense;\"); }", "k");
    assert_refused(compiler, &assembly, "nonsense");
}

fn toolkit_headers_are_found(compiler: &Compiler) {
    let code = "
        #include <cstdint>
        #include <cuda_runtime.h>
        #include <cuda_fp16.h>
        #include <cuda_bf16.h>
        #include <mma.h>
        #include <cooperative_groups.h>
        #ifndef __CUDACC_RTC__
        #error These headers need no nvcc.
        #endif
        __global__ void k(const half *a, half2 *b, __nv_bfloat16 *c, half h) {
            nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sum;
            nvcuda::wmma::fill_fragment(sum, 0.0f);
            cooperative_groups::this_thread_block().sync();
        }";
    let parameters = signature(compiler, &file(code, "k"));
    assert_eq!(parameters, "a: &f16, b: *f16, c: *bf16, h: f16");
}

fn complex_types_tell_their_parts(compiler: &Compiler) {
    let code = "
        #include <cuComplex.h>
        #ifndef __CUDACC_RTC__
        #error This header needs no nvcc.
        #endif
        struct Pair { float re, im; };
        struct Class { double parts[2]; __device__ double imag() const { return parts[1]; } };
        struct Unknown;
        __global__ void k(cuComplex alpha, const cuFloatComplex *a, cuDoubleComplex *b, Pair p, Pair *q,
            Class beta, const Class *c, Unknown *u) {}";
    assert_eq!(
        signature(compiler, &file(code, "k")),
        "alpha: 8 bytes, a: &f32, b: *f64, p: 8 bytes, q: *?, beta: 16 bytes, c: &f64, u: *?"
    );
    // The libraries' classes are found as that one is, and their headers take seconds.
    if require::is_full() {
        let code = "
            #include <cuda/std/complex>
            #include <thrust/complex.h>
            __global__ void k(thrust::complex<float> alpha, const thrust::complex<double> *x,
                cuda::std::complex<double> beta, cuda::std::complex<float> *y) {}";
        assert_eq!(
            signature(compiler, &file(code, "k")),
            "alpha: 8 bytes, x: &f64, beta: 16 bytes, y: *f32"
        );
    }
}

const PROGRAM: &str = r#"#include <stdio.h>
#include <iostream>
#include <cuda_fp16.h>
static __global__ void hidden(const half *__restrict__ x, size_t n) { MISTAKE; }
namespace own { template <class T, int N> __global__ void unused(T *y) { *y = N; } }
extern "C" __global__ void plain() {}
int main() {
    hidden<<<1, 1>>>(nullptr, 0);
    std::cout << cudaDeviceSynchronize();
}"#;

fn a_folder_only_finds_headers(compiler: &Compiler) {
    let source = |code: &str| Source::new(Language::CudaC, code, "k").with_include_dir(".");
    let kernel = "#include <cuda_fp16.h>\n__global__ void k(__half *x) {}";
    compiler.compile(&source(kernel)).unwrap();
    let program = source("__global__ void k() {} int main() {}");
    assert!(compiler.compile(&program).is_err());
    compiler.compile(&program.authored()).unwrap();
}

fn whole_programs_compile(compiler: &Compiler) {
    for (entry, parameters) in [
        ("hidden", "x: &f16, n: u64"),
        ("unused<float, N>", "y: *f32"),
        ("plain", ""),
    ] {
        let source = file(PROGRAM, entry).define("MISTAKE", "").define("N", 4);
        assert_eq!(signature(compiler, &source), parameters);
    }
}

fn a_programs_mistake_is_shown(compiler: &Compiler) {
    let source = |entry, mistake| file(PROGRAM, entry).define("MISTAKE", mistake);
    assert_refused(compiler, &source("plain", "oops"), "mine.cu(4): error");
    assert_refused(
        compiler,
        &source("absent", ""),
        "no kernel is called `absent`",
    );
}

fn cu_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|own| own.unwrap().path());
    let files = paths.flat_map(|path| {
        if path.is_dir() {
            cu_files(&path)
        } else {
            vec![path]
        }
    });
    files
        .filter(|path| path.extension().is_some_and(|own| own == "cu"))
        .collect()
}

/// Each file is compiled as the description beside it says, with the first value of each search.
fn the_gallery_compiles(compiler: &Compiler) {
    let mut paths = cu_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../gallery"));
    paths.retain(|path| !path.to_string_lossy().contains("does_not_compile"));
    assert!(!paths.is_empty());
    for path in paths {
        let code = fs::read_to_string(&path).unwrap();
        let text = fs::read_to_string(path.with_extension("toml")).unwrap_or_default();
        let description = DeTable::parse(&text).unwrap().into_inner();
        let get = |key: &str| description.get(key).map(|value| value.get_ref());
        let source = |entry: &str| {
            let source = Source::new(Language::CudaC, &code, entry);
            let mut source = source.with_label(path.to_string_lossy());
            let tables = ["defines", "tune"]
                .into_iter()
                .filter_map(|key| get(key)?.as_table());
            for (name, value) in tables.flatten() {
                let first = value
                    .get_ref()
                    .as_array()
                    .map_or(value, |values| &values[0]);
                source = source.define(&**name.get_ref(), text[first.span()].trim_matches('"'));
            }
            source.with_include_dir(path.parent().unwrap()).authored()
        };
        let entries = cuda::entries(&source(""));
        let entry = get("kernel").and_then(|name| name.as_str());
        let parameters = signature(compiler, &source(entry.unwrap_or(&entries[0])));
        assert!(!parameters.contains("_: "), "{path:?} takes {parameters}");
    }
}
