//! Builds expressions, by NumPy's rules for shapes. Types are never promoted.

use crosskern_core::{DType, Error, Number, Result};
use crosskern_kernels::program::Function;
use smallvec::smallvec;

use super::node::{Content, Distribution, Expression, Kind, Reduction, Side, Targets};
use crate::layout::{Shape, broadcast_shape, check_shape, shape_error};
use crate::{Array, Layout, complex};

/// The most indices that an `i32` can count.
pub(super) const I32_INDICES: usize = 1 << 31;

fn invalid<T>(operation: &'static str, problem: String) -> Result<T> {
    Err(Error::Invalid { operation, problem })
}

/// The refusal of an operation that has no meaning for `dtype`.
fn undefined<T>(operation: &str, dtype: DType) -> Result<T> {
    let way_out = match dtype.is_complex() {
        true => "`real` or `abs`",
        false => "a cast",
    };
    Err(Error::Unsupported {
        device: "any device".into(),
        what: format!("{operation} of {dtype} without {way_out}"),
    })
}

fn common_shape(operation: &'static str, args: &[Expression]) -> Result<Shape> {
    let mut shape = args[0].0.shape.clone();
    for arg in &args[1..] {
        if !arg.shape().is_empty() && *arg.shape() != *shape {
            shape = broadcast_shape(operation, &shape, arg.shape())?;
        }
    }
    Ok(shape)
}

pub(super) fn common_type(operation: &'static str, args: &[Expression]) -> Result<DType> {
    let dtype = args[0].dtype();
    match args.iter().find(|arg| arg.dtype() != dtype) {
        Some(other) => invalid(
            operation,
            format!("the operands hold {dtype} and {}; cast one", other.dtype()),
        ),
        None => Ok(dtype),
    }
}

fn check_axis(operation: &'static str, shape: &[usize], axis: usize) -> Result<usize> {
    let missing = || shape_error(operation, format!("shape {shape:?} has no axis {axis}"));
    shape.get(axis).copied().ok_or_else(missing)
}

impl Expression {
    /// The elements that `array` holds when the expression is evaluated.
    pub fn input(array: Array) -> Self {
        let (dtype, shape) = (array.dtype(), Shape::from_slice(array.shape()));
        Self::leaf(Kind::Input, Content::Array(array), dtype, shape)
    }

    /// A number with no axis, which an integer type must be able to hold.
    pub fn scalar(dtype: DType, value: Number) -> Result<Self> {
        let real = |value: f64| Self::scalar(dtype.real(), value.into());
        match value {
            _ if !dtype.is_complex() => {}
            Number::Complex(value) => return Self::complex(real(value.re)?, real(value.im)?),
            _ => return real(value.to_f64())?.cast(dtype),
        }
        let value = Content::Number(crate::factors::held("expression", dtype, value)?);
        Ok(Self::leaf(Kind::Scalar, value, dtype, Shape::new()))
    }

    /// The index along `axis` of each element of `shape`, converted to `dtype`.
    pub fn index(dtype: DType, shape: &[usize], axis: usize) -> Result<Self> {
        if dtype.is_complex() {
            return Self::index(dtype.real(), shape, axis)?.cast(dtype);
        }
        check_shape("index", shape)?;
        let size = check_axis("index", shape, axis)?;
        crate::factors::held("index", dtype, (size.saturating_sub(1) as i64).into())?;
        Self::new(Kind::Index, [], dtype, smallvec![size])?.along([axis], shape.into())
    }

    /// `function` of `args`, element by element.
    pub fn apply<const N: usize>(function: Function, args: [Self; N]) -> Result<Self> {
        use Function::{And, Maximum, Minimum, Or, Xor};
        let operation = function.name();
        if N != function.inputs() {
            return invalid(
                operation,
                format!("the number of operands is {N}, not {}", function.inputs()),
            );
        }
        let dtype = common_type(operation, &args)?;
        let is_logical =
            function.is_condition() || matches!(function, And | Or | Xor | Maximum | Minimum);
        let is_defined = match dtype.is_complex() {
            true => complex::takes(function),
            false => function.takes(dtype.compute()) && (dtype != DType::Bool || is_logical),
        };
        if !is_defined {
            return undefined(operation, dtype);
        }
        let shape = common_shape(operation, &args)?;
        let result = match function {
            _ if function.is_condition() => DType::Bool,
            Function::Abs => dtype.real(),
            _ => dtype,
        };
        Self::new(Kind::Apply(function), args, result, shape)
    }

    /// The complex numbers with these parts.
    pub fn complex(re: Self, im: Self) -> Result<Self> {
        let args = [re, im];
        let parts = common_type("complex", &args)?;
        let Some(dtype) = parts.complex() else {
            return undefined("complex", parts);
        };
        let shape = common_shape("complex", &args)?;
        Self::new(Kind::Complex, args, dtype, shape)
    }

