//! Prints the arithmetic of a program, and the functions that it calls.

use bytemuck::pod_read_unaligned;
use crosskern_core::{Compute, Scalar};

use super::dialect::{Text, say};
use super::interface::{Value, Word};
use crate::program::{Function, Id, Node, Op, Program, Reducer};

/// The name of `function` for inputs of `compute`.
pub(super) fn name_of(function: Function, compute: Compute) -> String {
    format!("fn_{}_{compute}", function.name())
}

/// Defines each function that `program` or its reductions call.
pub(super) fn define_functions(text: &mut Text, program: &Program) {
    let mut calls = Vec::new();
    for node in &program.nodes {
        let call = match node.op {
            Op::Apply(function, [arg, ..]) => (function, arg),
            Op::Reduce(reducer, arg) => (reducer.function(), arg),
            Op::ArgMax([arg, _]) => (Function::Outranks, arg),
            _ => continue,
        };
        let call = (call.0, program.nodes[call.1].compute);
        if !calls.contains(&call) {
            calls.push(call);
        }
    }
    let body = |&(function, compute): &(Function, Compute)| {
        let texts = function
            .texts(compute)
            .expect("types are checked when a node is made");
        texts[usize::from(text.is_wgsl())]
    };
    let bodies = Vec::from_iter(calls.iter().map(body));
    if text.is_wgsl() {
        let is_used = |compute: &Compute| {
            (calls.iter().zip(&bodies))
                .any(|(call, body)| call.1 == *compute && body.contains("_$T("))
        };
        let floats = Vec::from_iter([Compute::F32, Compute::F64].into_iter().filter(is_used));
        if !floats.is_empty() {
            text.line(include_str!("../../../wgsl/constants.wgsl"));
        }
        for compute in floats {
            text.line(for_type(
                include_str!("../../../wgsl/functions.wgsl"),
                compute,
            ));
        }
    }
    for ((function, compute), body) in calls.into_iter().zip(bodies) {
        let parameters = function
            .parameters()
            .iter()
            .map(|name| text.typed(compute, name));
        let parameters = Vec::from_iter(parameters).join(", ");
        let head = text.function(
            function.result(compute),
            name_of(function, compute),
            &parameters,
        );
        let body = for_type(body, compute);
        match body.ends_with(';') {
            true => say!(text, "{head} {{ {body} }}"),
            false => say!(text, "{head} {{ return {body}; }}"),
        }
    }
}

fn for_type(template: &str, compute: Compute) -> String {
    let name = compute.to_string();
    (template.replace("$T", &name))
        .replace("$U", &name.replace('i', "u"))
        .replace("$F64", if compute == Compute::F64 { "1" } else { "0" })
}

fn literal(value: Scalar, compute: Compute) -> String {
    let bytes = value.as_bytes();
    match compute {
        Compute::F32 => format!("{:e}f", pod_read_unaligned::<f32>(bytes)),
        Compute::F64 => format!("f64({:e})", pod_read_unaligned::<f64>(bytes)),
        Compute::I32 => format!("i32({})", pod_read_unaligned::<i32>(bytes)),
        Compute::I64 => match pod_read_unaligned::<i64>(bytes) {
            // Its digits are no number of either language.
            i64::MIN => format!("i64({} - 1)", i64::MIN + 1),
            value => format!("i64({value})"),
        },
    }
}

/// The result of `reducer` for no term.
pub(super) fn identity(reducer: Reducer, compute: Compute) -> String {
    let infinity = Word::Infinity;
    let number = |value: i64| literal(compute.scalar(value.into()), compute);
    match (reducer, compute) {
        (Reducer::Sum, _) => number(0),
        (Reducer::Max, Compute::F32 | Compute::F64) => format!("{compute}(-{infinity})"),
        (Reducer::Min, Compute::F32 | Compute::F64) => format!("{compute}({infinity})"),
        (Reducer::Max, Compute::I32) => number(i32::MIN.into()),
        (Reducer::Min, Compute::I32) => number(i32::MAX.into()),
        (Reducer::Max, Compute::I64) => number(i64::MIN),
        (Reducer::Min, Compute::I64) => number(i64::MAX),
    }
}

