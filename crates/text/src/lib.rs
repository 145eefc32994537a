//! Turns the bytes of a user's file into text. Every command calls [`decode`] for that.

use std::borrow::Cow;

/// Bytes that are no text. The message follows the file's name and a colon.
#[derive(Debug, thiserror::Error)]
#[error(
    "line {line}: these bytes are not {encoding} text; if this is a text file, save it as UTF-8"
)]
pub struct NotText {
    line: usize,
    encoding: &'static str,
}

/// Decodes UTF-8, or the UTF-16 that a byte-order mark announces.
///
/// No other encoding is guessed, since a wrong guess would change names without notice. A zero
/// character is refused too: it shows a binary file, or UTF-16 without its mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let fault = match is_malformed {
        true => text.find(['\0', char::REPLACEMENT_CHARACTER]),
        false => text.find('\0'),
    };
    let Some(before) = fault.map(|at| &text[..at]) else {
        return Ok(text);
    };
    let breaks = before.matches(['\r', '\n']).count() - before.matches("\r\n").count();
    Err(NotText {
        line: breaks + 1,
        encoding: encoding.name(),
    })
}
