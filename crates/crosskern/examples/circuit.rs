//! Computes the amplitude from all zeros to all zeros of a quantum circuit in a `.qsim` file, as one einsum in `c32`.
//!
//! `cargo run --release -p crosskern --features all,json --example circuit -- FILE.qsim [SECONDS [PLAN.json]]`
//!
//! `SECONDS` is the time to search for an order, with 0 for the short search. `PLAN.json` gets the network with that order.

use std::collections::BTreeMap;
use std::error::Error;
use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs};

use crosskern::{Device, EinsumPlan, PlanOptions, Subscripts, c32, c64};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A gate's matrix, by rows.
fn matrix(name: &str, angles: &[f64]) -> Option<Vec<c64>> {
    let (zero, one, plus, minus) = (c64::ZERO, c64::ONE, c64::new(0.5, 0.5), c64::new(0.5, -0.5));
    Some(match (name, angles) {
        ("x_1_2", []) => vec![plus, minus, minus, plus],
        ("y_1_2", []) => vec![plus, -plus, plus, plus],
        ("hz_1_2", []) => vec![plus, -c64::I * FRAC_1_SQRT_2, FRAC_1_SQRT_2.into(), plus],
        ("rz", &[phi]) => vec![c64::cis(-phi / 2.0), zero, zero, c64::cis(phi / 2.0)],
        ("fs", &[theta, phi]) => {
            let (cos, sin) = (theta.cos().into(), -c64::I * theta.sin());
            [
                [one, zero, zero, zero],
                [zero, cos, sin, zero],
                [zero, sin, cos, zero],
                [zero, zero, zero, c64::cis(-phi)],
            ]
            .concat()
        }
        _ => return None,
    })
}

/// The qubits and the matrix of a line such as `3 fs 0 1 1.5 0.5`, which starts with its time step.
fn gate(line: &str) -> Option<(Vec<u32>, Vec<c64>)> {
    let mut words = line.split_whitespace().skip(1);
    let name = words.next()?;
    let qubits = (0..if name == "fs" { 2 } else { 1 }).map(|_| words.next()?.parse().ok());
    let qubits: Vec<u32> = qubits
        .collect::<Option<_>>()
        .filter(|it: &Vec<_>| it.get(1) != it.first())?;
    let angles: Vec<f64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    Some((qubits, matrix(name, &angles)?))
}

/// A tensor for each gate, and two for each qubit. Every axis has size 2.
#[derive(Default)]
pub struct Circuit {
    labels: Vec<Vec<u32>>,
    elements: Vec<Vec<c64>>,
}

impl Circuit {
    /// Reads the text of a `.qsim` file.
    pub fn parse(text: &str) -> Result<Self> {
        let mut lines = (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim().is_empty());
        let count = lines.next().and_then(|(_, line)| {
            line.trim_start_matches('\u{feff}')
                .trim()
                .parse::<usize>()
                .ok()
        });
        let count = count.ok_or("the first line must be the number of qubits")?;
        let (mut circuit, zero) = (Self::default(), vec![c64::ONE, c64::ZERO]);
        // The label at which each qubit's wire ends so far.
        let (mut ends, mut labels) = (BTreeMap::new(), 0..);
        for (number, line) in lines {
            let (qubits, matrix) = gate(line).ok_or(format!(
                "line {number} is no gate that this program knows: {line:?}"
            ))?;
            let (mut outputs, mut inputs) = (Vec::new(), Vec::new());
            for qubit in qubits {
                outputs.extend(labels.next());
                match ends.insert(qubit, outputs[outputs.len() - 1]) {
                    Some(end) => inputs.push(end),
                    None => {
                        inputs.extend(labels.next());
                        circuit.push(vec![inputs[inputs.len() - 1]], zero.clone());
                    }
                }
            }
            circuit.push([outputs, inputs].concat(), matrix);
        }
        if ends.len() > count {
            return Err(format!(
                "the gates use {} qubits, and the first line says {count}",
                ends.len()
            )
            .into());
        }
        ends.into_values()
            .for_each(|end| circuit.push(vec![end], zero.clone()));
        Ok(circuit)
    }

    fn push(&mut self, labels: Vec<u32>, elements: Vec<c64>) {
        self.labels.push(labels);
        self.elements.push(elements);
    }

    /// Finds the order and the slices.
    pub fn plan(&self, device: &Device, options: PlanOptions) -> Result<EinsumPlan<c32>> {
        let shapes = Vec::from_iter(self.labels.iter().map(|labels| vec![2; labels.len()]));
        Ok(EinsumPlan::new(
            device,
            Subscripts::labels(&self.labels, &[]),
            &shapes,
            options,
        )?)
    }

    /// Uploads the gates, and runs `plan` on them.
    pub fn amplitude(&self, device: &Device, plan: &EinsumPlan<c32>) -> Result<c32> {
        let mut tensors = Vec::new();
        for (labels, elements) in self.labels.iter().zip(&self.elements) {
            let rounded = Vec::from_iter(
                elements
                    .iter()
                    .map(|it| c32::new(it.re as f32, it.im as f32)),
            );
            tensors.push(device.upload(&rounded, vec![2; labels.len()])?);
        }
        Ok(plan.run(&Vec::from_iter(&tensors))?.item()?)
    }
}

fn main() -> Result<()> {
    let (arguments, start) = (Vec::from_iter(env::args().skip(1)), Instant::now());
    let file = arguments
        .first()
        .ok_or("usage: circuit FILE.qsim [SECONDS [PLAN.json]]")?;
    let circuit =
        Circuit::parse(&fs::read_to_string(file).map_err(|error| format!("{file}: {error}"))?)?;
    let shown = AtomicU64::new(0);
    let mut options = PlanOptions::new()
        .minimize_time()
        .on_progress(move |progress| {
            let second = start.elapsed().as_secs();
            if shown.swap(second, Relaxed) < second {
                eprintln!("{second} s: {progress}");
            }
            true
        });
    let seconds = Duration::try_from_secs_f64(arguments.get(1).map_or(Ok(0.0), |it| it.parse())?)?;
    if !seconds.is_zero() {
        options = options.search_time(seconds);
    }
    let device = Device::best()?;
    let plan = circuit.plan(&device, options)?;
    if let Some(file) = arguments.get(2) {
        fs::write(file, plan.network().to_json())?;
    }
    let (tensors, cost, planned) = (
        circuit.labels.len(),
        (plan.cost() as f64).log10(),
        start.elapsed(),
    );
    println!(
        "{tensors} tensors on {device}: a cost of 10^{cost:.2} in {} slices, after {planned:.2?}",
        plan.slices()
    );
    println!("predicted time: {:.2?}", plan.predicted_time());
    let amplitude = circuit.amplitude(&device, &plan)?;
    println!(
        "amplitude: {amplitude:e}, after {:.2?} more",
        start.elapsed() - planned
    );
    Ok(())
}
