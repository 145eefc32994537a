//! The built-in suites, and the workloads that a run is asked for.

use std::time::Duration;

use crosskern_harness::Workload;

use crate::{Failure, Listed};

/// The cap when workloads are named one by one: whoever names one wants it measured.
const NAMED_TIME_CAP: Duration = Duration::from_secs(120);

/// The devices on which a suite runs a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum On {
    All,
    /// The host's processor, through any backend.
    Cpus,
    Accelerators,
}

struct Suite {
    name: &'static str,
    time_cap: Duration,
    workloads: &'static [(&'static str, On)],
}

const SUITES: [Suite; 2] = [
    Suite {
        name: "default",
        time_cap: Duration::from_secs(15),
        workloads: &[
            ("saxpy/f32/262144", On::All),
            ("saxpy/f32/33554432", On::All),
            ("matmul/f32/300x300x300", On::All),
            ("matmul/f32/1024x1024x1024", On::All),
            ("matmul/f32/4096x4096x4096", On::All),
            ("matmul/f64/300x300x300", On::All),
            ("matmul/f64/1024x1024x1024", On::All),
            ("matmul/f64/4096x4096x4096", On::All),
        ],
    },
    Suite {
        name: "matmul",
        time_cap: Duration::from_secs(30),
        workloads: &[
            ("matmul/f32/64x64x64", On::Cpus),
            ("matmul/f32/256x256x256", On::All),
            ("matmul/f32/300x300x300", On::All),
            ("matmul/f32/1024x1024x1024", On::All),
            ("matmul/f32/4000x4000x4000", On::All),
            ("matmul/f32/4096x4096x4096", On::All),
            ("matmul/f32/4097x4097x4097", On::All),
            ("matmul/f32/8192x8192x8192", On::Accelerators),
            ("matmul/f32/16x4096x4096", On::All),
            ("matmul/f32/128x128x65536", On::All),
            ("matmul/f32/8192x8192x64", On::All),
        ],
    },
];

/// The workloads of a run, each once.
#[derive(Clone, Debug)]
pub struct Work {
    pub(crate) suite: Option<&'static str>,
    /// A row that is predicted to take longer is skipped.
    pub time_cap: Duration,
    workloads: Vec<(Workload, On)>,
}

impl Work {
    /// A suite's workloads and then the named ones; with neither, the default suite.
    pub fn new(suite: Option<&str>, named: &[String]) -> Result<Self, Failure> {
        let suite = suite.or(named.is_empty().then_some(SUITES[0].name));
        let suite = suite.map(find).transpose()?;
        let of_suite = suite.iter().flat_map(|suite| suite.workloads).copied();
        let mut workloads: Vec<(Workload, On)> = Vec::new();
        for (name, on) in of_suite.chain(named.iter().map(|name| (name.as_str(), On::All))) {
            let workload = name.parse()?;
            match workloads.iter_mut().find(|(known, _)| *known == workload) {
                Some((_, known)) => *known = on,
                None => workloads.push((workload, on)),
            }
        }
        Ok(Self {
            suite: suite.map(|suite| suite.name),
            time_cap: match suite {
                Some(suite) if named.is_empty() => suite.time_cap,
                _ => NAMED_TIME_CAP,
            },
            workloads,
        })
    }

    /// The workloads that run on at least one of `devices`, in order.
    pub(crate) fn on(&self, devices: &[Listed]) -> Vec<&Workload> {
        let runs = |on| {
            devices.iter().any(|device| match on {
                On::All => true,
                On::Cpus => device.is_cpu(),
                On::Accelerators => !device.is_cpu(),
            })
        };
        let workloads = self.workloads.iter().filter(|(_, on)| runs(*on));
        workloads.map(|(workload, _)| workload).collect()
    }
}

fn find(name: &str) -> Result<&'static Suite, Failure> {
    let named = |suite: &&Suite| suite.name.eq_ignore_ascii_case(name);
    SUITES.iter().find(named).ok_or_else(|| {
        let valid = SUITES.map(|suite| suite.name).join(", ");
        Failure::Usage(format!("unknown suite `{name}`; valid ones are {valid}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(work: &Work, kind: &str) -> Vec<String> {
        let mut device = Listed::default();
        device.record.kind = kind.into();
        work.on(&[device]).iter().map(|w| w.to_string()).collect()
    }

    #[test]
    fn the_matmul_suite_has_ten_shapes_on_every_kind_of_device() {
        let work = Work::new(Some("matmul"), &[]).unwrap();
        for (kind, own) in [
            ("cpu", "64x64x64"),
            ("software", "64x64x64"),
            ("discrete-gpu", "8192x8192x8192"),
        ] {
            let names = names(&work, kind);
            assert_eq!(names.len(), 10, "{kind}");
            assert!(names.contains(&format!("matmul/f32/{own}")), "{kind}");
        }
    }

    #[test]
    fn a_named_workload_runs_once_everywhere_under_the_generous_cap() {
        let large = "matmul/f32/8192x8192x8192".to_owned();
        let work = Work::new(Some("matmul"), &[large.clone(), large.clone()]).unwrap();
        let names = names(&work, "cpu");
        assert_eq!(names.iter().filter(|name| **name == large).count(), 1);
        assert_eq!(work.time_cap, NAMED_TIME_CAP);
        assert!(Work::new(None, &[]).unwrap().time_cap < NAMED_TIME_CAP);
    }
}
