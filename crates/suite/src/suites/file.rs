//! Reads a suite file in TOML.

use std::path::Path;
use std::time::Duration;

use crosskern_check::document::{self, Fault, Value};
use crosskern_report::{Cache, Tags};

use super::list;
use super::scope::{self, Scope};
use super::sweep::{Sweep, Template, too_long, too_many};
use super::{LONGEST_NAME, MOST_WORKLOADS, Work};
use crate::Failure;
use crate::check::is_toml;

/// The newest format that this version reads.
const FORMAT: u64 = 1;
/// Each is tried for each workload of its entry.
const MOST_SELECTORS: usize = 256;
const SUITE_KEYS: [&str; 11] = [
    "format",
    "devices",
    "threshold",
    "time-cap",
    "rounds",
    "cache",
    "peers",
    "workloads",
    "include",
    "kernels",
    "bench",
];
const ENTRY_KEYS: [&str; 7] = [
    "workloads",
    "include",
    "kernels",
    "sweep",
    "devices",
    "threshold",
    "family",
];

/// A `[[bench]]`, or the workloads at the top of the file.
#[derive(Default)]
struct Entry<'a> {
    includes: Vec<Value<'a>>,
    templates: Vec<Template<'a>>,
    kernels: Vec<Template<'a>>,
    sweep: Sweep<'a>,
    scope: Scope,
}

/// Adds the settings and workloads of the file at `path` to `work`.
pub fn read(path: &Path, work: &mut Work) -> Result<(), Failure> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let refused = |problem| Failure::Usage(format!("{}: {problem}", path.display()));
    let text = list::text(path)?;
    work.file = Some(path.into());
    let text = document::tidy(&text);
    apply(&text, folder, work).map_err(|fault| refused(fault.located(&text)))?;
    match work.mentions {
        0 => Err(refused(
            "the suite is empty; add a line such as workloads = [\"saxpy/f32/1024\"]".into(),
        )),
        _ => Ok(()),
    }
}

fn apply(text: &str, folder: &Path, work: &mut Work) -> Result<(), Fault> {
    let root = document::parse(text)?;
    let root = Value::root(&root);
    check_format(root)?;
    if let Some(stray) = stray(root, &ENTRY_KEYS, &SUITE_KEYS)? {
        return Err(stray.fault(format!("`{}` belongs in a [[bench]]", stray.key)));
    }
    let [
        _,
        devices,
        share,
        cap,
        rounds,
        cache,
        peers,
        workloads,
        include,
        kernels,
        _,
    ] = root.fields(SUITE_KEYS)?;
    work.devices = devices.map(selectors).transpose()?.unwrap_or_default();
    work.threshold = share.map(threshold).transpose()?;
    if let Some(cap) = cap {
        work.set_time_cap(time_cap(cap)?);
    }
    work.rounds = rounds.map(round_count).transpose()?;
    work.cache = cache.map(cache_state).transpose()?;
    if let Some(peers) = peers {
        work.peers = (peers.boolean()).ok_or_else(|| peers.expected("true or false"))?;
    }

    let mut entries = vec![Entry::new(workloads, include, kernels, None)?];
    // Counting comes before any expansion, so that a runaway sweep is refused at once.
    let mut room = MOST_WORKLOADS;
    entries[0].reserve(&mut room)?;
    let lists = root.members()?.into_iter().filter(|it| it.is("bench"));
    let mut tables: Vec<_> = lists.flat_map(Value::items).collect();
    tables.sort_by_key(|table| table.start());
    for table in tables {
        let entry = Entry::of_table(table)?;
        entry.reserve(&mut room)?;
        entries.push(entry);
    }
    entries.iter().try_for_each(|it| it.add_to(work, folder))
}

/// This comes first, because a newer format may have keys that are unknown here.
fn check_format(root: Value<'_>) -> Result<(), Fault> {
    let Some(format) = root.members()?.into_iter().find(|it| it.is("format")) else {
        return Ok(());
    };
    match format.whole() {
        Some(1..=FORMAT) => Ok(()),
        Some(0) | None => Err(format.expected(&format!("the number {FORMAT}"))),
        Some(newer) => Err(format.fault(format!(
            "format {newer} is newer than the {FORMAT} that this crosskern reads; update crosskern"
        ))),
    }
}

/// A member of `table` whose key is valid only `elsewhere`.
fn stray<'a>(
    table: Value<'a>,
    elsewhere: &[&str],
    here: &[&str],
) -> Result<Option<Value<'a>>, Fault> {
    let among = |member: &Value<'_>, keys: &[&str]| keys.iter().any(|key| member.is(key));
    let mut members = table.members()?.into_iter();
    Ok(members.find(|it| among(it, elsewhere) && !among(it, here)))
}

