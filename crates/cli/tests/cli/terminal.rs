//! Every command behind a pipe, a reader that has gone, a full device and a terminal.

use std::fs;
use std::io;
use std::process::{Command, Stdio};

use libtest_mimic::Trial;

use crate::sandbox::{SAXPY, Sandbox, mentions};
use crate::{check, report, trials};

const COMMANDS: [&str; 9] = [
    "devices",
    "bench",
    "check",
    "tune",
    "compare",
    "report",
    "einsum",
    "selftest",
    "completions",
];
/// The shortest run.
pub const QUICK: &str = "bench sync-timing -d cpu --time-cap 0.001";

pub fn trials() -> Vec<Trial> {
    [
        trials![
            help_has_examples_that_are_not_wrapped,
            each_shell_gets_the_public_commands,
            a_pipe_gets_no_escape_code,
            a_reader_that_has_gone_changes_no_status,
            any_width_is_taken,
        ],
        #[cfg(target_os = "linux")]
        trials![
            bash_completes_flags_and_their_values,
            a_lost_result_is_an_error_and_costs_no_file,
            a_lost_remark_changes_no_status,
            no_color_holds_on_a_terminal,
        ],
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Each command that prints a result, with its status, and a folder with their inputs.
fn commands() -> (Sandbox, Vec<(String, i32)>) {
    let sandbox = check::with_kernel("y[i] = 0;").set("CROSSKERN_CACHE", "cache");
    report::minimal(&sandbox, "old.json", 0.25);
    report::minimal(&sandbox, "new.json", 0.5);
    let cases = sandbox.run("selftest --list", 0).stdout;
    let case = cases.lines().next().unwrap();
    let mut commands = vec![
        ("--help".into(), 0),
        ("--version".into(), 0),
        ("bench --help".into(), 0),
        ("completions zsh".into(), 0),
        ("devices --json".into(), 0),
        (format!("{QUICK} -o run.json --report r.html"), 0),
        (format!("tune {SAXPY} -d cpu --budget 0.001"), 0),
        ("compare old.json old.json".into(), 0),
        ("compare old.json new.json --json".into(), 1),
        ("report old.json new.json".into(), 0),
        ("einsum ij --sizes i=2,j=3 --explain -d cpu".into(), 0),
        (format!("selftest {case} -d cpu"), 0),
    ];
    if *check::HAS_POCL {
        commands.push((format!("check k.cl {}", check::FLAGS), 1));
    }
    (sandbox, commands)
}

fn help_has_examples_that_are_not_wrapped() {
    let sandbox = Sandbox::new().set("COLUMNS", "80");
    mentions(&sandbox.run("--help", 0).stdout, &COMMANDS);
    for command in COMMANDS {
        let help = sandbox.run(&format!("{command} --help"), 0).stdout;
        let examples = help.split_once("\nExamples:\n").expect(&help).1;
        let mut is_continued = false;
        for line in examples.lines().take_while(|line| !line.is_empty()) {
            let starts = [format!("  crosskern {command}"), "  # ".into()];
            assert!(
                is_continued || starts.iter().any(|it| line.starts_with(it)),
                "{line}"
            );
            is_continued = line.ends_with('\\');
        }
    }
}

fn each_shell_gets_the_public_commands() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "elvish", "PowerShell"] {
        let script = sandbox.run(&format!("completions {shell}"), 0).stdout;
        mentions(&script, &COMMANDS);
        mentions(&script, &["save-baseline"]);
        assert!(!script.contains("child") && !script.contains("against-revision"));
    }
    mentions(&sandbox.run("completions csh", 2).stderr, &["bash", "zsh"]);
}

#[cfg(target_os = "linux")]
fn bash_completes_flags_and_their_values() {
    let script = Sandbox::new().run("completions bash", 0).stdout;
    for (before, typed, expected) in [
        ("crosskern", "sel", "selftest"),
        ("crosskern bench", "--sav", "--save-baseline"),
        ("crosskern report --format", "be", "bencher"),
        ("crosskern einsum --type", "bf", "bf16"),
    ] {
        let (count, last) = (
            before.split(' ').count(),
            before.rsplit(' ').next().unwrap(),
        );
        let call = format!(
            "COMP_WORDS=({before} {typed}); COMP_CWORD={count}; \
             _crosskern crosskern {typed} {last}; echo \"${{COMPREPLY[*]}}\""
        );
        let mut bash = assert_cmd::Command::new("bash");
        let ended = bash.write_stdin(format!("{script}\n{call}\n")).assert();
        ended.success().stdout(format!("{expected}\n"));
    }
}

