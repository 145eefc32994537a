//! Reads from a user's .cu file what CUDA's compilers do not tell: its kernels, their templates and
//! the names of their parameters.

mod outline;
mod template;
mod tokens;

use crosskern_core::{Parameter, Source};

use outline::Outline;

/// The names of the kernels in `source` and in the files that it includes from its folders, with their
/// namespaces. A template is listed without arguments, and a kernel that a macro makes is not.
pub fn entries(source: &Source) -> Vec<String> {
    Outline::of(source).names()
}

/// One kernel of a user's file, in the form that a backend compiles.
#[derive(Debug)]
pub struct Instance {
    /// Its entry has its namespaces and template arguments, and all its defines are macros.
    pub source: Source,
    parameter_names: Vec<Option<String>>,
}

impl Instance {
    /// The kernel that the entry of `file` names. A define that has the name of a template's
    /// parameter is an argument for that, and no macro.
    ///
    /// The error says which parameter of the template has no value.
    pub fn of(file: &Source) -> Result<Self, String> {
        let outline = Outline::of(file);
        let given = file.entry().trim();
        let (name, arguments) = given.split_at(given.find('<').unwrap_or(given.len()));
        let kernel = outline.find(name.trim());
        let arguments = match kernel {
            Some(kernel) if arguments.is_empty() && !kernel.template.is_empty() => {
                template::arguments(kernel, file.defines())?
            }
            _ => template::substitute(arguments, file.defines()),
        };
        let entry = kernel.map_or(name, |kernel| &kernel.name).to_owned() + arguments.as_str();

        let mut source = Source::new(file.language(), file.code(), entry)
            .with_label(file.label())
            .with_known_entries(outline.names())
            .authored();
        source = (file.include_dirs().iter()).fold(source, Source::with_include_dir);
        for (name, value) in file.defines() {
            if !outline.template_parameters.contains(name) {
                source = source.define(name, value);
            }
        }
        Ok(Self {
            source,
            parameter_names: kernel.map_or(Vec::new(), |kernel| kernel.parameters.clone()),
        })
    }

    /// Names the `parameters` that the compiler found, if the text shows as many.
    pub fn name_parameters(&self, parameters: &mut [Parameter]) {
        if self.parameter_names.len() == parameters.len() {
            for (parameter, name) in parameters.iter_mut().zip(&self.parameter_names) {
                parameter.name.clone_from(name);
            }
        }
    }
}
