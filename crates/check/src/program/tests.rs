use std::fs;

use tempfile::TempDir;

use crate::expression::resolve;
use crate::recipe::Recipe;
use crate::{Description, Tuning};

/// A saxpy whose kernel is the first of `files`, with these entries of `-D`.
fn saxpy(files: &[(&str, &str)], defines: &[&str]) -> (TempDir, Description) {
    let folder = TempDir::new().unwrap();
    for (name, code) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, code).unwrap();
    }
    let mut it = Description::new(folder.path().join(files[0].0));
    [it.operation, it.args, it.global] = ["saxpy", "n,x,y", "n"].map(|it| Some(it.into()));
    it.defines = defines.iter().map(ToString::to_string).collect();
    (folder, it)
}

#[test]
fn a_launch_sees_the_value_that_the_compiler_sees() {
    let default = "#ifndef W\n#define W 64\n#endif";
    let choice = "#if defined(FAST) && FAST > 1\n#define W 8\n#elif 0\n#define W 2\n#else\n#define W 4\n#endif";
    #[rustfmt::skip]
    let cases: [(&str, &str, &[&str], Option<i64>); 13] = [
        ("#include \"h.h\"", "#define W \\\n (8 * /* 9 */ 8) // wide", &[], Some(64)),
        ("#define W 32\n#include <h.h>", default, &[], Some(32)),
        ("#include \"h.h\"\n#undef W\n#define W 16", default, &[], Some(16)),
        ("#include \"h.h\"\nkernel void k() {}\n#undef W\n#define W 16", default, &[], None),
        ("#include \"h.h\"", choice, &[], Some(4)),
        ("#include \"h.h\"", choice, &["FAST=2"], Some(8)),
        ("#include \"h.h\"", "#ifdef __NV__\n#define W 8\n#else\n#define W 4\n#endif", &[], None),
        ("#define H \"h.h\"\n#include H", default, &[], Some(64)),
        ("#include \"h.h\"", "namespace a {\n  static constexpr int V = 2, W = V << 2;\n}", &[], Some(8)),
        ("#include \"h.h\"", "enum { V = 3,\n W = V * 2 };", &[], Some(6)),
        ("#include \"h.h\"", "void f() {\nconst int W = 3;\n}", &[], None),
        ("#include \"h.h\"\n#define W UP(V, 8)", "#define V 9\n#define UP(a, b) (((a)+(b)-1)/(b)*(b))", &[], Some(16)),
        ("#include \"h.h\"", "#define V 5\n#define W 64", &["W=V"], Some(5)),
    ];
    for (code, header, defines, expected) in cases {
        let (_folder, it) = saxpy(&[("k.cl", code), ("h.h", header)], defines);
        let names = Recipe::new(&it, &Tuning::default()).unwrap().names;
        let found = resolve("W", &names).and_then(|name| names.get(name));
        assert_eq!(found, expected, "{code}\nwith\n{header}");
    }
}

#[test]
fn a_launch_may_call_a_function_like_macro() {
    let code = "#define GROUPS(n) (((n) + 63) / 64)\n#define LOOP(n) LOOP(LOOP(n) + n)";
    let (_folder, mut it) = saxpy(&[("k.cl", code)], &[]);
    (it.global, it.size) = (Some("GROUPS(n)".into()), Some("130".into()));
    let recipe = Recipe::new(&it, &Tuning::default()).unwrap();
    assert_eq!(recipe.geometry.extent[0].exact(&recipe.names), Ok(3));
    it.global = Some("LOOP(n)".into());
    assert!(
        it.validate()
            .unwrap_err()
            .to_string()
            .contains("`LOOP` is none of")
    );
}

