//! The real vendor libraries, where they are installed.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::require::{absent, is_full};
use crate::sandbox::{MATMUL, SAXPY, Sandbox, list, mentions, row, text};

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![a_missing_peer_is_a_notice_with_the_cure];
    #[cfg(feature = "faer")]
    trials.extend(crate::trials![faer_is_a_second_cpu_peer]);
    trials.extend(match installed("CROSSKERN_OPENBLAS", "libopenblas.so.0") {
        true => crate::trials![openblas_runs_with_as_many_threads_as_we_do],
        false => vec![absent("openblas", "set CROSSKERN_OPENBLAS")],
    });
    let has_opencl = || Sandbox::new().run("devices", 0).stdout.contains("opencl:0");
    trials.extend(
        match installed("CROSSKERN_CLBLAST", "libclblast.so.1") && has_opencl() {
            true => crate::trials![clblast_runs_on_our_queue],
            false => vec![absent("clblast", "install CLBlast and an OpenCL driver")],
        },
    );
    trials
}

/// Judged apart from the binary's own search, so that a fault in that cannot skip its tests.
fn installed(variable: &str, file: &str) -> bool {
    // SAFETY: these libraries' initialisers only set up their own state.
    let loads = || unsafe { libloading::Library::new(file) }.map(std::mem::forget);
    std::env::var_os(variable).is_some_and(|list| !list.is_empty()) || loads().is_ok()
}

/// Measures ours and the peer, checks that both are right, and gives the run and the peer's record.
fn measure(sandbox: &Sandbox, device: &str, variant: &str, workloads: &[&str]) -> (Value, Value) {
    // Under the default cap, a slow machine would skip the largest.
    let arguments = format!(
        "{} -d {device} --peers --hot --time-cap 600",
        workloads.join(" ")
    );
    let (printed, run) = sandbox.bench(&arguments, 0);
    for workload in workloads {
        let ours = row(&run, workload, "tuned", "ok");
        let theirs = row(&run, workload, variant, "ok");
        assert_eq!(ours["cache"], theirs["cache"]);
    }
    let peers = list(&run["devices"][0]["peers"]);
    let peer = peers
        .iter()
        .find(|p| p["variant"] == variant)
        .unwrap()
        .clone();
    let ratio = format!("x {}", text(&peer["name"]));
    let words: Vec<_> = printed.stdout.split_whitespace().collect();
    mentions(&words.join(" "), &[&ratio, text(&peer["version"])]);
    (run, peer)
}

const SAXPYS: [&str; 4] = [SAXPY, "saxpy/f64/1001", "saxpy/c32/999", "saxpy/c64/77"];
const MATMULS: [&str; 4] = [
    MATMUL,
    "matmul/f64/5x70x31",
    "matmul/c32/9x21x40",
    "matmul/c64/17x3x8",
];

fn openblas_runs_with_as_many_threads_as_we_do() {
    let sandbox = Sandbox::new().set("OPENBLAS_NUM_THREADS", "1");
    let workloads = [SAXPYS, MATMULS].concat();
    let (run, peer) = measure(&sandbox, "cpu", "peer:openblas", &workloads);
    let threads = format!(" {} threads", run["devices"][0]["compute_units"]);
    mentions(text(&peer["configuration"]), &["core type ", &threads]);
    mentions(text(&peer["library"]), &["openblas"]);
}

fn clblast_runs_on_our_queue() {
    // It is large enough for CLBlast's kernel that needs temporary buffers.
    let large = "matmul/f32/1000x900x1100";
    // The other types' products take the same path, and each takes long to compile.
    let products = if is_full() { &MATMULS } else { &MATMULS[..1] };
    let workloads = [&[SAXPY], &SAXPYS[2..], products, &[large]].concat();
    let (run, _) = measure(&Sandbox::new(), "opencl", "peer:clblast", &workloads);
    let large = row(&run, large, "peer:clblast", "ok");
    assert!(large["workspace_bytes"].is_u64());
}

#[cfg(feature = "faer")]
fn faer_is_a_second_cpu_peer() {
    let alone = Sandbox::new().set("CROSSKERN_OPENBLAS", "absent");
    measure(&alone, "cpu", "peer:faer", &MATMULS);
}

fn a_missing_peer_is_a_notice_with_the_cure() {
    for (place, cause) in [
        ("absent", "CROSSKERN_OPENBLAS=absent"),
        ("text.so", "text.so"),
    ] {
        let sandbox = Sandbox::new().set("CROSSKERN_OPENBLAS", place);
        std::fs::write(sandbox.path("text.so"), "no library").unwrap();
        let (printed, run) = sandbox.bench(&format!("{SAXPY} -d cpu --hot --peers"), 0);
        mentions(&printed.stderr, &["no OpenBLAS", cause, "scipy-openblas32"]);
        mentions(
            text(&run["devices"][0]["peers"][0]["unavailable"]),
            &[cause],
        );
        row(&run, SAXPY, "tuned", "ok");
        assert!(
            list(&run["results"])
                .iter()
                .all(|r| r["variant"] != "peer:openblas")
        );
    }
}
