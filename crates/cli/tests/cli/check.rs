//! `check` as a command: its files, its exit status, the search for races, and kernels that crash.

use std::fs;
use std::sync::LazyLock;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::sandbox::{SMALL_MEMORY, Sandbox, mentions, row, text};
use crate::{require, trials};

pub const FLAGS: &str = "--as saxpy --args n,alpha,x,y --global n --size 256";
const TOML: &str = "as = 'saxpy'\nargs = 'n,alpha,x,y'\nglobal = 'n'\nsize = 256\n";
pub const WORKLOAD: &str = "saxpy/f32/256";
pub const RIGHT: &str = "y[i] += alpha * x[i];";
const CRASH: &str = "((global volatile float*)(size_t)n)[i] = 1;";

/// PoCL otherwise builds a kernel again for each size of workgroup, which is most of a small check's time.
pub const ONE_BUILD: (&str, &str) = ("POCL_WORK_GROUP_SPECIALIZATION", "0");
/// Enough for short vectors. Each sample flushes a share of it.
const LEAST_MEMORY: (&str, &str) = (SMALL_MEMORY.0, "8");

pub static HAS_POCL: LazyLock<bool> = LazyLock::new(|| {
    let listing = Sandbox::new().command("devices").output().unwrap();
    String::from_utf8_lossy(&listing.stdout).contains("Portable Computing")
});

pub fn trials() -> Vec<Trial> {
    let mut all = trials![a_language_without_a_device_is_status_3];
    if !*HAS_POCL {
        all.push(require::absent("opencl", "PoCL is not installed"));
        return all;
    }
    all.extend(trials![
        flags_override_the_file_beside_the_kernel,
        the_json_keeps_its_fields,
        a_compile_error_names_the_line,
        a_crash_is_reported_as_such,
        a_verdict_says_that_races_were_not_looked_for,
        no_output_replaces_a_file_of_the_kernel,
        a_compiler_is_stopped_at_its_cap_on_memory,
        a_deadly_candidate_costs_only_itself,
        printing_does_not_disturb_the_verdict,
        a_suite_gives_kernels_rounds_and_baselines,
    ]);
    let oclgrind = std::process::Command::new("oclgrind")
        .arg("--version")
        .output();
    match oclgrind {
        Ok(_) => all.extend(trials![
            the_sanitizer_finds_what_the_result_hides,
            a_suite_gives_no_time_to_a_winner_with_a_race,
            atomics_and_flat_indices_are_no_defects,
            a_race_on_the_path_for_plain_factors_is_found,
            the_sanitizer_gets_files_in_the_types_of_the_kernel,
        ]),
        Err(error) => all.push(require::absent("oclgrind", error)),
    }
    all
}

/// A saxpy in `k.cl` with `body` from its third line on. It runs on PoCL, where a hang harms nothing.
pub fn with_kernel(body: &str) -> Sandbox {
    let sandbox = Sandbox::new().set("CROSSKERN_DEVICE", "opencl:portable");
    let sandbox = sandbox.set(ONE_BUILD.0, ONE_BUILD.1);
    let sandbox = sandbox.set(LEAST_MEMORY.0, LEAST_MEMORY.1);
    write_kernel(&sandbox, body);
    sandbox
}

fn write_kernel(sandbox: &Sandbox, body: &str) {
    let head = "kernel void k(int n, float alpha, global const float* x, global float* y) {";
    let text = format!("{head}\nint i = get_global_id(0);\n{body}\n}}\n");
    fs::write(sandbox.path("k.cl"), text).unwrap();
}

fn a_language_without_a_device_is_status_3() {
    let sandbox = Sandbox::without_drivers();
    write_kernel(&sandbox, RIGHT);
    let printed = sandbox.run(&format!("check k.cl {FLAGS}"), 3);
    mentions(&printed.stderr, &["opencl"]);
    let printed = sandbox.run(&format!("check k.cl {FLAGS} -d cpu"), 3);
    mentions(&printed.stderr, &["--device opencl"]);
    sandbox.run(&format!("check k.cl {FLAGS} --out k.cl"), 2);
}