#[test]
fn a_define_that_cannot_take_effect_is_refused() {
    let template =
        "template <int T> __device__ int f() { return T; }\n__global__ void k() { f<2>(); }";
    #[rustfmt::skip]
    let cases = [
        ("k.cl", "/* T */ int TT;", "T=1", "check its spelling"),
        ("k.cl", "int x, y;", "X=1", "check its spelling"),
        ("k.cl", "#ifndef T\n#define T 8\n#endif", "T=1", "check its spelling"),
        ("k.cl", "#if 0\n#if A\n#else\n#endif\nint a = T;\n#endif", "T=1", "check its spelling"),
        ("k.cl", "constant int T = 8;", "T=1", "check its spelling"),
        ("k.cu", "#include <cuda_runtime.h>", "T=1", "check its spelling"),
        ("k.cu", template, "T=1", "a template's parameter"),
        ("k.wgsl", "fn f() -> u32 { let T = 8u; return T; }", "T=1", "no constant"),
        ("k.wgsl", "override T: u32;", "U=1", "check its spelling"),
        ("k.wgsl", "fn f() { T(1); }", "T(a)=a", "WGSL has no macros"),
        ("k.cl", "int a = T;", "T=1\n#undef T", "one line"),
        ("k.cl", "int a = T(1);", "T(a=1", "-D takes"),
    ];
    for (file, code, define, refusal) in cases {
        let (_folder, it) = saxpy(&[(file, code)], &[define]);
        let message = it.validate().unwrap_err().to_string();
        assert!(message.contains(refusal), "{code}: {message}");
    }
    for (code, define, warnings) in [
        ("#ifdef T\n#endif", "T", 0),
        ("#if 0\n#elif T\n#endif", "T", 0),
        ("#if 0\n#else\nint a = T;\n#endif", "T", 0),
        ("#if 0\n#if A\n#endif\n#endif\nint a = T;", "T", 0),
        ("#include <assert.h>", "NDEBUG", 0),
        ("#include \"elsewhere.h\"", "T", 1),
        ("#define OF(x) T_##x\nint a = OF(A);", "T_A", 1),
    ] {
        let (_folder, it) = saxpy(&[("k.cu", code)], &[define]);
        assert_eq!(it.warnings().unwrap().len(), warnings, "{code}");
    }
}

#[test]
fn the_files_of_a_kernel_are_its_headers_at_any_depth() {
    let code = "#if 0\n#include \"dead.h\"\n#endif\n#include <lib.h>\n#include NAMED\n// #include \"no.h\"";
    let (folder, mut it) = saxpy(
        &[
            ("k.cl", code),
            ("dead.h", ""),
            ("no.h", ""),
            ("named.h", ""),
            ("inc/lib.h", "# /* so */ include \\\n \"deep/a.h\""),
            (
                "inc/deep/a.h",
                "#include \"b.h\"\n#define NAMED \"named.h\"",
            ),
            ("inc/deep/b.h", "#include \"a.h\""),
        ],
        &[],
    );
    it.include_dirs = vec![folder.path().join("inc")];
    let expected = [
        "k.cl",
        "dead.h",
        "inc/lib.h",
        "inc/deep/a.h",
        "inc/deep/b.h",
        "named.h",
    ];
    assert_eq!(it.files(), expected.map(|it| folder.path().join(it)));
}

#[test]
fn macros_and_includes_that_double_are_refused_before_a_compiler_runs() {
    let doubling = |pattern: &str| -> String {
        let line = |at: u32| {
            pattern
                .replace("NEW", &format!("M{}", at + 1))
                .replace("OLD", &format!("M{at}"))
        };
        (0..40).map(line).collect()
    };
    for (pattern, usage) in [
        ("#define NEW OLD + OLD\n", "M40"),
        ("#define NEW(x) OLD(x) OLD(x)\n", "M40(1)"),
    ] {
        let (_folder, it) = saxpy(&[("k.cu", &doubling(pattern))], &[]);
        assert_eq!(it.validate(), Ok(()));
        fs::write(&it.file, doubling(pattern) + usage).unwrap();
        let message = it.validate().unwrap_err().to_string();
        assert!(
            message.contains("M40") && message.contains("1024 MiB"),
            "{message}"
        );
    }
    let (folder, it) = saxpy(&[("k.cu", "#include \"0.h\"")], &[]);
    for at in 0..40 {
        let code = format!("#include \"{}.h\"\n", at + 1).repeat(2) + &"#\n".repeat(100);
        fs::write(folder.path().join(format!("{at}.h")), code).unwrap();
    }
    assert!(
        it.validate()
            .unwrap_err()
            .to_string()
            .contains("include guards")
    );
}
