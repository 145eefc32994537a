//! `cargo xtask bench`

use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::revision::Revision;
use crate::setup;
use crate::workspace::Workspace;

/// Where the binary keeps its files, unless the user has said.
const FOLDERS: [(&str, &str); 3] = [
    ("CROSSKERN_RUNS", "runs"),
    ("CROSSKERN_BASELINES", "baselines"),
    ("CROSSKERN_REPORTS", "reports"),
];

/// Runs in the caller's folder, so that relative paths among `args` mean what they say.
pub fn run(workspace: &Workspace, args: &[OsString]) -> Result<ExitCode> {
    let (against, args) = take_against(args)?;
    let with_faer = args.iter().any(|arg| *arg == "--peers") || resumes_peers(&args);
    let revision = against.map(|name| Revision::find(workspace, name));
    let revision = revision.transpose()?;
    let mut command = Command::new(workspace.build_cli(with_faer)?);
    command.arg("bench");
    if let Some(revision) = revision {
        command.arg("--against").arg(revision.binary(with_faer)?);
        command.arg("--old-tree").arg(revision.tree()?);
        command.arg("--new-tree").arg(workspace.shell.current_dir());
    }
    command.args(args);
    command.envs(setup::library_variables(workspace)?);
    for (variable, folder) in FOLDERS {
        if env::var_os(variable).is_none_or(|value| value.is_empty()) {
            command.env(variable, workspace.own_folder(folder));
        }
    }
    let status = command.status()?;
    match status.code().and_then(|code| u8::try_from(code).ok()) {
        Some(code) => Ok(code.into()),
        None => bail!("crosskern ended with {status}"),
    }
}

/// Whether `--resume` names a run that began with `--peers`. Only the same build can go on with it.
fn resumes_peers(args: &[&OsString]) -> bool {
    let began_so = |(at, arg): (usize, &&OsString)| {
        let text = match arg.to_str()?.strip_prefix("--resume")? {
            "" => fs::read(args.get(at + 1)?),
            rest => fs::read(rest.strip_prefix('=')?),
        };
        let run: serde_json::Value = serde_json::from_slice(&text.ok()?).ok()?;
        let words = run["resume"]["command"].as_array()?;
        Some(words.iter().any(|word| word == "--peers"))
    };
    args.iter().enumerate().find_map(began_so).unwrap_or(false)
}

/// The revision after `--against`, and the other arguments.
fn take_against(args: &[OsString]) -> Result<(Option<&str>, Vec<&OsString>)> {
    let (mut against, mut others, mut args) = (None, Vec::new(), args.iter());
    while let Some(arg) = args.next() {
        let name = match arg.to_str().and_then(|arg| arg.strip_prefix("--against")) {
            Some("") => args.next().and_then(|name| name.to_str()),
            Some(rest) if rest.starts_with('=') => Some(&rest[1..]),
            _ => {
                others.push(arg);
                continue;
            }
        };
        let name = name.filter(|name| !name.is_empty() && !name.starts_with('-'));
        let name = name.context("--against needs a git revision, such as HEAD or main")?;
        ensure!(against.replace(name).is_none(), "--against is given twice");
    }
    Ok((against, others))
}
