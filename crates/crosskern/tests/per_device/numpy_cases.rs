//! Einsum against NumPy's own answers and refusals, on every device and in both types.

use crosskern::{Device, DeviceInfo, Element, Error, Tensor, einsum};
use libtest_mimic::{Failed, Trial};
use serde::Deserialize;

const CASES: &str = include_str!("../../../einsum/tests/data/einsum-cases.jsonl");

#[derive(Deserialize)]
struct Case {
    id: String,
    spec: String,
    shapes: Vec<Vec<usize>>,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Values {
        out_shape: Vec<usize>,
        out: Vec<f64>,
    },
    Refusal {
        error: String,
    },
}

fn operand<T: Element>(
    device: &Device,
    position: usize,
    shape: &[usize],
) -> Result<Tensor<T>, Error> {
    let value = |j: usize| T::from_f64(((3 * j * j + 7 * j + 5 * position + 1) % 11) as f64 - 5.0);
    let values: Vec<_> = (0..shape.iter().product()).map(value).collect();
    device.upload(&values, shape)
}

/// Whether `error` is ours for what NumPy calls `kind`.
fn is_of_kind(error: &Error, kind: &str) -> bool {
    let words = match (kind, error) {
        ("dimension-mismatch", Error::Shape { .. }) => "but size",
        ("ellipsis", Error::Shape { .. }) => "the ellipsis",
        ("rank", Error::Shape { .. }) => "its term",
        ("operand-count", Error::Invalid { .. }) => "but got",
        ("output-label-repeated", Error::Invalid { .. }) => "twice",
        ("output-label-unknown", Error::Invalid { .. }) => "no operand",
        ("syntax", Error::Invalid { .. }) => "bad einsum spec",
        _ => return false,
    };
    error.to_string().contains(words)
}

/// What is wrong with the outcome of `case`, if anything.
fn fault<T: Element>(device: &Device, case: &Case) -> Result<Option<String>, Error> {
    let operands = case.shapes.iter().enumerate();
    let operands = operands.map(|(position, shape)| operand::<T>(device, position, shape));
    let operands: Vec<_> = operands.collect::<Result<_, _>>()?;
    let outcome = einsum(&case.spec, &Vec::from_iter(&operands));
    Ok(match (&case.answer, outcome) {
        (Answer::Refusal { error }, Err(ours)) if is_of_kind(&ours, error) => None,
        (Answer::Refusal { error }, other) => Some(format!("{other:?}, not the error {error}")),
        (Answer::Values { out_shape, out }, outcome) => {
            let result = outcome?;
            let found: Vec<_> = result.to_vec()?.into_iter().map(T::to_f64).collect();
            let is_right = result.shape() == out_shape && found == *out && result.is_contiguous();
            (!is_right).then(|| format!("{result:?} {found:?}, not {out_shape:?} {out:?}"))
        }
    })
}

fn check<T: Element>(info: &DeviceInfo) -> Result<(), Failed> {
    let cases: Vec<Case> = CASES
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    let device = Device::from_info(info)?;
    let describe = |case: &Case| {
        let fault = fault::<T>(&device, case).unwrap_or_else(|error| Some(error.to_string()))?;
        Some(format!("{} `{}`: {fault}", case.id, case.spec))
    };
    let faults: Vec<_> = cases.iter().filter_map(describe).collect();
    if cases.is_empty() || !faults.is_empty() {
        let (failed, all) = (faults.len(), cases.len());
        return Err(format!("{failed} of {all} cases failed\n{}", faults.join("\n")).into());
    }
    Ok(())
}

fn trial<T: Element>(info: &DeviceInfo) -> Trial {
    let applies = info.supports(T::DTYPE);
    let (name, info) = (format!("{}::numpy::{}", info.id(), T::DTYPE), info.clone());
    Trial::test(name, move || check::<T>(&info)).with_ignored_flag(!applies)
}

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    [trial::<f32>(&info), trial::<f64>(&info)].into_iter()
}
