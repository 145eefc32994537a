//! Looks at JSON that a strict parser would refuse: C++ and Python write `NaN` and `Infinity`, and a tool that dies
//! leaves its file unfinished.

use std::borrow::Cow;
use std::collections::HashSet;

/// Each string with its quotes, and each other character, after its offset.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let rest = &text[at..];
        let first = rest.chars().next()?;
        let mut is_escaped = true;
        let closes = |byte: u8| {
            // No string spans lines, so a stray quote hides no more than its own.
            let closes = (byte == b'"' && !is_escaped) || byte == b'\n';
            is_escaped = byte == b'\\' && !is_escaped;
            closes
        };
        let length = match first {
            '"' => rest
                .bytes()
                .position(closes)
                .map_or(rest.len(), |end| end + 1),
            _ => first.len_utf8(),
        };
        at += length;
        Some((at - length, &rest[..length]))
    })
}

/// `text` with `null` for each number that is not finite.
pub fn without_non_finite(text: &str) -> Cow<'_, str> {
    const WORDS: [&str; 4] = ["NaN", "-NaN", "Infinity", "-Infinity"];
    let (mut mended, mut copied) = (String::new(), 0);
    for (at, _) in tokens(text).filter(|it| matches!(it.1, "N" | "I" | "-")) {
        if let Some(word) = WORDS
            .iter()
            .find(|&it| at >= copied && text[at..].starts_with(it))
        {
            mended.extend([&text[copied..at], "null"]);
            copied = at + word.len();
        }
    }
    match copied {
        0 => text.into(),
        _ => (mended + &text[copied..]).into(),
    }
}

/// The keys of the object with which a text starts.
pub struct Outline {
    /// Its own in lower case, and as `results.KEY` those of the objects in its `results`.
    keys: HashSet<String>,
    /// Where the look at it ended.
    pub end: usize,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let (mut keys, mut depth, mut string, mut is_in_results) =
            (HashSet::new(), 0_usize, "", false);
        for (at, token) in tokens(text) {
            match token {
                // What has no key so far was chatter with a brace in it.
                "{" if depth > 0 && keys.is_empty() && text[..at].ends_with('\n') => {
                    return Self { keys, end: at - 1 };
                }
                "{" | "[" => depth += 1,
                "}" | "]" if depth <= 1 => return Self { keys, end: at + 1 },
                "}" | "]" => depth -= 1,
                ":" if depth == 1 => {
                    is_in_results = string == "results";
                    keys.insert(string.to_ascii_lowercase());
                }
                ":" if depth == 3 && is_in_results && matches!(string, "command" | "times") => {
                    keys.insert(format!("results.{string}"));
                }
                _ if token.starts_with('"') => string = token.trim_matches('"'),
                _ => {}
            }
            // A run file can be a gigabyte, and usually says at once what it is.
            if depth == 1 && token == ":" && string == "format" {
                return Self { keys, end: at };
            }
        }
        Self {
            keys,
            end: text.len(),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.contains(key)
    }
}
