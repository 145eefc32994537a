//! A user's kernel, compiled for one device and matched with its description.

mod aliases;
pub(crate) mod bind;
mod clear;
mod compile;
mod complex;
pub(crate) mod factors;
mod matching;
mod spelling;

use std::time::{Duration, Instant};

use crosskern_core::{
    DType, DeviceInfo, Executor, Grid, Kernel, Language, Parameter, ParameterKind,
};
use crosskern_harness::{Leeway, Problem, Workload};

use crate::argument::{Argument, DataSlot, arrays};
use crate::expression::Scope;
use crate::recipe::Recipe;
use crate::{CheckError, Description, Kind, Refusal, Sizes, Tuning};

/// A kernel that is ready to launch on the device that compiled it.
#[derive(Clone, Debug)]
pub struct Subject {
    description: Description,
    pub(crate) recipe: Recipe,
    device: DeviceInfo,
    entry: String,
    /// Compiled with `defines`, which are those of the sizes asked for.
    kernel: Kernel,
    defines: Vec<(String, String)>,
    /// What each argument is passed to.
    kinds: Vec<ParameterKind>,
    dtype: DType,
    result_type: DType,
    compile_time: Duration,
}

impl Subject {
    /// Compiles the kernel and matches its parameters. Tuning parameters that `tuning` lacks take
    /// their first value. Whether the sizes asked for can be launched is for [`grid`](Self::grid).
    ///
    /// The kernel is trusted: what is bound from here runs it with the caller's rights.
    pub fn new(
        device: &dyn Executor,
        description: &Description,
        tuning: &Tuning,
    ) -> Result<Self, CheckError> {
        let mut recipe = Recipe::new(description, tuning)?;
        let info = device.info();
        if recipe.program.language != info.language {
            let backend = match recipe.program.language {
                Language::CudaC => "cuda",
                Language::Wgsl => "wgpu",
                _ => "opencl",
            };
            let file = description.file.display();
            return Err(CheckError::Input(format!(
                "{info} cannot run {file}; use --device {backend}"
            )));
        }
        let defines = recipe.defines(&recipe.scope(&recipe.operation.sizes)?);
        let start = Instant::now();
        let (entry, compiled) = compile::chosen(device, description, &recipe, &defines)?;
        let compile_time = start.elapsed();

        let mut description = description.clone();
        let unknown = vec![Parameter::new(ParameterKind::Unknown); recipe.arguments.items.len()];
        let parameters = compiled.parameters.as_ref().unwrap_or(&unknown);
        let Some(items) = spelling::spell(&description, &recipe, parameters) else {
            let problem = match recipe.arguments.items.len() {
                0 => format!(
                    "the parameters' names do not tell what they take; list that in --args, from {} and the sizes of {}",
                    arrays(&description, &recipe.operation).join(", "),
                    recipe.operation.sizes
                ),
                given if given == parameters.len() => {
                    "--args has another number of arrays than the kernel".into()
                }
                given => format!(
                    "--args has {given} items, and the kernel has {} parameters; give one for each",
                    parameters.len()
                ),
            };
            return Err(matching::mismatch(&problem, &entry, &recipe, parameters));
        };
        aliases::substitute(&mut description, &recipe, parameters, &items);
        recipe = Recipe::resolved(&description, tuning)?;
        let (dtype, result_type) =
            matching::check(&recipe, parameters, description.element_type()?)
                .map_err(|problem| matching::mismatch(&problem, &entry, &recipe, parameters))?;
        let kinds: Vec<_> = parameters.iter().map(|it| it.kind).collect();
        let arguments = &mut recipe.arguments;
        for (item, kind) in arguments.items.iter().zip(&kinds) {
            if let (&Argument::Array(index), ParameterKind::Buffer { element, .. }) =
                (&item.1, kind)
                && let Some(slot) = arguments.slots.get_mut(index)
            {
                slot.element = *element;
            }
        }
        let subject = Self {
            description,
            recipe,
            device: info.clone(),
            entry,
            kernel: compiled.kernel,
            defines,
            kinds,
            dtype,
            result_type,
            compile_time,
        };
        subject.check_clearing().map(|()| subject)
    }

    /// The description, with `args` in full and in the signature's order, and with what the
    /// kernel's parameters receive in place of their names.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The value of every tuning parameter.
    pub fn tuning(&self) -> &Tuning {
        &self.recipe.tuning
    }

    /// The sizes asked for. Those that follow another, as in a square matmul, are left out.
    pub fn sizes(&self) -> &Sizes {
        &self.recipe.asked
    }

    /// The kernel, as compiled for the sizes asked for.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The name of the kernel's function.
    pub fn entry(&self) -> &str {
        &self.entry
    }

    /// The element type of the inputs.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// That of the output, and of what `beta` multiplies.
    pub fn result_type(&self) -> DType {
        self.result_type
    }

    /// Whether the kernel's file has a loop.
    pub fn has_loop(&self) -> bool {
        (self.recipe.program.words()).any(|word| matches!(word, "for" | "while" | "loop"))
    }

    /// How the kernel is judged.
    pub fn kind(&self) -> Kind {
        self.recipe.operation.kind
    }

    /// Whether it is a matmul with one size.
    pub fn is_square(&self) -> bool {
        self.kind() == Kind::Matmul && self.sizes().len() == 1
    }

    /// How long the compiler took.
    pub fn compile_time(&self) -> Duration {
        self.compile_time
    }

