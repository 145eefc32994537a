//! A labelled contraction with its layouts: the form in which every operation is verified.

use std::fmt;

use crosskern_core::{DType, Error, Precision, Result, c64};
use crosskern_ops::{Label, Layout};

use crate::{Formula, Mode};

/// Where the elements of one operand lie, counted from the end of the leading guard zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// The shape, strides and offset.
    pub layout: Layout,
    /// A label for each axis.
    pub labels: Vec<Label>,
}

/// What a user's kernel may do, and ours may not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Leeway {
    /// An `alpha` of 0 may multiply the product, so the inputs are then finite.
    pub multiplies_by_alpha: bool,
    /// A `beta` of 0 may multiply the old output, so that is then finite.
    pub multiplies_by_beta: bool,
    /// A 16-bit result may be rounded once more, before the old output is added.
    pub rounds_product: bool,
    /// The error that is allowed in place of what rounding explains, as a share of an element's
    /// magnitude plus the typical one.
    pub tolerance: Option<f64>,
}

/// What the memory of an operand of a complex problem holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    /// Its elements.
    #[default]
    Plain,
    /// Their conjugates.
    Conjugated,
    /// Real numbers. Only an input can be like this.
    Real,
}

/// `output = alpha * (the product of the inputs, summed over the labels that the output lacks) +
/// beta * output`, for any number of inputs. Size 1 broadcasts in the inputs.
///
/// The problem of a fused workload has the same kind of operands, and a [`Formula`] in place of that.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub(crate) dtype: DType,
    pub(crate) result_type: DType,
    pub(crate) precision: Precision,
    /// The real parts of the factors.
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    /// The imaginary parts of both.
    pub(crate) imaginary: [f64; 2],
    /// That of each operand.
    pub(crate) readings: Vec<Reading>,
    /// Whether it stands for a complex problem, [in parts](Self::in_parts).
    pub(crate) has_parts: bool,
    /// The inputs, then the output.
    pub(crate) operands: Vec<Operand>,
    /// The input in whose buffer the output lies. The two share no element.
    pub(crate) host_of_output: Option<usize>,
    /// Whether `beta` multiplies an array of its own, in place of the output.
    pub(crate) has_addend: bool,
    pub(crate) leeway: Leeway,
    pub(crate) formula: Option<Formula>,
    /// What messages call the inputs, the addend and the output. Without names they are numbered.
    names: Vec<String>,
    /// The most additions that a term goes through, where the order of the steps limits them.
    pub(crate) additions: f64,
    /// Each label with its size, those of the output first and in its order.
    pub(crate) axes: Vec<(Label, usize)>,
}

impl Problem {
    /// A problem with `alpha` 1 and `beta` 0, and a buffer for each operand.
    pub fn new(mode: impl Into<Mode>, inputs: Vec<Operand>, output: Operand) -> Result<Self> {
        let mode = mode.into();
        let refused = |problem| Error::Shape {
            operation: "verification",
            problem,
        };
        let mut axes: Vec<(Label, usize)> = Vec::new();
        for (order, operand) in [&output].into_iter().chain(&inputs).enumerate() {
            let (shape, labels) = (operand.layout.shape(), &operand.labels);
            if shape.len() != labels.len() {
                return Err(refused(format!("labels {labels:?} do not fit {shape:?}")));
            }
            for (&label, &size) in labels.iter().zip(shape) {
                match axes.iter_mut().find(|(known, _)| *known == label) {
                    None => axes.push((label, size)),
                    Some(_) if order == 0 => {
                        return Err(refused(format!("the output repeats label {label}")));
                    }
                    Some((_, known)) if size == 1 || size == *known => {}
                    Some((_, known @ 1)) if !output.labels.contains(&label) => *known = size,
                    Some((_, known)) => {
                        let problem = format!("label {label} has size {known}, but also {size}");
                        return Err(refused(problem));
                    }
                }
            }
        }
        Ok(Self {
            dtype: mode.dtype(),
            result_type: mode.dtype(),
            precision: mode.precision(),
            alpha: 1.0,
            beta: 0.0,
            imaginary: [0.0; 2],
            readings: vec![Reading::Plain; inputs.len() + 1],
            has_parts: false,
            operands: inputs.into_iter().chain([output]).collect(),
            host_of_output: None,
            has_addend: false,
            leeway: Leeway::default(),
            formula: None,
            names: Vec::new(),
            additions: f64::INFINITY,
            axes,
        })
    }

