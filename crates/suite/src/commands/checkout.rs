//! A copy of another revision of the user's project, in a temporary folder. Their repository is only read.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs, io};

use tempfile::TempDir;

use super::shell::Shell;
use crate::Failure;

/// Variables that list folders, any of which may lie in the working tree.
const SEARCH_PATHS: [&str; 4] = ["PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];
pub struct Checkout {
    /// The root of the working tree, and that of the copy.
    root: PathBuf,
    tree: PathBuf,
    home: TempDir,
    pub commit: String,
    pub notices: Vec<String>,
}

fn output(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| {
        format!(
            "{} does not start: {error}",
            command.get_program().display()
        )
    })?;
    let text = |bytes| {
        String::from_utf8_lossy(bytes)
            .trim_end_matches(['\r', '\n'])
            .to_owned()
    };
    output
        .status
        .success()
        .then(|| text(&output.stdout))
        .ok_or_else(|| text(&output.stderr))
}

/// The variables with which a hook's caller names the repository.
static LOCAL_VARIABLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let names =
        output(Command::new("git").args(["rev-parse", "--local-env-vars"])).unwrap_or_default();
    names
        .lines()
        .filter(|it| !it.starts_with("GIT_CONFIG"))
        .map(String::from)
        .collect()
});

fn git<const N: usize>(
    folder: &Path,
    words: [&(impl AsRef<OsStr> + ?Sized); N],
) -> Result<String, String> {
    let mut git = Command::new("git");
    LOCAL_VARIABLES
        .iter()
        .for_each(|name| _ = git.env_remove(name));
    output(
        git.current_dir(folder)
            .args(["-c", "core.hooksPath=/dev/null"])
            .args(words),
    )
}

/// The working tree's revision, if the current folder has one.
pub fn own_revision() -> Option<String> {
    git(
        Path::new("."),
        [
            "describe",
            "--always",
            "--dirty",
            "--exclude=*",
            "--abbrev=40",
        ],
    )
    .ok()
}

impl Checkout {
    pub fn new(revision: &str) -> Result<Self, Failure> {
        let root = git(Path::new("."), ["rev-parse", "--show-toplevel"]);
        let root =
            root.map_err(|why| Failure::Usage(format!("--against needs a git checkout: {why}")))?;
        let root = PathBuf::from(root);
        // In two steps, because a search such as `:/text` would take the suffix for its text.
        let find = |name: &str| {
            git(
                &root,
                ["rev-parse", "--verify", "--quiet", "--end-of-options", name],
            )
        };
        let commit = find(revision).and_then(|it| find(&(it + "^{commit}"))).map_err(|_| {
            Failure::Usage(format!(
                "git knows no commit `{revision}`; give a branch, a tag or a hash. A shallow clone may need `git fetch --unshallow` first"
            ))
        })?;
        let failed = |why| Failure::Usage(format!("cannot check {revision} out: {why}"));
        let home = TempDir::with_prefix("crosskern-").map_err(|it| failed(it.to_string()))?;
        let tree = home
            .path()
            .join(root.file_name().unwrap_or("tree".as_ref()));
        let mut notices = Vec::new();
        copy(&root, &commit, &tree, &mut notices).map_err(failed)?;
        Ok(Self {
            root,
            tree,
            home,
            commit,
            notices,
        })
    }

    /// Where the copy has `path`, if that lies in the working tree.
    fn place(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        let inside = real.strip_prefix(self.root.canonicalize().ok()?).ok();
        inside
            .filter(|_| path.is_absolute())
            .map(|it| self.tree.join(it))
    }

    /// `line` as it runs in the copy, where it must not find the working tree's code or builds by accident.
    pub fn shell(&mut self, line: &str) -> Result<Shell, Failure> {
        let folder = env::current_dir()
            .ok()
            .and_then(|it| self.place(&it))
            .filter(|it| it.is_dir());
        let folder = folder.ok_or_else(|| {
            Failure::Usage(format!(
                "{:.12} does not have the current folder; start from one that it has",
                self.commit
            ))
        })?;
        if line.contains(&*self.root.to_string_lossy()) {
            self.notices.push(format!(
                "the command names {}, so the old side uses what the working tree has there; relative paths lead to each side's own",
                self.root.display()
            ));
        }
        let failed = |error| Failure::Usage(format!("cannot prepare the old side: {error}"));
        #[cfg(unix)]
        self.turn_links().map_err(failed)?;
        let mut variables = vec![
            ("CROSSKERN_WORKING_TREE", self.root.clone().into()),
            ("CROSSKERN_CHECKOUT", self.tree.clone().into()),
        ];
        for name in SEARCH_PATHS {
            let given = Vec::from_iter(env::var_os(name).iter().flat_map(env::split_paths));
            let mut ahead = Vec::from_iter(given.iter().filter_map(|it| self.place(it)));
            if name == "PYTHONPATH" {
                ahead.insert(0, self.python_hook().map_err(failed)?);
            }
            if !ahead.is_empty() {
                variables
                    .extend(env::join_paths(ahead.into_iter().chain(given)).map(|it| (name, it)));
            }
        }
        variables.extend(self.cargo_folders(&folder));
        Ok(Shell {
            line: line.into(),
            folder,
            variables,
            removed: LOCAL_VARIABLES.clone(),
        })
    }

