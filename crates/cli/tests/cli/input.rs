//! Bad input ends the command before it measures, with the cause and the valid choices.

use std::fs;

use libtest_mimic::Trial;

use crate::sandbox::{SAXPY, Sandbox, mentions};
use crate::{check, report};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        bad_usage_ends_with_2_and_leaves_no_file,
        an_unavailable_device_ends_with_3,
        a_bad_variable_ends_with_2_and_spares_the_older_file,
    ]
}

fn bad_usage_ends_with_2_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    let cases: &[(&str, &[&str])] = &[
        ("", &["devices", "bench", "selftest"]),
        (
            "bench gemv/f32/3",
            &["`gemv`", "saxpy/TYPE/N", "matmul/TYPE/MxNxK"],
        ),
        ("bench matmul/i8/3x3x3", &["`i8`", "f32, f64, f16"]),
        ("bench matmul/f32/3x3", &["2 sizes"]),
        ("bench saxpy/f32/99999999999999999999999", &["overflows"]),
        ("bench matmul", &["--suite matmul", "matmul/f32/"]),
        ("bench default", &["--suite default"]),
        ("bench gate.toml", &["--suite gate.toml"]),
        ("bench gpu", &["--device gpu"]),
        ("bench opencl:nvidia", &["--device opencl:nvidia"]),
        ("bench einsum/f32/ik,kj-", &["quote the workload"]),
        (
            "bench -d cpu --against no-such-branch",
            &["cargo xtask bench --against REV"],
        ),
        (
            "einsum i --sizes i=2",
            &["provided:\n  <--explain|--save-plan <PLAN.json>>\n\n"],
        ),
        (
            "einsum i --size i=2",
            &["provided:\n  <--explain|--save-plan <PLAN.json>>\n\n"],
        ),
        ("einsum i a.npy --json", &["provided:\n  --explain\n\n"]),
        ("einsum i a.npy --source", &["provided:\n  --explain\n\n"]),
        ("einsum i --sizes i=2 --trace t", &["--sizes", "--trace"]),
        ("bench --suite huge", &["`huge`", "default, matmul"]),
        (
            "bench --device metal",
            &["`metal`", "cpu, cuda, opencl, wgpu"],
        ),
        ("bench --device cpu:", &["`cpu:`", "BACKEND:INDEX"]),
        (
            "bench -d cpu --kernel best",
            &["`best`", "valid ones are all, "],
        ),
        ("bench --replace-all", &["--save-baseline"]),
        ("bench --replace-all --baseline a", &["--replace-all"]),
        ("bench --old-tree .", &["--against"]),
        (
            "bench --against x --old-tree absent",
            &["absent is no folder"],
        ),
        ("bench --rounds 0", &["--rounds"]),
        ("bench --time-cap 0", &["--time-cap", "seconds"]),
        ("bench --time-cap NaN", &["--time-cap", "seconds"]),
        ("bench --timeout 1e99", &["--timeout", "seconds"]),
        ("selftest --device metal", &["`metal`", "cpu, cuda"]),
        ("selftest no-such-case", &["`no-such-case`", "matmul"]),
    ];
    for (arguments, parts) in cases {
        let printed = sandbox.run(arguments, 2);
        mentions(&printed.stderr, parts);
        assert_eq!(printed.stdout, "", "{arguments}");
        assert!(sandbox.files(".").is_empty(), "{arguments}");
    }
    let printed = sandbox
        .set("CROSSKERN_CEILINGS", "no")
        .run("bench -d cpu", 2);
    mentions(&printed.stderr, &["CROSSKERN_CEILINGS", "on or off"]);
}

fn an_unavailable_device_ends_with_3() {
    let sandbox = Sandbox::without_drivers();
    let cases: &[(&str, &[&str])] = &[
        ("bench -d cpu -d opencl", &["opencl is unavailable"]),
        ("bench -d cpu:7", &["cpu:7", "choose from cpu:0"]),
        (
            "bench -d gpu",
            &["`gpu`", "cpu has only", "cuda is unavailable"],
        ),
        ("selftest -d wgpu", &["wgpu is unavailable"]),
    ];
    for (arguments, parts) in cases {
        mentions(&sandbox.run(arguments, 3).stderr, parts);
        assert_eq!(sandbox.files("."), ["no-drivers"], "{arguments}");
    }
}

fn a_bad_variable_ends_with_2_and_spares_the_older_file() {
    for (variable, value, valid) in [
        ("CROSSKERN_SIMD", "avx3", "portable"),
        ("CROSSKERN_TENSOR_CORES", "x", "wgmma"),
        ("CROSSKERN_SPECIALIZE", "x", "on, off"),
        ("CROSSKERN_HANDICAP", "saxpy/f32/1000", "WORKLOAD+N"),
        ("CROSSKERN_HANDICAP", "saxpi/f32/1000+5", "WORKLOAD+N"),
        #[cfg(feature = "opencl")]
        ("CROSSKERN_OPENCL_GATE", "shut", "spin"),
        #[cfg(feature = "opencl")]
        ("CROSSKERN_OPENCL_BRACKET", "round", "markers"),
    ] {
        let sandbox = check::with_kernel(check::RIGHT).set(variable, value);
        let good = report::minimal(&sandbox, "good.json", 0.25);
        for arguments in [
            &format!("bench {SAXPY} -d cpu --rounds 1 -o good.json --report r.html"),
            &format!("check k.cl {} -d all -o good.json", check::FLAGS),
            &format!("tune {SAXPY} -d cpu"),
            "einsum i --sizes i=2 --explain -d cpu",
            "selftest -d cpu",
        ] {
            let printed = sandbox.run(arguments, 2);
            mentions(&printed.stderr, &[variable, value, valid]);
            assert_eq!(printed.stdout, "", "{arguments}");
            assert_eq!(sandbox.files("."), ["good.json", "k.cl"], "{arguments}");
            assert_eq!(fs::read_to_string(sandbox.path("good.json")).unwrap(), good);
        }
        sandbox.run("report good.json", 0);
    }
}
