//! A cache on disk in which every fault is a miss.
//!
//! An entry is one file, named by the hash of its key. It holds a checksum, the whole key and the
//! value, so neither damage nor a collision of hashes can give a wrong value. It is written beside
//! its place and renamed, so readers and writers need no lock.

use std::fs::{self, DirEntry, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{env, process, thread};

/// Names the cache's folder, or is `off`.
pub const VARIABLE: &str = "CROSSKERN_CACHE";

/// It changes with the form of an entry.
const EXTENSION: &str = "crosskern1";
/// Even the smallest file takes a block of the disk.
const BLOCK: u64 = 4096;
/// What the name of an unfinished entry starts with.
const DRAFT: &str = "draft-";
/// A draft of this age has lost its writer.
const ABANDONED: Duration = Duration::from_secs(3600);

/// The folder that [`VARIABLE`] names, or else `crosskern` in the user's cache folder. `None` if the
/// cache is off or the user has no such folder.
pub fn root() -> Option<PathBuf> {
    if let Some(value) = env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        return (!value.eq_ignore_ascii_case("off")).then(|| value.into());
    }
    let folder = |name| (env::var_os(name).map(PathBuf::from)).filter(|path| path.is_absolute());
    let caches = match env::consts::OS {
        "windows" => folder("LOCALAPPDATA")?,
        "macos" => folder("HOME")?.join("Library/Caches"),
        _ => folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?,
    };
    Some(caches.join("crosskern"))
}

/// One folder of entries, from which the least recently used go once it is over its size.
#[derive(Clone, Debug)]
pub struct DiskCache {
    folder: PathBuf,
    most_bytes: u64,
}

impl DiskCache {
    /// A cache in `folder`, which the first write creates.
    pub fn new(folder: PathBuf, most_bytes: u64) -> Self {
        Self { folder, most_bytes }
    }

    /// The compiled kernels of the cache at `root`.
    pub fn kernels(root: &Path) -> Self {
        Self::new(root.join("kernels"), 256 << 20)
    }

    /// The tuning winners of the cache at `root`.
    pub fn winners(root: &Path) -> Self {
        Self::new(root.join("winners"), 32 << 20)
    }

    /// The measured speeds of the cache at `root`.
    pub fn speeds(root: &Path) -> Self {
        Self::new(root.join("speeds"), 1 << 20)
    }

    /// Whether anything was ever written.
    pub fn exists(&self) -> bool {
        self.folder.is_dir()
    }

    /// The fields stored under `key`, if they are intact and there are `N`. A file that is larger
    /// than the whole cache is not read.
    pub fn read<const N: usize>(&self, key: &str) -> Option<[Vec<u8>; N]> {
        let path = self.path(key);
        // Opening a pipe would block.
        (fs::metadata(&path).ok()).filter(|it| it.is_file() && it.len() <= self.most_bytes)?;
        let bytes = fs::read(&path).ok()?;
        let (checksum, mut rest) = bytes.split_first_chunk()?;
        if u64::from_le_bytes(*checksum) != hash(rest) || take_field(&mut rest)? != key.as_bytes() {
            return None;
        }
        let fields = std::iter::from_fn(|| take_field(&mut rest).map(Vec::from));
        let fields = fields.collect::<Vec<_>>().try_into().ok()?;
        // Windows sets a time only through a handle that may write.
        let file = File::options().write(true).open(path);
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        Some(fields)
    }

    /// Stores `fields` under `key`. After an error the old entry, if any, is as it was.
    pub fn write(&self, key: &str, fields: &[&[u8]]) -> io::Result<()> {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        let mut body = Vec::new();
        for field in [key.as_bytes()].iter().chain(fields) {
            body.extend((field.len() as u64).to_le_bytes());
            body.extend_from_slice(field);
        }
        fs::create_dir_all(&self.folder)?;
        // Containers that share a folder can share a process id too, so the time is in the name.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (writer, nth) = (process::id(), WRITES.fetch_add(1, Ordering::Relaxed));
        let draft = format!("{DRAFT}{writer}-{nth}-{}.{EXTENSION}", now.as_nanos());
        let draft = self.folder.join(draft);
        let bytes = [&hash(&body).to_le_bytes()[..], &body].concat();
        let written = File::create_new(&draft)?.write_all(&bytes);
        let placed = written.and_then(|()| replace(&draft, &self.path(key)));
        match placed {
            Ok(()) => self.trim(),
            Err(_) => drop(fs::remove_file(draft)),
        }
        placed
    }

    /// Removes the entry under `key`, if there is one.
    pub fn remove(&self, key: &str) -> io::Result<()> {
        remove_file(&self.path(key))
    }

    /// Removes all entries and counts them. Other files in the folder stay.
    pub fn clear(&self) -> io::Result<usize> {
        let entries = self.entries();
        (entries.iter()).try_for_each(|entry| remove_file(&entry.path()))?;
        let _ = fs::remove_dir(&self.folder);
        Ok(entries.len())
    }

    fn path(&self, key: &str) -> PathBuf {
        let name = format!("{:016x}.{EXTENSION}", hash(key.as_bytes()));
        self.folder.join(name)
    }

    /// The entries, and the drafts that killed writers have left.
    fn entries(&self) -> Vec<DirEntry> {
        let all = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        all.filter(|entry| entry.path().extension().is_some_and(|it| it == EXTENSION))
            .collect()
    }

    fn trim(&self) {
        let describe = |entry: DirEntry| {
            let metadata = entry.metadata().ok()?;
            let bytes = metadata.len().max(BLOCK);
            Some((metadata.modified().ok()?, bytes, entry.path()))
        };
        let mut entries: Vec<_> = self.entries().into_iter().filter_map(describe).collect();
        entries.sort();
        let mut kept = 0_u64;
        for (modified, bytes, path) in entries.into_iter().rev() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_abandoned =
                name.starts_with(DRAFT) && modified.elapsed().is_ok_and(|age| age > ABANDONED);
            if !is_abandoned && kept.saturating_add(bytes) <= self.most_bytes {
                kept += bytes;
            } else {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// Windows can refuse to replace a file that is open, which a reader keeps only for a moment.
fn replace(draft: &Path, entry: &Path) -> io::Result<()> {
    let retries = if cfg!(windows) { 100 } else { 0 };
    for _ in 0..retries {
        match fs::rename(draft, entry) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                thread::sleep(Duration::from_millis(1));
            }
            other => return other,
        }
    }
    fs::rename(draft, entry)
}

fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Another release of Rust may hash differently, which is a miss.
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (field, rest) = rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
    *bytes = rest;
    Some(field)
}
