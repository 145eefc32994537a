//! A description, parsed for one choice of tuning parameters.

mod define;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use crosskern_core::Source;

use crate::argument::{Arguments, Number, is_keyword};
use crate::constants::Constants;
use crate::expression::{Expression, Scope, items, names_in, resolve};
use crate::geometry::Geometry;
use crate::operation::{Kind, Operation};
use crate::program::{Given, Program, is_word_part};
use crate::{CheckError, Description, Refusal, Sizes, Tuning};
use define::Define;

/// How a kernel can learn the size of its launch.
const GRID_QUERIES: [&str; 4] = [
    "get_global_size",
    "get_num_groups",
    "gridDim",
    "num_workgroups",
];

#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    pub program: Program,
    pub operation: Operation,
    pub tuning: Tuning,
    /// Empty until inferred, where the description has none.
    pub arguments: Arguments,
    pub geometry: Geometry,
    /// The sizes asked for, without those that follow another.
    pub asked: Sizes,
    /// The sizes that the kernel or its launch cannot follow, which stay as asked.
    pub pinned: Vec<String>,
    /// Those of them that only `.npy` files hold in place.
    pub held_by_files: Vec<String>,
    /// Whether a define depends on a size.
    pub recompiles: bool,
    pub counts: (Option<f64>, Option<f64>),
    /// The names that have values at the sizes asked for.
    pub names: Scope,
    /// The other names in expressions, which may be parameters of the kernel. While there are any,
    /// nothing is known of the launch and the counts.
    pub unresolved: Vec<String>,
    defines: Vec<Define>,
    /// The file's own, as far as the description uses them, and their values.
    definitions: Constants,
    constants: Scope,
    multiples: Vec<(String, Expression)>,
    constraints: Vec<Expression>,
    /// The size that those follow which `asked` lacks.
    leader: String,
}

impl Recipe {
    /// The recipe before the kernel is compiled, when its parameters' names are not yet known.
    pub fn new(description: &Description, chosen: &Tuning) -> Result<Self, CheckError> {
        Self::parse(description, chosen, true)
    }

    /// The recipe of a description in which every name must have a value.
    pub fn resolved(description: &Description, chosen: &Tuning) -> Result<Self, CheckError> {
        Self::parse(description, chosen, false)
    }

    fn parse(
        description: &Description,
        chosen: &Tuning,
        may_name_parameters: bool,
    ) -> Result<Self, CheckError> {
        description.check_limits()?;
        description.steps()?;
        let program = Program::read(description)?;
        let operation = Operation::new(description)?;
        let mut tuning: Tuning = (description.space()?.iter())
            .map(|it| (&it.0, it.1[0]))
            .collect();
        chosen.iter().for_each(|it| tuning.set(it.0, it.1));

        let sizes = operation.scope();
        let mut scope: Scope = sizes.iter().chain(tuning.iter()).collect();
        let (mut defines, mut given) = (Vec::<Define>::new(), tuning.clone());
        for entry in &description.defines {
            let define = Define::parse(entry, &scope, program.language)?;
            if tuning.get(&define.name).is_some() {
                continue;
            }
            if let Some(expression) = &define.expression {
                let value = expression.value(&scope)?;
                scope.set(&define.name, value);
                given.set(&define.name, value);
            }
            // As with a compiler, the last of a name counts.
            defines.retain(|it| it.name != define.name);
            defines.push(define);
        }
        let tuned = tuning.iter().map(|(head, _)| Given { head, text: None });
        let macros = program.macros(&Vec::from_iter(
            tuned.chain(defines.iter().map(Define::given)),
        ))?;
        macros.check_expansions()?;
        let description = &mut description.clone();
        (description.expressions_mut()).for_each(|text| *text = macros.expand(text));
        description.args = description.args.as_deref().map(|text| macros.expand(text));
        let mut definitions = macros.constants();
        let built_in: Vec<_> = definitions.values(&given).iter().map(|it| it.1).collect();
        let texts = description.texts().map(|it| it.1);
        let words = texts.flat_map(|text| text.split(|it| !is_word_part(it)));
        definitions.narrow(words.chain(sizes.iter().map(|it| it.0)));
        let constants: Scope = definitions.values(&given).into_iter().collect();
        extend(&mut scope, constants.iter());

        let mut multiples = Vec::new();
        for item in items(description.multiple_of.as_deref().unwrap_or_default()) {
            let (names, text) = match item.split_once('=') {
                Some((name, text)) => (vec![operation.size_named("--multiple-of", name)?], text),
                None => (sizes.iter().map(|it| it.0.into()).collect(), item),
            };
            let step = Expression::within("--multiple-of", text, &scope)?;
            multiples.extend(names.into_iter().map(|name| (name, step.clone())));
        }
        let names = scope.clone();
        let unresolved = match may_name_parameters {
            true => possible_parameters(description, &program, &operation, &scope),
            false => Vec::new(),
        };
        // The value only lets the expressions parse.
        unresolved.iter().for_each(|name| scope.set(name, 1));
        let is_resolved =
            |it: &Expression| it.names().iter().all(|it| resolve(it, &names).is_some());
        let constraints = (description.constraints.iter().flat_map(|it| items(it)))
            .map(|it| Expression::within("--constraint", it, &scope))
            .filter(|it| it.as_ref().map_or(true, is_resolved));
        let count = |flag, text: &Option<String>| -> Result<_, CheckError> {
            let Some(text) = text else { return Ok(None) };
            Ok(Some(match text.trim().parse::<f64>() {
                Ok(count) if count.is_finite() && count >= 0.0 => count,
                _ => match Expression::within(flag, text, &scope)? {
                    count if is_resolved(&count) => count.count::<u64>(&scope, 0)? as f64,
                    _ => return Ok(None),
                },
            }))
        };
        let arguments = (description.args.as_deref())
            .map(|text| Arguments::parse(text, description, &operation, &scope));
        let mut it = Self {
            arguments: arguments.transpose()?.unwrap_or_default(),
            geometry: Geometry::parse(description, &scope)?,
            constraints: constraints.collect::<Result<_, _>>()?,
            counts: (
                count("--flops", &description.flops)?,
                count("--bytes", &description.bytes)?,
            ),
            asked: operation.sizes.clone(),
            pinned: Vec::new(),
            held_by_files: Vec::new(),
            recompiles: false,
            leader: String::new(),
            program,
            operation,
            tuning,
            defines,
            definitions,
            constants,
            multiples,
            names,
            unresolved,
        };
        it.trace_sizes(description, &scope, built_in)?;
        Ok(it)
    }