/// The `value` of node `id` in a shape that hides a sum from the compiler. WGSL allows it to turn
/// `(a + b) - a` into `b`, which undoes a compensated sum.
fn unassociated(program: &Program, id: Id, value: String) -> String {
    let Node { op, compute } = program.nodes[id];
    match (op, compute) {
        (Op::Apply(Function::Add | Function::Sub | Function::Neg, _), Compute::F32) => {
            format!("bitcast<f32>(min(bitcast<u32>({value}), 0xfffffffeu))")
        }
        (Op::Apply(Function::Add | Function::Sub | Function::Neg, _), _) => {
            format!(
                "select({value}, 2 * {value}, abs({value}) > f64({:e}))",
                f64::MAX
            )
        }
        _ => value,
    }
}

/// The value of node `id`, which touches no operand and is no reduction. `name` gives those of others.
pub(super) fn expression(
    text: &Text,
    program: &Program,
    id: Id,
    name: impl Fn(Id) -> String,
) -> String {
    let Node { op, compute } = program.nodes[id];
    match op {
        Op::Scalar(number) => text.argument(Value::Scalar(number)),
        Op::Constant(value) => literal(value, compute),
        // A compiler would fuse a product with a sum that reads it. Then `x - max(x)` could miss 0 by
        // the rounding of `x`, which is enough to overflow a softmax. Adding -0 takes that fusion up.
        Op::Apply(Function::Mul, [x, y, ..]) if compute.is_float() && is_added(program, id) => {
            format!("{} * {} + {compute}({})", name(x), name(y), Word::MinusZero)
        }
        Op::Apply(function @ (Function::Add | Function::Sub), [x, y, ..])
            if compute.is_float() && text.is_wgsl() =>
        {
            let [x, y] = [x, y].map(|arg| unassociated(program, arg, name(arg)));
            format!("{}({x}, {y})", name_of(function, compute))
        }
        // NVIDIA's Vulkan driver 580 can lose the device when it compiles `i32(x > y) - i32(x < y)`.
        Op::Apply(Function::Sub, [x, y, ..]) if text.is_wgsl() && is_condition(program, y) => {
            let zero = format!("{compute}(bitcast<i32>({}) << 1u)", Word::MinusZero);
            format!("{} - ({} ^ {zero})", name(x), name(y))
        }
        Op::Apply(function, args) => {
            let callee = name_of(function, program.nodes[args[0]].compute);
            let args = Vec::from_iter(op.args().iter().map(|&arg| name(arg)));
            format!("{callee}({})", args.join(", "))
        }
        Op::Select([condition, then, otherwise]) => text.select(
            &format!("{} != 0", name(condition)),
            &name(then),
            &name(otherwise),
        ),
        Op::Convert(arg) => format!("{compute}({})", name(arg)),
        _ => unreachable!("{op:?} depends on the kernel's loops"),
    }
}

fn is_condition(program: &Program, id: Id) -> bool {
    match program.nodes[id].op {
        Op::Apply(function, _) => function.is_condition(),
        Op::Convert(arg) => is_condition(program, arg),
        _ => false,
    }
}

/// Whether node `id` reaches an addition or a subtraction, through nothing but changes of sign and choices.
fn is_added(program: &Program, id: Id) -> bool {
    let readers = program.nodes.iter().enumerate().skip(id);
    (readers.filter(|(_, node)| node.op.args().contains(&id))).any(|(reader, node)| match node.op {
        Op::Apply(Function::Add | Function::Sub, _) => true,
        Op::Apply(Function::Neg, _) | Op::Select(_) => is_added(program, reader),
        _ => false,
    })
}