    /// That `side` of each complex element. Of an array, it is a view where there is one. Any other
    /// element is its own conjugate.
    pub fn side(self, side: Side) -> Result<Self> {
        let (dtype, shape) = (self.dtype(), self.0.shape.clone());
        match (side, self.0.array()) {
            (Side::Conj, _) if !dtype.is_complex() => Ok(self),
            _ if !dtype.is_complex() => undefined(side.name(), dtype),
            (Side::Conj, Some(array)) => Ok(Self::input(array.conjugated())),
            (Side::Conj, None) => Self::new(Kind::Side(side), [self], dtype, shape),
            (Side::Real, Some(array)) => Ok(Self::input(array.part(0))),
            (Side::Imag, Some(array)) if !array.is_conjugated() => Ok(Self::input(array.part(1))),
            _ => Self::new(Kind::Side(side), [self], dtype.real(), shape),
        }
    }

    /// The opposite of each `bool`, or of each bit of an integer.
    pub fn inverted(self) -> Result<Self> {
        let (dtype, shape) = (self.dtype(), self.0.shape.clone());
        match dtype.real().is_float() {
            true => undefined("not", dtype),
            false => Self::new(Kind::Not, [self], dtype, shape),
        }
    }

    /// `then` where `condition` holds, and else `otherwise`.
    pub fn select(condition: Self, then: Self, otherwise: Self) -> Result<Self> {
        if condition.dtype() != DType::Bool {
            return invalid(
                "where",
                format!("the condition holds {}, not bool", condition.dtype()),
            );
        }
        let args = [condition, then, otherwise];
        let (dtype, shape) = (
            common_type("where", &args[1..])?,
            common_shape("where", &args)?,
        );
        Self::new(Kind::Select, args, dtype, shape)
    }

    /// The elements converted as by Rust's `as`. All but 0 become `true`.
    pub fn cast(self, dtype: DType) -> Result<Self> {
        let (own, shape) = (self.dtype(), self.0.shape.clone());
        if own.is_complex() && !dtype.is_complex() && dtype != DType::Bool {
            let problem = format!(
                "{dtype} would drop the imaginary parts of {own}; take `real` or `abs` first"
            );
            return invalid("cast", problem);
        }
        Self::new(Kind::Cast, [self], dtype, shape)
    }

    /// The `reduction` over `axes`, which stay with size 1.
    pub fn reduce(
        self,
        reduction: Reduction,
        axes: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        let (operation, before) = (reduction.name(), self.shape());
        let (mut shape, mut mask, mut terms) = (self.0.shape.clone(), 0_u64, 1_usize);
        let refused = |problem| Err(shape_error(operation, problem));
        for axis in axes {
            let size = check_axis(operation, before, axis)?;
            if mask >> axis & 1 == 1 {
                return refused(format!("axis {axis} is named twice"));
            }
            if size == 0 && !matches!(reduction, Reduction::Sum | Reduction::Mean) {
                return refused(format!(
                    "axis {axis} of shape {before:?} is empty, so it has no {operation}"
                ));
            }
            (shape[axis], mask, terms) = (1, mask | 1 << axis, terms * size);
        }
        let dtype = match reduction {
            Reduction::Sum | Reduction::Mean if self.dtype().is_complex() => self.dtype(),
            _ if self.dtype().is_complex() => return undefined(operation, self.dtype()),
            Reduction::Mean if !self.dtype().is_float() => {
                return undefined(operation, self.dtype());
            }
            Reduction::ArgMax | Reduction::ArgMin if terms > I32_INDICES => {
                return refused(format!(
                    "an i32 cannot count {terms} elements; reduce fewer axes at once"
                ));
            }
            Reduction::ArgMax | Reduction::ArgMin => DType::I32,
            _ => self.dtype(),
        };
        Self::new(Kind::Reduce(reduction, mask), [self], dtype, shape)
    }

    /// The same values in `shape`, with each axis along the one that `targets` names. Axes that name
    /// one give their diagonal. The target of an axis of size 1 is ignored.
    pub(super) fn along(
        self,
        targets: impl IntoIterator<Item = usize>,
        shape: Shape,
    ) -> Result<Self> {
        let targets = self.targets(targets);
        let Some(array) = self.0.array() else {
            let dtype = self.dtype();
            return Self::new(Kind::Axes(targets), [self], dtype, shape);
        };
        let mut strides = vec![0; shape.len()];
        for (target, stride) in targets.iter().zip(array.layout().strides()) {
            target
                .iter()
                .for_each(|&target| strides[usize::from(target)] += stride);
        }
        Ok(Self::input(array.view(Layout::strided(
            &shape,
            &strides,
            array.layout().offset(),
        )?)?))
    }

    pub(super) fn targets(&self, all: impl IntoIterator<Item = usize>) -> Targets {
        let target = |(&size, target): (&usize, usize)| (size != 1).then_some(target as u8);
        self.shape().iter().zip(all).map(target).collect()
    }

