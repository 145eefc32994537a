//! Prints what follows a product's sum, for the hand-written kernels to call before they store.
//!
//! The text gives them:
//!
//! - `Place`, where a matrix, a row or a column lies in the further operands, from `place_batch`,
//!   `place_m` and `place_n`. Each takes the index, and whether it exists.
//! - `epilogue(sum, matrix, row, column)`. It reads nothing for a row or a column that does not exist.
//!
//! In C these are macros, which pass on the `EPILOGUE_PARAMETERS` that follow a kernel's `beta`: the
//! windows, the [sizes](Epilogue::words) and the [values](Interface::values).

use crosskern_core::Language;

use super::dialect::{Text, say};
use super::interface::{Interface, Placement, Value, Word};
use super::memory::{Buffer, raw_type, widened};
use super::values::{define_functions, expression};
use crate::program::{A, Node, Op};

const GROUPS: [(&str, &str); 3] = [("batch", "matrix"), ("m", "row"), ("n", "column")];

/// A program whose operand `a` stands for the finished sum, with its further operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Epilogue(pub Interface);

impl Epilogue {
    /// The fields of its first value.
    pub fn words(&self) -> Vec<Word> {
        self.0.words(Vec::new(), None)
    }

    /// What a WGSL kernel's struct of values ends with.
    pub(in crate::gpu) fn fields(&self) -> String {
        format!(
            "@align(16) {},",
            self.0.value_list(&Text::new(Language::Wgsl)).join(", ")
        )
    }

    /// Its text. In WGSL, its windows start at binding `first`.
    pub(in crate::gpu) fn text(&self, language: Language, mut first: usize) -> String {
        let (interface, text) = (&self.0, &mut Text::new(language));
        let buffer = |(number, &binding)| Buffer {
            number,
            binding,
            has_vectors: false,
            stores: [false; 2],
        };
        let buffers = Vec::from_iter(interface.bindings.iter().enumerate().map(buffer));
        define_functions(text, &interface.program);
        Interface::declare_sizes(text, &self.words());
        let offsets = interface
            .walks()
            .map(|it| ("i32", format!("at{}", it.walk)));
        text.structure(
            "Place",
            [("bool", "is_inside".into())].into_iter().chain(offsets),
        );

        let passed = buffers
            .iter()
            .map(|it| format!("buffer{}", it.number))
            .chain(["sizes".into()]);
        let passed = Vec::from_iter(passed.chain(interface.values().map(|it| it.0.to_string())));
        if text.is_wgsl() {
            buffers.iter().for_each(|it| it.declare(text, &mut first));
        } else {
            let all = buffers
                .iter()
                .map(|it| it.parameter(false))
                .chain(interface.value_list(text));
            say!(
                text,
                "#define EPILOGUE_PARAMETERS , {}",
                Vec::from_iter(all).join(", ")
            );
        }
        let open = |text: &mut Text, result: &str, name: &str, parameters: &[(&str, &str)]| {
            let typed = parameters.iter().map(|(ty, name)| text.typed(ty, name));
            let typed = Vec::from_iter(typed).join(", ");
            if text.is_wgsl() {
                text.open(text.function(result, name, &typed));
                return text.line("let sizes = values.sizes;");
            }
            let names = Vec::from_iter(parameters.iter().map(|it| it.1)).join(", ");
            say!(
                text,
                "#define {name}({names}) {name}_with({names}, {})",
                passed.join(", ")
            );
            text.open(text.function(
                result,
                format!("{name}_with"),
                &(typed + " EPILOGUE_PARAMETERS"),
            ));
        };

        for (group, (name, _)) in GROUPS.into_iter().enumerate() {
            open(
                text,
                "Place",
                &format!("place_{name}"),
                &[("u32", "index"), ("bool", "exists")],
            );
            say!(text, "{};", text.declared("Place", "found"));
            text.line("found.is_inside = exists;");
            interface
                .walks()
                .for_each(|it| say!(text, "found.at{} = 0;", it.walk));
            interface.locate(text, group, "index", |walk| format!("found.at{walk}"), None);
            text.line("return found;");
            text.close();
        }
        let places = GROUPS.map(|(_, name)| ("Place", name));
        open(
            text,
            "real",
            "epilogue",
            &[&[("real", "sum")], &places[..]].concat(),
        );
        self.body(text, &buffers);
        text.close();
        std::mem::take(&mut text.text)
    }

    /// An operand's offset and its guard name only the groups along which it moves, so that a compiler
    /// loads a bias once for all of a thread's rows.
    fn body(&self, text: &mut Text, buffers: &[Buffer]) {
        let program = &*self.0.program;
        let along = |it: Placement| {
            (0..3)
                .filter(move |&group| it.moves[group])
                .map(|group| GROUPS[group].1)
        };
        let offset = |it: Placement| {
            String::from_iter(along(it).map(|name| format!(" + {name}.at{}", it.walk)))
        };
        for (id, &Node { op, compute }) in program.nodes.iter().enumerate() {
            let value = match op {
                Op::Load(A) => "sum".into(),
                Op::Position(operand) => {
                    let offset = offset(self.0.placement(operand));
                    format!(
                        "{} + {compute}(0{offset})",
                        text.argument(Value::Start(operand))
                    )
                }
                Op::Load(operand) | Op::Gather(operand, _) => {
                    let placement = self.0.placement(operand);
                    let buffer = buffers[placement.binding.expect("only a position has no window")];
                    let further =
                        String::from_iter(op.args().iter().map(|arg| format!(" + v{arg}")));
                    let at = format!("{}{}{further}", Word::Origin(operand), offset(placement));
                    let guard = String::from_iter(
                        along(placement).map(|name| format!(" && {name}.is_inside")),
                    );
                    text.variable(raw_type(buffer.binding.dtype), format!("raw{id}"), 0);
                    say!(
                        text,
                        "if (true{guard}) {{ raw{id} = {}; }}",
                        buffer.load(text, &at)
                    );
                    widened(buffer.binding.dtype, 0, |_| format!("raw{id}"))
                }
                _ => expression(text, program, id, |arg| format!("v{arg}")),
            };
            text.constant(compute, format!("v{id}"), value);
        }
        say!(text, "return v{};", program.stores[0].1);
    }
}
