//! The order of an einsum and its cost, without running it.

use crosskern::{DType, Device, EinsumPlan, Element, Error, bf16, c32, c64, f16};
use crosskern_einsum::{Network, Order, Source};
use serde::Serialize;

use super::{Einsum, blame};
use crate::event::Observer;
use crate::{Event, Failure};

/// A plan for people and for programs.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The same facts as a table.
    #[serde(skip)]
    pub text: String,
    spec: String,
    dtype: &'static str,
    shapes: Vec<Vec<usize>>,
    output_shape: Vec<usize>,
    cost: u128,
    steps: Vec<ExplainedStep>,
    #[serde(flatten)]
    resources: Option<Resources>,
    /// The text of the kernels, if the device can run the plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_source: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
struct ExplainedStep {
    /// Of `n` operands each has its position, and step `i` makes number `n + i`.
    inputs: Vec<usize>,
    spec: String,
    shape: Vec<usize>,
    cost: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel: Option<String>,
}

/// What a plan takes on its device.
#[derive(Clone, Debug, Serialize)]
struct Resources {
    device: String,
    flops: u128,
    intermediate_bytes: u64,
    workspace_bytes: u64,
    peak_bytes: u64,
}

impl Einsum {
    /// Plans the einsum. Of files it reads only the headers.
    pub fn explain(&self, observer: &mut Observer<'_>) -> Result<Explanation, Failure> {
        let (network, inputs) = self.bind()?;
        let device = self.open()?;
        match self.choose_type(&inputs, &device)? {
            DType::F64 => self.explain_in::<f64>(&device, &network, observer),
            DType::F16 => self.explain_in::<f16>(&device, &network, observer),
            DType::BF16 => self.explain_in::<bf16>(&device, &network, observer),
            DType::C32 => self.explain_in::<c32>(&device, &network, observer),
            DType::C64 => self.explain_in::<c64>(&device, &network, observer),
            _ => self.explain_in::<f32>(&device, &network, observer),
        }
    }

    fn explain_in<T: Element>(
        &self,
        device: &Device,
        network: &Network,
        observer: &mut Observer<'_>,
    ) -> Result<Explanation, Failure> {
        let operands = 0..network.operand_count();
        let blank = Explanation {
            text: String::new(),
            spec: self.spec.clone(),
            dtype: self.mode_name(T::DTYPE),
            shapes: operands.map(|at| network.shape(at).to_vec()).collect(),
            output_shape: network.output_shape(),
            cost: 0,
            steps: Vec::new(),
            resources: None,
            kernel_source: None,
        };
        match self.plan::<T>(device, network) {
            Ok(plan) => Ok(blank.with_plan(&plan, device)),
            // A network that is too large to run still has an order.
            Err(
                error @ (Error::Shape { .. }
                | Error::Limit { .. }
                | Error::OutOfMemory { .. }
                | Error::Unsupported { .. }),
            ) => {
                let order = self.order::<T>(network)?;
                observer(Event::Notice(&format!(
                    "this has an order but no kernels: {error}"
                )));
                Ok(blank.with_order(network, &order))
            }
            Err(error) => Err(blame(error)),
        }
    }
}

impl Explanation {
    fn with_plan<T: Element>(self, plan: &EinsumPlan<T>, device: &Device) -> Self {
        let steps = plan.steps().iter().cloned().map(|step| ExplainedStep {
            inputs: step.inputs,
            spec: step.spec,
            shape: step.shape,
            cost: step.cost,
            kernel: Some(step.kernel),
        });
        Self {
            text: plan.to_string(),
            cost: plan.cost(),
            steps: steps.collect(),
            resources: Some(Resources {
                device: device.info().id(),
                flops: plan.flops(),
                intermediate_bytes: plan.intermediate_bytes(),
                workspace_bytes: plan.workspace_bytes(),
                peak_bytes: plan.peak_bytes(),
            }),
            kernel_source: Some(plan.kernel_source()),
            ..self
        }
    }

    fn with_order(mut self, network: &Network, order: &Order) -> Self {
        let number = |source: &Source| match *source {
            Source::Operand(at) => at,
            Source::Step(at) => network.operand_count() + at,
        };
        for (at, step) in order.steps.iter().enumerate() {
            let inputs: Vec<_> = step.inputs.iter().map(number).collect();
            let shape: Vec<_> = step.labels.iter().map(|&it| network.size(it)).collect();
            let (spec, cost) = (network.step_spec(order, at), step.cost);
            let from: String = inputs.iter().map(|input| format!(" #{input}")).collect();
            let result = number(&Source::Step(at));
            self.text += &format!("#{result} from{from}: {spec}, shape {shape:?}, cost {cost}\n");
            self.steps.push(ExplainedStep {
                inputs,
                spec,
                shape,
                cost,
                kernel: None,
            });
        }
        self.cost = order.cost;
        self.text += &format!("\ncost: {}", self.cost);
        self
    }
}