    /// Works out which sizes reach the kernel, and so which may vary, and which vary together.
    /// `built_in` has the values of all the file's constants.
    fn trace_sizes(
        &mut self,
        description: &Description,
        scope: &Scope,
        built_in: Vec<i64>,
    ) -> Result<(), CheckError> {
        let used = |expressions: Vec<&Expression>| -> Vec<String> {
            let names: Vec<_> = expressions
                .into_iter()
                .flat_map(Expression::names)
                .collect();
            let is_used = |size: &&str| names.iter().any(|it| resolve(it, scope) == Some(size));
            let sizes = self.operation.sizes.iter().map(|it| it.0);
            sizes.filter(is_used).map(String::from).collect()
        };
        let defines = self.defines.iter().filter_map(|it| it.expression.as_ref());
        let passed = self.arguments.numbers().filter_map(|number| match number {
            Number::Whole(expression) => Some(expression),
            _ => None,
        });
        self.recompiles = !used(defines.clone().collect()).is_empty();
        let told = used(defines.clone().chain(passed).collect());
        let axes = (self.geometry.extent.iter()).chain(self.geometry.local.iter().flatten());
        let defined = |name| self.defines.iter().find(|it| it.name == name);
        let through = (axes.clone().flat_map(Expression::names))
            .filter_map(|name| defined(name)?.expression.as_ref());
        let launched = used(axes.chain(through).collect());
        // A launch such as `1024,1024` or `n,n` covers the output only while the sizes that it
        // leaves out stay as they are, unless the kernel strides by its grid.
        let strides = GRID_QUERIES.iter().any(|it| self.program.mentions(it));
        let output = self.operation.terms.last().map_or(&[][..], |it| &it.labels);
        let uncovered: Vec<String> = ((0..).zip(self.operation.sizes.iter()))
            .filter(|(label, it)| {
                !strides && output.contains(label) && !launched.iter().any(|name| name == it.0)
            })
            .map(|(_, it)| it.0.into())
            .collect();
        let is_uncovered = |name: &str| uncovered.iter().any(|it| it == name);
        let literals: Vec<_> = (defines.filter(|it| it.names().is_empty()))
            .filter_map(|it| it.value(scope).ok())
            .chain(built_in)
            .collect();
        if description.args.is_none() || !self.unresolved.is_empty() {
            return Ok(());
        }
        let (kind, all) = (self.operation.kind, &mut self.operation.sizes);
        if told.is_empty() && description.size.is_none() && kind != Kind::Data {
            // A file with `#define N 512` is meant for that size.
            let fixed: Scope = (self.constants.iter().chain(scope.iter()))
                .filter(|it| all.get(it.0).is_none())
                .collect();
            let own = |name| {
                usize::try_from(fixed.get(resolve(name, &fixed)?)?)
                    .ok()
                    .filter(|&it| it > 0)
            };
            let square = own("n").filter(|_| kind == Kind::Matmul);
            *all = (all
                .iter()
                .map(|(name, size)| (name, own(name).or(square).unwrap_or(size))))
            .collect();
        }
        let is_square = kind == Kind::Matmul && told == ["n"];
        let known = [&told[..], &launched[..]].concat();
        let leader = match (is_square, &launched[..]) {
            (false, [only]) => Some(only),
            _ => known.iter().find(|it| *it == "n").or(known.first()),
        };
        self.leader = leader.map_or("n", String::as_str).into();
        let lead = all.get(&self.leader);
        if is_square && all.iter().any(|it| Some(it.1) != lead) {
            return Err(CheckError::Input(format!(
                "--size is {all}, but a matmul given only n is square; give one number, or add m \
                 and k to --args"
            )));
        }
        let follows = |name: &str, size| {
            let is_untold = is_square || is_uncovered(name) || !known.iter().any(|it| it == name);
            kind == Kind::Matmul && name != self.leader && is_untold && Some(size) == lead
        };
        self.asked = all.iter().filter(|it| !follows(it.0, it.1)).collect();
        let can_infer = kind == Kind::Saxpy
            || !told.is_empty()
            || strides
            || self.program.mentions("arrayLength");
        for (name, size) in self.asked.iter() {
            let is_built_in =
                literals.contains(&(size as i64)) || self.program.mentions(&size.to_string());
            let is_inferred = launched.iter().any(|it| it == name) && can_infer && !is_built_in;
            let is_told = told.iter().any(|it| it == name);
            let is_covered = !is_uncovered(name) || (is_square && !launched.is_empty());
            if kind == Kind::Data
                && (is_told || (launched.iter().any(|it| it == name) && !is_built_in))
            {
                self.held_by_files.push(name.into());
            } else if kind != Kind::Data && is_covered && (is_told || is_inferred) {
                continue;
            }
            // A right kernel would be blamed for a default that it has no way to follow.
            if kind != Kind::Data && !is_told && !is_built_in && description.size.is_none() {
                return Err(CheckError::Input(format!(
                    "the kernel is not given {name}; pass it in --args or as in -D SIZE={name}, or \
                     say with --size which sizes the kernel is written for"
                )));
            }
            self.pinned.push(name.into());
        }
        Ok(())
    }

