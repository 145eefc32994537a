//! Reads a model's tensors from a safetensors file.

use std::fs;
use std::path::Path;

use crosskern::{AnyTensor, Device, Element, Expr, Storable, bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::Outcome;

/// Files of the model with its output layer put this before each name.
const PREFIX: &str = "transformer.";

pub struct Weights {
    dev: Device,
    bytes: Vec<u8>,
}

impl Weights {
    pub fn load(dev: &Device, file: &Path) -> Outcome<Self> {
        let refused = |cause: &dyn std::error::Error| format!("{}: {cause}", file.display());
        let bytes = fs::read(file).map_err(|cause| refused(&cause))?;
        SafeTensors::deserialize(&bytes).map_err(|cause| refused(&cause))?;
        Ok(Self {
            dev: dev.clone(),
            bytes,
        })
    }

    pub fn device(&self) -> &Device {
        &self.dev
    }

    fn find(&self, name: &str) -> Outcome<TensorView<'_>> {
        let all = SafeTensors::deserialize(&self.bytes)?;
        Ok(all
            .tensor(&format!("{PREFIX}{name}"))
            .or_else(|_| all.tensor(name))?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_ok()
    }

    /// The tensor `name` on the device, converted from the type that the file has.
    pub fn get<T: Storable>(&self, name: &str) -> Outcome<Expr<T>> {
        let view = self.find(name)?;
        let stored = match view.dtype() {
            Dtype::F32 => self.upload::<f32>(&view),
            Dtype::F16 => self.upload::<f16>(&view),
            Dtype::BF16 => self.upload::<bf16>(&view),
            other => Err(format!("{name} holds {other}, not floats").into()),
        };
        Ok(stored?.cast())
    }

    fn upload<T: Element>(&self, view: &TensorView<'_>) -> Outcome<AnyTensor> {
        let elements = view
            .data()
            .chunks_exact(size_of::<T>())
            .map(bytemuck::pod_read_unaligned::<T>);
        Ok(self
            .dev
            .upload(&Vec::from_iter(elements), view.shape())?
            .into())
    }
}

/// Writes six blocks of two heads for 97 words. As in distilgpt2, some activations pass 256.
#[cfg(test)]
pub fn write_random(file: &Path) -> Outcome {
    const WIDTH: usize = 128;
    let mut all = vec![
        ("wte.weight".to_owned(), vec![97, WIDTH], 1.0),
        ("wpe.weight".into(), vec![32, WIDTH], 300.0),
    ];
    let mut add = |name: String, shape: &[usize], spread: f32| {
        all.push((format!("{name}.weight"), shape.into(), spread));
        all.push((format!("{name}.bias"), shape[shape.len() - 1..].into(), 0.1));
    };
    add("ln_f".into(), &[WIDTH], 1.0);
    for layer in 0..6 {
        add(format!("h.{layer}.ln_1"), &[WIDTH], 1.0);
        add(format!("h.{layer}.attn.c_attn"), &[WIDTH, 3 * WIDTH], 0.1);
        add(format!("h.{layer}.attn.c_proj"), &[WIDTH, WIDTH], 10.0);
        add(format!("h.{layer}.ln_2"), &[WIDTH], 1.0);
        add(format!("h.{layer}.mlp.c_fc"), &[WIDTH, 2 * WIDTH], 0.1);
        add(format!("h.{layer}.mlp.c_proj"), &[2 * WIDTH, WIDTH], 10.0);
    }
    let (cpu, mut values) = (Device::open("cpu")?, Vec::new());
    for (seed, (_, shape, spread)) in (0..).zip(&all) {
        values.push(
            (&cpu.normal::<f32>(seed, shape)? * *spread)
                .eval()?
                .to_vec()?,
        );
    }
    let mut views = Vec::new();
    for ((name, shape, _), values) in all.into_iter().zip(&values) {
        views.push((
            PREFIX.to_owned() + &name,
            TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values))?,
        ));
    }
    Ok(safetensors::serialize_to_file(views, None, file)?)
}
