//! The flags that say what `bench` and `tune` work on, and where.

use clap::Args;
use crosskern_suite::{Failure, Launcher, Mode, Survey, Work};

use crate::flags::{Devices, modes};
use crate::output;

#[derive(Args)]
pub struct Workloads {
    /// saxpy/TYPE/N, matmul/TYPE/MxNxK, einsum/TYPE/SPEC/SIZES, softmax/TYPE/RxC, layer-norm/TYPE/RxC,
    /// gelu/TYPE/N or linear-gelu/TYPE/MxNxK, with a TYPE as for --type
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// default (used when no workload is named), matmul (ten shapes), fused (softmax, layer norm, GELU),
    /// drawn (contractions of arbitrary sizes), tccg (the TCCG benchmark), studies (why is my GPU slow?),
    /// a TOML suite file, or a list of contractions with the tab-separated columns spec and sizes
    #[arg(long, value_name = "NAME|FILE")]
    suite: Option<String>,
    /// Take only the rows of a list whose id starts with this; repeatable
    #[arg(long, value_name = "PREFIX")]
    only: Vec<String>,
    /// Run the workloads in this type in place of their own; repeatable
    #[arg(
        long = "type",
        alias = "dtype",
        value_name = "TYPE",
        value_delimiter = ','
    )]
    #[arg(value_parser = modes(), ignore_case = true)]
    types: Vec<Mode>,
    #[command(flatten)]
    devices: Devices,
}

impl Workloads {
    pub fn read(&self) -> Result<Work, Failure> {
        let mut work = Work::new(self.suite.as_deref(), &self.only, &self.workloads)?;
        work.set_modes(&self.types)?;
        for notice in &work.notices {
            output::remark(&format!("note: {notice}"));
        }
        Ok(work)
    }

    pub fn names_nothing(&self) -> bool {
        self.suite.is_none() && self.workloads.is_empty() && self.types.is_empty()
    }

    /// The selectors of the command line, or else those of the suite.
    pub fn selectors<'a>(&'a self, work: &'a Work) -> &'a [String] {
        match &self.devices.selectors[..] {
            [] => &work.devices,
            given => given,
        }
    }

    /// Finds the devices, and tells of absent backends and of work that none of the devices takes.
    pub fn survey(&self, launcher: &Launcher, work: &Work) -> Result<Survey, Failure> {
        let survey = Survey::select(launcher, self.selectors(work))?;
        let left_out = work.left_out(&survey.selected)?;
        for notice in survey.absences().chain(left_out.as_deref()) {
            output::remark(&format!("note: {notice}"));
        }
        Ok(survey)
    }
}