fn flags_override_the_file_beside_the_kernel() {
    let sandbox = with_kernel("y[i] = alpha * x[i];");
    fs::write(sandbox.path("k.toml"), TOML).unwrap();
    sandbox.run("check k.cl --size 64 --out run.json", 1);
    row(&sandbox.json("run.json"), "saxpy/f32/64", "user:k", "wrong");
    let printed = sandbox.run("check k.toml --sizes n=64", 1);
    mentions(&printed.stdout, &["k in k.cl as saxpy/f32/64"]);
}

fn the_json_keeps_its_fields() {
    let check = |body, status| {
        let sandbox = with_kernel(body);
        let printed = sandbox.run(
            &format!("check k.cl {FLAGS} --no-sanitize --json -o run.json"),
            status,
        );
        let document: Value = printed.stdout.parse().unwrap();
        assert_eq!(document["format"], 1);
        let (result, run) = (document["results"][0].clone(), sandbox.json("run.json"));
        for key in [
            "workload", "device", "variant", "status", "reason", "median_s",
        ] {
            assert_eq!(result.get(key), Some(&run["results"][0][key]), "{key}");
        }
        result
    };
    let right = check(RIGHT, 0);
    assert_eq!(right.get("cause"), Some(&Value::Null));
    assert!(right["median_s"].as_f64() > Some(0.0), "{right}");
    assert!(right["tuned_median_s"].as_f64() > Some(0.0), "{right}");
    let range = &right["verified_sizes"]["n"];
    assert!(range[0] == 1 && range[1].as_u64() >= Some(256), "{right}");
    assert_eq!(right["races_not_checked"], "--no-sanitize was given");
    let limits = "launch transfer memory compute too-few-groups spills unknown";
    assert!(limits.split(' ').any(|it| right["limit"] == it), "{right}");

    for (body, cause) in [
        ("y[i] += x[i];", json!("alpha-ignored")),
        (CRASH, Value::Null),
    ] {
        let result = check(body, 1);
        assert_eq!(result.get("cause"), Some(&cause), "{result}");
        for key in ["limit", "median_s", "tuned_median_s", "verified_sizes"] {
            assert_eq!(result.get(key), Some(&Value::Null), "{key} in {result}");
        }
    }
}

fn a_compile_error_names_the_line() {
    let printed = with_kernel("y[i] = nothing;").run(&format!("check k.cl {FLAGS}"), 2);
    mentions(&printed.stderr, &["k.cl:3", "nothing"]);
}

fn a_crash_is_reported_as_such() {
    let sandbox = with_kernel(CRASH);
    let printed = sandbox.run(&format!("check k.cl {FLAGS} --out run.json"), 1);
    mentions(&printed.stdout, &["CRASHED", "while verifying"]);
    row(&sandbox.json("run.json"), WORKLOAD, "user:k", "error");
}

fn a_deadly_candidate_costs_only_itself() {
    let sandbox = with_kernel(&format!("if (WAY == 1) {CRASH}\n{RIGHT}"));
    fs::write(sandbox.path("k.toml"), format!("{TOML}tune.WAY = [1, 2]")).unwrap();
    fs::write(sandbox.path("suite.toml"), "kernels = 'k.toml'").unwrap();
    let (printed, run) = sandbox.bench("--suite suite.toml --rounds 2", 0);
    mentions(&printed.stderr, &["WAY=1 is left out"]);
    assert_eq!(
        row(&run, WORKLOAD, "user:k", "ok")["configuration"],
        "WAY=2"
    );
}

