//! The places in which one run of a command can leave results.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use crosskern_report::{FileError, RESULTS, RowFile, Run};
use tempfile::TempDir;

use super::shell::PATIENCE;

/// The time that the file of `--results` has until the command writes it. Two runs can be closer than the clock of files resolves.
const UNWRITTEN: Duration = Duration::from_secs(1_000_000_000);
const MOST_PIPED: u64 = 256 << 20;

pub struct Inbox {
    home: TempDir,
    /// Google Benchmark's file is a pipe, so that one program of a command does not overwrite the results of another. This end
    /// keeps it open between them.
    pipe: Option<(File, mpsc::Receiver<io::Result<Vec<u8>>>)>,
    /// The file that the user has named, with its time from before.
    named: Option<(PathBuf, Option<SystemTime>)>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|it| it.modified()).ok()
}

fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::options()
        .write(cfg!(windows))
        .read(true)
        .open(path)?
        .set_modified(time)
}

#[cfg(unix)]
fn make_pipe(path: &Path) -> io::Result<bool> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the name ends in a zero, and outlives the call.
    Ok(unsafe { libc::mkfifo(path.as_ptr(), 0o600) } == 0)
}

#[cfg(not(unix))]
fn make_pipe(_path: &Path) -> io::Result<bool> {
    Ok(false)
}

impl Inbox {
    pub fn new(named: Option<PathBuf>) -> io::Result<Self> {
        let named = named.map(|path| (path.clone(), modified(&path).filter(|_| path.is_file())));
        let mut inbox = Self {
            home: TempDir::with_prefix("crosskern-")?,
            pipe: None,
            named,
        };
        if let Some((path, Some(_))) = &inbox.named {
            set_modified(path, SystemTime::UNIX_EPOCH + UNWRITTEN)?;
        }
        fs::create_dir(inbox.folder())?;
        if make_pipe(&inbox.google())? {
            let keeper = File::options()
                .read(true)
                .write(true)
                .open(inbox.google())?;
            let (reader, (sender, piped)) = (File::open(inbox.google())?, mpsc::channel());
            thread::Builder::new().spawn(move || {
                let mut bytes = Vec::new();
                let read = (&reader)
                    .take(MOST_PIPED)
                    .read_to_end(&mut bytes)
                    .and_then(|_| io::copy(&mut &reader, &mut io::sink()));
                sender.send(read.map(|_| bytes)).ok();
            })?;
            inbox.pipe = Some((keeper, piped));
        }
        Ok(inbox)
    }

    fn folder(&self) -> PathBuf {
        self.home.path().join("results")
    }

    fn google(&self) -> PathBuf {
        self.home.path().join("google-benchmark.json")
    }

    /// The variables that lead the library, criterion and Google Benchmark here.
    pub fn variables(&self) -> [(&'static str, PathBuf); 4] {
        [
            (RESULTS, self.folder()),
            ("CRITERION_HOME", self.folder().join("criterion")),
            ("BENCHMARK_OUT", self.google()),
            ("BENCHMARK_OUT_FORMAT", "json".into()),
        ]
    }

    /// All results of a command that has ended, and has `printed` that.
    pub fn collect(mut self, printed: &str) -> Result<Vec<Run>, String> {
        let piped = match self.pipe.take() {
            Some((keeper, piped)) => {
                drop(keeper);
                piped
                    .recv_timeout(PATIENCE)
                    .map_err(io::Error::other)
                    .and_then(|it| it)
            }
            None => Ok(fs::read(self.google()).unwrap_or_default()),
        };
        let piped =
            piped.map_err(|error| format!("Google Benchmark's output cannot be read: {error}"))?;
        let entries = fs::read_dir(self.folder())
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path());
        let is_tools = |it: &PathBuf| {
            it.extension().is_some_and(|it| it == "json")
                && !it.to_string_lossy().ends_with(RowFile::ENDING)
        };
        let mut files = Vec::from_iter(entries.filter(|it| it.is_file() && is_tools(it)));
        files.sort();
        if let Some((path, _)) = &self.named {
            if !path.is_file() || modified(path) == Some(SystemTime::UNIX_EPOCH + UNWRITTEN) {
                return Err(format!(
                    "it did not write the file {}, which --results names",
                    path.display()
                ));
            }
            files.push(path.clone());
        }
        let read = || -> Result<_, FileError> {
            let mut runs = Vec::from_iter(
                self.folder()
                    .is_dir()
                    .then(|| Run::read_folder(&self.folder()))
                    .transpose()?
                    .flatten(),
            );
            runs.extend(Run::printed_in(
                &String::from_utf8_lossy(&piped),
                Path::new("$BENCHMARK_OUT"),
            )?);
            let mut further = Run::printed_in(printed, Path::new("its output"))?;
            further.extend(
                files
                    .iter()
                    .map(|it| Run::read(it))
                    .collect::<Result<Vec<_>, _>>()?,
            );
            // A tool may print what it also writes.
            for run in further {
                if runs.iter().all(|it| it.results != run.results) {
                    runs.push(run);
                }
            }
            Ok(runs)
        };
        read().map_err(|error| error.to_string())
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        if let Some((path, Some(before))) = &self.named
            && modified(path) == Some(SystemTime::UNIX_EPOCH + UNWRITTEN)
        {
            set_modified(path, *before).ok();
        }
    }
}