fn items(value: Option<Value<'_>>) -> Vec<Value<'_>> {
    value.map(Value::items).unwrap_or_default()
}

impl<'a> Entry<'a> {
    fn new(
        workloads: Option<Value<'a>>,
        include: Option<Value<'a>>,
        kernels: Option<Value<'a>>,
        sweep: Option<Value<'a>>,
    ) -> Result<Self, Fault> {
        let mut sweep = sweep.map(Sweep::new).transpose()?.unwrap_or_default();
        let templates = items(workloads).into_iter().map(|it| sweep.template(it));
        let templates = templates.collect::<Result<_, _>>()?;
        let kernels = items(kernels).into_iter().map(|it| sweep.template(it));
        let kernels = kernels.collect::<Result<_, _>>()?;
        sweep.check_use()?;
        Ok(Self {
            includes: items(include),
            templates,
            kernels,
            sweep,
            scope: Scope::default(),
        })
    }

    fn of_table(table: Value<'a>) -> Result<Self, Fault> {
        if let Some(stray) = stray(table, &SUITE_KEYS, &ENTRY_KEYS)? {
            return Err(stray.fault(format!(
                "`{}` holds for the whole suite; move it above the first [[bench]]",
                stray.key
            )));
        }
        let [workloads, include, kernels, sweep, devices, share, family] =
            table.fields(ENTRY_KEYS)?;
        let mut entry = Self::new(workloads, include, kernels, sweep)?;
        if entry.templates.is_empty() && entry.includes.is_empty() && entry.kernels.is_empty() {
            return Err(
                table.fault("this [[bench]] has neither `workloads` nor `include` nor `kernels`")
            );
        }
        entry.scope.selectors = devices
            .map(selectors)
            .transpose()?
            .unwrap_or_default()
            .into();
        entry.scope.tags = Tags {
            threshold: share.map(threshold).transpose()?,
            family: family.map(name).transpose()?.map(String::from),
            ..Tags::default()
        };
        Ok(entry)
    }

    fn reserve(&self, room: &mut usize) -> Result<(), Fault> {
        for template in self.templates.iter().chain(&self.kernels) {
            *room = (room.checked_sub(template.count)).ok_or_else(|| too_many(template.source))?;
        }
        Ok(())
    }

    fn add_to(&self, work: &mut Work, folder: &Path) -> Result<(), Fault> {
        let added = |source: Value<'_>, result: Result<(), Failure>, work: &Work| match result {
            Err(failure) => Err(source.fault(failure.to_string())),
            Ok(()) if work.mentions > MOST_WORKLOADS => Err(too_many(source)),
            Ok(()) => Ok(()),
        };
        for &source in &self.includes {
            let name = name(source)?;
            if is_toml(Path::new(name)) {
                return Err(source.expected("built-in suites and lists of contractions"));
            }
            added(source, work.include(name, folder, &self.scope), work)?;
        }
        for template in &self.templates {
            for combination in 0..template.count {
                let name = self.sweep.name(template, combination)?;
                added(template.source, work.add(&name, &self.scope), work)?;
            }
        }
        for template in &self.kernels {
            for combination in 0..template.count {
                let source = folder.join(self.sweep.name(template, combination)?);
                added(template.source, work.add_kernel(&source, &self.scope), work)?;
            }
        }
        Ok(())
    }
}

fn name(value: Value<'_>) -> Result<&str, Fault> {
    match value.text() {
        None | Some("") => Err(value.expected("a name in quotes")),
        Some(text) if text.len() > LONGEST_NAME => Err(too_long(value)),
        Some(text) => Ok(text),
    }
}

fn selectors(value: Value<'_>) -> Result<Vec<String>, Fault> {
    let wanted = "cpu, cuda, opencl, wgpu, gpu, all, or a form such as cuda:1 or opencl:nvidia";
    let read =
        |it: Value<'_>| (it.text().and_then(scope::selector)).ok_or_else(|| it.expected(wanted));
    match &value.items()[..] {
        [] => Err(value.expected(wanted)),
        items if items.len() > MOST_SELECTORS => Err(value.fault(format!(
            "this passes the limit of {MOST_SELECTORS} selectors"
        ))),
        items => items.iter().copied().map(read).collect(),
    }
}

/// As on the command line, a number is in percent. Below 1 it might be meant as a share.
fn threshold(value: Value<'_>) -> Result<f64, Fault> {
    let parsed = |text: &str| text.trim().parse::<f64>().ok();
    let marked = value
        .text()
        .and_then(|text| parsed(text.strip_suffix('%')?));
    let bare = value.number();
    let percent = marked.or(bare.filter(|&bare| bare == 0.0 || bare >= 1.0));
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    let wanted = "a percentage, such as \"5%\" or \"0.5%\"";
    Ok(percent.ok_or_else(|| value.expected(wanted))? / 100.0)
}

fn time_cap(value: Value<'_>) -> Result<Duration, Fault> {
    let spelt = |text: &str| humantime::parse_duration(&text.to_lowercase()).ok();
    let spelt = value.text().and_then(spelt).map(|cap| cap.as_secs_f64());
    let seconds = (value.number().or(spelt)).filter(|seconds| (1e-6..=1e6).contains(seconds));
    let wanted = "seconds above 0 and up to 1000000, or a time such as \"2min\"";
    (seconds.map(Duration::from_secs_f64)).ok_or_else(|| value.expected(wanted))
}

fn round_count(value: Value<'_>) -> Result<u32, Fault> {
    match value.whole() {
        Some(rounds @ 1..=1000) => Ok(rounds as u32),
        _ => Err(value.expected("a whole number from 1 to 1000")),
    }
}

fn cache_state(value: Value<'_>) -> Result<Cache, Fault> {
    match value.text().map(str::to_ascii_lowercase).as_deref() {
        Some("cold") => Ok(Cache::Cold),
        Some("hot") => Ok(Cache::Hot),
        _ => Err(value.expected("\"cold\" or \"hot\"")),
    }
}
