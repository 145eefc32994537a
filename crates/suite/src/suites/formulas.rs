//! The fused workloads are what a user gets from the public `Expr`.

use crosskern::{Device, Expr, Precision, Tensor};
use crosskern_harness::{Formula, Operation, Verifier, Workload};

fn gelu(x: &Expr<f64>) -> Expr<f64> {
    let c = std::f64::consts::FRAC_2_PI.sqrt();
    0.5 * x * (1.0 + (c * (x + 0.044715 * x * x * x)).tanh())
}

fn as_on_paper(formula: Formula, inputs: &[Tensor<f64>]) -> Expr<f64> {
    let x = &inputs[0];
    match formula {
        Formula::Softmax => {
            let e = (x - x.expr().max(1)).exp();
            &e / e.sum(1)
        }
        Formula::LayerNorm => {
            let d = x - x.expr().mean(1);
            &d * ((&d * &d).mean(1) + 1e-5).rsqrt() * &inputs[1] + &inputs[2]
        }
        Formula::Gelu => gelu(&x.expr()),
        Formula::LinearGelu => gelu(&(x.expr().matmul(&inputs[1]) + &inputs[2])),
    }
}

/// Equal text means the same nodes, shared in the same way, and so the same plan.
#[test]
fn each_formula_prints_as_the_public_expression_does() {
    let device = Device::open("cpu").unwrap();
    let executor = crosskern::open_executor(device.info().clone()).unwrap();
    for name in [
        "softmax/f64/2x3",
        "layer-norm/f64/2x3",
        "gelu/f64/5",
        "linear-gelu/f64/2x3x5",
    ] {
        let workload: Workload = name.parse().unwrap();
        let &Operation::Fused(formula, _) = workload.operation() else {
            panic!("{name} is no formula");
        };
        let verifier = Verifier::new(&*executor, &workload.problem().unwrap(), 0).unwrap();
        let arrays = &verifier.operands().inputs;
        let ours = formula.expression(arrays, Precision::Full).unwrap();
        let tensors = Vec::from_iter(arrays.iter().map(|it| device.zeros(it.shape()).unwrap()));
        assert_eq!(ours.to_string(), as_on_paper(formula, &tensors).to_string());
    }
}