fn a_pipe_gets_no_escape_code() {
    let (sandbox, mut commands) = commands();
    fs::write(sandbox.path("red.tsv"), "spec\tsizes\ni\ti=1\t\x1b[31m\n").unwrap();
    commands
        .extend([("bench --suite red.tsv", 2), ("bench --hoot", 2)].map(|(a, b)| (a.into(), b)));
    for (arguments, status) in commands {
        let mut command = sandbox.command(&arguments);
        let output = command.env("TERM", "xterm-256color").output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}");
        assert_eq!(output.stdout.is_empty(), status == 2, "{arguments}");
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains('\x1b'), "{arguments}: {text:?}");
    }
}

fn status_with(mut command: Command, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) -> i32 {
    let status = command.stdout(stdout).stderr(stderr).status().unwrap();
    status
        .code()
        .unwrap_or_else(|| panic!("{command:?}: {status}"))
}

fn a_reader_that_has_gone_changes_no_status() {
    let (sandbox, mut commands) = commands();
    commands.extend([("bench --hoot".into(), 2), ("bench -d cpu:7".into(), 3)]);
    for (arguments, status) in commands {
        let closed = || io::pipe().unwrap().1;
        let ended = status_with(sandbox.command(&arguments), closed(), closed());
        assert_eq!(ended, status, "{arguments}");
    }
    assert_eq!(sandbox.json("run.json")["complete"], true);
    assert!(sandbox.path("r.html").is_file());
}

fn any_width_is_taken() {
    for width in ["0", "1", "99999999999", "wide"] {
        let sandbox = Sandbox::new().set("COLUMNS", width);
        report::minimal(&sandbox, "a.json", 0.25);
        for (arguments, part) in [
            (QUICK, "after-sync"),
            ("compare a.json a.json", "Passed"),
            ("tune --help", "--budget"),
        ] {
            mentions(&sandbox.run(arguments, 0).stdout, &[part]);
        }
    }
}

#[cfg(target_os = "linux")]
fn full() -> fs::File {
    fs::File::options().write(true).open("/dev/full").unwrap()
}

#[cfg(target_os = "linux")]
fn a_lost_result_is_an_error_and_costs_no_file() {
    let (sandbox, commands) = commands();
    for (arguments, status) in commands {
        let output = sandbox.command(&arguments).stdout(full()).output().unwrap();
        // A verdict matters more than the lost text of it.
        let expected = if status == 0 { 2 } else { status };
        assert_eq!(output.status.code(), Some(expected), "{arguments}");
        let stderr = String::from_utf8(output.stderr).unwrap();
        let said = stderr.matches("cannot write to the standard output");
        assert_eq!(said.count(), 1, "{arguments}: {stderr}");
    }
    assert_eq!(sandbox.json("run.json")["complete"], true);
    assert!(sandbox.path("r.html").is_file());
}

#[cfg(target_os = "linux")]
fn a_lost_remark_changes_no_status() {
    let (sandbox, mut commands) = commands();
    commands.extend([("bench --hoot".into(), 2), ("bench -d cpu:7".into(), 3)]);
    for (arguments, status) in commands {
        let ended = status_with(sandbox.command(&arguments), Stdio::null(), full());
        assert_eq!(ended, status, "{arguments}");
    }
}

/// All that `command` prints on a terminal of its own.
#[cfg(target_os = "linux")]
fn on_terminal(mut command: Command) -> String {
    use std::ffi::CStr;
    use std::io::Read;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    let mut options = fs::File::options();
    options.read(true).write(true).custom_flags(libc::O_NOCTTY);
    let (mut screen, mut name) = (options.open("/dev/ptmx").unwrap(), [0_u8; 64]);
    // SAFETY: the descriptor is open, and `name` has the length that is given.
    unsafe {
        assert_eq!(libc::unlockpt(screen.as_raw_fd()), 0);
        let found = libc::ptsname_r(screen.as_raw_fd(), name.as_mut_ptr().cast(), name.len());
        assert_eq!(found, 0);
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap();
    let terminal = || options.open(name).unwrap();
    command.env("TERM", "xterm-256color");
    let mut child = command
        .stdout(terminal())
        .stderr(terminal())
        .spawn()
        .unwrap();
    drop(command);
    let mut bytes = Vec::new();
    // A terminal that nothing has open any more ends in an error.
    screen.read_to_end(&mut bytes).ok();
    child.wait().unwrap();
    String::from_utf8(bytes).unwrap()
}

#[cfg(target_os = "linux")]
fn no_color_holds_on_a_terminal() {
    let has_colour = |text: &str| {
        let mut codes = text.split("\x1b[").skip(1);
        codes.any(|code| {
            code.trim_start_matches(|c: char| !c.is_alphabetic())
                .starts_with('m')
        })
    };
    let (sandbox, mut commands) = commands();
    commands.push(("bench --hoot".into(), 2));
    assert!(has_colour(&on_terminal(sandbox.command("--help"))));
    let sandbox = sandbox.set("NO_COLOR", "1");
    for (arguments, _) in commands {
        let text = on_terminal(sandbox.command(&arguments));
        assert!(
            !text.is_empty() && !has_colour(&text),
            "{arguments}: {text:?}"
        );
    }
}
