//! Prints what follows a product's sum, for the hand-written kernels to call before they store.
//!
//! The text gives them:
//!
//! - `Place`, where a matrix, a row or a column lies in the further operands, from `place_batch`,
//!   `place_m` and `place_n`. Each takes the index, and whether it exists.
//! - `epilogue(sum, matrix, row, column)`. For a row or a column that does not exist, it reads the first.
//! - In CUDA C, `shuffled(column, lane)`: the place that another lane of the warp has found.
//! - In CUDA C, `ADDS_ONE_TO_TANH`, which holds if each scalar that it adds to a `tanh` is 1, as in a GELU.
//!   A kernel that has tested this may pass it to `hinted_epilogue`, which then takes a third fewer instructions.
//!
//! In C these are macros, which pass on the `EPILOGUE_PARAMETERS` that follow a kernel's `beta`: the
//! windows, the [sizes](Epilogue::words) and the [values](Interface::values).

use crosskern_core::{Compute, Language};

use super::dialect::{Text, say};
use super::interface::{Interface, Placement, Value, Word};
use super::memory::{Buffer, raw_type, widened};
use super::values::{define_functions, expression};
use crate::program::{A, Function, Id, Node, Op};

const GROUPS: [(&str, &str); 3] = [("batch", "matrix"), ("m", "row"), ("n", "column")];

const N: usize = 2;

/// The places along whose groups an operand moves.
fn along(placement: Placement) -> impl Iterator<Item = &'static str> {
    (0..3)
        .filter(move |&group| placement.moves[group])
        .map(|group| GROUPS[group].1)
}

/// The terms that those add to its origin.
fn offset(placement: Placement) -> String {
    along(placement)
        .map(|name| format!(" + {name}.at{}", placement.walk))
        .collect()
}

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
        let of_column = self.of_column(&buffers);
        let raws = of_column
            .iter()
            .map(|(id, _, buffer)| (raw_type(buffer.binding.dtype), format!("raw{id}")));
        let offsets = interface
            .walks()
            .map(|it| ("i32", format!("at{}", it.walk)));
        text.structure(
            "Place",
            [("bool", "is_inside".into())]
                .into_iter()
                .chain(offsets)
                .chain(raws),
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
            let existing = text.select("exists", "index", "0u");
            interface.locate(
                text,
                group,
                &existing,
                |walk| format!("found.at{walk}"),
                None,
            );
            for (id, placement, buffer) in &of_column {
                let at = format!(
                    "{} + found.at{}",
                    Word::Origin(placement.operand),
                    placement.walk
                );
                let value = if group == N {
                    buffer.load(text, &at)
                } else {
                    "0".into()
                };
                say!(text, "found.raw{id} = {value};");
            }
            text.line("return found;");
            text.close();
        }
        let places = GROUPS.map(|(_, name)| ("Place", name));
        let mut parameters = [&[("real", "sum")], &places[..]].concat();
        let mut name = "epilogue";
        if language == Language::CudaC {
            let addends =
                (0..interface.program.nodes.len()).filter_map(|id| self.added_to_tanh(id));
            let ones = Vec::from_iter(
                addends.map(|(_, number)| format!("{} == 1", Value::Scalar(number))),
            );
            say!(
                text,
                "#define ADDS_ONE_TO_TANH ({})",
                if ones.is_empty() {
                    "false".into()
                } else {
                    ones.join(" && ")
                }
            );
            self.define_shuffle(text, &buffers);
            text.line("#define epilogue(...) hinted_epilogue(__VA_ARGS__, false)");
            parameters.push(("bool", "adds_one"));
            name = "hinted_epilogue";
        }
        open(text, "real", name, &parameters);
        self.body(text, &buffers);
        text.close();
        std::mem::take(&mut text.text)
    }

    /// The loads that depend on the column alone, as a bias does, each with its operand and window. They
    /// are part of the column's place.
    fn of_column(&self, buffers: &[Buffer]) -> Vec<(Id, Placement, Buffer)> {
        let load = |(id, node): (Id, &Node)| {
            let Op::Load(operand @ 1..) = node.op else {
                return None;
            };
            let placement = self.0.placement(operand);
            let buffer = buffers[placement.binding?];
            (along(placement).eq(["column"]) && !buffer.binding.is_shared)
                .then_some((id, placement, buffer))
        };
        self.0
            .program
            .nodes
            .iter()
            .enumerate()
            .filter_map(load)
            .collect()
    }

    /// Defines `shuffled(place, lane)`, which passes on the fields of a column's place that are read.
    fn define_shuffle(&self, text: &mut Text, buffers: &[Buffer]) {
        let loaded = self.of_column(buffers);
        let mut fields = Vec::from_iter(loaded.iter().map(|it| format!("raw{}", it.0)));
        for (id, node) in self.0.program.nodes.iter().enumerate() {
            let operand = node
                .op
                .operand()
                .filter(|&it| it != A && loaded.iter().all(|it| it.0 != id));
            if let Some(placement) = operand
                .map(|it| self.0.placement(it))
                .filter(|it| it.moves[N])
            {
                fields.push(format!("at{}", placement.walk));
                fields.extend(
                    placement
                        .binding
                        .filter(|&it| buffers[it].binding.is_shared)
                        .map(|_| "is_inside".into()),
                );
            }
        }
        fields.sort_unstable();
        fields.dedup();
        text.open("INLINE Place shuffled(Place place, const u32 lane)");
        fields.iter().for_each(|field| {
            say!(
                text,
                "place.{field} = __shfl_sync(~0u, place.{field}, lane);"
            )
        });
        text.line("return place;");
        text.close();
    }

    /// The argument of the `tanh` and the number of the scalar, if node `id` is their sum in `f32`.
    fn added_to_tanh(&self, id: Id) -> Option<(Id, usize)> {
        let nodes = &self.0.program.nodes;
        let Node {
            op: Op::Apply(Function::Add, [x, y, ..]),
            compute: Compute::F32,
        } = nodes[id]
        else {
            return None;
        };
        match [nodes[x].op, nodes[y].op] {
            [Op::Apply(Function::Tanh, [arg, ..]), Op::Scalar(number)]
            | [Op::Scalar(number), Op::Apply(Function::Tanh, [arg, ..])] => Some((arg, number)),
            _ => None,
        }
    }

    /// An operand's offset and its guard name only the groups along which it moves, so that a compiler
    /// loads a bias once for all of a thread's rows.
    fn body(&self, text: &mut Text, buffers: &[Buffer]) {
        let (program, of_column) = (&*self.0.program, self.of_column(buffers));
        for (id, &Node { op, compute }) in program.nodes.iter().enumerate() {
            let value = match op {
                Op::Load(A) => "sum".into(),
                Op::Load(_) if let Some((.., buffer)) = of_column.iter().find(|it| it.0 == id) => {
                    widened(buffer.binding.dtype, 0, |_| format!("column.raw{id}"))
                }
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
                    // The first row or column is harmless to read, unless another thread writes it.
                    let guarded = along(placement).filter(|_| buffer.binding.is_shared);
                    let guard =
                        String::from_iter(guarded.map(|name| format!(" && {name}.is_inside")));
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
            let value = match self
                .added_to_tanh(id)
                .filter(|_| text.language == Language::CudaC)
            {
                Some((arg, _)) => format!("adds_one ? one_plus_tanh(v{arg}) : {value}"),
                None => value,
            };
            text.constant(compute, format!("v{id}"), value);
        }
        say!(text, "return v{};", program.stores[0].1);
    }
}