    /// Every size of the operation, in the order of its labels.
    pub fn complete(&self, sizes: &Sizes) -> Result<Sizes, Refusal> {
        let free = |name| sizes.get(name).or(self.asked.get(name));
        let size = |(name, _)| {
            let size = self
                .asked
                .get(name)
                .map_or(free(&self.leader), |_| free(name));
            match size.filter(|&size| sizes.get(name).is_none_or(|it| it == size)) {
                Some(size) => Ok((name, size)),
                None => Err(Refusal(format!(
                    "the arguments or the launch do not follow {name}, so that must equal {}",
                    self.leader
                ))),
            }
        };
        self.operation.sizes.iter().map(size).collect()
    }

    /// The value of every name at `all` sizes.
    pub fn scope(&self, all: &Sizes) -> Result<Scope, Refusal> {
        self.scope_under(&self.tuning, all)
    }

    /// Whether another `tuning` meets the constraints at `all` sizes. One that divides by zero is
    /// not met.
    pub fn admits(&self, tuning: &Tuning, all: &Sizes) -> bool {
        (self.scope_under(tuning, all)).is_ok_and(|scope| self.unmet(&scope).is_none())
    }

    fn scope_under(&self, tuning: &Tuning, all: &Sizes) -> Result<Scope, Refusal> {
        let sizes = all
            .iter()
            .map(|it| (it.0, i64::try_from(it.1).unwrap_or(i64::MAX)));
        let mut scope: Scope = sizes.chain(tuning.iter()).collect();
        for define in &self.defines {
            if let Some(expression) = &define.expression {
                let is_constant = expression.names().is_empty();
                let value = if is_constant {
                    expression.value(&scope)
                } else {
                    expression.exact(&scope)
                };
                scope.set(&define.name, value?);
            }
        }
        if self.recompiles || *tuning != self.tuning {
            // The file's constants may be made of those defines and parameters.
            let given = scope.iter().filter(|it| all.get(it.0).is_none()).collect();
            extend(&mut scope, self.definitions.values(&given));
        }
        extend(&mut scope, self.constants.iter());
        Ok(scope)
    }

