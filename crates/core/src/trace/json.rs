//! Chrome's trace format.
//!
//! Each event is one line that starts with its process and its time, so that traces are merged with no
//! JSON parser. Times count from an origin on the wall clock, given in the first line: viewers read
//! them as doubles, which could not hold the nanoseconds since 1970.

use std::collections::HashSet;
use std::fmt::{self, Write};
use std::path::Path;
use std::{fs, io};

use super::{Span, Trace};
use crate::{Error, Result};

const BEFORE_ORIGIN: &str = r#"{"displayTimeUnit":"ns","otherData":{"unixNanoseconds":""#;
const AFTER_ORIGIN: &str = r#""},"traceEvents":["#;
const FOOTER: &str = "]}";
const METADATA: &str = r#""ph":"M","#;
const PROCESS_NAME: &str = r#""ph":"M","name":"process_name","#;

/// Nanoseconds, shown as microseconds.
struct Micros(u128);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Text, shown as a JSON string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|letter| match letter {
            '"' | '\\' | ..' ' => write!(f, "\\u{:04x}", u32::from(letter)),
            _ => f.write_char(letter),
        })?;
        f.write_char('"')
    }
}

/// An event: its process, its nanoseconds since the origin, and its other fields.
type Line<T> = (usize, u128, T);

fn document(origin: u128, lines: impl Iterator<Item = Line<impl fmt::Display>>) -> String {
    let mut text = format!("{BEFORE_ORIGIN}{origin}{AFTER_ORIGIN}");
    for (index, (pid, time, fields)) in lines.enumerate() {
        text += if index == 0 { "\n" } else { ",\n" };
        text += &format!(r#"{{"pid":{pid},"ts":{},{fields}}}"#, Micros(time));
    }
    text + "\n" + FOOTER + "\n"
}

fn parse(text: &str) -> Option<(u128, Vec<Line<&str>>)> {
    let mut lines = text.trim_end().strip_suffix(FOOTER)?.lines();
    let origin = lines.next()?.strip_prefix(BEFORE_ORIGIN)?;
    let origin: u64 = origin.strip_suffix(AFTER_ORIGIN)?.parse().ok()?;
    let events = lines.map(|line| {
        let line = line.trim_end_matches(',').strip_suffix('}')?;
        let (pid, rest) = line.strip_prefix(r#"{"pid":"#)?.split_once(r#","ts":"#)?;
        let (time, fields) = rest.split_once(',')?;
        let time: u64 = time.replace('.', "").parse().ok()?;
        Some((pid.parse().ok()?, time.into(), fields))
    });
    Some((origin.into(), events.collect::<Option<_>>()?))
}

fn fields(span: &Span) -> String {
    let work = &span.work;
    let args = match (work.bytes, work.launches) {
        (0, 0) => String::new(),
        (0, launches) => format!(r#","args":{{"launches":{launches}}}"#),
        (bytes, _) => format!(r#","args":{{"bytes":{bytes}}}"#),
    };
    format!(
        r#""ph":"X","tid":{},"dur":{},"cat":"{}","name":{}{args}"#,
        span.track,
        Micros(span.duration().as_nanos()),
        work.activity.name(),
        Quoted(&work.name),
    )
}

impl Trace {
    /// The trace as Chrome trace JSON, which Perfetto opens.
    pub fn to_json(&self) -> String {
        let named = |name| format!(r#""args":{{"name":{}}}"#, Quoted(name));
        let mut head = vec![format!("{PROCESS_NAME}{}", named(&self.device))];
        head.extend(self.tracks.iter().map(|(tid, name)| {
            let name = named(name);
            format!(r#"{METADATA}"name":"thread_name","tid":{tid},{name}"#)
        }));
        let note = (self.dropped > 0).then(|| {
            let name = format!("{} events dropped", self.dropped);
            let fields = format!(r#""ph":"i","s":"p","tid":1,"name":"{name}""#);
            (1, self.elapsed.as_nanos(), fields)
        });
        let head = head.into_iter().map(|fields| (1, 0, fields));
        let spans = (self.spans.iter()).map(|span| (1, span.time.start.as_nanos(), fields(span)));
        document(self.since_epoch.as_nanos(), head.chain(spans).chain(note))
    }

    /// Writes [`to_json`](Self::to_json) to a file, in place of what it held.
    ///
    /// # Errors
    ///
    /// Those of the file system, with the path in their message.
    pub fn write(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        fs::write(path, self.to_json()).map_err(|error| {
            let message = format!("cannot write the trace to {}: {error}", path.display());
            io::Error::new(error.kind(), message)
        })
    }

    /// Joins texts from [`to_json`](Self::to_json) or from this function, of any processes on one
    /// machine, into one on a common clock. Each device becomes one process of the viewer.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for any other text.
    #[doc(hidden)]
    pub fn merge_json(texts: &[impl AsRef<str>]) -> Result<String> {
        let foreign = |index: usize| Error::Invalid {
            operation: "merging traces",
            problem: format!("text {index} is not as `Trace::to_json` wrote it"),
        };
        let parts = texts.iter().enumerate();
        let parts = parts.map(|(index, text)| parse(text.as_ref()).ok_or_else(|| foreign(index)));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let origin = parts.iter().map(|(origin, _)| *origin).min().unwrap_or(0);

        let (mut devices, mut described, mut merged) = (Vec::new(), HashSet::new(), Vec::new());
        for (index, (start, lines)) in parts.into_iter().enumerate() {
            // From this text's process ids to those of the result.
            let mut pids = Vec::new();
            for (pid, time, fields) in lines {
                if fields.starts_with(PROCESS_NAME) {
                    let known = devices.iter().position(|device| *device == fields);
                    pids.push((pid, known.unwrap_or(devices.len()) + 1));
                    devices.extend(known.is_none().then_some(fields));
                }
                let found = pids.iter().find(|(old, _)| *old == pid);
                let &(_, pid) = found.ok_or_else(|| foreign(index))?;
                if !fields.starts_with(METADATA) || described.insert((pid, fields)) {
                    merged.push((pid, start - origin + time, fields));
                }
            }
        }
        Ok(document(origin, merged.into_iter()))
    }
}