    /// Whether each size costs a compilation, because a define depends on it.
    pub fn recompiles(&self) -> bool {
        self.recipe.recompiles
    }

    /// Whether the kernel learns none of its sizes, so that only those asked for are allowed.
    pub fn has_fixed_sizes(&self) -> bool {
        self.recipe.pinned.len() == self.sizes().len()
    }

    /// Whether it is a saxpy that writes its result to a third array.
    fn has_addend(&self) -> bool {
        let terms = self.recipe.operation.terms.len();
        self.kind() == Kind::Saxpy && self.recipe.arguments.has_array(terms)
    }

    /// The buffers of a kernel that `.npy` files judge.
    pub fn slots(&self) -> Vec<DataSlot> {
        self.recipe.arguments.slots.clone()
    }

    /// The operations and the bytes of one run, where the description counts them.
    pub fn counts(&self) -> (Option<f64>, Option<f64>) {
        self.recipe.counts
    }

    /// The operation at `sizes`, as a named workload.
    pub fn workload(&self, sizes: &Sizes) -> Result<Workload, CheckError> {
        (self.recipe.operation).workload(self.dtype, &self.recipe.complete(sizes)?)
    }

    /// What the kernel must compute at `sizes`, in its layouts and with the factors that it takes.
    pub fn problem(&self, sizes: &Sizes) -> Result<Problem, CheckError> {
        let problem = (self.recipe.operation).problem(self.dtype, &self.recipe.complete(sizes)?)?;
        let (alpha, beta) = self.factors();
        let mut names = arrays(&self.description, &self.recipe.operation);
        let mut problem = problem.scaled(alpha, beta).with_leeway(Leeway {
            multiplies_by_alpha: self.takes_alpha(),
            multiplies_by_beta: self.takes_beta(),
            rounds_product: true,
            tolerance: self.description.tolerance,
        });
        if self.result_type != self.dtype {
            problem = problem.with_wide_result();
        }
        if self.has_addend() {
            names.push("out".into());
            problem = problem.with_addend();
        }
        Ok(problem.with_names(names))
    }

    /// The problem that the kernel is timed on. A `beta` of -1 keeps the output from growing.
    pub(crate) fn timed_problem(&self, sizes: &Sizes) -> Result<Problem, CheckError> {
        let (alpha, beta) = self.timed_factors();
        Ok(self.problem(sizes)?.scaled(alpha, beta))
    }

    /// The problem nearest to that which our own kernels compute: in place, and all in one type.
    pub(crate) fn nearest_of_ours(&self, sizes: &Sizes) -> Result<Problem, CheckError> {
        let problem = (self.recipe.operation).problem(self.dtype, &self.recipe.complete(sizes)?)?;
        let (alpha, beta) = self.timed_factors();
        Ok(problem.scaled(alpha, beta))
    }

    /// What a right verdict does not cover, because of the kernel's signature or a tolerance.
    pub(crate) fn narrowings(&self) -> Vec<String> {
        let range = self.problem(self.sizes()).map(|it| it.range_type());
        let range = range.ok().filter(|&range| range != self.dtype).map(|range| {
            format!("the tolerance admits {range} arithmetic, so the data kept to the range of {range}")
        });
        self.narrow_factors().chain(range).collect()
    }

    /// The launch at `sizes`, or why the description, the kernel or the device forbids it.
    pub fn grid(&self, sizes: &Sizes) -> Result<Grid, Refusal> {
        let scope = self.scope(sizes)?;
        Ok(self
            .prepare(&self.kernel, &scope, self.factors())
            .map_err(|it| self.at(sizes, it))?
            .0)
    }

    /// Whether it could be launched on other `.npy` files, whose shapes have `sizes`. Unless it is among them, `n` is
    /// taken for their product.
    pub fn suits_files_of(&self, sizes: &Sizes) -> bool {
        let follows = |name: &str| self.recipe.held_by_files.iter().any(|it| it == name);
        let has_count = sizes.get("n").is_none() && follows("n");
        let is_free =
            |(name, size)| has_count || follows(name) || self.sizes().get(name) == Some(size);
        let count = sizes
            .iter()
            .fold(1_usize, |all, it| all.saturating_mul(it.1));
        let all = sizes.clone().with("n", sizes.get("n").unwrap_or(count));
        let is_launched = |scope| self.prepare(&self.kernel, &scope, self.factors()).is_ok();
        sizes.iter().all(is_free) && self.recipe.admitted(&all).is_ok_and(is_launched)
    }

    /// The sizes asked for, under the lowest cap from `least` up that leaves them allowed.
    pub fn sizes_from(&self, least: usize) -> Sizes {
        const SEARCHED: usize = 4096;
        let largest = self.sizes().iter().map(|it| it.1).max().unwrap_or(0);
        let capped = |size: usize| {
            self.sizes()
                .iter()
                .map(|it| (it.0, it.1.min(size)))
                .collect()
        };
        let mut all = (least..largest).take(SEARCHED).map(capped);
        all.find(|it| self.grid(it).is_ok())
            .unwrap_or(self.sizes().clone())
    }

    fn scope(&self, sizes: &Sizes) -> Result<Scope, Refusal> {
        self.recipe.allowed(sizes).map_err(|it| self.at(sizes, it))
    }

    fn at(&self, sizes: &Sizes, refusal: Refusal) -> Refusal {
        let values = [sizes.to_string(), self.tuning().to_string()].join(",");
        Refusal(format!("at {}: {refusal}", values.trim_matches(',')))
    }
}
