//! Gives the files and the binary of a git revision, beside the working tree. Git is only ever read.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use xshell::cmd;

use crate::workspace::Workspace;

/// The variables whose names start so change the code that the compiler makes.
const BUILD_SETTINGS: [&str; 4] = [
    "RUSTFLAGS",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_BUILD_",
    "CARGO_PROFILE_",
];

pub struct Revision<'a> {
    workspace: &'a Workspace,
    /// As the user wrote it.
    name: &'a str,
    commit: String,
}

impl<'a> Revision<'a> {
    pub fn find(workspace: &'a Workspace, name: &'a str) -> Result<Self> {
        let git = |arguments: &[&str]| {
            let command = cmd!(workspace.shell, "git rev-parse {arguments...}");
            let output = command.quiet().ignore_status().output();
            output.context("--against needs git, which does not start; install it")
        };
        let repository = git(&["--git-dir"])?;
        ensure!(
            repository.status.success(),
            "--against needs a git checkout, and git refuses {}: {}",
            workspace.shell.current_dir().display(),
            String::from_utf8_lossy(&repository.stderr).trim()
        );
        // In two steps, because a search such as `:/text` would take the suffix for its text.
        let mut commit = name.to_owned();
        for suffix in ["", "^{commit}"] {
            let found = git(&[
                "--verify",
                "--quiet",
                "--end-of-options",
                &(commit + suffix),
            ])?;
            if !found.status.success() {
                bail!(
                    "git knows no commit `{name}`; give a branch, a tag or a hash. \
                     A shallow clone may need `git fetch --unshallow` first"
                );
            }
            commit = String::from_utf8(found.stdout)?.trim().to_owned();
        }
        Ok(Self {
            workspace,
            name,
            commit,
        })
    }

    /// The path of its `crosskern`, which is built unless an earlier call has left it.
    pub fn binary(&self, with_faer: bool) -> Result<PathBuf> {
        let Self { name, commit, .. } = self;
        let (shell, folder) = (&self.workspace.shell, self.workspace.own_folder("against"));
        let recipe = self.recipe(with_faer)?;
        let home = shell.create_dir(folder.join("bin"))?;
        let binary = home.join(format!("{commit}-{recipe:016x}{}", env::consts::EXE_SUFFIX));
        // All revisions pass through one source folder.
        let _lock = self.lock()?;
        if binary.exists() {
            eprintln!("Reusing the build of {name} ({commit:.12})");
            return Ok(binary);
        }
        eprintln!("Building {name} ({commit:.12})");
        let source = folder.join("source");
        self.extract(&source)?;

        let built = (self.workspace).build_copy(&source, &folder.join("target"), commit, with_faer);
        let built =
            built.with_context(|| format!("cannot compare against {name} ({commit:.12})"))?;
        // An interrupted copy must not pass for the binary.
        let partial = folder.join("partial");
        shell.copy_file(built, &partial)?;
        fs::rename(partial, &binary)?;
        Ok(binary)
    }

    /// A folder with its files. It stays, since an interrupted run goes on with the kernels in it.
    pub fn tree(&self) -> Result<PathBuf> {
        let trees = self.workspace.own_folder("against").join("trees");
        let tree = self.workspace.shell.create_dir(&trees)?.join(&self.commit);
        let _lock = self.lock()?;
        if !tree.exists() {
            // An interrupted extraction must not pass for the tree.
            let partial = trees.join("partial");
            self.extract(&partial)?;
            fs::rename(partial, &tree)?;
        }
        Ok(tree)
    }

    fn lock(&self) -> Result<File> {
        let lock = File::create(self.workspace.own_folder("against").join("lock"))?;
        lock.lock().context("cannot lock the folder of revisions")?;
        Ok(lock)
    }

    /// Replaces the contents of `folder` by the commit's files.
    fn extract(&self, folder: &Path) -> Result<()> {
        let (shell, commit) = (&self.workspace.shell, &self.commit);
        let archive = folder.with_extension("tar");
        shell.remove_path(folder)?;
        shell.create_dir(folder)?;
        cmd!(
            shell,
            "git archive --format=tar --output {archive} {commit}"
        )
        .quiet()
        .run()?;
        // Cargo goes by modification times. With the commit's own, which `-m` drops, it would
        // take the last revision's build for this one's.
        cmd!(shell, "tar -x -m -f {archive} -C {folder}")
            .quiet()
            .run()?;
        Ok(shell.remove_path(archive)?)
    }

    /// Stands for all that decides the binary beside its source, so that a comparison is never one
    /// of two compilers by accident.
    fn recipe(&self, with_faer: bool) -> Result<u64> {
        let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
        let compiler = cmd!(self.workspace.shell, "{rustc} -vV").quiet().read()?;
        let mut settings: Vec<_> = env::vars_os().collect();
        settings.retain(|(name, _)| {
            (BUILD_SETTINGS.iter()).any(|start| name.to_string_lossy().starts_with(start))
        });
        settings.sort();
        let mut hasher = DefaultHasher::new();
        (with_faer, compiler, settings).hash(&mut hasher);
        Ok(hasher.finish())
    }
}
