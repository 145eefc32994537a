//! Lists of contractions in `bench`, and `einsum` where it needs no NumPy.

use std::fs;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, list, mentions, row, text};

pub const CHAIN: &str = "einsum/f32/ab,bc,cd->da/d=7,a=30,b=90,c=50";
pub const TRANSPOSE: &str = "einsum/f32/ij->ji/i=33,j=17";
pub const LIST: &str = "\u{feff}id\tfamily\tspec\tsizes\r\n\
                        a-chain\tlong\tab,bc,cd->da\td=7,a=30,b=90,c=50\r\n\r\n\
                        a-flip\tshort\tij->ji\ti=33,j=17\r\n\
                        b-trace\tshort\tii\ti=40\r\n";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_list_keeps_its_names_and_has_means_by_family,
        a_missing_python_is_a_notice_with_the_cure,
        explain_gives_the_order_and_its_cost,
        a_list_says_what_it_leaves_out,
        complex_files_give_a_complex_result,
        bad_usage_says_where,
    ]
}

fn with_list() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("list.tsv"), LIST).unwrap();
    sandbox
}

fn a_list_keeps_its_names_and_has_means_by_family() {
    let (printed, run) = with_list()
        .with_ceilings()
        .bench("--suite list.tsv -d cpu --hot", 0);
    let chain = row(&run, CHAIN, "tuned", "ok");
    assert_eq!([&chain["id"], &chain["family"]], ["a-chain", "long"]);
    assert_eq!(
        chain["work"]["flops"],
        2.0 * (90.0 * 50.0 * 7.0 + 30.0 * 90.0 * 7.0)
    );
    assert_eq!(
        row(&run, TRANSPOSE, "tuned", "ok")["work"]["bound"],
        "memory"
    );
    row(&run, "einsum/f32/ii/i=40", "tuned", "ok");
    mentions(
        &printed.stdout,
        &[
            "a-flip",
            "GB/s",
            "mean of short",
            "mean of a-*",
            "geometric mean of all",
        ],
    );
}

fn a_missing_python_is_a_notice_with_the_cure() {
    let sandbox = with_list().set("CROSSKERN_PYTHON", "no-such-python");
    let (printed, run) = sandbox.bench("--suite list.tsv --only b -d cpu --hot --peers", 0);
    mentions(
        &printed.stderr,
        &["no NumPy", "no-such-python", "CROSSKERN_PYTHON"],
    );
    assert_eq!(list(&run["results"]).len(), 1);
}

fn explain_gives_the_order_and_its_cost() {
    let explain = |rest: &str| {
        let arguments = format!("einsum ab,bc,cd->ad --explain -d cpu {rest}");
        Sandbox::new().run(&arguments, 0).stdout
    };
    let parsed = |rest: &str| serde_json::from_str::<Value>(&explain(rest)).unwrap();
    let sizes = "--sizes a=1000,b=8,c=900,d=12";
    mentions(&explain(sizes), &["cost: 182400", "bc,cd->"]);
    let plan = parsed(&format!("{sizes} --json --source --type f64"));
    assert_eq!([&plan["cost"], &plan["intermediate_bytes"]], [182_400, 768]);
    assert_eq!(plan["steps"][0]["inputs"], json!([1, 2]));
    mentions(text(&plan["kernel_source"]), &["kernel `"]);
    // No machine holds these operands.
    let vast = parsed("--json --sizes a=1,b=4294967296,c=4294967296,d=1");
    assert_eq!(vast["cost"].as_f64(), Some(2_f64.powi(64) + 2_f64.powi(32)));
}