fn printing_does_not_disturb_the_verdict() {
    let sandbox = with_kernel(r#"printf("%300d%s", i, i % 999 == 5 ? "\n" : ""); y[i] = 0;"#);
    let printed = sandbox.run(
        &format!("check k.cl {FLAGS}0 --no-sanitize --out run.json"),
        1,
    );
    row(
        &sandbox.json("run.json"),
        "saxpy/f32/2560",
        "user:k",
        "wrong",
    );
    assert!(printed.stderr.len() < 20_000, "{}", printed.stderr.len());
}

fn a_suite_gives_kernels_rounds_and_baselines() {
    let sandbox = with_kernel(RIGHT);
    fs::write(sandbox.path("k.toml"), TOML).unwrap();
    let suite = "[[bench]]\nkernels = 'k.toml@{n}'\nsweep.n = [512]";
    fs::write(sandbox.path("suite.toml"), suite).unwrap();
    let (_, run) = sandbox.bench("--suite suite.toml --rounds 2 --save-baseline main", 0);
    let rounds = &row(&run, "saxpy/f32/512", "user:k", "ok")["sample_rounds"];
    assert_eq!(rounds.as_array().unwrap().last().unwrap(), 1);

    write_kernel(&sandbox, "y[i] -= alpha * x[i];");
    let (_, run) = sandbox.bench("--baseline main", 1);
    row(&run, "saxpy/f32/512", "user:k", "wrong");
}

/// PoCL hides the race, and the read is of nothing that counts.
const FAULTY: &str = "local volatile float t[1]; t[0] = i;\ny[i] += alpha * x[i] + 0 * t[0];\n\
                      ((global volatile const float*)x)[i + 1];";

fn the_sanitizer_finds_what_the_result_hides() {
    let sandbox = with_kernel(FAULTY);
    // The suite below finds the same without the flag.
    for flag in ["--sanitize"]
        .into_iter()
        .chain(require::is_full().then_some(""))
    {
        let command = format!("check k.cl {FLAGS} --local 8 {flag} --out run.json");
        let printed = sandbox.run(&command, 1).stdout;
        mentions(&printed, &["k.cl:3", "data race", "k.cl:5: invalid read"]);
        assert_eq!(printed.matches("invalid read").count(), 1);
        assert!(
            printed.starts_with("WRONG") && !printed.contains("B/s"),
            "{printed}"
        );
        row(&sandbox.json("run.json"), WORKLOAD, "user:k", "wrong");
    }
}

fn a_suite_gives_no_time_to_a_winner_with_a_race() {
    let sandbox = with_kernel(FAULTY);
    fs::write(
        sandbox.path("k.toml"),
        format!("{TOML}local = 'L'\ntune.L = [8]"),
    )
    .unwrap();
    fs::write(sandbox.path("suite.toml"), "kernels = 'k.toml'").unwrap();
    let (_, run) = sandbox.bench("--suite suite.toml --rounds 2", 1);
    let reason = &row(&run, WORKLOAD, "user:k", "wrong")["reason"];
    assert_eq!(text(reason).matches("k.cl:5").count(), 1, "{reason}");
}

fn a_race_on_the_path_for_plain_factors_is_found() {
    let race = "local volatile float t[1]; if (alpha == 1) t[0] = i;";
    let printed =
        with_kernel(&format!("{race}{RIGHT}")).run(&format!("check k.cl {FLAGS} --local 8"), 1);
    mentions(&printed.stdout, &["k.cl:3", "data race"]);
}

/// The halves of 64-bit indices are mostly zeros, at which the work items would all write.
fn the_sanitizer_gets_files_in_the_types_of_the_kernel() {
    let sandbox = with_kernel("");
    let code = "kernel void k(global const int *p, global int *y) { y[p[get_global_id(0)]] = get_global_id(0); }";
    fs::write(sandbox.path("k.cl"), code).unwrap();
    let header = "{'descr': '<i8', 'fortran_order': False, 'shape': (8,)}";
    let mut file = [
        &b"\x93NUMPY\x01\x00\x76\x00"[..],
        format!("{header:117}\n").as_bytes(),
    ]
    .concat();
    file.extend((0..8_i64).rev().flat_map(i64::to_le_bytes));
    fs::write(sandbox.path("p.npy"), file).unwrap();
    let printed = sandbox.run(
        "check k.cl --args in0,out0 --input p.npy --expected p.npy --global 8",
        0,
    );
    mentions(&printed.stdout, &["Oclgrind", "found nothing"]);
}

fn atomics_and_flat_indices_are_no_defects() {
    // Two work items add a half each, and a tile is filled through its first row.
    let body = "local float t[4][2]; int l = get_local_id(0), old; t[0][l] = x[i];\n\
        barrier(CLK_LOCAL_MEM_FENCE); volatile global int *p = (volatile global int *)y + i;\n\
        float part = get_global_id(1) ? alpha * t[l / 2][l % 2] : -0.0f;\n\
        do old = *p; while (atomic_cmpxchg(p, old, as_int(as_float(old) + part)) != old);";
    let flags = "--as saxpy --args n,alpha,x,y --global n,2 --local 8,1 --size 256";
    let printed = with_kernel(body)
        .run(&format!("check k.cl {flags}"), 0)
        .stdout;
    mentions(
        &printed,
        &["Oclgrind at n=", "found nothing", "n from 8 to "],
    );
    assert!(!printed.contains("not looked for"), "{printed}");
}

fn a_verdict_says_that_races_were_not_looked_for() {
    let sandbox = with_kernel(&format!("{RIGHT} stage[0];"));
    let code = fs::read_to_string(sandbox.path("k.cl")).unwrap();
    fs::write(
        sandbox.path("k.cl"),
        code.replace("y) {", "y, local float *stage) {"),
    )
    .unwrap();
    let flags = FLAGS.replace("x,y", "x,y,local:4096");
    let printed = sandbox
        .run(&format!("check k.cl {flags} --no-sanitize -o run.json"), 0)
        .stdout;
    assert!(
        printed
            .lines()
            .next()
            .unwrap()
            .ends_with("races were not looked for")
    );
    mentions(&printed, &["4096 B of local memory"]);
    let run = sandbox.json("run.json");
    mentions(
        text(&row(&run, WORKLOAD, "user:k", "ok")["races_not_checked"]),
        &["--no-sanitize"],
    );
    for report in ["report.md", "report.html"] {
        sandbox.run(&format!("report run.json --out {report}"), 0);
        let page = fs::read_to_string(sandbox.path(report)).unwrap();
        mentions(&page, &["Races were not looked for in user:k"]);
    }
}

fn no_output_replaces_a_file_of_the_kernel() {
    let sandbox = with_kernel(&format!("#include \"a.h\"\n{RIGHT}"));
    fs::create_dir(sandbox.path("inc")).unwrap();
    let files = [
        ("inc/a.h", "#include \"b.html\""),
        ("inc/b.html", "// kept"),
        ("k.toml", &format!("{TOML}include-dirs = ['inc']")),
        ("suite.toml", "kernels = 'k.toml'"),
    ];
    for (name, text) in files {
        fs::write(sandbox.path(name), text).unwrap();
    }
    for command in [
        &format!("check k.cl {FLAGS} -I inc --out inc/a.h"),
        "check k.toml --out inc/../inc/b.html",
        "bench --suite suite.toml --out inc/b.html",
        "bench --suite suite.toml --out run.json --trace inc/a.h",
        "bench --suite suite.toml --out run.json --report inc/b.html",
        "bench --suite suite.toml --out k.toml",
    ] {
        mentions(
            &sandbox.run(command, 2).stderr,
            &["would overwrite the input"],
        );
    }
    for (name, text) in files {
        assert_eq!(fs::read_to_string(sandbox.path(name)).unwrap(), text);
    }
}

fn a_compiler_is_stopped_at_its_cap_on_memory() {
    // Each call doubles its argument, which only the compiler finds out.
    let sum = (0..40).fold("i".to_owned(), |inner, _| format!("TWICE({inner})"));
    let sandbox = with_kernel(&format!("#define TWICE(x) x + x\ny[i] = {sum};"));
    let sandbox = sandbox.set("CROSSKERN_COMPILER_MEMORY", "150");
    let printed = sandbox.run(&format!("check k.cl {FLAGS}"), 2);
    mentions(&printed.stderr, &["cap of 150 MiB"]);
    let sandbox = sandbox.set("CROSSKERN_COMPILER_MEMORY", "much");
    mentions(
        &sandbox.run(&format!("check k.cl {FLAGS}"), 2).stderr,
        &["`much`"],
    );
}
