//! Binding a spec to a size for each label, as in `i=2,j=3`.

use std::collections::BTreeMap;
use std::num::IntErrorKind;

use crate::error::{abridged, escaped};
use crate::{Error, Marked, Name, Network, Result, Spec, admit, is_label};

impl Spec {
    /// Binds the spec to a list such as `i=2,j=3`, which gives each label exactly once.
    ///
    /// An operand's ellipsis is refused, since the list cannot say how many axes it stands for.
    pub fn bind_sizes(&self, list: &str) -> Result<Network> {
        if let Some(term) = self.inputs.iter().find(|term| term.ellipsis.is_some()) {
            return Err(Error::Sizes {
                problem: "an ellipsis cannot be sized by label; write a label for each of its axes"
                    .to_owned(),
                at: self.mark(term),
            });
        }
        let sizes = self.parse_sizes(list)?;
        let missing = self.names.iter().filter(|name| !sizes.contains_key(name));
        let missing: Vec<_> = missing.map(Name::to_string).collect();
        if let Some(first) = missing.first() {
            return Err(Error::Sizes {
                problem: format!(
                    "no size is given for {}; each label needs one, as in `{first}=8`",
                    abridged(&missing.join(", "))
                ),
                at: Marked::default(),
            });
        }
        let shapes: Vec<Vec<_>> = self
            .inputs
            .iter()
            .map(|term| term.names.iter().map(|name| sizes[name]).collect())
            .collect();
        self.bind(&shapes)
    }

    fn parse_sizes(&self, list: &str) -> Result<BTreeMap<Name, usize>> {
        admit::text("list of sizes", list)?;
        let mut sizes = BTreeMap::new();
        if list.trim().is_empty() {
            return Ok(sizes);
        }
        let mut start = 0;
        for pair in list.split(',') {
            let fault = |problem| Error::Sizes {
                problem,
                at: Marked::new(list, start..start + pair.len()),
            };
            let (name, size) = self.parse_pair(pair).map_err(fault)?;
            if sizes.insert(name.clone(), size).is_some() {
                return Err(fault(format!("label {name} is given twice")));
            }
            start += pair.len() + 1;
        }
        Ok(sizes)
    }

    fn parse_pair(&self, pair: &str) -> std::result::Result<(Name, usize), String> {
        let (label, size) = pair
            .split_once('=')
            .ok_or("each entry is `label=size`, as in `i=2,j=3`")?;
        // A few labels are spaces to Unicode.
        let label = match label.trim() {
            "" => label.trim_matches(|it| !is_label(it)),
            label => label,
        };
        let size = size.trim();
        let name = label
            .parse()
            .map(Name::Number)
            .ok()
            .or(label.parse().map(Name::Letter).ok());
        let name = name
            .filter(|name| self.names.binary_search(name).is_ok())
            .ok_or_else(|| {
                let label = abridged(&escaped(label));
                format!("the spec `{}` has no label `{label}`", self.brief())
            })?;
        match size.parse() {
            Ok(size) => Ok((name, size)),
            Err(error) if *error.kind() == IntErrorKind::PosOverflow => {
                Err(format!("the size of {name} is more than {}", usize::MAX))
            }
            Err(_) => Err(format!(
                "the size of {name} must be a whole number, 0 or more"
            )),
        }
    }
}
