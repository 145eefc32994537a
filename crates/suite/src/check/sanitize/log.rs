//! Reads what Oclgrind and compute-sanitizer write.

use std::cell::LazyCell;
use std::fmt;

use serde::Serialize;

/// What starts each of compute-sanitizer's lines.
const PREFIX: &str = "=========";

/// The most lines between the read and the exchange of one loop.
const LOOP_LINES: u32 = 10;

/// A race or a bad access, however many work items met it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Defect {
    /// What happened, without the address.
    pub what: String,
    /// The lines concerned, in ascending order.
    pub places: Vec<Place>,
}

/// A line of the user's source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |place: &Place| format!("{}:{}", place.file, place.line);
        let places: Vec<_> = self.places.iter().map(name).collect();
        match places.is_empty() {
            true => write!(f, "{}, at an unknown line", self.what),
            false => write!(f, "{}: {}", places.join(" and "), self.what),
        }
    }
}

/// What a log says.
pub struct Reading {
    pub defects: Vec<Defect>,
    /// Why the tool's silence on anything else means nothing.
    pub doubt: Option<String>,
}

/// One entry of a log: a head line and indented details.
struct Entry<'a> {
    head: &'a str,
    details: Vec<&'a str>,
    /// In ascending order.
    places: Vec<Place>,
}

impl Entry<'_> {
    /// Whether a race is between an atomic exchange and the read that its loop starts from, which is
    /// how OpenCL adds floats atomically. A stale value only costs another turn.
    fn is_exchange_loop(&self) -> bool {
        let has = |part| self.details.iter().any(|line| line.contains(part));
        let is_near = match &self.places[..] {
            [a, b] => a.file == b.file && b.line - a.line <= LOOP_LINES,
            _ => true,
        };
        let exchanges = |line: &&str| {
            line.contains("@_Z") && (line.contains("xchg") || line.contains("exchange"))
        };
        self.details.iter().any(exchanges)
            && (has(" = load volatile ") || (has(" = load ") && is_near))
    }

    fn has_atomic(&self) -> bool {
        (self.details.iter()).any(|line| line.contains("@_Z") && line.contains("atom"))
    }
}

/// Reads Oclgrind's log. It calls the text that it was given `input.cl`, which is `file`.
///
/// It knows of no order but that of barriers. So if the kernel `may_lock`, a race between two plain
/// accesses to global memory is only a doubt. An index beyond one row of an array is no defect:
/// kernels walk whole tiles that way, and an access beyond the array has an entry of its own.
pub fn oclgrind(log: &str, file: &str, may_lock: impl Fn() -> bool) -> Reading {
    let (may_lock, mut doubt) = (LazyCell::new(may_lock), None);
    let what = |entry: &Entry<'_>| {
        let head = entry.head;
        let is_race = head.contains("data race") && !entry.is_exchange_loop();
        if is_race && head.contains("global memory") && !entry.has_atomic() && *may_lock {
            doubt = Some("it cannot tell whether atomics order the accesses to global memory");
            return None;
        }
        if head.contains("suppressing further errors") {
            doubt = Some("it made so many harmless reports that it gave no more");
        }
        let is_fault = head.contains("divergence")
            || ["Invalid ", "Unaligned "]
                .iter()
                .any(|start| head.starts_with(start));
        let without_address = head.split(" address 0x").next()?;
        (is_race || is_fault).then(|| without_address.replace(" at ", " in ").to_lowercase())
    };
    let place = |text: &str| {
        let (line, rest) = text.strip_prefix("At line ")?.split_once(' ')?;
        let named = rest.split_once("of ")?.1.trim_end_matches(':');
        Some(Place {
            file: if named == "input.cl" { file } else { named }.into(),
            line: line.parse().ok()?,
        })
    };
    Reading {
        defects: defects(log.lines(), what, place),
        doubt: complaint(log).or(doubt.map(String::from)),
    }
}

/// Reads the log of memcheck or racecheck.
///
/// Racecheck's warnings are left out: they are about threads of one warp, which may well be in step.
pub fn compute_sanitizer(log: &str) -> Reading {
    let lines = log.lines().filter_map(|line| line.strip_prefix(PREFIX));
    let lines = lines.map(|line| line.strip_prefix(' ').unwrap_or(line));
    let what = |entry: &Entry<'_>| {
        let head = entry.head.to_lowercase().replace("__", "");
        let faults = ["invalid ", "misaligned ", "out-of-range ", "illegal "];
        match head.starts_with("error: race reported") {
            true => Some("data race in shared memory".into()),
            false => (faults.iter().any(|start| head.starts_with(start))).then_some(head),
        }
    };
    let place = |text: &str| {
        let is_access = text.starts_with("at ") || text.contains(" access at ");
        let (_, place) = text.rsplit_once(" in ").filter(|_| is_access)?;
        let mut parts = place.split(" [").next()?.split(':');
        let mut file = parts.next()?.to_owned();
        // A drive's letter has a colon after it, and some versions put the function after the line.
        parts.find_map(|part| match part.parse() {
            Ok(line) => Some(Place {
                file: file.clone(),
                line,
            }),
            Err(_) => {
                file = format!("{file}:{part}");
                None
            }
        })
    };
    Reading {
        defects: defects(lines, what, place),
        doubt: complaint(log),
    }
}

