//! Prints an expression as a formula.

use std::fmt;

use crosskern_kernels::program::Function;

use super::graph::{Graph, Item};
use super::node::{Content, Expression, Kind};

/// How tightly a name, a number or a call binds.
const ATOM: u8 = u8::MAX;

/// The sign of an operator, and how tightly it binds.
fn operator(function: Function) -> Option<(&'static str, u8)> {
    Some(match function {
        Function::Mul => ("*", 6),
        Function::Div => ("/", 6),
        Function::Rem => ("%", 6),
        Function::Add => ("+", 5),
        Function::Sub => ("-", 5),
        Function::And => ("&", 4),
        Function::Xor => ("^", 3),
        Function::Or => ("|", 2),
        Function::Less => ("<", 0),
        Function::LessOrEqual => ("<=", 0),
        Function::Greater => (">", 0),
        Function::GreaterOrEqual => (">=", 0),
        Function::Equal => ("==", 0),
        Function::NotEqual => ("!=", 0),
        _ => return None,
    })
}

/// The formula of `item` from those of its arguments, each with how tightly it binds.
fn formula(item: &Item<'_>, args: &[&(String, u8)]) -> (String, u8) {
    let operand = |nth: usize, least: u8| match args[nth].1 < least {
        true => format!("({})", args[nth].0),
        false => args[nth].0.clone(),
    };
    let (node, kind) = (item.node, &item.node.kind);
    let detail = match kind {
        &Kind::Apply(function) if operator(function).is_some() => {
            let (sign, binding) = operator(function).unwrap_or_default();
            return (
                format!(
                    "{} {sign} {}",
                    operand(0, binding.max(1)),
                    operand(1, binding + 1)
                ),
                binding,
            );
        }
        Kind::Apply(Function::Neg) => return (format!("-{}", operand(0, ATOM)), ATOM - 1),
        Kind::Not => return (format!("!{}", operand(0, ATOM)), ATOM - 1),
        Kind::Stored(_) => return args[0].clone(),
        Kind::Index => Some(node.shape[0].to_string()),
        Kind::Cast => Some(node.dtype.to_string()),
        Kind::Take(axis) => Some(format!("axis={axis}")),
        Kind::Reduce(_, axes) => Some(format!(
            "axes={:?}",
            Vec::from_iter((0..64).filter(|it| axes >> it & 1 == 1))
        )),
        Kind::Axes(targets) => {
            let places = targets
                .iter()
                .map(|it| it.map_or("_".into(), |it| it.to_string()));
            let places = Vec::from_iter(places).join(", ");
            Some(format!("axes_to=[{places}], shape={:?}", node.shape))
        }
        _ => None,
    };
    let all = Vec::from_iter(args.iter().map(|arg| arg.0.clone()).chain(detail));
    (
        format!("{}({})", kind.name().unwrap_or("view"), all.join(", ")),
        ATOM,
    )
}

/// A line for each array and for each value that is used twice, and then the result.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = match Graph::new(self) {
            Ok(graph) => graph,
            Err(error) => return write!(f, "<{error}>"),
        };
        let mut uses = vec![0; graph.items.len()];
        graph
            .items
            .iter()
            .flat_map(|item| &item.args)
            .for_each(|&arg| uses[usize::from(arg)] += 1);
        let (mut arrays, mut values) = (0.., 0..);
        let mut formulas: Vec<(String, u8)> = Vec::new();
        let mut definitions = String::new();
        for (item, uses) in graph.items.iter().zip(uses) {
            let args = Vec::from_iter(item.args.iter().map(|&arg| &formulas[usize::from(arg)]));
            formulas.push(match &item.node.content {
                Content::Array(array) => {
                    let name = format!("x{}", arrays.next().unwrap_or(0));
                    let note = if array.is_conjugated() {
                        ", conjugated"
                    } else {
                        ""
                    };
                    writeln!(f, "{name}: {}{:?}{note}", array.dtype(), array.shape())?;
                    (name, ATOM)
                }
                Content::Number(number) => (number.to_string(), ATOM - 1),
                Content::Args(_) if uses > 1 => {
                    let name = format!("v{}", values.next().unwrap_or(0));
                    definitions += &format!("{name} = {}\n", formula(item, &args).0);
                    (name, ATOM)
                }
                Content::Args(_) => formula(item, &args),
            });
        }
        write!(f, "{definitions}{}", formulas[graph.root()].0)
    }
}
