//! Networks as JSON: cotengra's `inputs`, `output` and `size_dict`, with an order if there is one.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use crate::error::abridged;
use crate::spec::Term;
use crate::{Error, Label, MAX_FILE_BYTES, MAX_WORD_BYTES, Name, Network, Path, Result, Spec};

/// The version that is written. A file without one, such as cotengra's, is read as version 1.
const VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object with `inputs`, `output` and `size_dict`")]
struct File {
    crosskern_plan: Option<u64>,
    inputs: Vec<Vec<Name>>,
    output: Vec<Name>,
    size_dict: Counts,
    /// Each operand's shape, where some axis broadcasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    shapes: Option<Vec<Vec<usize>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<Vec<Vec<usize>>>,
    #[serde(default, alias = "sliced_inds", skip_serializing_if = "Vec::is_empty")]
    sliced: Vec<Name>,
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
    Error::File(abridged(&problem.to_string()))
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
        let file: File = serde_json::from_str(text).map_err(fault)?;
        let inputs = file.inputs.into_iter().map(Term::from_iter).collect();
        let spec = Spec::new(None, inputs, Some(Term::from_iter(file.output)))?;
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
        let sliced = file.sliced.into_iter();
        let sliced = Vec::from_iter(sliced.map(|name| (name.clone(), parts.remove(&name))));
        if let Some(name) = parts.keys().next() {
            return Err(fault(format!(
                "label {name} is in `parts`, but not in `sliced`"
            )));
        }
        let path = match file.path {
            Some(steps) => Path { steps, sliced },
            None if sliced.is_empty() => return Ok((network, None)),
            None => return Err(fault("it has sliced labels, but no `path`")),
        };
        network.check(&path)?;
        Ok((network, Some(path)))
    }

    /// The text of a network file.
    pub fn to_json(&self, path: Option<&Path>) -> String {
        let names = |labels: &[Label]| labels.iter().map(|&label| self.name(label)).collect();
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
            path: path.map(|path| path.steps.clone()),
            sliced: sliced().map(|it| it.0.clone()).collect(),
            parts: Counts(parts.collect()),
        };
        serde_json::to_string(&file).expect("every key is a string")
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.spelling())
    }
}

/// JSON's keys are strings, so the label `7` and the key `"7"` are the same.
impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Names;
        impl Visitor<'_> for Names {
            type Value = Name;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a label: a string or a whole number")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> std::result::Result<Name, E> {
                match text.len() {
                    0..=MAX_WORD_BYTES => Ok(Name::new(text)),
                    _ => Err(E::custom(format!(
                        "a label has over {MAX_WORD_BYTES} bytes"
                    ))),
                }
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> std::result::Result<Name, E> {
                Ok(Name::new(&number.to_string()))
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> std::result::Result<Name, E> {
                Ok(Name::new(&number.to_string()))
            }
        }
        deserializer.deserialize_any(Names)
    }
}

/// A number for each label. A plain map would take the last of two that disagree.
#[derive(Default, Serialize)]
struct Counts(BTreeMap<Name, usize>);

impl Counts {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de> Deserialize<'de> for Counts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Counts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a whole number for each label")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some((name, count)) = map.next_entry::<Name, usize>()? {
            if let Some(other) = self.0.insert(name.clone(), count).filter(|&it| it != count) {
                let problem = format!("label {name} is given as {other} and as {count}");
                return Err(de::Error::custom(problem));
            }
        }
        Ok(self)
    }
}
