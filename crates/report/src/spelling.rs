//! Run files that a tool has written in another letter case, or with a point in whole numbers.

use serde_json::{Map, Value};

/// The keys whose values come from a fixed set of lower-case words.
const ENUMERATED: [&str; 7] = [
    "status",
    "skipped_for",
    "bound",
    "clock",
    "cache",
    "kind",
    "backend",
];
/// The key of the one object whose own keys are the user's, and usually in capitals.
const VERBATIM: &str = "environment";

/// Whether a key or an enumerated value has a capital. It takes one pass and builds nothing.
pub fn has_capitals(mut text: &str) -> bool {
    let mut key = "";
    let mut verbatim = false;
    while let Some((between, rest)) = text.split_once('"') {
        verbatim = (verbatim || key == VERBATIM) && !between.contains('}');
        let mut escaped = false;
        let closes = |byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        };
        let Some(end) = rest.bytes().position(closes) else {
            break;
        };
        let string = &rest[..end];
        text = &rest[end + 1..];
        let is_key = text.trim_start().starts_with(':');
        let counts = !verbatim && (is_key || ENUMERATED.contains(&key));
        if counts && string.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return true;
        }
        key = if is_key { string } else { "" };
    }
    false
}

/// Puts keys and enumerated values into lower case, and takes the point from whole numbers.
///
/// A key that is there in lower case stands, and its other spellings are unknown fields. Two other
/// spellings without it are ambiguous.
pub fn normalise(value: &mut Value) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(normalise),
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or(f64::NAN);
            if float as u64 as f64 == float {
                *number = (float as u64).into();
            }
            Ok(())
        }
        Value::Object(object) => {
            lower_keys(object)?;
            for (key, value) in object.iter_mut().filter(|(key, _)| *key != VERBATIM) {
                match value {
                    Value::String(word) if ENUMERATED.contains(&key.as_str()) => {
                        word.make_ascii_lowercase();
                    }
                    _ => normalise(value)?,
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn lower_keys(object: &mut Map<String, Value>) -> Result<(), String> {
    let odd = |key: &&String| !object.contains_key(&key.to_ascii_lowercase());
    for key in object.keys().filter(odd).cloned().collect::<Vec<_>>() {
        let value = object.remove(&key).unwrap_or_default();
        if object.insert(key.to_ascii_lowercase(), value).is_some() {
            return Err(format!(
                "the key `{key}` is also there in another letter case; keep one"
            ));
        }
    }
    Ok(())
}