    /// A problem on dense row-major operands. A label is an index into `sizes`.
    pub(crate) fn dense(
        mode: impl Into<Mode>,
        sizes: &[usize],
        inputs: &[&[Label]],
        output: &[Label],
    ) -> Result<Self> {
        let operand = |labels: &[Label]| {
            let shape: Vec<_> = labels.iter().map(|&label| sizes[label as usize]).collect();
            Ok(Operand {
                layout: Layout::contiguous(&shape)?,
                labels: labels.to_vec(),
            })
        };
        let inputs = inputs.iter().map(|labels| operand(labels));
        Self::new(mode, inputs.collect::<Result<_>>()?, operand(output)?)
    }

    /// Sets both factors, rounded to the type of the sums.
    ///
    /// Unless both are small integers, no result is exact, and every element is compared with the
    /// slow reference.
    #[must_use]
    pub fn scaled(mut self, alpha: impl Into<c64>, beta: impl Into<c64>) -> Self {
        let (dtype, both) = (self.dtype.accumulator(), [alpha.into(), beta.into()]);
        [self.alpha, self.beta] = both.map(|it| dtype.round(it.re));
        self.imaginary = both.map(|it| {
            if dtype.is_complex() {
                dtype.round(it.im)
            } else {
                0.0
            }
        });
        self
    }

    /// Says what the inputs of a complex problem hold, and then its output.
    #[must_use]
    pub fn read_as(mut self, readings: impl IntoIterator<Item = Reading>) -> Self {
        if self.dtype.is_complex() {
            (self.readings.iter_mut().zip(readings)).for_each(|(own, it)| *own = it);
        }
        self
    }

    /// Both factors.
    pub fn factors(&self) -> [c64; 2] {
        [
            c64::new(self.alpha, self.imaginary[0]),
            c64::new(self.beta, self.imaginary[1]),
        ]
    }

    /// The size of `alpha`: the sum of its parts' magnitudes.
    pub(crate) fn alpha_size(&self) -> f64 {
        self.factors()[0].l1_norm()
    }

    /// That of `beta`.
    pub(crate) fn beta_size(&self) -> f64 {
        self.factors()[1].l1_norm()
    }

    /// The type of the operand of a rig with this index.
    pub(crate) fn type_of(&self, place: usize) -> DType {
        match self
            .readings
            .get(place)
            .filter(|_| place < self.inputs().len())
        {
            Some(Reading::Real) => self.dtype.real(),
            Some(_) => self.dtype,
            None => self.result_type,
        }
    }

    /// Keeps the result in the type of the sums, which for 16-bit inputs is `f32`.
    #[must_use]
    pub fn with_wide_result(mut self) -> Self {
        self.result_type = self.dtype.accumulator();
        self
    }

    /// Makes `beta` multiply one more input, which is laid out as the output is.
    #[must_use]
    pub fn with_addend(mut self) -> Self {
        self.has_addend = true;
        self
    }

    /// Allows what `leeway` says.
    #[must_use]
    pub fn with_leeway(mut self, leeway: Leeway) -> Self {
        self.leeway = leeway;
        self
    }

    /// Names the inputs, then the addend if there is one, then the output.
    #[must_use]
    pub fn with_names(mut self, names: Vec<String>) -> Self {
        self.names = names;
        self
    }

    /// The type of the inputs' elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The type of the output's elements.
    pub fn result_type(&self) -> DType {
        self.result_type
    }

    /// What is allowed beyond the usual.
    pub fn leeway(&self) -> Leeway {
        self.leeway
    }

    /// Whether a right result depends on what the output held before.
    pub fn reads_output(&self) -> bool {
        self.beta_size() != 0.0 && !self.has_addend
    }

    /// The index of the output among the operands of a rig. Before it comes the addend, if any.
    pub fn output_place(&self) -> usize {
        self.inputs().len() + usize::from(self.has_addend)
    }

    /// What messages call the operand of a rig with this index.
    pub fn name(&self, place: usize) -> String {
        match self.names.get(place) {
            Some(name) => name.clone(),
            None if place == self.output_place() => "the output".into(),
            None => format!("input {place}"),
        }
    }

    /// The operands of a rig for the problem.
    pub(crate) fn places(&self) -> Vec<Place> {
        let (inputs, output) = (self.inputs().len(), self.output_place());
        let place = |place: usize| Place {
            name: self.name(place),
            size: self.type_of(place).size(),
            layout: self.operands[place.min(inputs)].layout.clone(),
            host: self.host_of_output.filter(|_| place == output),
        };
        (0..=output).map(place).collect()
    }