    /// A folder for `PYTHONPATH`, whose module leads editable installs to the copy.
    fn python_hook(&self) -> io::Result<PathBuf> {
        let folder = self.home.path().join(".python");
        fs::create_dir_all(&folder)?;
        fs::write(
            folder.join("sitecustomize.py"),
            include_str!("sitecustomize.py"),
        )?;
        Ok(folder)
    }

    /// Turns the copy's links into the working tree towards its own files.
    #[cfg(unix)]
    fn turn_links(&self) -> io::Result<()> {
        let entries = git(&self.tree, ["ls-files", "--stage", "-z"]).map_err(io::Error::other)?;
        let links =
            (entries.split('\0')).filter_map(|it| it.strip_prefix("120000 ")?.split_once('\t'));
        for link in links.map(|it| self.tree.join(it.1)) {
            let own = fs::read_link(&link).ok().and_then(|it| self.place(&it));
            if let Some(own) = own.filter(|it| it.exists()) {
                fs::remove_file(&link)?;
                std::os::unix::fs::symlink(own, link)?;
            }
        }
        Ok(())
    }

    /// In a folder that two trees share, Cargo takes the build of one for that of the other.
    fn cargo_folders(&self, folder: &Path) -> Vec<(&'static str, OsString)> {
        let metadata = output(
            Command::new("cargo")
                .args(["metadata", "--no-deps", "--format-version=1"])
                .current_dir(folder),
        );
        let metadata: serde_json::Value = metadata
            .ok()
            .and_then(|it| serde_json::from_str(&it).ok())
            .unwrap_or_default();
        let own = |(variable, field): (&'static str, &str)| {
            let shared = metadata[field]
                .as_str()
                .map(PathBuf::from)
                .or(env::var_os(variable).map(PathBuf::from))?;
            let is_own = shared.is_relative()
                || self
                    .tree
                    .canonicalize()
                    .is_ok_and(|it| shared.starts_with(it));
            let own = self
                .place(&shared)
                .unwrap_or_else(|| self.home.path().join(".cargo-build"));
            (!is_own).then(|| (variable, own.into()))
        };
        [
            ("CARGO_TARGET_DIR", "target_directory"),
            ("CARGO_BUILD_BUILD_DIR", "build_directory"),
        ]
        .into_iter()
        .filter_map(own)
        .collect()
    }
}

/// Makes `tree` a repository with `commit` of `source`, and does the same for the submodules that `source` has.
fn copy(source: &Path, commit: &str, tree: &Path, notices: &mut Vec<String>) -> Result<(), String> {
    fs::create_dir_all(tree).map_err(|it| it.to_string())?;
    let format = format!(
        "--object-format={}",
        git(source, ["rev-parse", "--show-object-format"])?
    );
    git(tree, ["init", "--quiet", "--template=", &format])?;
    let [fetch, quiet, depth, commit_name] =
        ["fetch", "--quiet", "--depth=1", commit].map(OsStr::new);
    git(tree, [fetch, quiet, depth, source.as_os_str(), commit_name])?;
    git(tree, ["checkout", "--quiet", "--detach", commit])?;
    let entries = git(tree, ["ls-tree", "-r", "-z", commit])?;
    let submodules = entries
        .split('\0')
        .filter_map(|it| it.strip_prefix("160000 commit ")?.split_once('\t'));
    for (commit, path) in submodules {
        if copy(&source.join(path), commit, &tree.join(path), notices).is_err() {
            notices.push(format!("the old side lacks the submodule {path}, as yours does not have its commit {commit:.12}"));
        }
    }
    Ok(())
}
