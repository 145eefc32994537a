//! `einsum --network`: plans, shares under Open MPI, and networks in `bench`.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use libc::{SIGCONT, SIGINT, SIGKILL, SIGSTOP};
use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::require::absent;
use crate::running::{Running, send};
use crate::sandbox::{Sandbox, list, mentions};

const RUN: &str = "einsum --network ring.json x.npy x.npy x.npy x.npy -d cpu";

pub fn trials() -> Vec<Trial> {
    let mut all = crate::trials![
        a_saved_plan_runs_and_its_cost_covers_all_slices,
        ctrl_c_keeps_the_best_order,
        shares_are_combined_or_their_fault_is_named,
        a_network_is_a_verified_workload,
        zeros_that_cannot_have_underflowed_need_no_memory_for_scaling,
        bad_usage_names_the_cause,
    ];
    all.extend(match Command::new("mpirun").arg("--version").output() {
        Ok(_) => crate::trials![a_job_whose_rank_is_killed_goes_on],
        Err(error) => vec![absent("mpi", error)],
    });
    all
}

fn write_matrix(sandbox: &Sandbox, name: &str, element: impl Fn(u32) -> f64) {
    let header = "{'descr': '<f8', 'fortran_order': False, 'shape': (16, 16), }\n";
    let data = Vec::from_iter((0..256).flat_map(|at| element(at).to_le_bytes()));
    let file = [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        &data,
    ];
    fs::write(sandbox.path(name), file.concat()).unwrap();
}

/// The trace of the fourth power of the matrix in `x.npy` is 16^4, and that of `y.npy` has bits to lose.
fn ring() -> Sandbox {
    let sandbox = Sandbox::new();
    let inputs = [["a", "b"], ["b", "c"], ["c", "d"], ["d", "a"]];
    let network =
        json!({"inputs": inputs, "output": [], "size_dict": {"a": 16, "b": 16, "c": 16, "d": 16}});
    fs::write(sandbox.path("ring.json"), network.to_string()).unwrap();
    write_matrix(&sandbox, "x.npy", |at| {
        2_f64.powi((at / 16) as i32 - (at % 16) as i32)
    });
    write_matrix(&sandbox, "y.npy", |at| f64::from(at).sin());
    sandbox
}

fn scalar(sandbox: &Sandbox, name: &str) -> f64 {
    f64::from_le_bytes(*fs::read(sandbox.path(name)).unwrap().last_chunk().unwrap())
}

fn a_saved_plan_runs_and_its_cost_covers_all_slices() {
    let sandbox = ring();
    sandbox.run(
        "einsum --network ring.json --largest-tensor 2^4 --save-plan plan.json -d cpu",
        0,
    );
    let printed = sandbox.run("einsum --network plan.json --explain --json -d cpu", 0);
    let plan: Value = serde_json::from_str(&printed.stdout).unwrap();
    let costs = list(&plan["steps"])
        .iter()
        .map(|step| step["cost"].as_u64().unwrap());
    assert_eq!(
        [&plan["slices"], &plan["largest_tensor"], &plan["cost"]],
        [16, 16, 2 * 4096 + 256]
    );
    assert_eq!(
        (&plan["cost"], &plan["path"]),
        (
            &json!(costs.sum::<u64>()),
            &sandbox.json("plan.json")["path"]
        )
    );
    let printed = sandbox.run(&format!("{} -o o.npy", RUN.replace("ring", "plan")), 0);
    mentions(&printed.stderr, &["in 16 slices, predicted to take"]);
    assert_eq!(scalar(&sandbox, "o.npy"), 65_536.0);
}

