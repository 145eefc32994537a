//! Continues a text with distilgpt2, or any other GPT-2, and checks each step against NumPy.
//!
//! `cargo run --release -p crosskern --features all --example gpt2 -- FILE [TYPE [TOKEN...]]`
//!
//! `FILE` is the model's `model.safetensors`, and `TYPE` is `f32` or `f16`. The tokens are the prompt.
//! If the model's `vocab.json` lies beside the file, the result is printed as text too.

mod model;
pub mod reference;
mod weights;

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use crosskern::{Device, FloatElement, f16};

use model::Decoder;
use weights::Weights;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// "The capital of France is"
const PROMPT: [i32; 5] = [464, 3139, 286, 4881, 318];
const NEW_TOKENS: usize = 24;

/// The tokens of `prompt` and the likeliest that follow it, and the launches that each takes.
fn generate<T: FloatElement>(
    dev: &Device,
    file: &Path,
    prompt: &[i32],
) -> Outcome<(Vec<i32>, usize)> {
    let len = prompt.len() + NEW_TOKENS;
    let mut decoder = Decoder::<T>::new(&Weights::load(dev, file)?, prompt, len)?;
    let step = dev.record(|| decoder.step())?;
    println!(
        "{dev}: {} launches for a token in {}, replayed by {}",
        step.launches(),
        T::DTYPE,
        step.method()
    );

    // Only the check looks at each step's scores.
    let mut logits = Vec::new();
    for _ in 1..len {
        step.replay(1)?;
        logits.extend(decoder.logits.to_vec()?);
    }
    let tokens = decoder.tokens.to_vec()?;
    reference::check(file, T::DTYPE, &tokens[..len - 1], &logits)?;

    decoder.position.fill(0)?;
    let start = Instant::now();
    step.replay(len as u64 - 1)?;
    dev.sync()?;
    println!("{:.1?} for a token", start.elapsed() / (len as u32 - 1));
    match decoder.tokens.to_vec()? == tokens {
        true => Ok((tokens, step.launches())),
        false => Err("wrong: a second run has given other tokens".into()),
    }
}

/// GPT-2's vocabulary spells each byte as a character. The bytes that are no printable character of
/// Latin-1 take those from 256 on.
fn text(vocabulary: &str, tokens: &[i32]) -> Outcome<String> {
    let numbers: HashMap<String, i32> = serde_json::from_str(vocabulary)?;
    let words: HashMap<_, _> = numbers
        .iter()
        .map(|(word, number)| (number, word))
        .collect();
    let unprintable = Vec::from_iter((0..=32).chain(127..=160).chain([173_u8]));
    let byte = |letter: char| {
        u8::try_from(letter)
            .ok()
            .or_else(|| unprintable.get(letter as usize - 256).copied())
    };
    let letters = tokens
        .iter()
        .filter_map(|token| words.get(token))
        .flat_map(|word| word.chars());
    Ok(String::from_utf8_lossy(&Vec::from_iter(letters.filter_map(byte))).into())
}

fn main() -> Outcome {
    let arguments = Vec::from_iter(env::args().skip(1));
    let file = Path::new(
        arguments
            .first()
            .ok_or("the arguments are FILE [TYPE [TOKEN...]]")?,
    );
    let token = |word: &String| {
        word.parse()
            .map_err(|_| format!("`{word}` is not a token's number"))
    };
    let given: Vec<i32> = arguments
        .iter()
        .skip(2)
        .map(token)
        .collect::<Result<_, _>>()?;
    let (dev, prompt) = (
        Device::best()?,
        if given.is_empty() {
            &PROMPT[..]
        } else {
            &given
        },
    );
    let (tokens, _) = match arguments.get(1).map_or("f32", String::as_str) {
        "f32" => generate::<f32>(&dev, file, prompt)?,
        "f16" => generate::<f16>(&dev, file, prompt)?,
        other => return Err(format!("`{other}` is not f32 or f16").into()),
    };
    println!("{tokens:?}");
    if let Ok(vocabulary) = fs::read_to_string(file.with_file_name("vocab.json")) {
        println!("{}", text(&vocabulary, &tokens)?);
    }
    Ok(())
}

/// Runs a model of distilgpt2's depth with small random weights.
#[cfg(test)]
pub fn test_on(dev: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("model.safetensors");
    weights::write_random(&file)?;
    let prompt = [7, 0, 96];
    let mut launches = generate::<f16>(dev, &file, &prompt)?.1;
    // A software device takes long to compile the same kernels for another type.
    if dev.info().kind != crosskern::DeviceKind::Software {
        launches = launches.max(generate::<f32>(dev, &file, &prompt)?.1);
    }
    assert!(launches < 100, "{launches} launches");
    let beyond = generate::<f16>(dev, &file, &[7, 0, 97])
        .unwrap_err()
        .to_string();
    assert!(beyond.contains("index 97 is not within"), "{beyond}");
    assert_eq!(text(r#"{"A": 0, "Ġb": 1, "Ċ": 2}"#, &[0, 1, 2])?, "A b\n");
    Ok(())
}
