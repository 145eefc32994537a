//! The real NumPy: its files as inputs, and its einsum as a peer.

use std::process::Command;

use assert_cmd::prelude::{OutputAssertExt, OutputOkExt};
use libtest_mimic::Trial;
use serde_json::Value;

use crate::check::HAS_POCL;
use crate::einsum::{CHAIN, LIST, TRANSPOSE};
use crate::require::absent;
use crate::sandbox::{Sandbox, list, mentions, row};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/numpy_files.py");
const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benches/einsum_peer.py");
const FORMULAS: [&str; 4] = [
    "softmax/f32/9x257",
    "layer-norm/f64/9x257",
    "gelu/f32/5000",
    "linear-gelu/f32/9x21x100",
];

pub fn trials() -> Vec<Trial> {
    if python().args(["-c", "import numpy"]).ok().is_err() {
        return vec![absent("numpy", "python3 cannot import numpy")];
    }
    let mut all = crate::trials![
        every_layout_is_read,
        archives_are_read_and_written,
        a_result_that_fits_is_right_though_a_step_leaves_the_range,
        other_types_are_converted_exactly_or_on_request,
        integers_are_exact_or_refused,
        booleans_give_booleans,
        bfloat16_is_read_on_request,
        other_files_are_refused_by_name,
        numpy_gets_letters_for_other_labels,
        numpy_alternates_with_us_by_rounds,
        the_script_alone_writes_a_run_file_with_our_counts,
        a_peer_that_is_wrong_or_imprecise_has_no_speed,
        numpy_is_a_verified_peer_of_the_formulas,
    ];
    if *HAS_POCL {
        all.extend(crate::trials![complex_files_judge_a_kernel]);
    }
    all
}

pub fn python() -> Command {
    let named = std::env::var_os("CROSSKERN_PYTHON").filter(|path| !path.is_empty());
    let usual = if cfg!(windows) { "python" } else { "python3" };
    Command::new(named.unwrap_or(usual.into()))
}

fn on_files(test: &str) {
    let (sandbox, mut python) = (Sandbox::new(), python());
    python.args([FILES, env!("CARGO_BIN_EXE_crosskern"), test]);
    python.current_dir(sandbox.path(".")).assert().success();
}

fn archives_are_read_and_written() {
    on_files("archives");
}

fn a_result_that_fits_is_right_though_a_step_leaves_the_range() {
    on_files("steps_beyond_the_range");
}

fn every_layout_is_read() {
    on_files("layouts");
}

fn other_types_are_converted_exactly_or_on_request() {
    on_files("conversions");
}

fn integers_are_exact_or_refused() {
    on_files("integers");
}

fn booleans_give_booleans() {
    on_files("booleans");
}

fn bfloat16_is_read_on_request() {
    on_files("bfloat16");
}

fn complex_files_judge_a_kernel() {
    on_files("complex_checks");
}

fn numpy_gets_letters_for_other_labels() {
    let few = "einsum/f32/京×,×a/a=3,×=4,京=5";
    let labels = Vec::from_iter(('À'..).take(54));
    let terms = Vec::from_iter(labels.chunks(9).map(String::from_iter));
    let size = |(at, label)| format!("{label}={}", if at % 9 == 0 { 2 } else { 1 });
    let sizes = Vec::from_iter(labels.iter().enumerate().map(size));
    let many = format!("einsum/f32/{}->À/{}", terms.join(","), sizes.join(","));
    let (_, run) = Sandbox::new().bench(&format!("{few} {many} -d cpu --hot --peers"), 0);
    row(&run, few, "tuned", "ok");
    row(&run, few, "peer:numpy", "ok");
    row(&run, &many, "tuned", "ok");
    let reason = &row(&run, &many, "peer:numpy", "skipped")["reason"];
    mentions(&reason.to_string(), &["54 labels"]);
}

fn other_files_are_refused_by_name() {
    on_files("refusals");
}

fn numpy_alternates_with_us_by_rounds() {
    let (printed, run) = Sandbox::new().bench(&format!("{CHAIN} -d cpu --peers --rounds 2"), 0);
    let [ours, theirs] = ["tuned", "peer:numpy"].map(|variant| row(&run, CHAIN, variant, "ok"));
    assert_eq!(list(&theirs["sample_rounds"]).last().unwrap(), 1);
    assert_eq!(ours["work"], theirs["work"]);
    assert_eq!(list(&run["results"]).len(), 2);
    let rows = printed.stderr.lines().filter(|line| line.contains(CHAIN));
    let is_peer: Vec<_> = rows.map(|line| line.contains("peer:numpy")).collect();
    assert_eq!(is_peer, [false, true, false, true]);
    mentions(&printed.stdout, &["x NumPy", "optimize=True"]);
}