fn ctrl_c_keeps_the_best_order() {
    let sandbox = ring();
    let inputs = Vec::from_iter((0..20).map(|at| [at, (at + 1) % 20]));
    let sizes = serde_json::Map::from_iter((0..20).map(|at| (at.to_string(), json!(2 + at % 5))));
    fs::write(
        sandbox.path("long.json"),
        json!({"inputs": inputs, "output": [], "size_dict": sizes}).to_string(),
    )
    .unwrap();
    let mut running = Running::new(
        &sandbox,
        "einsum --network long.json --search-time 1h --save-plan plan.json --explain -d cpu",
    );
    let (mut remarks, mut line) = (
        BufReader::new(running.child().stderr.take().unwrap()),
        String::new(),
    );
    remarks.read_line(&mut line).unwrap();
    assert!(send(running.id(), SIGINT));
    let output = running.output();
    remarks.read_to_string(&mut line).unwrap();
    mentions(
        &line,
        &["the best order costs", "cut short", "wrote plan.json"],
    );
    assert!(
        output.status.success() && String::from_utf8(output.stdout).unwrap().contains("cost: ")
    );
    assert_eq!(list(&sandbox.json("plan.json")["path"]).len(), 19);
}

fn shares_are_combined_or_their_fault_is_named() {
    let sandbox = ring().set("SLURM_PROCID", "1").set("SLURM_NTASKS", "3");
    let refusal =
        |arguments: &str, parts: &[&str]| mentions(&sandbox.run(arguments, 2).stderr, parts);
    sandbox.run(&format!("{RUN} --slices 0/3 -o shares"), 0);
    sandbox.run(&format!("{RUN} --slices 2/3 -o more"), 0);
    refusal(
        "einsum --combine shares more -o o.npy",
        &["share 1 of 3 is missing"],
    );
    let other = format!("{} --slices 1/3", RUN.replacen("x.npy", "y.npy", 1));
    refusal(
        &format!("{other} -o shares"),
        &["0-of-3.share is a share of other data"],
    );
    sandbox.run(&format!("{other} -o other"), 0);
    refusal(
        "einsum --combine shares other more -o o.npy",
        &["share 1 (other/1-of-3.share) is of other data"],
    );
    sandbox.run(&format!("{RUN} --slices auto -o shares"), 0);
    refusal(
        "einsum --combine shares more more/2-of-3.share -o o.npy",
        &["share 2 of 3 is given twice"],
    );
    refusal(
        &format!("{RUN} --slices 0/3 --min-slices 256 -o shares"),
        &["another plan"],
    );
    fs::write(sandbox.path("more/2-of-3.share"), "crosskern share\n").unwrap();
    refusal(
        &format!("{RUN} --slices 2/3 -o more"),
        &["2-of-3.share", "delete it"],
    );
    sandbox.run(&format!("{RUN} --slices 0/3 -o more"), 0);
    sandbox.run(&format!("{RUN} --slices 2/3 -o shares"), 0);
    sandbox.run("einsum --combine shares -o o.npy", 0);
    assert_eq!(scalar(&sandbox, "o.npy"), 65_536.0);
}

