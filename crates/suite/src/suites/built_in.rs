//! The suites that the program carries.

use std::time::Duration;

use crosskern_harness::Workload;
use crosskern_report::Topic;

use super::NAMED_TIME_CAP;
use super::list::{self, List};
use super::scope::On;

/// The suite of all studies.
const STUDIES: &str = "studies";

pub struct Suite {
    pub name: &'static str,
    pub time_cap: Duration,
    pub contents: Contents,
}

pub enum Contents {
    /// The names of workloads.
    Named(&'static [(&'static str, On)]),
    /// The text of a list of contractions.
    Listed(&'static str),
}

pub const SUITES: [Suite; 5] = [
    Suite {
        name: "default",
        time_cap: Duration::from_secs(10),
        contents: Contents::Named(&[
            ("saxpy/f32/262144", On::All),
            ("saxpy/f32/33554432", On::All),
            ("matmul/f32/300x300x300", On::All),
            ("matmul/f32/1024x1024x1024", On::All),
            ("matmul/f32/4096x4096x4096", On::All),
            ("matmul/f64/300x300x300", On::All),
            ("matmul/f64/1024x1024x1024", On::All),
            ("matmul/f64/4096x4096x4096", On::All),
            ("einsum/f64/ik,kj->ij/i=300,j=300,k=300", On::All),
            ("einsum/f32/abc->cba/a=160,b=160,c=160", On::All),
            ("einsum/f32/aebd,ce->dcba/a=40,b=40,c=24,d=40,e=40", On::All),
            ("einsum/f32/ab,bc,cd->ad/a=999,b=32,c=999,d=999", On::All),
        ]),
    },
    Suite {
        name: "matmul",
        time_cap: Duration::from_secs(30),
        contents: Contents::Named(&[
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
        ]),
    },
    Suite {
        name: "fused",
        time_cap: Duration::from_secs(30),
        contents: Contents::Named(&[
            ("softmax/f32/16384x4096", On::All),
            ("softmax/f32/100003x257", On::All),
            ("layer-norm/f32/16384x4096", On::All),
            ("layer-norm/f32/100003x257", On::All),
            ("gelu/f32/67108864", On::All),
            ("softmax/bf16/16384x4096", On::All),
            ("softmax/bf16/100003x257", On::All),
            ("layer-norm/bf16/16384x4096", On::All),
            ("layer-norm/bf16/100003x257", On::All),
            ("gelu/bf16/67108864", On::All),
            ("linear-gelu/bf16/16384x4096x1024", On::All),
        ]),
    },
    Suite {
        name: "drawn",
        time_cap: NAMED_TIME_CAP,
        contents: Contents::Listed(include_str!("drawn.tsv")),
    },
    Suite {
        name: "tccg",
        time_cap: NAMED_TIME_CAP,
        contents: Contents::Listed(include_str!("tccg.tsv")),
    },
];

/// The workloads of all built-in suites, and whether each is the row of a list.
pub fn built_in_workloads() -> Vec<(Workload, bool)> {
    let of_suite = |suite: &Suite| match suite.contents {
        Contents::Named(names) => {
            let names = names.iter().map(|(name, _)| name.parse());
            Vec::from_iter(names.map(|it| (it.expect("a built-in name is valid"), false)))
        }
        Contents::Listed(text) => {
            let entries = rows(text).entries.into_iter();
            entries.map(|entry| (entry.workload, true)).collect()
        }
    };
    SUITES.iter().flat_map(of_suite).collect()
}

/// The rows of a [`Contents::Listed`].
pub fn rows(text: &'static str) -> List {
    list::parse(text).expect("a built-in list is valid")
}

pub fn suite(name: &str) -> Option<&'static Suite> {
    SUITES.iter().find(|it| it.name.eq_ignore_ascii_case(name))
}

/// All studies, the one of this name, or none.
pub fn studies(name: &str) -> Vec<Topic> {
    let is = |known: &str| known.eq_ignore_ascii_case(name);
    let wanted = |topic: &Topic| is(STUDIES) || is(topic.name());
    Topic::ALL.into_iter().filter(wanted).collect()
}

/// Every name that `--suite` takes, in words.
pub fn names() -> String {
    let suites = SUITES.map(|suite| suite.name).join(", ");
    let studies = Topic::ALL.map(Topic::name).join(", ");
    format!("{suites}, {STUDIES}, and the single studies {studies}")
}