/// Runs the script on the list, after Python has run `prelude`.
fn script(prelude: &str, status: i32) -> Sandbox {
    script_on("--suite list.tsv --only a-", prelude, status)
}

fn script_on(work: &str, prelude: &str, status: i32) -> Sandbox {
    let (sandbox, mut python) = (Sandbox::new(), python());
    std::fs::write(sandbox.path("list.tsv"), LIST).unwrap();
    let program = format!("{prelude}\nimport runpy; runpy.run_path({PEER:?}, run_name='__main__')");
    python.args(["-c", &program]);
    python.args(format!("numpy {work} --hot --out peer.json").split(' '));
    python.current_dir(sandbox.path(".")).assert().code(status);
    sandbox
}

fn the_script_alone_writes_a_run_file_with_our_counts() {
    let sandbox = script("", 0);
    let theirs = crosskern_report::Run::read(&sandbox.path("peer.json")).unwrap();
    let (_, ours) = sandbox.bench("--suite list.tsv --only a- -d cpu --hot", 0);
    assert!(theirs.complete && theirs.results.len() == 2);
    for peer in &theirs.results {
        let ours = row(&ours, &peer.workload, "tuned", "ok").clone();
        let ours: crosskern_report::Row = serde_json::from_value(ours).unwrap();
        assert_eq!((&peer.tags, peer.work), (&ours.tags, ours.work));
        assert!(peer.variant == "peer:numpy" && ours.ratio_to(peer).is_some());
    }
}

fn a_peer_that_is_wrong_or_imprecise_has_no_speed() {
    for (fault, check) in [
        ("out.flat[5] += 1", "small integers"),
        (
            "out.view('u4')[...] &= 0xFFFFE000 | 0x1FFF * (out == out // 1).all().item()",
            "reals",
        ),
    ] {
        let prelude = format!(
            "import numpy as np\nright = np.einsum\n\
             def wrong(*inputs, optimize=False):\n out = np.array(right(*inputs), order='C')\n \
             if optimize: {fault}\n return out\nnp.einsum = wrong"
        );
        let run = script(&prelude, 1).json("peer.json");
        for workload in [CHAIN, TRANSPOSE] {
            let reason = &row(&run, workload, "peer:numpy", "wrong")["reason"];
            mentions(&reason.to_string(), &[check]);
        }
    }
}

fn numpy_is_a_verified_peer_of_the_formulas() {
    let (sandbox, narrow) = (Sandbox::new(), "layer-norm/bf16/3x5");
    let work = FORMULAS.join(" ");
    let (printed, run) = sandbox.bench(&format!("{work} {narrow} -d cpu --hot --peers"), 0);
    for workload in FORMULAS {
        row(&run, workload, "tuned", "ok");
        row(&run, workload, "peer:numpy", "ok");
    }
    row(&run, narrow, "tuned", "ok");
    row(&run, narrow, "peer:numpy", "skipped");
    assert_eq!(list(&run["results"]).len(), 10);
    mentions(&printed.stdout, &["x NumPy", "GB/s", "GFLOP/s"]);

    // The script alone, with faults in the calls that only its formulas make, and not its reference.
    let prelude = "import numpy as np\nfor name in ['exp', 'tanh']:\n \
                   def rough(x, out=None, right=getattr(np, name)):\n  \
                   return right(x) if out is None else right(x.astype('f2'), out=out)\n \
                   setattr(np, name, rough)\n\
                   np.einsum = lambda spec, a, b: (a * b)[:, 1:].sum(1)";
    let (ours, run) = (run, script_on(&work, prelude, 1).json("peer.json"));
    for name in FORMULAS {
        let theirs = row(&run, name, "peer:numpy", "wrong");
        mentions(&theirs["reason"].to_string(), &["an element is"]);
        let count = |row: &Value, field: &str| row["work"][field].as_f64();
        let ours = row(&ours, name, "tuned", "ok");
        for field in ["flops", "bytes"] {
            assert_eq!(count(theirs, field), count(ours, field), "{name}");
        }
    }
}
