//! NumPy's string form.

use std::str::FromStr;

use crate::error::escaped;
use crate::spec::Term;
use crate::{Error, Marked, Name, Result, Spec, admit, is_label};

impl Spec {
    /// Parses NumPy's string form, such as `ik,kj->ij` or `...ii`.
    ///
    /// [`is_label`] tells the labels. Spaces are ignored except inside `->` and `...`, and an empty term is a scalar.
    /// Without `->`, the output is the ellipsis axes, then the labels that occur exactly once, by code point.
    pub fn parse(text: &str) -> Result<Self> {
        admit::text("einsum spec", text)?;
        let mut inputs = Vec::new();
        let mut term = Term::default();
        let mut in_output = false;
        let mut start = 0;
        while let Some(token) = first_token(&text[start..]) {
            let end = start + token.len();
            let fault = |problem: &str| Error::Syntax {
                problem: problem.to_owned(),
                at: Marked::new(text, start..end),
            };
            match token {
                " " => {}
                "," if in_output => return Err(fault("the output is one term, without commas")),
                "->" if in_output => return Err(fault("a spec has at most one `->`")),
                "," | "->" => {
                    inputs.push(std::mem::take(&mut term));
                    term.span = end..end;
                    in_output = token == "->";
                }
                "..." if term.ellipsis.is_some() => {
                    return Err(fault("a term has at most one ellipsis"));
                }
                "..." => term.ellipsis = Some(term.names.len()),
                "." | ".." => return Err(fault("an ellipsis is exactly three dots, `...`")),
                "-" | ">" => return Err(fault("the arrow is `->`, with nothing in between")),
                _ => match token.parse() {
                    Ok(letter) if is_label(letter) => term.names.push(Name::Letter(letter)),
                    _ => {
                        let token = escaped(token);
                        return Err(fault(&format!(
                            "`{token}` is not a label; labels are a-z, A-Z and the characters from U+00C0 on"
                        )));
                    }
                },
            }
            term.span.end = end;
            start = end;
        }
        if in_output {
            return Self::new(Some(text), inputs, Some(term));
        }
        inputs.push(term);
        Self::new(Some(text), inputs, None)
    }
}

fn first_token(rest: &str) -> Option<&str> {
    let first = rest.chars().next()?;
    let long = ["->", "...", ".."]
        .into_iter()
        .find(|token| rest.starts_with(token));
    Some(long.unwrap_or(&rest[..first.len_utf8()]))
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}