fn a_job_whose_rank_is_killed_goes_on() {
    let sandbox = ring();
    let job = |folder: &str| {
        let rank = sandbox.command(&format!(
            "{} --min-slices 2^16 --slices auto -o {folder}",
            RUN.replace("x.npy", "y.npy")
        ));
        let mut job = Command::new("mpirun");
        job.args([
            "--allow-run-as-root",
            "--oversubscribe",
            "-n",
            "2",
            "sh",
            "-c",
        ]);
        job.arg(r#"echo $$ > "rank-$OMPI_COMM_WORLD_RANK"; exec "$0" "$@" 2> "log-$OMPI_COMM_WORLD_RANK""#)
            .arg(rank.get_program())
            .args(rank.get_args());
        job.current_dir(sandbox.path("."))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        job.spawn().unwrap()
    };
    let (killed, rank) = (job("shares"), || {
        fs::read_to_string(sandbox.path("rank-1"))
            .ok()?
            .trim()
            .parse()
            .ok()
    });
    let log = || fs::read_to_string(sandbox.path("log-1")).unwrap_or_default();
    assert!((0..120_000).any(|_| {
        sleep(Duration::from_millis(1));
        log().contains("should take")
    }));
    // The rank hardly gets to run, so it saves long before it is done.
    while send(rank().unwrap(), SIGSTOP) && !sandbox.path("shares/1-of-2.share").exists() {
        sleep(Duration::from_millis(400));
        send(rank().unwrap(), SIGCONT);
        sleep(Duration::from_millis(2));
    }
    assert!(send(rank().unwrap(), SIGKILL) && !killed.wait_with_output().unwrap().status.success());
    mentions(
        &sandbox.run("einsum --combine shares -o o.npy", 2).stderr,
        &["share 1 of 2 is unfinished"],
    );
    for (folder, remark) in [
        ("shares", "are done already"),
        ("unbroken", "share 1 of 2 has 32768 of the 65536 slices"),
    ] {
        assert!(job(folder).wait().unwrap().success());
        mentions(&log(), &[remark]);
        sandbox.run(&format!("einsum --combine {folder} -o {folder}.npy"), 0);
    }
    sandbox.run(
        &format!("{} -o whole.npy", RUN.replace("x.npy", "y.npy")),
        0,
    );
    let [resumed, unbroken, whole] =
        ["shares.npy", "unbroken.npy", "whole.npy"].map(|name| scalar(&sandbox, name));
    assert!(
        resumed == unbroken && (resumed - whole).abs() < 1e-9,
        "{resumed}, {unbroken} and {whole}"
    );
}

fn a_network_is_a_verified_workload() {
    let sandbox = ring();
    fs::create_dir(sandbox.path("Plans")).unwrap();
    sandbox.run(
        "einsum --network ring.json --min-slices 16 --save-plan Plans/ring.json -d cpu",
        0,
    );
    let (_, run) = sandbox.bench("network/c32/Plans/ring.json -d cpu --hot --peers", 0);
    let [row] = list(&run["results"]) else {
        panic!("{run}")
    };
    assert_eq!(
        (&row["status"], &row["work"]["flops"]),
        (&json!("ok"), &json!(8.0 * (2.0 * 4096.0 + 256.0)))
    );
    mentions(
        &row.to_string(),
        &["network/c32/Plans/ring.json@", "16 slices"],
    );
    fs::copy(sandbox.path("ring.json"), sandbox.path("Plans/ring.json")).unwrap();
    mentions(
        &sandbox
            .run(
                &format!("bench {} -d cpu", row["workload"].as_str().unwrap()),
                2,
            )
            .stderr,
        &["has changed"],
    );
}

fn zeros_that_cannot_have_underflowed_need_no_memory_for_scaling() {
    let sandbox = ring();
    // The square of a matrix with only an upper right quarter is 0.
    let corner = |value: f64| move |at: u32| value * f64::from(at / 16 < 8 && at % 16 >= 8);
    let command = format!("{RUN} --memory-limit 4000 -o o.npy");
    write_matrix(&sandbox, "x.npy", corner(2e6));
    sandbox.run(&command, 0);
    assert_eq!(scalar(&sandbox, "o.npy"), 0.0);
    write_matrix(&sandbox, "x.npy", corner(1e-100));
    mentions(&sandbox.run(&command, 2).stderr, &["copies of operands"]);
}

fn bad_usage_names_the_cause() {
    let sandbox = ring();
    fs::write(
        sandbox.path("odd.json"),
        sandbox.text("ring.json").replace("\"d\":16", "\"d\":15"),
    )
    .unwrap();
    let files = sandbox.files(".");
    for (arguments, cause) in [
        (
            "einsum --network ring.json x.npy -o o.npy".into(),
            "4 operands, and the number of arrays is 1",
        ),
        (
            RUN.replace("ring", "odd") + " -o o.npy",
            "x.npy has shape [16, 16], but operand 2",
        ),
        ("einsum --network x.npy --explain".into(), "x.npy: line 1"),
        (
            "einsum --network ring.json --explain --bogus".into(),
            "no flag --bogus",
        ),
        (format!("{RUN} -o ring.json"), "overwrite the network"),
        (format!("{RUN} --scaled -o o.npy"), "must end in .npz"),
        (format!("{RUN} --slices 2/2 -o s"), "no share 2 of 2"),
        (format!("{RUN} --slices 0/2 -o y.npy"), "this is a file"),
        (
            format!("{RUN} --slices 0/2 --search-time 1s -o s"),
            "--save-plan",
        ),
        (
            "einsum --combine x.npy -o o.npy".into(),
            "x.npy: this is not a share",
        ),
        ("einsum --combine . -o o.npy".into(), "no .share file"),
    ] {
        mentions(&sandbox.run(&arguments, 2).stderr, &[cause]);
    }
    assert_eq!(sandbox.files("."), files);
}
