//! A checked spec, before it meets any shapes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use crate::error::abridged;
use crate::name::join_names;
use crate::{Error, Marked, Name, Result, admit, is_label};

/// The subscripts of one operand, or of the output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub names: Vec<Name>,
    /// How many names come before the ellipsis.
    pub ellipsis: Option<usize>,
    /// Where the term is in the spec's text.
    pub span: Range<usize>,
}

impl FromIterator<Name> for Term {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        Self {
            names: names.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, after) = self.names.split_at(self.ellipsis.unwrap_or(0));
        let dots = if self.ellipsis.is_some() { "..." } else { "" };
        write!(f, "{}{dots}{}", join_names(before), join_names(after))
    }
}

/// The subscripts of an einsum. It prints with an explicit output and without the spaces of its text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub(crate) text: Option<String>,
    pub(crate) inputs: Vec<Term>,
    pub(crate) output: Term,
    /// Every name once, in ascending order.
    pub(crate) names: Vec<Name>,
}

impl Spec {
    /// A spec of integer labels, one list for each operand. Without `output`, the result has the labels that occur
    /// exactly once, in ascending order.
    pub fn from_labels(inputs: &[impl AsRef<[u32]>], output: Option<&[u32]>) -> Result<Self> {
        admit::operands(inputs.iter().map(|labels| labels.as_ref().len()))?;
        admit::output(output.map_or(0, <[u32]>::len))?;
        let term = |labels: &[u32]| Term::from_iter(labels.iter().copied().map(Name::Number));
        let inputs = inputs.iter().map(|labels| term(labels.as_ref())).collect();
        Self::new(None, inputs, output.map(term))
    }

    /// The number of operands.
    pub fn operand_count(&self) -> usize {
        self.inputs.len()
    }

    /// The spec as it prints, but with its middle left out if it is too long for a message.
    pub fn brief(&self) -> String {
        abridged(&self.to_string())
    }

    pub(crate) fn new(text: Option<&str>, inputs: Vec<Term>, output: Option<Term>) -> Result<Self> {
        admit::operands(inputs.iter().map(|term| term.names.len()))?;
        let mut uses = BTreeMap::<Name, usize>::new();
        for name in inputs.iter().flat_map(|term| &term.names) {
            *uses.entry(name.clone()).or_default() += 1;
        }
        let output = output.unwrap_or_else(|| Term {
            names: uses
                .iter()
                .filter(|(_, uses)| **uses == 1)
                .map(|(name, _)| name.clone())
                .collect(),
            ellipsis: inputs.iter().find_map(|term| term.ellipsis.and(Some(0))),
            span: 0..0,
        });
        admit::output(output.names.len())?;
        let spec = Self {
            text: text.map(str::to_owned),
            inputs,
            output,
            names: uses.into_keys().collect(),
        };
        spec.check_output()?;
        Ok(spec)
    }

    fn check_output(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        for (index, label) in self.output.names.iter().enumerate() {
            let at = || self.mark_name(&self.output, index);
            if self.names.binary_search(label).is_err() {
                let label = label.clone();
                return Err(Error::OutputLabelUnknown { label, at: at() });
            }
            if !seen.insert(label) {
                let label = label.clone();
                return Err(Error::OutputLabelRepeated { label, at: at() });
            }
        }
        Ok(())
    }

    pub(crate) fn mark(&self, term: &Term) -> Marked {
        self.text
            .as_ref()
            .map(|text| Marked::new(text, term.span.clone()))
            .unwrap_or_default()
    }

    fn mark_name(&self, term: &Term, index: usize) -> Marked {
        let marked = self.text.as_ref().and_then(|text| {
            let (offset, name) = text[term.span.clone()].match_indices(is_label).nth(index)?;
            let start = term.span.start + offset;
            Some(Marked::new(text, start..start + name.len()))
        });
        marked.unwrap_or_default()
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.inputs.iter().map(Term::to_string).collect();
        write!(f, "{}->{}", inputs.join(","), self.output)
    }
}
