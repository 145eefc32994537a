//! What a kernel computes: the names of its sizes and operands, and how those lie in memory.

use crosskern_core::{DType, Language};
use crosskern_einsum::Spec;
use crosskern_harness::{Operand, Problem, Reading, Workload};
use crosskern_ops::{Label, Layout};

use crate::expression::{Expression, Scope, items, resolve};
use crate::{CheckError, Description, Sizes, npy};

/// Of an array that judges a kernel. The judge keeps a few copies of it on the host.
const MOST_ELEMENTS: usize = 1 << 28;

/// How a kernel is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// `c = alpha * a * b + beta * c`.
    Matmul,
    /// `y = alpha * x + y`.
    Saxpy,
    /// A contraction that a spec gives.
    Einsum,
    /// Anything, against `.npy` files.
    Data,
}

#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub name: String,
    /// Indices into the operation's sizes.
    pub labels: Vec<Label>,
    pub is_column_major: bool,
    /// Whether the operation takes the conjugates of what its memory holds.
    pub is_conjugated: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub kind: Kind,
    spec: String,
    /// Every size, as asked for, in the order of the labels.
    pub sizes: Sizes,
    /// The inputs, then the output. A kernel that files judge has none.
    pub terms: Vec<Term>,
    /// Whether `--type`, or any of the files, is complex.
    pub is_complex: bool,
}

fn refused<T>(problem: String) -> Result<T, CheckError> {
    Err(CheckError::Input(problem))
}

impl Operation {
    pub fn new(description: &Description) -> Result<Self, CheckError> {
        let text = description.operation.as_deref().unwrap_or_default().trim();
        let (name, spec) = text.split_once(':').unwrap_or((text, ""));
        let has_files = !description.expected.is_empty() || !description.inputs.is_empty();
        let mut it = match (&*name.trim().to_lowercase(), spec.trim(), has_files) {
            ("matmul" | "gemm", "", false) => {
                let terms: [(_, &[_]); 3] = [("a", &[0, 2]), ("b", &[2, 1]), ("c", &[0, 1])];
                Self::fixed(
                    Kind::Matmul,
                    &[("m", 1024), ("n", 1024), ("k", 1024)],
                    &terms,
                )
            }
            ("saxpy" | "axpy", "", false) => {
                // WGSL allows 65,535 groups an axis, and 64 work items are a usual group.
                let is_wgsl = description.language()? == Language::Wgsl;
                let n = if is_wgsl { 1 << 21 } else { 1 << 24 };
                Self::fixed(Kind::Saxpy, &[("n", n)], &[("x", &[0]), ("y", &[0])])
            }
            ("einsum", spec, false) if !spec.is_empty() => {
                Self::einsum(spec).or_else(|error| refused(format!("--as einsum: {error}")))?
            }
            ("" | "npy", "", true) => Self::data(description)?,
            (_, _, true) => return refused("give --as or .npy files, not both".into()),
            ("", ..) => {
                return refused(
                    "say what the kernel computes: --as matmul, saxpy or einsum:SPEC, or .npy \
                     files with --input and --expected"
                        .into(),
                );
            }
            _ => {
                return refused(format!(
                    "--as takes matmul, saxpy or einsum:SPEC, not `{text}`"
                ));
            }
        };
        it.is_complex |= description.element_type()?.is_some_and(DType::is_complex);
        it.resize(description.size.as_deref().unwrap_or_default())?;
        it.arrange(description.layout.as_deref().unwrap_or_default())?;
        Ok(it)
    }

    fn fixed(kind: Kind, sizes: &[(&str, usize)], terms: &[(&str, &[Label])]) -> Self {
        let term = |&(name, labels): &(&str, &[Label])| Term {
            name: name.into(),
            labels: labels.into(),
            is_column_major: false,
            is_conjugated: false,
        };
        Self {
            kind,
            spec: String::new(),
            sizes: sizes.iter().copied().collect(),
            terms: terms.iter().map(term).collect(),
            is_complex: false,
        }
    }

