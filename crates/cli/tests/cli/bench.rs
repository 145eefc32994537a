//! The main job, and the file that it writes.

use libtest_mimic::Trial;

use crate::require::is_full;
use crate::sandbox::{MATMUL, SAXPY, Sandbox, list, mentions, row, text};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        every_device_is_measured_into_one_table,
        the_run_file_says_where_and_how,
        without_drivers_the_cpu_runs_and_the_rest_is_explained,
        a_row_that_is_too_slow_or_too_large_says_so_and_the_next_runs,
        forced_kernels_stand_beside_the_tuned_one,
        default_run_files_never_replace_each_other,
        closed_pipes_cost_only_the_printing,
    ]
}

fn every_device_is_measured_into_one_table() {
    // The software drivers take long over their ceilings, and other tests measure the CPU's.
    let sandbox = match is_full() {
        true => Sandbox::new().with_ceilings(),
        false => Sandbox::new(),
    };
    let listed = sandbox.run("devices --json", 0).stdout;
    let listed: serde_json::Value = serde_json::from_str(&listed).unwrap();
    let ids: Vec<_> = list(&listed["devices"])
        .iter()
        .map(|d| text(&d["id"]))
        .collect();
    let (printed, run) = sandbox.bench(&format!("{SAXPY} {MATMUL}"), 0);

    assert_eq!(list(&run["results"]).len(), 2 * ids.len());
    for row in list(&run["results"]) {
        assert_eq!(row["status"], "ok", "{row}");
        assert!(ids.contains(&text(&row["device"])), "{row}");
    }
    let header = |line: &str| ids.iter().all(|id| line.contains(id)) && line.contains('|');
    assert!(printed.stdout.lines().any(header), "{}", printed.stdout);
    let parts = [SAXPY, MATMUL, "B/s", "FLOP/s", "±", "cold", "run.json"];
    mentions(&printed.stdout, &parts);
    assert_eq!(printed.stdout.contains("geometric mean"), is_full());
    mentions(
        &printed.stderr,
        &[&format!("[1/{}] cpu:0 {SAXPY}", 2 * ids.len())],
    );
    assert!(
        !printed.stderr.contains(['\r', '\x1b']),
        "{}",
        printed.stderr
    );
}

fn the_run_file_says_where_and_how() {
    let workload = "matmul/f64/8x9x10";
    let arguments = format!("{workload} {workload} -d cpu -d CPU:0 --rounds 2 --hot");
    let (printed, run) = Sandbox::new().with_ceilings().bench(&arguments, 0);
    mentions(&printed.stdout, &["hot", "2 rounds"]);

    assert_eq!(
        (&run["format"], &run["complete"]),
        (&1.into(), &true.into())
    );
    assert!(run.get("revision").is_some());
    assert!(run["machine"]["threads"].as_u64() > Some(0));
    assert_eq!(run["drivers"][0]["backend"], "cpu");
    let [device] = list(&run["devices"]) else {
        panic!("{}", run["devices"]);
    };
    assert!(!text(&device["identity"]).is_empty());
    assert!(device["ceilings"]["bytes_per_s"].as_f64() > Some(0.0));
    assert!(device["ceilings"]["flops_per_s"]["f64"].as_f64() > Some(0.0));

    let row = row(&run, workload, "tuned", "ok");
    assert_eq!((text(&row["clock"]), text(&row["cache"])), ("host", "hot"));
    assert_eq!(row["work"]["flops"], 1440.0);
    assert!(!text(&row["configuration"]).is_empty());
    assert!(row["rel_error"].as_f64().unwrap() < 1e-14);
    let samples = list(&row["samples_s"]).iter().map(|s| s.as_f64().unwrap());
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    let count = samples.len();
    let median = samples[(count - 1) / 2].midpoint(samples[count / 2]);
    assert_eq!(row["median_s"], median);
    let rounds = list(&row["sample_rounds"]);
    assert_eq!(
        (rounds.len(), &rounds[0], &rounds[count - 1]),
        (count, &0.into(), &1.into())
    );
    for phase in [
        "compile_s",
        "upload_s",
        "enqueue_s",
        "kernel_s",
        "download_s",
    ] {
        assert!(row["phases"][phase].is_number(), "{phase}");
    }
}

fn without_drivers_the_cpu_runs_and_the_rest_is_explained() {
    let (printed, run) = Sandbox::without_drivers().bench(&format!("{SAXPY} --hot"), 0);
    assert_eq!(row(&run, SAXPY, "tuned", "ok")["device"], "cpu:0");
    assert!(run["devices"][0]["ceilings"]["bytes_per_s"].is_null());
    let absent = &list(&run["drivers"])[1..];
    assert_eq!(absent.len(), 3);
    for driver in absent {
        let reason = text(&driver["unavailable"]);
        mentions(
            reason,
            &[text(&driver["backend"]), "is unavailable: ", "; "],
        );
        mentions(&printed.stderr, &[reason]);
    }
}

fn a_row_that_is_too_slow_or_too_large_says_so_and_the_next_runs() {
    let (slow, huge) = ("matmul/f32/6000x6000x6000", "saxpy/f64/1000000000000");
    let sandbox = Sandbox::new().set("CROSSKERN_DEVICE_MEMORY", "");
    let (printed, run) = sandbox.bench(&format!("{slow} -d cpu --time-cap 0.001"), 0);
    let reason = text(&row(&run, slow, "tuned", "skipped")["reason"]);
    mentions(reason, &["predicted", "0.001 s", "--time-cap"]);
    mentions(&printed.stdout, &["skipped", "predicted"]);

    let (_, run) = sandbox.bench(&format!("{huge} {SAXPY} -d cpu --hot"), 1);
    let reason = text(&row(&run, huge, "tuned", "error")["reason"]);
    mentions(reason, &["out of memory", "bytes requested"]);
    row(&run, SAXPY, "tuned", "ok");
}

fn forced_kernels_stand_beside_the_tuned_one() {
    let (printed, run) = Sandbox::new().bench(&format!("{MATMUL} -d cpu --hot --kernel all"), 0);
    row(&run, MATMUL, "tuned", "ok");
    let forced = &list(&run["results"])[1..];
    assert!(!forced.is_empty());
    for result in forced {
        let variant = text(&result["variant"]);
        let configuration = text(&row(&run, MATMUL, variant, "ok")["configuration"]);
        assert!(configuration.starts_with(variant.strip_prefix("kernel:").unwrap()));
        mentions(&printed.stdout, &[variant]);
    }
}

fn default_run_files_never_replace_each_other() {
    let bench = format!("bench {SAXPY} --hot --rounds 1");
    let sandbox = Sandbox::new().set("CROSSKERN_DEVICE", "cpu");
    let printed = sandbox.run(&bench, 0);
    let [file] = &sandbox.files(".")[..] else {
        panic!("{:?}", sandbox.files("."));
    };
    mentions(&printed.stdout, &[file]);
    assert_eq!(list(&sandbox.json(file)["devices"]).len(), 1);

    let sandbox = sandbox.set("CROSSKERN_RUNS", "new/runs");
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| sandbox.run(&bench, 0));
        }
    });
    assert_eq!(sandbox.files("new/runs").len(), 2);
}

fn closed_pipes_cost_only_the_printing() {
    let sandbox = Sandbox::new();
    let bench = format!("bench {SAXPY} -d cpu --hot --rounds 1 --out run.json");
    for arguments in [&bench, "devices", "selftest --list", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.command(arguments);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(0), "{arguments}");
    }
    row(&sandbox.json("run.json"), SAXPY, "tuned", "ok");
}
