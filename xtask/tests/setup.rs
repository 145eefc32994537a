//! `cargo xtask test --setup`, on machines whose only programs are stand-ins.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

/// Passes all tests but one that it skips, and says what was required of them.
const CARGO: &str = r#"case "$*" in
    metadata*) echo "{\"workspace_root\":\"$PWD\",\"target_directory\":\"$PWD\",\"build_directory\":\"$PWD\"}" ;;
    build*) /bin/mkdir -p python/crosskern; echo "{\"target\":{\"name\":\"crosskern_python\"},\"filenames\":[\"$0\"]}" ;;
    *) echo 'test wgpu::is_present ... ignored'; echo "required: [$CROSSKERN_REQUIRE]" ;;
esac"#;
/// Like the real one, it installs nothing when one of the packages is unknown.
const APT: &str = r#"case "$*" in
    *chromium*) exit 100 ;;
    *install*) for word; do : > "$word.deb"; done ;;
esac"#;
const DPKG: &str = r#"test -e "$4.deb" && echo installed"#;
/// Its pip has a wheel of NumPy only.
const PYTHON: &str = r#"case "$3 $6" in
    --version*) ;;
    *numpy*) /bin/mkdir -p "$5" ;;
    *) exit 1 ;;
esac"#;

/// Checks that the command succeeds with only `programs` on the path, and prints each of `parts`.
fn expect(programs: &[(&str, &str)], flags: &[&str], parts: &[&str]) {
    let machine = TempDir::new().unwrap();
    for (name, body) in programs.iter().chain(&[("cargo", CARGO)]) {
        let path = machine.path().join(name);
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    xtask.env_clear().env("PATH", machine.path());
    let output = xtask.current_dir(&machine).arg("test").args(flags).output();
    let output = output.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{printed}");
    for part in parts {
        assert!(printed.contains(part), "no `{part}` in:\n{printed}");
    }
}

// One test, since a script does not start while another thread's child holds it open for writing.
#[test]
fn what_cannot_be_installed_is_named_and_is_required_only_if_strict() {
    let all = "opencl,oclgrind,wgpu,nvrtc,nvrtc12,nvcc,clblast,openblas,numpy,tblis,chromium,valgrind,mpi,python";
    let only_rust = [
        &format!("could not install {}\n", all.replace(',', ", ")),
        "no apt-get",
        "no Python with pip",
        "required: []",
        "Skipped, not passed:\n  the Python package\n  wgpu::is_present",
    ];
    expect(&[], &["--setup"], &only_rust);
    let strict = format!("required: [{all}]");
    let python = [("python3", r#"test "$3" = pytest"#)];
    expect(&python, &["--setup", "--strict"], &[&strict, "== pytest"]);

    let debian = [("apt-get", APT), ("dpkg-query", DPKG), ("python3", PYTHON)];
    let user = [("id", "echo 1000"), ("sudo", "exit 1")];
    let without_rights = ["as root, run `apt-get install ", "required: [numpy]"];
    expect(
        &[&debian[..], &user].concat(),
        &["--setup"],
        &without_rights,
    );

    let all_but_some = [
        "could not install nvrtc, nvrtc12, nvcc, openblas, tblis, chromium, python\n",
        "apt-get cannot install chromium\n",
        "PyPI's scipy-openblas32 cannot be installed",
        "required: [opencl,oclgrind,wgpu,clblast,numpy,valgrind,mpi]",
    ];
    let root = [("id", "echo 0")];
    expect(&[&debian[..], &root].concat(), &["--setup"], &all_but_some);
}