    fn einsum(spec: &str) -> crosskern_einsum::Result<Self> {
        let letters = spec.chars().filter(|&it| crosskern_einsum::is_label(it));
        let letters: Sizes = letters.map(|it| (it.to_string(), 2)).collect();
        let network = Spec::parse(spec)?.bind_sizes(&letters.to_string())?;
        let inputs = 0..network.operand_count();
        let names: Vec<_> = inputs.clone().map(|at| format!("in{at}")).collect();
        let inputs = inputs.map(|at| (names[at].as_str(), network.labels(at)));
        let terms: Vec<_> = inputs.chain([("out", network.output())]).collect();
        // The default keeps an operand within 2^21 elements and all loops within 2^30 steps.
        let rank = terms.iter().map(|it| it.1.len()).fold(1, usize::max);
        let size = 1 << (21 / rank).min(30 / letters.len().max(1));
        let labels = 0..network.label_count() as Label;
        Ok(Self {
            spec: spec.into(),
            sizes: labels
                .map(|it| (network.name(it).to_string(), size))
                .collect(),
            ..Self::fixed(Kind::Einsum, &[], &terms)
        })
    }

    fn data(description: &Description) -> Result<Self, CheckError> {
        let Some(first) = description.expected.first() else {
            return refused("--input needs --expected: the .npy file of a right result".into());
        };
        let mut is_complex = false;
        for path in description.inputs.iter().chain(&description.expected) {
            is_complex |= open(path)?.header.scalar.kind == npy::Kind::Complex;
        }
        let n = open(first)?.header.len;
        Ok(Self {
            is_complex,
            ..Self::fixed(Kind::Data, &[("n", n)], &[])
        })
    }

    pub fn scope(&self) -> Scope {
        let entry = |(name, size)| (name, i64::try_from(size).unwrap_or(i64::MAX));
        self.sizes.iter().map(entry).collect()
    }

    /// The size that `name`, given under `flag`, means.
    pub fn size_named(&self, flag: &str, name: &str) -> Result<String, CheckError> {
        match resolve(name.trim(), &self.scope()) {
            Some(name) => Ok(name.into()),
            None => {
                let known: Vec<_> = self.sizes.iter().map(|it| it.0).collect();
                let known = known.join(", ");
                refused(format!("{flag}: `{name}` is none of the sizes {known}"))
            }
        }
    }

    fn resize(&mut self, text: &str) -> Result<(), CheckError> {
        let none = Scope::default();
        let size = |text: &str| -> Result<usize, CheckError> {
            Ok(Expression::within("--size", text, &none)?.count(&none, 1)?)
        };
        if text.contains('=') {
            let mut given = Sizes::default();
            for item in items(text) {
                let Some((name, value)) = item.split_once('=') else {
                    return refused(format!(
                        "--size: write `{item}` as NAME=VALUE, like the rest"
                    ));
                };
                match self.kind {
                    Kind::Data => given.set(name.trim(), size(value)?),
                    _ => given.set(&self.size_named("--size", name)?, size(value)?),
                }
            }
            match (self.kind, given.get("n"), given.len()) {
                (Kind::Matmul, Some(n), 1) => return self.resize(&n.to_string()),
                _ => given.iter().for_each(|it| self.sizes.set(it.0, it.1)),
            }
            return Ok(());
        }
        let text = text.replace(['x', 'X', '×'], ",");
        let values = items(&text).into_iter().map(size);
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let names: Vec<_> = self.sizes.iter().map(|it| it.0).collect();
        if values.len() > 1 && values.len() != names.len() {
            let (count, names) = (values.len(), names.join(", "));
            return refused(format!(
                "--size has {count} numbers; give one for all sizes, or one each for {names}"
            ));
        }
        if !values.is_empty() {
            self.sizes = names.into_iter().zip(values.into_iter().cycle()).collect();
        }
        Ok(())
    }

