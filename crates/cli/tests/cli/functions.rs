//! `check` on kernels that are no products: `--reference`, `--repeat` and `--compile-only`.

use std::fs;

use assert_cmd::prelude::OutputOkExt;
use libtest_mimic::Trial;
use serde_json::Value;

use crate::check::{HAS_POCL, with_kernel};
use crate::numpy::python;
use crate::require::absent;
use crate::sandbox::{Sandbox, list, mentions};

/// It leaves both ends as they are.
const HEAT: &str =
    "kernel void heat(global const float* u, global const float* rate, global float* v, int n) {
    int i = get_global_id(0);
    if (i > 0 && i < (LAST)) v[i] = u[i] + rate[0] * (u[i - 1] - 2 * u[i] + u[i + 1]);
}";
const STEP: &str = "import neighbour
def step(u, rate):
    print('chatter', end='')
    v = u.copy()
    v[1:-1] += rate[0] * (u[:-2] - neighbour.TWO * u[1:-1] + u[2:])
    return v
def broken(u, rate):
    return u[len(u)]
def negated(u, rate):
    return -step(u, rate)
def fading(u, rate):
    return u * 1e-30
def undefined(u, rate):
    return u * float('nan')";
const TILED: &str = "template <int TILE> __global__ void sums(const float *x, float *y) {
    __shared__ float tile[TILE];
    float own[TILE];
    for (int i = 0; i < TILE; i++) own[i] = tile[i] = x[i];
    __syncthreads();
    y[threadIdx.x] = own[int(x[0])] + tile[threadIdx.x];
}";

pub fn trials() -> Vec<Trial> {
    let mut all = Vec::new();
    match python().args(["-c", "import numpy"]).ok().is_ok() {
        false => all.push(absent("numpy", "python3 cannot import numpy")),
        true if *HAS_POCL => all.extend(crate::trials![
            a_step_is_repeated_against_a_function,
            a_bad_reference_is_bad_input
        ]),
        true => {}
    }
    let output = with_cuda("")
        .command("check k.cu --compile-only sm_90")
        .output()
        .unwrap();
    match output.status.code() {
        Some(3) => all.push(absent("nvrtc", String::from_utf8_lossy(&output.stderr))),
        _ => all.extend(crate::trials![a_kernel_is_compiled_with_no_gpu]),
    }
    all
}

fn with_heat() -> Sandbox {
    let sandbox = with_kernel("");
    for (name, text) in [
        ("k.cl", HEAT),
        ("heat.py", STEP),
        ("neighbour.py", "TWO = 2"),
    ] {
        fs::write(sandbox.path(name), text).unwrap();
    }
    sandbox
}

fn heat(sandbox: &Sandbox, flags: &str, status: i32) -> String {
    let flags = format!(
        "check k.cl --args in0,in1,out0,n --global n --size 96 --multiple-of 48 --no-sanitize {flags} --shape n --shape"
    );
    let output = sandbox
        .command(&flags)
        .arg("float32[1] in 0.1..0.2")
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

fn a_step_is_repeated_against_a_function() {
    let sandbox = with_heat();
    let text = heat(
        &sandbox,
        "--reference heat.py:step -D LAST=n-1 --repeat 5",
        0,
    );
    mentions(
        &text,
        &["RIGHT", "n from 48 to", "5 steps by launches", "\nreplay  "],
    );
    heat(
        &sandbox,
        "--reference heat.py:step -D LAST=n-1 --repeat 2",
        0,
    );
    // Two steps hide the sign.
    mentions(
        &heat(
            &sandbox,
            "--reference heat.py:negated -D LAST=n-1 --repeat 2",
            1,
        ),
        &["WRONG"],
    );
    // Only a loop starts its output as its input.
    mentions(
        &heat(&sandbox, "--reference heat.py:step -D LAST=n-1", 1),
        &["kept what was there"],
    );
    mentions(
        &heat(
            &sandbox,
            "--reference heat.py:step -D LAST=min(n-1,95) --repeat 4",
            1,
        ),
        &["WRONG"],
    );
}

fn a_bad_reference_is_bad_input() {
    let sandbox = with_heat();
    for (flags, said) in [
        ("heat.py", &["FILE.py:FUNCTION"][..]),
        ("cold.py:step", &["cold.py"]),
        ("heat.py:stop", &["no function `stop`"]),
        ("heat.py:broken", &["heat.py\", line 8", "IndexError"]),
        ("heat.py:fading --repeat 2", &["use fewer steps"]),
        ("heat.py:undefined", &["all NaN"]),
        ("heat.py:step --repeat 0", &["--repeat takes 1"]),
        ("heat.py:step --out heat.py", &["would overwrite"]),
    ] {
        mentions(
            &heat(&sandbox, &format!("-D LAST=1 --reference {flags}"), 2),
            said,
        );
    }
}

fn with_cuda(text: &str) -> Sandbox {
    let sandbox = Sandbox::without_drivers();
    fs::write(
        sandbox.path("k.cu"),
        format!("{text}\n__global__ void idle() {{}}"),
    )
    .unwrap();
    sandbox
}

fn a_kernel_is_compiled_with_no_gpu() {
    let sandbox = with_cuda(TILED);
    let printed = sandbox.run("check k.cu --compile-only sm_86 --kernel sums --tune TILE=256,512,1024 --constraint TILE<1000 --json", 0);
    let document: Value = serde_json::from_str(&printed.stdout).unwrap();
    let figures =
        |it: &Value| ["stack_bytes", "local_bytes"].map(|key| it["usage"][key].as_u64().unwrap());
    assert_eq!(
        Vec::from_iter(list(&document["compilations"]).iter().map(figures)),
        [[1024; 2], [2048; 2]]
    );
    mentions(
        &sandbox
            .run("check k.cu --compile-only sm_90 -D TILE=8", 0)
            .stdout,
        &["sums for sm_90a: ", "idle for", " registers, 0 B spilled"],
    );
    for target in ["sm_990", "gfx942"] {
        mentions(
            &sandbox
                .run(&format!("check k.cu --compile-only {target}"), 2)
                .stderr,
            &[target],
        );
    }
    let printed = with_cuda("\n__device__ int f() { return missing; }")
        .set("CROSSKERN_NVCC", "none")
        .run("check k.cu --compile-only sm_90", 2);
    mentions(&printed.stdout, &["FAILS", "k.cu(2)", "missing"]);
}
