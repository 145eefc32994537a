//! `cargo xtask bench --against`, on a stand-in workspace that has the real build script.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const WORKSPACE: &str = "[workspace]\nresolver = '3'\nmembers = ['crates/cli']";
const PACKAGE: &str = "[package]\nname = 'crosskern-cli'\nedition = '2024'\n\
                       [features]\nfaer = []\n[[bin]]\nname = 'crosskern'\npath = 'main.rs'";
/// Says what it is, has the other binary do the same, and reports a regression.
const PROGRAM: &str = r#"fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    println!("NAME {} faer={}", env!("CROSSKERN_REVISION"), cfg!(feature = "faer"));
    if let [_, flag, other, old_flag, old, new_flag, new, rest @ ..] = &args[..] {
        std::process::Command::new(other).status().unwrap();
        println!("{flag} {}", rest.join(" "));
        for (flag, tree) in [(old_flag, old), (new_flag, new)] {
            println!("{flag} has {}", std::fs::read_to_string(format!("{tree}/k.cl")).unwrap());
        }
        for name in ["CROSSKERN_REPORTS", "CROSSKERN_BASELINES"] {
            println!("{}", std::env::var(name).unwrap().replace('\\', "/"));
        }
        std::process::exit(1);
    }
}"#;

struct StandIn(TempDir);

impl StandIn {
    fn new() -> Self {
        let this = Self(TempDir::new().unwrap());
        fs::create_dir_all(this.0.path().join("crates/cli")).unwrap();
        this.write(".gitignore", "target\nCargo.lock");
        this.write("Cargo.toml", WORKSPACE);
        this.write("crates/cli/Cargo.toml", PACKAGE);
        this.write(
            "crates/cli/build.rs",
            include_str!("../../crates/cli/build.rs"),
        );
        this.name("first");
        this
    }

    fn write(&self, path: &str, text: &str) {
        fs::write(self.0.path().join(path), text).unwrap();
    }

    fn name(&self, name: &str) {
        self.write("crates/cli/main.rs", &PROGRAM.replace("NAME", name));
        self.write("k.cl", name);
    }

    /// A command that sees neither the surrounding repository nor the user's settings.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let starts = ["GIT_", "CROSSKERN_", "CARGO_TARGET_DIR", "CARGO_BUILD_"];
            if starts
                .iter()
                .any(|it| name.to_string_lossy().starts_with(it))
            {
                command.env_remove(name);
            }
        }
        let folder = self.0.path();
        command.env("GIT_CONFIG_GLOBAL", folder.join("absent"));
        command.env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap());
        command.current_dir(folder);
        command
    }

    fn git(&self, arguments: &str) -> String {
        let mut git = self.command("git");
        git.args(["-c", "user.name=a", "-c", "user.email=a@example.org"]);
        git.env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z");
        let output = git.args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn commit(&self) -> String {
        self.git("add --all");
        self.git("commit --message change");
        self.git("rev-parse HEAD")
    }

    fn bench(&self, arguments: &str) -> Command {
        let mut xtask = self.command(env!("CARGO_BIN_EXE_xtask"));
        xtask.arg("bench").args(arguments.split(' '));
        xtask
    }
}

/// Checks the status, and that each of `parts` is printed.
fn expect(command: &mut Command, status: i32, parts: &[&str]) {
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{printed}");
    for part in parts {
        assert!(printed.contains(part), "no `{part}` in:\n{printed}");
    }
}

#[test]
fn each_revision_is_built_from_its_own_source_and_git_is_left_alone() {
    let it = StandIn::new();
    it.git("init");
    let first = it.commit();
    it.name("second");
    let second = it.commit();
    it.name("staged");
    it.git("add --all");
    it.name("edited");
    let state = || {
        let read = |path| fs::read(it.0.path().join(path)).unwrap();
        let lists = ["for-each-ref", "worktree list"].map(|list| it.git(list));
        (
            lists,
            [".git/index", ".git/HEAD", "crates/cli/main.rs"].map(read),
        )
    };
    let before = state();

    let parts = [
        &format!("edited {second}-dirty faer=false\nsecond {second} faer=false\n"),
        "--against -d cpu x\n",
        "--old-tree has second\n--new-tree has edited\n",
        "target/crosskern/reports\n",
        "target/crosskern/baselines\n",
    ];
    expect(&mut it.bench("-d cpu --against HEAD x"), 1, &parts);
    let older = format!("first {first} faer=false");
    expect(
        &mut it.bench("--against=HEAD~"),
        1,
        &[&older, "--old-tree has first"],
    );
    let mut again = it.bench(&format!("--against {second:.8}"));
    again.env("CROSSKERN_REPORTS", "mine");
    expect(&mut again, 1, &["Reusing", parts[0], parts[2], "\nmine\n"]);
    let with_faer = format!("second {second} faer=true");
    expect(&mut it.bench("--against HEAD --peers"), 1, &[&with_faer]);
    it.write("target/cut.json", r#"{"resume": {"command": ["--peers"]}}"#);
    expect(&mut it.bench("--resume=target/cut.json"), 0, &["faer=true"]);
    assert_eq!(state(), before);
}

#[test]
fn a_revision_that_cannot_be_had_is_bad_input() {
    let it = StandIn::new();
    expect(
        &mut it.bench("--against HEAD"),
        2,
        &["needs a git checkout"],
    );
    it.git("init");
    it.git("commit --allow-empty --message empty");
    it.write("crates/cli/main.rs", "broken");
    it.commit();
    it.name("mended");
    for (arguments, cause) in [
        ("--against", "needs a git revision"),
        ("--against --peers", "needs a git revision"),
        ("--against=a --against b", "twice"),
        ("--against nowhere", "no commit `nowhere`"),
        ("--against HEAD:Cargo.toml", "no commit"),
        ("--against HEAD", "does not build"),
        ("--against HEAD~", "cannot compare against HEAD~"),
    ] {
        expect(&mut it.bench(arguments), 2, &[cause]);
    }
    let mut without_git = it.bench("--against HEAD");
    without_git.env("PATH", Path::new(env!("CARGO")).parent().unwrap());
    if !Path::new(env!("CARGO")).with_file_name("git").exists() {
        expect(&mut without_git, 2, &["needs git"]);
    }
}
