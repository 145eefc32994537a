//! Holds the scores against those of `reference.py`.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use crosskern::DType;

use super::Outcome;

/// The Python that `CROSSKERN_PYTHON` names, or the usual one.
pub fn python() -> Command {
    let named = env::var_os("CROSSKERN_PYTHON").filter(|path| !path.is_empty());
    Command::new(named.unwrap_or(if cfg!(windows) { "python" } else { "python3" }.into()))
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    mean(values.iter().map(|value| (value - centre).powi(2))).sqrt()
}

/// Fails unless each step's `logits` after `tokens` are NumPy's, for a model in `dtype`.
pub fn check(file: &Path, dtype: DType, tokens: &[i32], logits: &[f32]) -> Outcome {
    let tolerance = if dtype == DType::F32 { 1e-4 } else { 1e-2 };
    let mut command = python();
    command
        .args(["-c", include_str!("reference.py")])
        .arg(file)
        .arg(dtype.name())
        .args(tokens.iter().map(i32::to_string));
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .ok()
        .filter(|output| output.status.success());
    let bytes = output
        .ok_or("the check needs NumPy, in `python3` or in the Python that CROSSKERN_PYTHON names")?
        .stdout;
    let right = Vec::from_iter(
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| f64::from_ne_bytes(bytes)),
    );
    if right.len() != logits.len() {
        return Err(format!(
            "wrong: {} scores, where NumPy has {}",
            logits.len(),
            right.len()
        )
        .into());
    }
    let (words, mut worst) = (right.len() / tokens.len(), 0.0_f64);
    let size = mean(right.iter().map(|right| right * right)).sqrt();
    for (found, right) in logits.chunks(words).zip(right.chunks(words)) {
        // A step's scores share a large offset, which changes no probability. In `f16` its rounding alone
        // is a few hundredths of their spread, so it is held against the size of all scores.
        let misses = Vec::from_iter(
            found
                .iter()
                .zip(right)
                .map(|(&found, right)| f64::from(found) - right),
        );
        let offset = mean(misses.iter().copied()) / size;
        let error = (deviation(&misses) / deviation(right)).hypot(offset);
        if error.is_nan() || error > tolerance {
            return Err(format!(
                "wrong: a step's scores miss NumPy's by {error:.1e} of their spread"
            )
            .into());
        }
        worst = worst.max(error);
    }
    println!("right: the scores miss NumPy's by at most {worst:.1e} of their spread");
    Ok(())
}
