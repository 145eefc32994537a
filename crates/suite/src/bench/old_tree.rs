//! Finds the earlier version of each user's kernel, for the old side of `--against`.

use std::path::{Component, Path, PathBuf};

use crosskern_check::Description;

use super::plan::Plan;
use crate::suites::split_source;
use crate::{Failure, UserKernel};

/// An earlier copy of a folder of sources, such as a checkout of another revision.
#[derive(Clone, Debug)]
pub struct OldTree {
    old: PathBuf,
    new: PathBuf,
}

impl OldTree {
    /// The folder `old`, which is an earlier copy of the folder `new`.
    pub fn new(old: &Path, new: &Path) -> Result<Self, Failure> {
        let folder = |path: &Path| match path.canonicalize() {
            Ok(path) if path.is_dir() => Ok(path),
            _ => Err(Failure::Usage(format!(
                "{} is no folder; --old-tree and --new-tree each take one",
                path.display()
            ))),
        };
        let (old, new) = (folder(old)?, folder(new)?);
        Ok(Self { old, new })
    }

    /// Where the old tree would have `path`, unless that lies outside the new tree.
    fn place(&self, path: &Path) -> Option<PathBuf> {
        // Links are followed only as far as the root, since one inside may have been changed.
        let path = without_dots(&std::path::absolute(path).ok()?);
        let is_root = |it: &&Path| it.canonicalize().is_ok_and(|it| it == self.new);
        let inside = match path.ancestors().find(is_root) {
            Some(root) => path.strip_prefix(root).ok()?.to_owned(),
            None => (path.canonicalize().ok()?.strip_prefix(&self.new).ok()?).to_owned(),
        };
        Some(self.old.join(inside))
    }

    fn existing(&self, path: &Path) -> Option<PathBuf> {
        self.place(path).filter(|it| it.exists())
    }

    /// The earlier version of `kernel`, which the file at `path` describes. `None` if the old tree
    /// lacks both that file and the source.
    fn kernel(&self, kernel: &UserKernel, path: &Path) -> Result<Option<UserKernel>, Failure> {
        let mut old = kernel.clone();
        if let Some(old_path) = self.existing(path) {
            old.description = self.description(&old_path, path)?;
            // The suite chooses the work for both sides. Data files bring their own size.
            if !old.description.is_data()
                && old.description.operation == kernel.description.operation
            {
                old.description.size.clone_from(&kernel.description.size);
            }
        } else if (self.place(&kernel.description.file)).is_some_and(|it| !it.exists()) {
            return Ok(None);
        }
        // What the old tree lacks, such as a file that git ignores, comes from the new one.
        let source_folder = old.description.file.parent().map(PathBuf::from);
        let searched = source_folder
            .into_iter()
            .chain(old.description.include_dirs.clone());
        let new_folders: Vec<_> = searched
            .filter(|it| it.is_dir() && self.existing(it).is_some())
            .collect();
        for path in paths(&mut old.description) {
            if let Some(old_path) = self.existing(path) {
                *path = old_path;
            }
        }
        old.description.include_dirs.extend(new_folders);
        Ok(Some(old))
    }

    /// The description at `old_path`, with the paths that it would have if it lay at `new_path`.
    fn description(&self, old_path: &Path, new_path: &Path) -> Result<Description, Failure> {
        let mut description = Description::read(old_path)?;
        let new_path = std::path::absolute(new_path).unwrap_or_else(|_| new_path.into());
        let folders = old_path.parent().zip(new_path.parent());
        for path in paths(&mut description) {
            if let Some((old_folder, new_folder)) = folders
                && let Ok(relative) = path.strip_prefix(old_folder)
            {
                *path = new_folder.join(relative);
            }
        }
        Ok(description)
    }
}

/// Every file and folder that `description` names.
fn paths(description: &mut Description) -> impl Iterator<Item = &mut PathBuf> {
    let data = description
        .inputs
        .iter_mut()
        .chain(&mut description.expected);
    data.chain([&mut description.file])
        .chain(&mut description.include_dirs)
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}

