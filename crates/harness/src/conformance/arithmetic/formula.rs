//! An expression together with its values, which the host computes node by node.

use std::rc::Rc;

use crosskern_core::{DType, Language, Number, Precision, Result};
use crosskern_ops::{Expression, Function, Notation, Reduction};

use super::sums::{Factor, offsets, sums_of_products};
use super::value::Value::{self, Undecided, Whole};
use super::value::position_of_extreme;
use crate::conformance::session::Session;
use crate::rig::precision;

/// Its methods are those of [`Expression`].
#[derive(Clone)]
pub(super) struct Formula {
    pub expression: Expression,
    /// In row-major order.
    values: Rc<[Value]>,
    language: Language,
}

fn axes(rank: usize) -> Vec<usize> {
    (0..rank).collect()
}

impl Formula {
    pub fn given(
        s: &Session<'_>,
        expression: Expression,
        values: impl IntoIterator<Item = Value>,
    ) -> Self {
        Self::new(s.info().language, expression, values)
    }

    fn new(
        language: Language,
        expression: Expression,
        values: impl IntoIterator<Item = Value>,
    ) -> Self {
        let (values, shape) = (Rc::from_iter(values), expression.shape());
        assert_eq!(
            values.len(),
            shape.iter().product::<usize>(),
            "the size of {expression}"
        );
        Self {
            expression,
            values,
            language,
        }
    }

    fn then(&self, expression: Expression, values: impl IntoIterator<Item = Value>) -> Self {
        Self::new(self.language, expression, values)
    }

    /// A number beside 16-bit values stays in `f32`.
    pub fn scalar(s: &Session<'_>, dtype: DType, number: impl Into<Number>) -> Result<Self> {
        let number = number.into();
        let value = Value::from(number).cast(dtype.unrounded());
        Ok(Self::given(s, Expression::scalar(dtype, number)?, [value]))
    }

    pub fn index(s: &Session<'_>, dtype: DType, shape: &[usize], axis: usize) -> Result<Self> {
        let indices = offsets(&[shape[axis]], &[axis], &axes(shape.len()), shape);
        let values = indices
            .into_iter()
            .map(|it| Whole(it as i64).cast(dtype.unrounded()));
        Ok(Self::given(
            s,
            Expression::index(dtype, shape, axis)?,
            values,
        ))
    }

    pub fn dtype(&self) -> DType {
        self.expression.dtype()
    }

    pub fn shape(&self) -> &[usize] {
        self.expression.shape()
    }

    pub fn is_moderate(&self) -> bool {
        self.values.iter().all(|value| value.is_moderate())
    }

    /// Whether it has several values, and all are the same.
    pub fn is_constant(&self) -> bool {
        self.values.len() > 2 && self.values.iter().all(|it| *it == self.values[0])
    }