/// What a tool says when it cannot watch, after which its silence means nothing.
fn complaint(log: &str) -> Option<String> {
    let signs = [
        "not supported",
        "Internal Sanitizer Error",
        "FATAL ERROR",
        "Failed to init",
    ];
    // Oclgrind's indented lines quote the user's source.
    let line = log
        .lines()
        .filter(|line| !line.starts_with('\t'))
        .find(|line| signs.iter().any(|sign| line.contains(sign)))?;
    Some(line.trim_start_matches(PREFIX).trim().into())
}

/// The entries that `what` describes as defects, each once.
fn defects<'a>(
    lines: impl Iterator<Item = &'a str>,
    mut what: impl FnMut(&Entry<'_>) -> Option<String>,
    place: impl Fn(&str) -> Option<Place>,
) -> Vec<Defect> {
    let mut lines = lines.filter(|line| !line.trim().is_empty()).peekable();
    let mut defects = Vec::new();
    while let Some(head) = lines.next() {
        let (mut places, mut details) = (Vec::from_iter(place(head)), Vec::new());
        while let Some(detail) = lines.next_if(|line| line.starts_with([' ', '\t'])) {
            places.extend(place(detail.trim()));
            details.push(detail);
        }
        places.retain(|place| place.line > 0);
        places.sort();
        places.dedup();
        let entry = Entry {
            head,
            details,
            places,
        };
        let defect = what(&entry).map(|what| Defect {
            what,
            places: entry.places,
        });
        defects.extend(defect.filter(|defect| !defects.contains(defect)));
    }
    defects
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(reading: &Reading) -> Vec<String> {
        reading.defects.iter().map(Defect::to_string).collect()
    }

    #[test]
    fn a_race_is_one_defect_whichever_access_came_first() {
        let race = |address, first, second| {
            format!(
                "\nRead-write data race at local memory address {address}\n\tKernel: k\n\t\n\
                 \tFirst entity:  Global(2,0,0)\n\tAt line {first} (column 7) of input.cl:\n\t\n\
                 \tSecond entity: Global(1,0,0)\n\tAt line {second} (column 6) of input.cl:\n"
            )
        };
        let log = race("0x104", 4, 3) + &race("0x108", 3, 4);
        assert_eq!(
            texts(&oclgrind(&log, "mm.cl", || false)),
            ["mm.cl:3 and mm.cl:4: read-write data race in local memory"]
        );
    }

    #[test]
    fn atomics_excuse_only_what_they_can_order() {
        let read = |first: &str, line: u32, second: &str, may_lock: bool| {
            let log = format!(
                "Read-write data race at global memory address 0x3\n\t  {first}\n\
                 \tAt line 3 (column 1) of k.cl:\n\t  {second}\n\tAt line {line} (column 1) of k.cl:"
            );
            let reading = oclgrind(&log, "k.cl", || may_lock);
            (reading.defects.len(), reading.doubt.is_some())
        };
        let (load, store) = ("%1 = load float, float* %p", "store float %1, float* %p");
        let exchange = "%2 = call i32 @_Z14atomic_cmpxchgPU3AS1Viii(i32* %0)";
        assert_eq!(read(load, 6, exchange, true), (0, false));
        assert_eq!(read(load, 60, exchange, true), (1, false));
        assert_eq!(read(store, 6, exchange, true), (1, false));
        assert_eq!(read(load, 6, store, true), (0, true));
        assert_eq!(read(load, 6, store, false), (1, false));
    }

    #[test]
    fn bad_accesses_and_races_keep_their_lines() {
        let log = "\
========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at mm(int, float *)+0xd0 in /home/me/mm.cu:12
=========     by thread (3,0,0) in block (0,0,0)
=========     Address 0x7b3c42e00010 is out of bounds
=========     Saved host backtrace up to driver entry point at kernel launch time
=========         Host Frame: main in host.rs:9
=========
========= Invalid __global__ write of size 4 bytes
=========     at 0xd0 in /home/me/mm.cu:12:mm(int, float *)
=========     by thread (4,0,0) in block (0,0,0)
=========
========= Program hit CUDA_ERROR_LAUNCH_FAILED (error 719) on CUDA API call to cuCtxSynchronize.
========= Error: Race reported between Write access at mm+0xa70 in mm.cu:7
=========     and Read access at mm+0xb00 in mm.cu:9 [4096 hazards]
=========
========= Warning: Race reported between Read access at mm+0x570 in mm.cu:20
=========     and Write access at mm+0x590 in mm.cu:20 [8 hazards]
========= ERROR SUMMARY: 3 errors
";
        assert_eq!(
            texts(&compute_sanitizer(log)),
            [
                "/home/me/mm.cu:12: invalid global write of size 4 bytes",
                "mm.cu:7 and mm.cu:9: data race in shared memory",
            ]
        );
    }
}
