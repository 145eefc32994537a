//! Networks as JSON: cotengra's `inputs`, `output` and `size_dict`, with an order if there is one.

mod values;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::abridged;
use crate::spec::Term;
use crate::{Error, Label, MAX_FILE_BYTES, Network, Path, Result, Spec};
use values::{Counts, Labels, Step};

/// The version that is written. A file without one, such as cotengra's, is read as version 1.
const VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object with `inputs`, `output` and `size_dict`")]
struct File {
    crosskern_plan: Option<u64>,
    inputs: Vec<Labels>,
    output: Labels,
    size_dict: Counts,
    /// Each operand's shape, where some axis broadcasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    shapes: Option<Vec<Vec<usize>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<Vec<Step>>,
    #[serde(alias = "sliced_inds", skip_serializing_if = "Option::is_none")]
    sliced: Option<Labels>,
    /// The parts of those sliced labels that have several indices in a slice.
    #[serde(default, skip_serializing_if = "Counts::is_empty")]
    parts: Counts,
}

/// Read first, since a later version may lay out the rest differently.
#[derive(Deserialize)]
#[serde(expecting = "an object with `inputs`, `output` and `size_dict`")]
struct Version {
    crosskern_plan: Option<u64>,
}

fn fault(problem: impl fmt::Display) -> Error {
    // The path to a fault has the file's own keys in it.
    Error::File(abridged(&problem.to_string()).replace(char::is_control, "\u{fffd}"))
}

impl Network {
    /// Reads a network file, and checks the order that it may have.
    pub fn from_json(text: &str) -> Result<(Self, Option<Path>)> {
        if text.len() > MAX_FILE_BYTES {
            return Err(fault(format!("it has over {MAX_FILE_BYTES} bytes")));
        }
        let version: Version = serde_json::from_str(text).map_err(fault)?;
        if let Some(version) = version.crosskern_plan.filter(|&it| it != VERSION) {
            return Err(fault(format!(
                "it has version {version}, and this crosskern reads version {VERSION}"
            )));
        }
        let file = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text));
        let file: File = file.map_err(fault)?;
        let inputs = file
            .inputs
            .into_iter()
            .map(|it| Term::from_iter(it.0))
            .collect();
        let spec = Spec::new(None, inputs, Some(Term::from_iter(file.output.0)))?;
        let sizes = file.size_dict.0;
        if let Some(name) = spec.names.iter().find(|name| !sizes.contains_key(name)) {
            return Err(fault(format!("`size_dict` has no size for label {name}")));
        }
        let shape = |term: &Term| term.names.iter().map(|name| sizes[name]).collect();
        let shapes = (file.shapes).unwrap_or_else(|| spec.inputs.iter().map(shape).collect());
        let network = spec.bind(&shapes)?;
        for (label, name) in (0..).zip(&spec.names) {
            let (listed, shaped) = (sizes[name], network.size(label));
            if listed != shaped {
                return Err(fault(format!(
                    "label {name} has size {listed} in `size_dict`, but {shaped} in `shapes`"
                )));
            }
        }
        let mut parts = file.parts.0;
        let sliced = file.sliced.into_iter().flat_map(|it| it.0);
        let sliced = Vec::from_iter(sliced.map(|name| (name.clone(), parts.remove(&name))));
        if let Some(name) = parts.keys().next() {
            return Err(fault(format!(
                "label {name} is in `parts`, but not in `sliced`"
            )));
        }
        let path = match file.path {
            Some(steps) => {
                let steps = steps.into_iter().filter_map(|step| match step {
                    Step::Positions(positions) => Some(positions),
                    Step::Heading(_) => None,
                });
                Path {
                    steps: steps.collect(),
                    sliced,
                }
            }
            None if sliced.is_empty() => return Ok((network, None)),
            None => return Err(fault("it has sliced labels, but no `path`")),
        };
        network.check(&path)?;
        Ok((network, Some(path)))
    }

    /// The text of a network file.
    pub fn to_json(&self, path: Option<&Path>) -> String {
        let names =
            |labels: &[Label]| Labels(labels.iter().map(|&label| self.name(label)).collect());
        let operands = || 0..self.operand_count();
        let broadcasts = |at: usize| {
            let mut axes = self.labels(at).iter().zip(self.shape(at));
            axes.any(|(&label, &size)| self.size(label) != size)
        };
        let labels = 0..self.label_count() as Label;
        let sliced = || path.iter().flat_map(|path| &path.sliced);
        let parts = sliced().filter_map(|(name, parts)| Some((name.clone(), (*parts)?)));
        let file = File {
            crosskern_plan: Some(VERSION),
            inputs: operands().map(|at| names(self.labels(at))).collect(),
            output: names(self.output()),
            size_dict: Counts(labels.map(|it| (self.name(it), self.size(it))).collect()),
            shapes: (operands().any(broadcasts))
                .then(|| operands().map(|at| self.shape(at).to_vec()).collect()),
            path: path.map(|path| path.steps.iter().cloned().map(Step::Positions).collect()),
            sliced: Some(Labels(sliced().map(|it| it.0.clone()).collect()))
                .filter(|it| !it.0.is_empty()),
            parts: Counts(parts.collect()),
        };
        serde_json::to_string(&file).expect("every key is a string")
    }
}