    /// The first constraint that does not hold.
    fn unmet(&self, scope: &Scope) -> Option<&Expression> {
        (self.constraints.iter()).find(|it| !it.value(scope).is_ok_and(|truth| truth != 0))
    }

    /// The scope at `sizes`, if the description allows them.
    pub fn allowed(&self, sizes: &Sizes) -> Result<Scope, Refusal> {
        let all = self.complete(sizes)?;
        if let Some(name) = self
            .pinned
            .iter()
            .find(|it| all.get(it) != self.asked.get(it))
        {
            return Err(Refusal(format!(
                "the arguments or the launch do not follow {name}, so the kernel runs only at {}",
                self.asked
            )));
        }
        self.admitted(&all)
    }

    /// The scope at `all` sizes, if they are the multiples asked for and meet the constraints.
    pub fn admitted(&self, all: &Sizes) -> Result<Scope, Refusal> {
        let scope = self.scope(all)?;
        for (name, step) in &self.multiples {
            let (size, step) = (all.get(name).unwrap_or(0), step.count(&scope, 1)?);
            if !size.is_multiple_of(step) {
                return Err(Refusal(format!(
                    "{name} is {size}, and --multiple-of asks for a multiple of {step}; choose \
                     another --size"
                )));
            }
        }
        match self.unmet(&scope) {
            Some(unmet) => Err(Refusal(format!("--constraint `{unmet}` does not hold"))),
            None => Ok(scope),
        }
    }

    /// What the compiler is told.
    pub fn defines(&self, scope: &Scope) -> Vec<(String, String)> {
        let tuned = self
            .tuning
            .iter()
            .map(|it| (it.0.to_owned(), it.1.to_string()));
        let given = self.defines.iter().map(|it| {
            // A literal keeps its spelling, which gives it its type: `2.0f` is not `2`.
            let value = scope.get(&it.name).filter(|_| it.is_computed());
            (
                it.head.clone(),
                value.map_or(it.text.clone(), |it| it.to_string()),
            )
        });
        tuned.chain(given).collect()
    }

    /// What the compiler is given for `entry` at the sizes asked for.
    pub fn source(&self, entry: &str) -> Result<Source, CheckError> {
        let defines = self.defines(&self.scope(&self.operation.sizes)?);
        self.program.try_source(entry, &defines)
    }
}

/// The names in the description's expressions that have no value, and that the source mentions.
fn possible_parameters(
    description: &mut Description,
    program: &Program,
    operation: &Operation,
    scope: &Scope,
) -> Vec<String> {
    let in_args = description.args.clone().unwrap_or_default();
    let in_args = names_in(&in_args).filter(|it| !is_keyword(it, operation));
    let texts = description.expressions_mut();
    let names = texts.flat_map(|it| names_in(it)).chain(in_args);
    let is_unknown = |name: &&str| !scope.iter().any(|it| it.0.eq_ignore_ascii_case(name));
    let unknown: BTreeSet<_> = names.filter(is_unknown).collect();
    if unknown.is_empty() {
        return Vec::new();
    }
    let words: HashSet<_> = program.words().map(str::to_ascii_lowercase).collect();
    let is_mentioned = |name: &&str| {
        let field = name.rsplit('.').next().unwrap_or(name);
        words.contains(&field.to_ascii_lowercase())
    };
    // A kernel has no more parameters than `--args` may have items.
    let possible = unknown.into_iter().filter(is_mentioned).take(256);
    possible.map(String::from).collect()
}

/// Adds the constants that hide no other name, in any letter case.
fn extend<'a>(scope: &mut Scope, constants: impl IntoIterator<Item = (&'a str, i64)>) {
    // They do not hide each other: to a compiler, `tile` and `TILE` are two names.
    let is_free = |it: &(&str, i64)| resolve(it.0, scope).is_none();
    for (name, value) in Vec::from_iter(constants.into_iter().filter(is_free)) {
        scope.set(name, value);
    }
}