    fn arrange(&mut self, text: &str) -> Result<(), CheckError> {
        for item in items(&text.to_lowercase()) {
            let (name, words) = item.split_once('=').unwrap_or(("", item));
            let is_meant = |term: &Term| name.is_empty() || term.name == name.trim();
            if !self.terms.iter().any(is_meant) {
                let known: Vec<_> = self.terms.iter().map(|it| it.name.as_str()).collect();
                let known = known.join(", ");
                return refused(format!(
                    "--layout: `{item}` names none of the operands [{known}]"
                ));
            }
            for word in words.split('+').map(str::trim) {
                let order = word.trim_end_matches("major");
                let apply: fn(&mut Term) = match order.trim_end_matches(['-', '_', ' ']) {
                    "row" => |term| term.is_column_major = false,
                    "col" | "column" => |term| term.is_column_major = true,
                    "conj" if !self.is_complex => {
                        return refused(format!(
                            "--layout: `{item}` needs complex operands; say --type c32 or c64"
                        ));
                    }
                    "conj" if self.terms.last().is_some_and(is_meant) => {
                        let first = &self.terms[0].name;
                        return refused(format!(
                            "--layout: conj is for an input, as in {first}=conj, not `{item}`"
                        ));
                    }
                    "conj" => |term| term.is_conjugated = true,
                    _ => return refused(format!("--layout takes row, col or conj, not `{word}`")),
                };
                (self.terms.iter_mut().filter(|it| is_meant(it))).for_each(apply);
            }
        }
        Ok(())
    }

    /// The workload at `sizes`, which has every size in the order of the labels.
    pub fn workload(&self, dtype: DType, sizes: &Sizes) -> Result<Workload, CheckError> {
        let values: Vec<_> = sizes.iter().map(|it| it.1).collect();
        Ok(match (self.kind, &values[..]) {
            (Kind::Matmul, &[m, n, k]) => Workload::matmul(dtype, m, n, k)?,
            (Kind::Saxpy, &[n]) => Workload::saxpy(dtype, n)?,
            (Kind::Einsum, _) => format!("einsum/{dtype}/{}/{sizes}", self.spec).parse()?,
            _ => return refused("a kernel that .npy files judge is no named workload".into()),
        })
    }

    /// The contraction at `sizes`, with each operand in its layout.
    pub fn problem(&self, dtype: DType, sizes: &Sizes) -> Result<Problem, CheckError> {
        let workload = self.workload(dtype, sizes)?;
        let readings = self.terms.iter().map(|term| match term.is_conjugated {
            true => Reading::Conjugated,
            false => Reading::Plain,
        });
        if !self.terms.iter().any(|term| term.is_column_major) {
            return Ok(workload.problem()?.read_as(readings));
        }
        let values: Vec<_> = sizes.iter().map(|it| it.1).collect();
        let operand = |term: &Term| -> Result<Operand, CheckError> {
            let mut shape: Vec<_> = term.labels.iter().map(|&it| values[it as usize]).collect();
            let mut order: Vec<_> = (0..shape.len()).collect();
            if term.is_column_major {
                shape.reverse();
                order.reverse();
            }
            let layout = Layout::contiguous(&shape)?.permute(&order)?;
            let labels = term.labels.clone();
            Ok(Operand { layout, labels })
        };
        let last = self.terms.len() - 1;
        let inputs = self.terms[..last].iter().map(operand);
        let inputs = inputs.collect::<Result<_, _>>()?;
        Ok(Problem::new(dtype, inputs, operand(&self.terms[last])?)?.read_as(readings))
    }
}

/// Opens a `.npy` file of the user's.
pub(crate) fn open(path: &std::path::Path) -> Result<npy::Input, CheckError> {
    let input = npy::Input::open(path).or_else(|error| refused(error.to_string()))?;
    match input.header.len {
        0..=MOST_ELEMENTS => Ok(input),
        len => refused(format!(
            "{} has {len} elements, over the limit of {MOST_ELEMENTS} for a check",
            path.display()
        )),
    }
}