    /// Axis `i` of the result is axis `order[i]`.
    pub fn permute(self, order: &[usize]) -> Result<Self> {
        let shape = Layout::contiguous(self.shape())?
            .permute(order)?
            .shape()
            .into();
        let targets = (0..order.len()).filter_map(|axis| order.iter().position(|&it| it == axis));
        self.along(targets, shape)
    }

    /// Repeats axes of size 1, and adds leading axes, to reach `shape`.
    pub fn broadcast_to(self, shape: &[usize]) -> Result<Self> {
        Layout::contiguous(self.shape())?.broadcast_to(shape)?;
        let added = shape.len() - self.shape().len();
        self.along(added.., shape.into())
    }

    /// Drops `axis`, which has size 1.
    pub fn squeeze(self, axis: usize) -> Result<Self> {
        let mut shape = self.0.shape.clone();
        if check_axis("squeeze", &shape, axis)? != 1 {
            return Err(shape_error(
                "squeeze",
                format!("axis {axis} of shape {shape:?} has not size 1"),
            ));
        }
        shape.remove(axis);
        self.along((0..).map(|it| it - usize::from(it > axis)), shape)
    }

    /// Adds an axis of size 1, which becomes `axis`.
    pub fn unsqueeze(self, axis: usize) -> Result<Self> {
        let mut shape = self.0.shape.clone();
        if axis > shape.len() {
            return Err(shape_error(
                "unsqueeze",
                format!("shape {shape:?} cannot gain an axis {axis}"),
            ));
        }
        shape.insert(axis, 1);
        self.along((0..).map(|it| it + usize::from(it >= axis)), shape)
    }

    /// Itself if it is an array, and else its values written to memory as `storage`.
    pub(super) fn in_memory(self, storage: DType) -> Result<Self> {
        let (dtype, shape) = (self.dtype(), self.0.shape.clone());
        let storage = match self.0.kind {
            Kind::Input => return Ok(self),
            // It has rounded already.
            Kind::Cast => dtype,
            _ => storage,
        };
        Self::new(Kind::Stored(storage), [self], dtype, shape)
    }

    /// The elements at `indices` along `axis`, whose place the axes of `indices` take. Evaluation
    /// clamps them, and the [`index_checks`](Self::index_checks) find those out of range.
    pub fn take(self, axis: usize, indices: Self) -> Result<Self> {
        let (dtype, table) = (self.dtype(), self.shape());
        if indices.dtype().real().is_float() || indices.dtype() == DType::Bool {
            return invalid(
                "take",
                format!("the indices hold {}, not integers", indices.dtype()),
            );
        }
        if check_axis("take", table, axis)? == 0 && !indices.shape().contains(&0) {
            return Err(shape_error(
                "take",
                format!("axis {axis} of shape {table:?} is empty"),
            ));
        }
        let shape = [&table[..axis], indices.shape(), &table[axis + 1..]]
            .into_iter()
            .flatten();
        let shape = shape.copied().collect();
        Self::new(
            Kind::Take(axis),
            [self.in_memory(dtype.unrounded())?, indices],
            dtype,
            shape,
        )
    }

    /// The same for indices of this rank, whose other axes line up with its own.
    pub fn take_along_axis(self, axis: usize, indices: Self) -> Result<Self> {
        const OPERATION: &str = "take_along_axis";
        let (mut others, rank) = (self.0.shape.clone(), self.shape().len());
        check_axis(OPERATION, &others, axis)?;
        if indices.shape().len() != rank {
            let problem = format!(
                "the indices have shape {:?}, and need the {rank} axes of {others:?}",
                indices.shape()
            );
            return Err(shape_error(OPERATION, problem));
        }
        others[axis] = 1;
        let shape = broadcast_shape(OPERATION, &others, indices.shape())?;
        // Only the diagonal of this is ever computed.
        self.take(axis, indices)?
            .along((0..axis).chain(0..rank).chain(axis + 1..rank), shape)
    }

    /// The most numbers in one block of a random sequence.
    pub const RANDOM_BLOCK: usize = I32_INDICES;

    /// The first `len` numbers of block number `block` of the sequence of `seed`.
    pub fn random(
        dtype: DType,
        distribution: Distribution,
        seed: u64,
        block: u32,
        len: usize,
    ) -> Result<Self> {
        if !dtype.is_float() {
            return invalid("random", format!("the numbers are floats, not {dtype}"));
        }
        let word = |bits: u32| Self::scalar(DType::I32, i64::from(bits.cast_signed()).into());
        let args = [
            Self::index(DType::I32, &[len], 0)?,
            word(block)?,
            word(seed as u32)?,
            word((seed >> 32) as u32)?,
        ];
        Self::new(Kind::Random(distribution), args, dtype, smallvec![len])
    }
}
