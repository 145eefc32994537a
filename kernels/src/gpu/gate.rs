//! Lets a word on the device decide whether a kernel runs, so that the host need not wait for it.

use crosskern_core::{Language, Source};

use super::assemble::AWAIT;

/// `source`, which is one of our kernels in CUDA C or WGSL, with one more buffer after its others. It ends at once unless `word` of that is set.
pub fn gated(source: &Source, word: usize) -> Source {
    let (code, entry, language) = (source.code(), source.entry(), source.language());
    let before = if language == Language::Wgsl {
        "fn"
    } else {
        ")"
    };
    let name = code
        .rfind(&format!("{before} {entry}("))
        .expect("the kernel is declared so");
    let (head, body) = code.split_at(
        name + code[name..]
            .find(") {")
            .expect("a body follows the parameters"),
    );
    let body = &body[") {".len()..];
    let gated = match language {
        Language::Wgsl => {
            let gate = "@group(0) @binding(63) var<storage, read> gate: array<u32>;";
            let text =
                format!("{head}) {{\n    if gate[{word}] == 0 {{ return; }}{body}\n{gate}\n");
            Source::new(language, text, entry).unchecked()
        }
        _ => {
            let body = body.trim_start().trim_start_matches(AWAIT);
            let text = format!(
                "{head}, const uint *gate) {{\n    {AWAIT}\n    if (!gate[{word}]) return;\n{body}"
            );
            Source::new(language, text, entry).with_early_start(true)
        }
    };
    (source.defines().iter()).fold(gated.with_label(source.label()), |gated, (name, value)| {
        gated.define(name, value)
    })
}
