//! The workloads that a run is asked for: by name, or through a suite or a list.

mod built_in;
mod file;
#[cfg(all(test, feature = "cpu"))]
mod formulas;
mod kernels;
mod list;
mod scope;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crosskern_harness::{Mode, Workload};
use crosskern_report::{Cache, Tags, Topic};

pub use built_in::built_in_workloads;

use crate::check::is_toml;
use crate::{Failure, Listed};
use built_in::Contents;
pub(crate) use kernels::split_source;
use scope::Scope;

/// The cap when workloads are named or listed: whoever names one wants it measured.
const NAMED_TIME_CAP: Duration = Duration::from_secs(120);
/// The time from which a study's sizes follow, unless the user gives a cap.
const STUDY_TIME: Duration = Duration::from_secs(10);
/// The most that a list may have, and that a suite file may expand to.
const MOST_WORKLOADS: usize = 10_000;
/// The longest name, id or family, in bytes.
const LONGEST_NAME: usize = 4096;
/// The most lists that a suite file includes, since each may take as long to read as the file.
const MOST_LISTS: usize = 100;

/// The workloads of a run, each once.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub(crate) suite: Option<String>,
    /// A row that is predicted to take longer is skipped.
    pub(crate) time_cap: Duration,
    pub(crate) studies: Vec<Topic>,
    /// About how long the longest studies take on one device.
    pub(crate) study_time: Duration,
    /// What the user should know about the list.
    pub notices: Vec<String>,
    /// The selectors to use when the user gives none; empty for the usual default.
    pub devices: Vec<String>,
    /// The rounds that the suite asks for.
    pub rounds: Option<u32>,
    /// The state of the caches that the suite asks for.
    pub cache: Option<Cache>,
    /// Whether the suite asks for the peers.
    pub peers: bool,
    /// For the rows whose scopes give none.
    threshold: Option<f64>,
    /// In the order of their first mention.
    workloads: Vec<Workload>,
    scopes: HashMap<Workload, Vec<Scope>>,
    study_scopes: BTreeMap<Topic, Vec<Scope>>,
    kernels: Vec<kernels::Mentioned>,
    /// The place in `kernels` of the one that gives certain rows.
    kernel_places: HashMap<kernels::Rows, usize>,
    /// The suite file, if there is one.
    file: Option<PathBuf>,
    lists: Vec<PathBuf>,
    /// How many scopes there are in all.
    mentions: usize,
}

impl Work {
    /// The workloads of a built-in suite, a suite file or a list, and then the named ones; with
    /// neither, the default suite. With `prefixes`, the suite gives only the rows of lists whose
    /// id starts with one.
    pub fn new(
        suite: Option<&str>,
        prefixes: &[String],
        named: &[String],
    ) -> Result<Self, Failure> {
        let suite = suite.or(named.is_empty().then_some(built_in::SUITES[0].name));
        let built_in = suite.and_then(built_in::suite);
        let mut work = Self {
            suite: built_in.map(|it| it.name).or(suite).map(String::from),
            study_time: STUDY_TIME,
            ..Self::default()
        };
        let everywhere = Scope::default();
        match suite {
            Some(path) if is_toml(Path::new(path)) => file::read(Path::new(path), &mut work)?,
            Some(name) => work.include(name, Path::new(""), &everywhere)?,
            None => {}
        }
        work.keep_only(prefixes)?;
        for name in named {
            work.add(name, &everywhere)
                .map_err(|failure| mistaken(name).map_or(failure, Failure::Usage))?;
        }
        work.studies = work.study_scopes.keys().copied().collect();
        if work.time_cap.is_zero() {
            work.time_cap = match built_in {
                Some(suite) if named.is_empty() => suite.time_cap,
                _ if work.workloads.is_empty() && work.kernels.is_empty() => STUDY_TIME,
                _ => NAMED_TIME_CAP,
            };
        }
        Ok(work)
    }

    /// Runs each workload in each of `modes` that it can have, in place of its own. With no mode,
    /// nothing changes.
    pub fn set_modes(&mut self, modes: &[Mode]) -> Result<(), Failure> {
        if modes.is_empty() {
            return Ok(());
        }
        let workloads = std::mem::take(&mut self.workloads);
        let scopes = std::mem::take(&mut self.scopes);
        for &mode in modes {
            let mut refusal = "--type needs a workload, such as matmul/f32/300x300x300".to_owned();
            for workload in &workloads {
                match workload.in_mode(mode) {
                    Ok(typed) => (scopes[workload].iter())
                        .for_each(|scope| self.mention(typed.clone(), scope.clone())),
                    Err(error) => refusal = error.to_string(),
                }
            }
            if !self.workloads.iter().any(|it| it.mode() == mode) {
                return Err(Failure::Usage(refusal));
            }
        }
        Ok(())
    }