fn a_list_says_what_it_leaves_out() {
    let sandbox = Sandbox::new();
    let text = "id\tspec\tsizes\tdtype\tnote\n#1\tÀ×->×À\tÀ=2,×=3\tfloat64\n#off\ti\ti=2\n";
    fs::write(sandbox.path("list.tsv"), text).unwrap();
    let (printed, run) = sandbox.bench("--suite list.tsv -d cpu --hot", 0);
    assert_eq!(
        row(&run, "einsum/f64/À×->×À/À=2,×=3", "tuned", "ok")["id"],
        "#1"
    );
    assert_eq!(list(&run["results"]).len(), 1);
    mentions(
        &printed.stderr,
        &[
            "list.tsv: ",
            "`note`",
            "comments: line 3",
            "#1 (einsum/f64/",
        ],
    );
}

fn complex_files_give_a_complex_result() {
    let sandbox = Sandbox::new();
    let singles = |parts: &[f32]| Vec::from_iter(parts.iter().flat_map(|it| it.to_le_bytes()));
    let doubles = |parts: &[f64]| Vec::from_iter(parts.iter().flat_map(|it| it.to_le_bytes()));
    for (name, descr, data) in [
        ("z.npy", "<c8", singles(&[1.0, 2.0, 3.0, -4.0])),
        ("x.npy", "<f8", doubles(&[0.5, 2.0])),
    ] {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (2,), }}\n");
        let length = (header.len() as u16).to_le_bytes();
        let file = [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), &data];
        fs::write(sandbox.path(name), file.concat()).unwrap();
    }
    for (rest, descr, sum, conversions) in [
        ("z.npy z.npy", "<c8", singles(&[-10.0, -20.0]), 0),
        ("z.npy x.npy", "<c16", doubles(&[6.5, -7.0]), 2),
        (
            "z.npy x.npy --type complex64",
            "<c8",
            singles(&[6.5, -7.0]),
            1,
        ),
    ] {
        let printed = sandbox.run(&format!("einsum i,i-> {rest} -o o.npy -d cpu"), 0);
        assert_eq!(printed.stderr.matches("converted").count(), conversions);
        let file = fs::read(sandbox.path("o.npy")).unwrap();
        mentions(&String::from_utf8_lossy(&file), &[descr]);
        assert!(file.ends_with(&sum), "{rest}");
    }
    let printed = sandbox.run("einsum i,i-> z.npy x.npy --explain --json -d cpu", 0);
    mentions(&printed.stdout, &[r#""dtype": "c64""#]);
    for (mode, parts) in [
        ("f64", ["z.npy holds complex64", "--type c32 or c64"]),
        ("c32-split", ["has no c32-split", "--type c32 runs"]),
    ] {
        let arguments = format!("einsum i z.npy --explain -d cpu --type {mode}");
        mentions(&sandbox.run(&arguments, 2).stderr, &parts);
    }
}

fn bad_usage_says_where() {
    let sandbox = with_list();
    fs::write(sandbox.path("bad.tsv"), LIST.replace("ij->ji", "ij->jk")).unwrap();
    let cases: &[(&str, i32, &[&str])] = &[
        ("bench --suite bad.tsv", 2, &["bad.tsv: line 4", "label k"]),
        ("bench --suite list.tsv --only c", 2, &["starts with `c`"]),
        ("bench --only a", 2, &["--suite FILE"]),
        ("einsum i$j --sizes i=2 --explain", 2, &["i$j\n", " ^"]),
        ("einsum ij- --sizes i=2 --explain", 2, &["quote"]),
        ("einsum ij --sizes i=2 --explain", 2, &["bad sizes"]),
        ("einsum ij a.npy", 2, &["--out"]),
        ("einsum i --sizes i=2 --out o.npy", 2, &["--sizes"]),
        ("einsum i a.npy --json --out o.npy", 2, &["--json"]),
        ("einsum i --sizes i=2 --explain -d cpu:7", 3, &["cpu:7"]),
        (
            "einsum ab,bc,cd --sizes a=9,b=9,c=9,d=9 --explain -d cpu --memory-limit 3",
            2,
            &["memory limit of 3 bytes", "smallest slices"],
        ),
    ];
    for (arguments, status, parts) in cases {
        mentions(&sandbox.run(arguments, *status).stderr, parts);
    }
    assert_eq!(sandbox.files(".").len(), 2);
}