    /// The least that one run moves between memory and processor, in bytes.
    pub fn bytes(&self) -> u64 {
        let bytes = |place: &Place| (place.layout.len() * place.size) as u64;
        let places = self.places();
        let reread = places.last().filter(|_| self.reads_output());
        places.iter().chain(reread).map(bytes).sum()
    }

    /// The factor of the product, or its real part.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    /// The factor of the output's old contents, or its real part.
    pub fn beta(&self) -> f64 {
        self.beta
    }

    /// The inputs.
    pub fn inputs(&self) -> &[Operand] {
        &self.operands[..self.operands.len() - 1]
    }

    /// The output.
    pub fn output(&self) -> &Operand {
        &self.operands[self.operands.len() - 1]
    }

    /// The sizes of the summed axes, which follow those of the output.
    pub fn summed_sizes(&self) -> impl Iterator<Item = usize> {
        let summed = &self.axes[self.output().labels.len()..];
        summed.iter().map(|&(_, size)| size)
    }

    /// The number of terms in each sum.
    pub fn terms(&self) -> f64 {
        self.summed_sizes().map(|size| size as f64).product()
    }

    /// Whether no order of the work has an intermediate: there are at most two inputs, and each
    /// of them moves along every summed axis.
    pub(crate) fn is_one_step(&self) -> bool {
        self.inputs().len() < 2 || (self.inputs().len() == 2 && self.has_distinct_terms())
    }

    /// Whether the terms of a sum share no element, which makes their signs independent.
    pub(crate) fn has_distinct_terms(&self) -> bool {
        self.inputs().iter().all(|input| {
            let strides = self.strides(input);
            let mut summed = self
                .summed_sizes()
                .zip(&strides[self.output().labels.len()..]);
            summed.all(|(size, &stride)| size < 2 || stride != 0)
        })
    }

    /// How far `operand` moves along each axis of the output, then along each summed axis.
    pub fn strides(&self, operand: &Operand) -> Vec<isize> {
        let layout = &operand.layout;
        let stride = |&(label, _): &(Label, usize)| {
            (0..layout.rank())
                .filter(|&axis| operand.labels[axis] == label && layout.shape()[axis] > 1)
                .map(|axis| layout.strides()[axis])
                .sum::<isize>()
        };
        self.axes.iter().map(stride).collect()
    }
}

/// `ab[2, 3]`, with the strides and the offset unless it is dense.
impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &label in &self.labels {
            match label {
                0..26 => write!(f, "{}", char::from(b'a' + label as u8))?,
                _ => write!(f, "({label})")?,
            }
        }
        let layout = &self.layout;
        write!(f, "{:?}", layout.shape())?;
        if !layout.is_contiguous() || layout.offset() != 0 {
            write!(f, " by {:?} from {}", layout.strides(), layout.offset())?;
        }
        Ok(())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = Mode::new(self.dtype, self.precision);
        if let Some(formula) = self.formula {
            let inputs = Vec::from_iter(self.inputs().iter().map(Operand::to_string)).join(", ");
            return write!(f, "{mode} {} = {}({inputs})", self.output(), formula.name());
        }
        let [alpha, beta] = self.factors().map(|it| match it.im {
            0.0 => it.re.to_string(),
            _ => format!("({it})"),
        });
        let spelt = |(operand, reading): (&Operand, &Reading)| match reading {
            Reading::Plain => operand.to_string(),
            Reading::Conjugated => format!("conj {operand}"),
            Reading::Real => format!("real {operand}"),
        };
        let mut all = self.operands.iter().zip(&self.readings).map(spelt);
        write!(
            f,
            "{mode} {} = {alpha}",
            all.next_back().unwrap_or_default()
        )?;
        all.try_for_each(|input| write!(f, " * {input}"))?;
        write!(f, " + {beta} * itself")?;
        match self.host_of_output {
            Some(index) => write!(f, ", in the buffer of input {index}"),
            None => Ok(()),
        }
    }
}

/// An operand that a rig is to hold.
#[derive(Clone, Debug)]
pub struct Place {
    /// What messages call it.
    pub name: String,
    /// Bytes per element.
    pub size: usize,
    /// Where its elements lie, counted from the end of the leading guard zone.
    pub layout: Layout,
    /// An earlier operand in whose buffer it lies. The two share no element.
    pub host: Option<usize>,
}