    /// Skips rows that are predicted to take longer, and scales the studies to about this time.
    pub fn set_time_cap(&mut self, cap: Duration) {
        (self.time_cap, self.study_time) = (cap, cap);
    }

    /// A notice if the suite keeps some workloads for other devices than these, and an error if
    /// it keeps all of them.
    pub fn left_out(&self, devices: &[Listed]) -> Result<Option<String>, Failure> {
        let workloads = self
            .workloads
            .iter()
            .map(|it| (it.to_string(), &self.scopes[it]));
        let studies = (self.study_scopes.iter()).map(|(it, scopes)| (it.name().into(), scopes));
        let idle: Vec<_> = (workloads.chain(studies))
            .filter(|(_, scopes)| !covers(scopes, devices))
            .collect();
        let is_by_choice = |scopes: &[Scope]| scopes.iter().any(|it| !it.selectors.is_empty());
        let kernels = self.idle_kernels(devices);
        let example = idle.iter().find(|(_, scopes)| is_by_choice(scopes));
        let Some(example) = example.map(|it| it.0.as_str()).or(kernels.first().copied()) else {
            return Ok(None);
        };
        let all = self.workloads.len() + self.studies.len() + self.kernels.len();
        let idle = idle.len() + kernels.len();
        let ids: Vec<_> = devices.iter().map(|it| it.record.id.as_str()).collect();
        let notice = format!(
            "{idle} of the suite's {all} workloads, such as {example}, are for other devices than {}",
            ids.join(", ")
        );
        match idle < all {
            true => Ok(Some(notice)),
            false => Err(Failure::Unavailable(format!("nothing to run: {notice}"))),
        }
    }

    /// Adds a workload or studies by name.
    fn add(&mut self, name: &str, scope: &Scope) -> Result<(), Failure> {
        let studies = built_in::studies(name);
        if studies.is_empty() {
            self.mention(plain_case(name).parse()?, scope.clone());
        }
        for topic in studies {
            (self.study_scopes.entry(topic).or_default()).push(scope.clone());
            self.mentions += 1;
        }
        Ok(())
    }

    fn mention(&mut self, workload: Workload, scope: Scope) {
        let scopes = self.scopes.entry(workload.clone()).or_default();
        if scopes.is_empty() {
            self.workloads.push(workload);
        }
        scopes.push(scope);
        self.mentions += 1;
    }

    /// Adds a built-in suite, or else the list at the path `name` from `folder`.
    fn include(&mut self, name: &str, folder: &Path, scope: &Scope) -> Result<(), Failure> {
        match built_in::suite(name).map(|suite| &suite.contents) {
            Some(Contents::Named(names)) => {
                let on = |on| Scope {
                    on,
                    ..scope.clone()
                };
                return (names.iter()).try_for_each(|&(name, kind)| self.add(name, &on(kind)));
            }
            Some(Contents::Listed(text)) => {
                self.add_list(name, built_in::rows(text), scope);
                return Ok(());
            }
            None => {}
        }
        if !built_in::studies(name).is_empty() {
            return self.add(name, scope);
        }
        let path = folder.join(name);
        let name = path.display();
        if !path.exists() {
            return Err(Failure::Usage(format!(
                "`{name}` is neither a file nor a suite; the suites are {}",
                built_in::names()
            )));
        }
        if self.lists.len() == MOST_LISTS {
            return Err(Failure::Usage(format!(
                "with this, the suite passes its limit of {MOST_LISTS} lists; join some"
            )));
        }
        self.lists.push(path.clone());
        self.add_list(&name.to_string(), list::read(&path)?, scope);
        Ok(())
    }

    fn add_list(&mut self, name: &str, list::List { entries, notices }: list::List, scope: &Scope) {
        (self.notices).extend(notices.iter().map(|notice| format!("{name}: {notice}")));
        let mut seen = HashSet::new();
        for list::Entry {
            line,
            workload,
            tags,
        } in entries
        {
            if !seen.insert(workload.clone()) {
                let notice = format!("{name}: line {line} repeats {workload}, which runs once");
                self.notices.push(notice);
            }
            let mut scope = scope.clone();
            scope.tags.id = tags.id;
            scope.tags.family = scope.tags.family.or(tags.family);
            self.mention(workload, scope);
        }
    }