    /// The values in `shape`, with the axes along those that `targets` name.
    fn along(&self, targets: &[usize], shape: &[usize]) -> impl Iterator<Item = Value> + use<'_> {
        let offsets = offsets(self.shape(), targets, &axes(shape.len()), shape);
        offsets.into_iter().map(|at| self.values[at])
    }

    /// The values, broadcast to `shape`.
    pub fn spread(&self, shape: &[usize]) -> impl Iterator<Item = Value> + use<'_> {
        self.along(
            &axes(shape.len())[shape.len() - self.shape().len()..],
            shape,
        )
    }

    fn own(&self) -> Expression {
        self.expression.clone()
    }

    pub fn unary(&self, function: Function) -> Result<Self> {
        let apply = |&x: &Value| x.apply(self.language, function, self.dtype(), x);
        let expression = Expression::apply(function, [self.own()])?;
        Ok(self.then(expression, self.values.iter().map(apply)))
    }

    pub fn binary(&self, function: Function, other: &Self) -> Result<Self> {
        let expression = Expression::apply(function, [self.own(), other.own()])?;
        let pairs = (self.spread(expression.shape())).zip(other.spread(expression.shape()));
        let values = pairs.map(|(x, y)| x.apply(self.language, function, self.dtype(), y));
        Ok(self.then(expression, values))
    }

    pub fn inverted(&self) -> Result<Self> {
        let invert = |value: &Value| match *value {
            Whole(whole) if self.dtype() == DType::Bool => Whole(1 - whole),
            Whole(whole) => Whole(!whole).cast(self.dtype()),
            _ => Undecided,
        };
        Ok(self.then(self.own().inverted()?, self.values.iter().map(invert)))
    }

    pub fn select(&self, then: &Self, otherwise: &Self) -> Result<Self> {
        let expression = Expression::select(self.own(), then.own(), otherwise.own())?;
        let [conditions, then, otherwise] =
            [self, then, otherwise].map(|it| it.spread(expression.shape()));
        let values = conditions.zip(then.zip(otherwise)).map(|all| match all {
            (Whole(0), (_, value)) | (Whole(_), (value, _)) => value,
            _ => Undecided,
        });
        Ok(self.then(expression, values))
    }

    pub fn cast(&self, dtype: DType) -> Result<Self> {
        let values = self.values.iter().map(|value| value.cast(dtype));
        Ok(self.then(self.own().cast(dtype)?, values))
    }

    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let shape = Vec::from_iter(order.iter().map(|&axis| self.shape()[axis]));
        let offsets = offsets(self.shape(), &axes(order.len()), order, &shape);
        let values = offsets.into_iter().map(|at| self.values[at]);
        Ok(self.then(self.own().permute(order)?, values))
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.then(self.own().broadcast_to(shape)?, self.spread(shape)))
    }

    pub fn squeeze(&self, axis: usize) -> Result<Self> {
        Ok(self.then(self.own().squeeze(axis)?, self.values.to_vec()))
    }

    pub fn unsqueeze(&self, axis: usize) -> Result<Self> {
        Ok(self.then(self.own().unsqueeze(axis)?, self.values.to_vec()))
    }

    /// Indices out of range are clamped.
    pub fn take(&self, axis: usize, indices: &Self) -> Result<Self> {
        let expression = self.own().take(axis, indices.own())?;
        let (size, shape) = (self.shape()[axis], self.shape());
        let [outer, inner] = [&shape[..axis], &shape[axis + 1..]].map(|it| it.iter().product());
        let mut values = Vec::new();
        for row in 0..outer {
            for index in &*indices.values {
                values.extend((0..inner).map(|column| match *index {
                    Whole(index) => {
                        let index = index.clamp(0, size as i64 - 1) as usize;
                        self.values[(row * size + index) * inner + column]
                    }
                    _ => Undecided,
                }));
            }
        }
        Ok(self.then(expression, values))
    }

    pub fn reduce(&self, reduction: Reduction, over: &[usize]) -> Result<Self> {
        let expression = self.own().reduce(reduction, over.iter().copied())?;
        let (shape, all) = (self.shape(), axes(self.shape().len()));
        let (reduced, kept): (Vec<_>, _) = all.iter().partition(|axis| over.contains(axis));
        let [outputs, terms] = [kept, reduced].map(|labels| {
            let sizes = Vec::from_iter(labels.iter().map(|&axis: &usize| shape[axis]));
            offsets(shape, &all, &labels, &sizes)
        });
        let apply = |function, x: Value, y| x.apply(self.language, function, self.dtype(), y);
        let line = |first: usize| terms.iter().map(move |term| self.values[first + term]);
        let values: Vec<_> = match reduction {
            Reduction::Sum | Reduction::Mean => {
                let count = Whole(terms.len() as i64).cast(self.dtype().accumulator());
                let factor = Factor {
                    values: self.values.to_vec(),
                    outputs,
                    terms,
                };
                let sums = sums_of_products(self.dtype(), &[factor]).into_iter();
                match reduction {
                    Reduction::Sum => sums.collect(),
                    _ => sums.map(|sum| apply(Function::Div, sum, count)).collect(),
                }
            }
            Reduction::Max | Reduction::Min => {
                let function = match reduction {
                    Reduction::Max => Function::Maximum,
                    _ => Function::Minimum,
                };
                let extreme = |first| line(first).reduce(|x, y| apply(function, x, y));
                outputs.into_iter().filter_map(extreme).collect()
            }
            Reduction::ArgMax | Reduction::ArgMin => {
                let is_largest = reduction == Reduction::ArgMax;
                let position =
                    |first| position_of_extreme(&Vec::from_iter(line(first)), is_largest);
                outputs.into_iter().map(position).collect()
            }
        };
        Ok(self.then(expression, values))
    }

    /// In a precision below the full one, the values must be exact in that.
    pub fn matmul(&self, other: &Self, precision: Precision) -> Result<Self> {
        const ROW: usize = 0;
        const COLUMN: usize = 1;
        const TERM: usize = 2;
        // Batch axes are numbered from the last.
        let batch = |rank: usize| (TERM + 1..=rank).rev();
        let labels = |rank: usize, last: [usize; 2]| match rank {
            1 => vec![TERM],
            _ => batch(rank).chain(last).collect(),
        };
        let (a, b) = (self.shape().len(), other.shape().len());
        let sides = [(a > 1).then_some(ROW), (b > 1).then_some(COLUMN)];
        let result = Vec::from_iter(batch(a.max(b)).chain(sides.into_iter().flatten()));
        let inputs = [
            (self, labels(a, [ROW, TERM])),
            (other, labels(b, [TERM, COLUMN])),
        ];
        let expression = Expression::matmul(self.own(), other.own(), precision)?;
        Ok(Self::contracted(expression, &inputs, &result))
    }

    /// For a `spec` with an arrow and no ellipsis. Of a 16-bit type it must take one step.
    pub fn einsum(s: &Session<'_>, spec: &str, operands: &[Self]) -> Result<Self> {
        let shapes = Vec::from_iter(operands.iter().map(Self::shape));
        let schedule = (s.planner).schedule(
            &Notation::Text(spec),
            operands[0].dtype(),
            &shapes,
            &Default::default(),
        )?;
        let expressions = operands.iter().map(Self::own).collect();
        let expression = Expression::einsum(&schedule, expressions, Precision::Full)?;
        let labels = |letters: &str| Vec::from_iter(letters.bytes().map(usize::from));
        let (inputs, result) = spec.split_once("->").expect("a spec has an arrow");
        let inputs = Vec::from_iter(operands.iter().zip(inputs.split(',').map(labels)));
        Ok(Self::contracted(expression, &inputs, &labels(result)))
    }

    fn contracted(
        expression: Expression,
        inputs: &[(&Self, Vec<usize>)],
        result: &[usize],
    ) -> Self {
        let (mut summed, mut sizes) = (Vec::new(), Vec::new());
        for (&label, &size) in inputs
            .iter()
            .flat_map(|(it, own)| own.iter().zip(it.shape()))
        {
            if size != 1 && !result.contains(&label) && !summed.contains(&label) {
                summed.push(label);
                sizes.push(size);
            }
        }
        // An operand of a product may be stored with no more digits than its type has.
        let dtype = expression.dtype();
        let digits = (dtype != dtype.unrounded() && inputs.len() > 1).then(|| precision(dtype));
        let stored = |&value: &Value| digits.map_or(value, |digits| value.coarse(digits as i32));
        let factors = inputs.iter().map(|(input, own)| Factor {
            values: input.values.iter().map(stored).collect(),
            outputs: offsets(input.shape(), own, result, expression.shape()),
            terms: offsets(input.shape(), own, &summed, &sizes),
        });
        let values = sums_of_products(dtype, &Vec::from_iter(factors));
        inputs[0].0.then(expression, values)
    }
}