/// Gives each kernel of `plan` its version for the old side, and tells of those that have no
/// earlier one.
pub(super) fn find_old_kernels(
    tree: Option<&OldTree>,
    plan: &mut Plan,
) -> Result<Vec<String>, Failure> {
    let mut notices = Vec::new();
    for entry in plan.agendas.iter_mut().flat_map(|it| &mut it.kernels) {
        let (path, _) = split_source(entry.tags.kernel.as_deref().unwrap_or_default());
        entry.old = match tree {
            Some(tree) => tree.kernel(&entry.kernel, Path::new(path))?,
            None => Some(entry.kernel.clone()),
        };
        let file = &entry.kernel.description.file;
        let notice = match (&entry.old, tree) {
            (None, _) => format!("{path} is not in the old tree, so it is new and gets no verdict"),
            (Some(old), _) if old.description.file != *file => continue,
            (Some(_), Some(_)) => format!(
                "the old tree lacks {}, so both sides run that file",
                file.display()
            ),
            (Some(_), None) => {
                "both programs run the same files of your kernels; to judge a change \
                                to those, name the earlier sources with --old-tree"
                    .into()
            }
        };
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }
    Ok(notices)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Writes `files` beside the trees `new` and `old`, and gives the earlier version of the kernel
    /// at `path`, with its paths relative to that folder. `ROOT` in a file stands for the folder.
    fn earlier(files: &[(&str, &str)], path: &str) -> Option<Description> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, text) in [("new/k.cl", ""), ("deep/old/other", "")]
            .iter()
            .chain(files)
        {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(
                root.join(name),
                text.replace("ROOT", root.to_str().unwrap()),
            )
            .unwrap();
        }
        let tree = OldTree::new(&root.join("deep/old"), &root.join("new")).unwrap();
        let path = root.join(path);
        let old = tree.kernel(&UserKernel::read(&path).unwrap(), &path);
        let mut description = old.unwrap()?.description;
        for path in paths(&mut description) {
            *path = without_dots(path).strip_prefix(&root).unwrap().into();
        }
        Some(description)
    }

    #[test]
    fn each_file_comes_from_the_old_tree_if_it_is_there() {
        let old = "file = '../src/was.cl'\nlocal = 8\nexpected = 'ROOT/new/y.npy'\n\
                   inputs = ['x.npy', 'ignored.npy', '../../outside.npy']";
        let files = [
            ("new/a/k.toml", "file = '../k.cl'\nlocal = 16"),
            ("deep/old/a/k.toml", old),
            ("deep/old/src/was.cl", ""),
            ("deep/old/a/x.npy", ""),
            ("deep/old/y.npy", ""),
        ];
        let it = earlier(&files, "new/a/../a/k.toml").unwrap();
        assert_eq!(it.local.unwrap(), "8");
        assert_eq!(it.file, Path::new("deep/old/src/was.cl"));
        let inputs = ["deep/old/a/x.npy", "new/a/ignored.npy", "outside.npy"];
        assert_eq!(it.inputs, inputs.map(Path::new));
        assert_eq!(it.expected, [Path::new("deep/old/y.npy")]);
    }

    #[test]
    fn headers_are_looked_for_in_the_old_tree_first() {
        let text = "file = 'k.cl'\ninclude-dirs = ['lib', '../elsewhere']";
        let files = [
            ("new/k.toml", text),
            ("deep/old/k.toml", text),
            ("deep/old/k.cl", ""),
            ("deep/old/lib/a.h", ""),
            ("new/lib/a.h", ""),
        ];
        let folders = ["deep/old/lib", "elsewhere", "new", "new/lib"].map(Path::new);
        assert_eq!(earlier(&files, "new/k.toml").unwrap().include_dirs, folders);
    }

    #[test]
    fn both_versions_run_at_the_new_size() {
        let files = [
            ("new/k.toml", "as = 'saxpy'\nsize = 512"),
            ("deep/old/k.toml", "as = 'saxpy'\nsize = 256"),
            ("deep/old/k.cl", ""),
        ];
        assert_eq!(earlier(&files, "new/k.toml").unwrap().size.unwrap(), "512");
    }

    #[test]
    fn only_a_kernel_whose_source_is_new_has_no_earlier_version() {
        for path in ["new/k.toml", "elsewhere/k.toml"] {
            let description = (path, "file = 'ROOT/new/k.cl'");
            assert_eq!(earlier(&[description], path), None);
            let old = earlier(&[description, ("deep/old/k.cl", "")], path);
            assert_eq!(old.unwrap().file, Path::new("deep/old/k.cl"));
        }
    }
}