    fn keep_only(&mut self, prefixes: &[String]) -> Result<(), Failure> {
        if prefixes.is_empty() {
            return Ok(());
        }
        let has = |scope: &Scope, prefix: &str| {
            (scope.tags.id.as_ref()).is_some_and(|id| id.starts_with(prefix))
        };
        let is_used = |prefix: &str| self.scopes.values().flatten().any(|it| has(it, prefix));
        if let Some(idle) = prefixes.iter().find(|prefix| !is_used(prefix)) {
            return Err(Failure::Usage(match &self.suite {
                Some(name) if is_used("") => format!("no id in {name} starts with `{idle}`"),
                _ => "--only needs a list with ids: --suite FILE, drawn or tccg".into(),
            }));
        }
        let is_wanted = |scope: &Scope| prefixes.iter().any(|prefix| has(scope, prefix));
        self.scopes.retain(|_, scopes| {
            scopes.retain(|scope| scope.tags.id.is_none() || is_wanted(scope));
            scopes.iter().any(is_wanted)
        });
        self.workloads.retain(|it| self.scopes.contains_key(it));
        self.study_scopes.clear();
        self.kernels.clear();
        self.kernel_places.clear();
        Ok(())
    }

    /// The files that it was read from.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let own = self.file.iter().chain(&self.lists).cloned();
        own.chain(self.kernels.iter().flat_map(kernels::Mentioned::files))
    }

    /// What the suite says of a workload on `device`.
    pub(crate) fn tags(&self, workload: &Workload, device: &Listed) -> Tags {
        self.merged(self.scopes.get(workload), device)
    }

    /// The tags of a study's rows on `device`.
    pub(crate) fn study_tags(&self, topic: Topic, device: &Listed) -> Tags {
        Tags {
            study: Some(topic.name().into()),
            ..self.merged(self.study_scopes.get(&topic), device)
        }
    }

    fn merged(&self, scopes: Option<&Vec<Scope>>, device: &Listed) -> Tags {
        let mut tags = scope::tags(scopes.map_or(&[], Vec::as_slice), device);
        tags.threshold = tags.threshold.or(self.threshold);
        tags
    }

    /// The workloads that run on at least one of `devices`, in order.
    pub(crate) fn on(&self, devices: &[Listed]) -> Vec<&Workload> {
        let runs = |workload: &&Workload| covers(&self.scopes[*workload], devices);
        self.workloads.iter().filter(runs).collect()
    }

    /// The studies that run on `device`.
    pub(crate) fn studies_on(&self, device: &Listed) -> Vec<Topic> {
        let runs = |topic: &Topic| self.study_scopes[topic].iter().any(|it| it.covers(device));
        self.studies.iter().copied().filter(runs).collect()
    }
}

/// The cure for a word of the command line that is no workload, where its meaning is plain.
fn mistaken(word: &str) -> Option<String> {
    let path = Path::new(word);
    if built_in::suite(word).is_some() {
        Some(format!(
            "`{word}` is a suite: write --suite {word}, or name a workload such as matmul/f32/300x300x300"
        ))
    } else if word.ends_with('-') {
        Some(format!(
            "`{word}` is cut short; quote the workload, since a shell takes `>` for itself"
        ))
    } else if scope::selector(word).is_some() {
        Some(format!("`{word}` selects devices: write --device {word}"))
    } else if path.is_file() || is_toml(path) {
        Some(format!(
            "`{word}` is no workload; for a suite file or a list, write --suite {word}"
        ))
    } else {
        None
    }
}

/// Letter case means something only in an einsum's labels and in a file's name.
fn plain_case(name: &str) -> String {
    let head = name.match_indices('/').nth(1).map_or(0, |(at, _)| at);
    match name[..head].to_ascii_lowercase() {
        plain if plain.starts_with("einsum/") || plain.starts_with("network/") => {
            plain + &name[head..]
        }
        _ => name.to_ascii_lowercase(),
    }
}

fn covers(scopes: &[Scope], devices: &[Listed]) -> bool {
    (scopes.iter()).any(|scope| devices.iter().any(|device| scope.covers(device)))
}
