//! `cargo xtask test`

mod pool;
mod python;

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use crate::setup;
use crate::workspace::Workspace;
use pool::Program;

/// These take longest, so they start first.
const LONGEST: [&str; 5] = ["per_device", "cli", "serial", "pytest", "faults"];

pub fn run(workspace: &Workspace, install: bool, strict: bool, full: bool) -> Result<()> {
    let (shell, cargo) = (&workspace.shell, &workspace.cargo);
    let outcome = match install {
        true => setup::install(workspace, full),
        false => setup::Outcome::default(),
    };
    outcome.warn();
    if install || strict {
        // What was installed has to work, so only what was not may be skipped.
        let required = match strict {
            true => setup::names(full),
            false => outcome.provided.clone(),
        };
        let own = shell.var("CROSSKERN_REQUIRE").unwrap_or_default();
        let required = format!("{},{own}", required.join(","));
        shell.set_var("CROSSKERN_REQUIRE", required.trim_matches(','));
        // A selector would narrow the conformance suite to its devices.
        shell.set_var("CROSSKERN_DEVICE", "");
    }
    for (name, value) in setup::library_variables(workspace)? {
        shell.set_var(name, value);
    }

    shell.set_var("CROSSKERN_TEST_FULL", if full { "1" } else { "" });

    let mut all = vec!["--workspace", "--all-features"];
    // Its tests rebuild this program, and Windows does not replace one that is running.
    all.extend(cfg!(windows).then_some("--exclude=xtask"));
    let checks = "--config=profile.dev.package.crosskern-kernels.debug-assertions=true";
    all.extend(full.then_some(checks));
    let all = &all;
    let build = cmd!(shell, "{cargo} build {all...} --lib --tests");
    let built = build.arg("--message-format=json-render-diagnostics").read();
    let built = built.context("the tests do not build")?;
    let mut programs = Vec::from_iter(built.lines().filter_map(|line| program(workspace, line)));
    let mut skipped = Vec::new();
    match python::tests(workspace, &built)? {
        Some(tests) => programs.push(tests),
        None => skipped.push("the Python package".into()),
    }
    let place = |it: &Program| LONGEST.iter().position(|name| it.name.ends_with(name));
    programs.sort_by_key(|it| place(it).unwrap_or(LONGEST.len()));
    programs.push(Program {
        name: "the examples in the documentation".into(),
        command: cmd!(shell, "{cargo} test {all...} --doc --no-fail-fast").into(),
    });
    // A closed pipe costs only the printing.
    let summary = pool::run(programs, |text| drop(writeln!(io::stdout(), "{text}")));

    // The first warning has long scrolled away.
    outcome.warn();
    skipped.extend(summary.skipped);
    if !skipped.is_empty() {
        eprintln!("Skipped, not passed:\n  {}", skipped.join("\n  "));
        if !install {
            let names = setup::names(full).join(", ");
            let flag = if full { " --full" } else { "" };
            eprintln!("`cargo xtask test{flag} --setup` installs what needs no GPU: {names}.");
        }
    }
    let failed = summary.failed.join(", ");
    ensure!(failed.is_empty(), "tests failed in {failed}");
    Ok(())
}

/// Fails on any warning of rustdoc, such as a broken link.
pub fn build_reference(workspace: &Workspace) -> Result<()> {
    let (shell, cargo) = (&workspace.shell, &workspace.cargo);
    let doc = cmd!(
        shell,
        "{cargo} doc --workspace --all-features --no-deps --lib --examples --bin xtask"
    );
    Ok(doc.env("RUSTDOCFLAGS", "-D warnings").run()?)
}

/// The test program that a `line` of Cargo's messages tells of, to be run as Cargo would run it.
fn program(workspace: &Workspace, line: &str) -> Option<Program> {
    let message: Value = serde_json::from_str(line).ok()?;
    let executable = message["executable"].as_str();
    let executable = executable.filter(|_| message["profile"]["test"] == true)?;
    let package = Path::new(message["manifest_path"].as_str()?).parent()?;
    let (shell, folder) = (&workspace.shell, package.file_name()?.display());
    let _inside = shell.push_dir(package);
    Some(Program {
        name: format!("{folder} {}", message["target"]["name"].as_str()?),
        command: cmd!(shell, "{executable}")
            .env("CARGO_MANIFEST_DIR", package)
            .into(),
    })
}
