//! TBLIS, and what the peers in Python make of complex numbers.

use assert_cmd::prelude::{OutputAssertExt, OutputOkExt};
use libtest_mimic::Trial;
use serde_json::Value;

use crate::numpy::python;
use crate::require::absent;
use crate::sandbox::{Sandbox, list, mentions, row, text};

const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benches/einsum_peer.py");
const COMPLEX: [&str; 3] = [
    "einsum/c32/kbi,jkb->ibj/b=2,i=30,j=5,k=70",
    "einsum/c64/ab,bc,cd->da/a=3,b=9,c=5,d=7",
    "einsum/c64/ij->ji/i=3,j=17",
];

pub fn trials() -> Vec<Trial> {
    let has = |module: &str| python().args(["-c", &format!("import {module}")]).ok();
    let mut trials = match has("numpy") {
        Ok(_) => crate::trials![a_complex_result_is_held_to_both_parts_and_to_its_precision,],
        Err(_) => vec![absent("numpy", "python3 cannot import numpy")],
    };
    trials.extend(match has("pytblis") {
        Ok(_) => crate::trials![tblis_runs_beside_numpy_with_as_many_threads_as_we_do],
        Err(_) => vec![absent("tblis", "python3 cannot import pytblis")],
    });
    trials
}

fn tblis_runs_beside_numpy_with_as_many_threads_as_we_do() {
    let sandbox = Sandbox::new().with_tblis().set("RAYON_NUM_THREADS", "1");
    let reals = ["einsum/f32/iij,k->k/i=3,j=4,k=5", "einsum/f64/ij->/i=3,j=4"];
    let (workloads, narrow) = ([&COMPLEX[..], &reals].concat(), "einsum/bf16/i->/i=3");
    let arguments = format!(
        "{} {narrow} gelu/f32/9 -d cpu --hot --peers",
        workloads.join(" ")
    );
    let (printed, run) = sandbox.bench(&arguments, 0);
    for workload in &workloads {
        for variant in ["tuned", "peer:numpy", "peer:tblis"] {
            row(&run, workload, variant, "ok");
        }
    }
    row(&run, narrow, "peer:tblis", "skipped");
    assert_eq!(list(&run["results"]).len(), 3 * (workloads.len() + 1) + 2);
    let [_, peer] = list(&run["devices"][0]["peers"]) else {
        panic!("{}", run["devices"]);
    };
    mentions(text(&peer["configuration"]), &[", 1 threads"]);
    mentions(text(&peer["library"]), &["pytblis"]);
    mentions(&printed.stdout, &["x TBLIS", "median", "lowest"]);

    // The script alone, with its own counts, and a flush before each sample.
    let theirs = script("", &format!("tblis {}", COMPLEX[1]), 0);
    let theirs = row(&theirs, COMPLEX[1], "peer:tblis", "ok");
    assert_eq!(theirs["cache"], "cold");
    let counts = |row: &Value| ["flops", "bytes"].map(|it| row["work"][it].as_f64());
    assert_eq!(counts(theirs), counts(row(&run, COMPLEX[1], "tuned", "ok")));
}

/// The run file of the script, after Python has run `prelude`.
fn script(prelude: &str, arguments: &str, status: i32) -> Value {
    let (sandbox, mut python) = (Sandbox::new(), python());
    let program = format!("{prelude}\nimport runpy; runpy.run_path({PEER:?}, run_name='__main__')");
    python.args(["-c", &program]).args(arguments.split(' '));
    python.current_dir(sandbox.path(".")).assert().code(status);
    sandbox.json("peer.json")
}

fn a_complex_result_is_held_to_both_parts_and_to_its_precision() {
    for (fault, check) in [
        ("right(spec, first.conj(), *others)", "small integers"),
        ("out.real + 0j", "small integers"),
        // Integers keep their values, and other imaginary parts lose all but 11 bits.
        (
            "out if (out == out.round()).all() else out.real + 1j * out.imag.astype('f2')",
            "reals",
        ),
    ] {
        let prelude = format!(
            "import numpy as np\nright = np.einsum\n\
             def wrong(spec, first, *others, optimize=False):\n \
             out = right(spec, first, *others)\n return ({fault}) if optimize else out\n\
             np.einsum = wrong"
        );
        let run = script(&prelude, &format!("numpy --hot {}", COMPLEX.join(" ")), 1);
        for workload in COMPLEX {
            let reason = &row(&run, workload, "peer:numpy", "wrong")["reason"];
            mentions(text(reason), &[check]);
        }
    }
}
