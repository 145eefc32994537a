//! Named pieces of work, defined once for tests and benchmarks.

mod einsum;
mod fused;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crosskern_core::{DType, Error, Executor, Precision, Result, c64};
use crosskern_ops::{Demands, Layout, Notation, Planner, Room, Schedule};

use crate::{Formula, Mode, Problem};
pub use einsum::{Einsum, read_network};

/// Neither 1 nor a power of two, which would hide a factor that is dropped or rounded. Real types get its
/// real part.
const SAXPY_ALPHA: c64 = c64::new(-3.0, 2.0);
const FORMS: &str = "saxpy/TYPE/N, matmul/TYPE/MxNxK, einsum/TYPE/SPEC/SIZES, network/TYPE/FILE, softmax/TYPE/RxC, \
                     layer-norm/TYPE/RxC, gelu/TYPE/N and linear-gelu/TYPE/MxNxK";
/// The longest name that is parsed, in bytes.
const LONGEST_NAME: usize = 4096;
/// With fewer operations than this for each element moved, memory is the limit on most devices.
const BALANCE: f64 = 64.0;

/// An operation with its sizes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// `y = alpha * x + y` on dense vectors.
    Saxpy {
        /// The length of both.
        n: usize,
    },
    /// `c = a * b` on dense row-major matrices.
    Matmul {
        /// The rows of `a` and `c`.
        m: usize,
        /// The columns of `b` and `c`.
        n: usize,
        /// The columns of `a` and the rows of `b`.
        k: usize,
    },
    /// A contraction of any number of dense row-major operands.
    Einsum(Box<Einsum>),
    /// The same from a network file. It may have thousands of operands and an order of its own, and runs in slices where it must.
    Network(Box<Einsum>),
    /// A formula of dense row-major operands, with the sizes in the order of its name.
    Fused(Formula, Box<[usize]>),
}

impl Operation {
    /// The first field of a workload's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Saxpy { .. } => "saxpy",
            Self::Matmul { .. } => "matmul",
            Self::Einsum(_) => "einsum",
            Self::Network(_) => "network",
            Self::Fused(formula, _) => formula.name(),
        }
    }

    fn may_have_product(&self) -> bool {
        matches!(
            self,
            Self::Matmul { .. }
                | Self::Einsum(_)
                | Self::Network(_)
                | Self::Fused(Formula::LinearGelu, _)
        )
    }
}

/// An operation in one [`Mode`], written `saxpy/f32/N`, `matmul/f64/MxNxK`,
/// `einsum/f32/ik,kj->ij/i=2,j=3,k=4`, `network/c32/plan.json`, or with the name of a [`Formula`] as `softmax/f32/RxC`.
///
/// None of its sizes or counts overflows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workload {
    operation: Operation,
    mode: Mode,
}

impl Workload {
    /// `y = alpha * x + y` on `n` elements.
    pub fn saxpy(dtype: DType, n: usize) -> Result<Self> {
        Self::new(dtype.into(), Operation::Saxpy { n })
    }

    /// An `m` by `k` matrix times a `k` by `n` one.
    pub fn matmul(mode: impl Into<Mode>, m: usize, n: usize, k: usize) -> Result<Self> {
        Self::new(mode.into(), Operation::Matmul { m, n, k })
    }

    /// The same operation and sizes in another mode; an error for a precision without a product, and
    /// for a formula in complex numbers.
    pub fn in_mode(&self, mode: Mode) -> Result<Self> {
        Self::new(mode, self.operation.clone())
    }

    fn new(mode: Mode, operation: Operation) -> Result<Self> {
        let is_fused = matches!(operation, Operation::Fused(..));
        let (is_complex, is_full) = (
            mode.dtype().is_complex(),
            mode.precision() == Precision::Full,
        );
        if (!operation.may_have_product() && !is_full) || (is_fused && is_complex) {
            let uses = match (is_complex, is_full) {
                (true, true) => "saxpy, matmul and einsum",
                (true, false) => "matmul and einsum",
                (false, _) => "matmul, einsum and linear-gelu",
            };
            let cure = if is_fused && is_complex {
                "a real type"
            } else {
                mode.dtype().name()
            };
            return Err(Error::Invalid {
                operation: "workload",
                problem: format!("{mode} is for {uses}; give {} {cure}", operation.name()),
            });
        }
        if matches!(&operation, Operation::Fused(Formula::Softmax, sizes) if sizes[1] == 0) {
            return Err(Error::Shape {
                operation: "workload",
                problem: "an empty row has no softmax; give it at least one column".into(),
            });
        }
        let workload = Self { operation, mode };
        let mut sizes = workload.sizes().into_iter().filter(|&size| size != 0);
        let terms = match &workload.operation {
            Operation::Einsum(einsum) | Operation::Network(einsum) => einsum.flops.try_into().ok(),
            _ => sizes.try_fold(1_usize, usize::checked_mul),
        };
        let shapes = workload.shapes();
        if terms.is_some() && shapes.iter().all(|shape| Layout::contiguous(shape).is_ok()) {
            return Ok(workload);
        }
        Err(Error::Shape {
            operation: "workload",
            problem: format!("the size of `{workload}` overflows; use smaller sizes"),
        })
    }

    /// The operation and its sizes.
    pub fn operation(&self) -> &Operation {
        &self.operation
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.mode.dtype()
    }

    /// The element type with the precision of the products.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Floating-point operations in one run; for an einsum, in the cheapest order found. A complex
    /// multiplication counts as 6, and an addition as 2.
    pub fn flops(&self) -> f64 {
        let volume = || self.sizes().iter().map(|&n| n as f64).product::<f64>();
        let [per_product, per_sum] = match self.dtype().is_complex() {
            true => [6.0, 2.0],
            false => [1.0, 1.0],
        };
        match &self.operation {
            Operation::Einsum(einsum) | Operation::Network(einsum) => {
                per_product * einsum.products as f64
                    + per_sum * (einsum.flops - einsum.products) as f64
            }
            Operation::Fused(formula, _) => formula.flops() * volume(),
            Operation::Saxpy { .. } | Operation::Matmul { .. } => {
                (per_product + per_sum) * volume()
            }
        }
    }

    /// Whether its speed is judged by the bytes that it moves, and not by its operations.
    pub fn is_memory_bound(&self) -> bool {
        match self.operation {
            Operation::Saxpy { .. } => true,
            Operation::Matmul { .. } => false,
            Operation::Fused(formula, _) => formula != Formula::LinearGelu,
            Operation::Einsum(_) | Operation::Network(_) => {
                self.flops() < BALANCE * self.bytes() as f64 / self.dtype().real().size() as f64
            }
        }
    }

    /// The least that one run moves between memory and processor, in bytes.
    pub fn bytes(&self) -> u64 {
        match self.operation {
            Operation::Saxpy { n } => 3 * (n * self.dtype().size()) as u64,
            _ => self.memory_bytes(),
        }
    }

    /// The device memory that the operands take.
    pub fn memory_bytes(&self) -> u64 {
        let bytes = |shape: &Vec<usize>| shape.iter().product::<usize>() * self.dtype().size();
        self.shapes()
            .iter()
            .map(bytes)
            .fold(0, usize::saturating_add) as u64
    }

    /// What is verified. Its `beta` is 0 or 1, so repeated runs grow the output at most
    /// linearly, and it stays finite however many samples are taken. In `f16` it stops growing at
    /// 8192, where each step of saxpy is rounded away.
    pub fn problem(&self) -> Result<Problem> {
        let dense = |inputs, output| Problem::dense(self.mode, &self.sizes(), inputs, output);
        match self.operation {
            Operation::Saxpy { .. } => Ok(dense(&[&[0]], &[0])?.scaled(SAXPY_ALPHA, 1.0)),
            Operation::Matmul { .. } => dense(&[&[0, 2], &[2, 1]], &[0, 1]),
            Operation::Einsum(ref einsum) | Operation::Network(ref einsum) => {
                einsum.problem(self.mode)
            }
            Operation::Fused(formula, ref sizes) => formula.problem(self.mode, sizes),
        }
    }

    /// For a network, the steps and slices in which `planner` runs it on `device`.
    pub fn schedule(
        &self,
        device: &dyn Executor,
        planner: &Planner,
    ) -> Result<Option<Arc<Schedule>>> {
        let Operation::Network(einsum) = &self.operation else {
            return Ok(None);
        };
        let Einsum { network, path, .. } = &**einsum;
        let shapes = Vec::from_iter((0..network.operand_count()).map(|at| network.shape(at)));
        let room = Room::of(device.info(), device.memory().budget);
        let demands = Demands {
            room,
            path: path.as_ref(),
            ..Demands::default()
        };
        planner
            .schedule(&Notation::Network(network), self.dtype(), &shapes, &demands)
            .map(Some)
    }

    /// The same operation with its largest size halved.
    pub(crate) fn halved(&self) -> Self {
        let mut sizes = self.sizes();
        if let Some(largest) = sizes.iter_mut().max() {
            *largest = largest.div_ceil(2);
        }
        let operation = match &self.operation {
            Operation::Saxpy { .. } => Operation::Saxpy { n: sizes[0] },
            Operation::Matmul { .. } => Operation::Matmul {
                m: sizes[0],
                n: sizes[1],
                k: sizes[2],
            },
            Operation::Einsum(einsum) => Operation::Einsum(einsum.resized(&sizes).into()),
            Operation::Network(_) => unreachable!("a network's time comes from its plan"),
            Operation::Fused(formula, _) => Operation::Fused(*formula, sizes.into()),
        };
        Self { operation, ..*self }
    }

    /// The sizes, in the order of the name.
    fn sizes(&self) -> Vec<usize> {
        match self.operation {
            Operation::Saxpy { n } => vec![n],
            Operation::Matmul { m, n, k } => vec![m, n, k],
            Operation::Einsum(ref einsum) | Operation::Network(ref einsum) => einsum.sizes(),
            Operation::Fused(_, ref sizes) => sizes.to_vec(),
        }
    }

    /// The shapes of the inputs and the output.
    fn shapes(&self) -> Vec<Vec<usize>> {
        match self.operation {
            Operation::Saxpy { n } => vec![vec![n]; 2],
            Operation::Matmul { m, n, k } => vec![vec![m, k], vec![k, n], vec![m, n]],
            Operation::Einsum(ref einsum) | Operation::Network(ref einsum) => einsum.shapes(),
            Operation::Fused(formula, ref sizes) => formula.shapes(sizes),
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = match &self.operation {
            Operation::Einsum(einsum) | Operation::Network(einsum) => einsum.text.clone(),
            _ => Vec::from_iter(self.sizes().iter().map(usize::to_string)).join("x"),
        };
        f.pad(&format!("{}/{}/{rest}", self.operation.name(), self.mode))
    }
}

impl FromStr for Workload {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if name.len() > LONGEST_NAME {
            let bytes = name.len();
            return Err(Error::Invalid {
                operation: "workload",
                problem: format!("a name has {bytes} bytes, over the limit of {LONGEST_NAME}"),
            });
        }
        let refused = |why: String| Error::Invalid {
            operation: "workload",
            problem: format!(
                "`{name}` {why}; the valid forms are {FORMS}, where TYPE is {}",
                Mode::names()
            ),
        };
        // The path of a network's file may have slashes.
        let fields: Vec<_> = name
            .splitn(
                if name.starts_with("network/") {
                    3
                } else {
                    usize::MAX
                },
                '/',
            )
            .collect();
        let formula = Formula::ALL.into_iter().find(|it| it.name() == fields[0]);
        let count = match (fields[0], formula) {
            (_, Some(formula)) => formula.rank(),
            ("saxpy", _) => 1,
            ("matmul", _) => 3,
            ("einsum" | "network", _) => 0,
            (other, _) => return Err(refused(format!("names the unknown operation `{other}`"))),
        };
        let (dtype, spec, sizes) = match fields[..] {
            ["einsum", dtype, spec, sizes] => (dtype, Some(spec), sizes),
            ["einsum", ..] => return Err(refused("does not have four fields".into())),
            [_, dtype, sizes] => (dtype, None, sizes),
            _ => return Err(refused("does not have three fields".into())),
        };
        let unknown = |_| refused(format!("names the unknown type `{dtype}`"));
        let mode: Mode = dtype.parse().map_err(unknown)?;
        let invalid = |problem: String| Error::Invalid {
            operation: "workload",
            problem,
        };
        if fields[0] == "network" {
            return Self::new(
                mode,
                Operation::Network(Einsum::of_file(sizes).map_err(invalid)?.into()),
            );
        }
        if let Some(spec) = spec {
            let einsum = Einsum::new(spec, sizes).map_err(|error| invalid(error.to_string()))?;
            return Self::new(mode, Operation::Einsum(einsum.into()));
        }
        let size = |text: &str| {
            if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(refused(format!("has `{text}` in place of a size")));
            }
            text.parse::<usize>().map_err(|_| Error::Shape {
                operation: "workload",
                problem: format!("the size {text} in `{name}` overflows; use smaller sizes"),
            })
        };
        let sizes = sizes.split('x').map(size).collect::<Result<Vec<_>>>()?;
        if let Some(formula) = formula.filter(|_| sizes.len() == count) {
            return Self::new(mode, Operation::Fused(formula, sizes.into()));
        }
        match (count, &sizes[..]) {
            (1, &[n]) => Self::new(mode, Operation::Saxpy { n }),
            (3, &[m, n, k]) => Self::matmul(mode, m, n, k),
            (_, [_]) => Err(refused(format!("has one size in place of {count}"))),
            _ => Err(refused(format!(
                "has {} sizes in place of {count}",
                sizes.len()
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(name: &str) -> String {
        name.parse::<Workload>().unwrap_err().to_string()
    }

    #[test]
    fn names_round_trip_and_count_their_work() {
        let saxpy: Workload = "saxpy/f32/1000".parse().unwrap();
        assert_eq!(saxpy.to_string(), "saxpy/f32/1000");
        let counts = |w: &Workload| (w.flops(), w.bytes(), w.memory_bytes());
        assert_eq!(counts(&saxpy), (2000.0, 12_000, 8000));
        let matmul: Workload = "matmul/f64/2x3x5".parse().unwrap();
        assert_eq!(matmul.to_string(), "matmul/f64/2x3x5");
        assert_eq!(counts(&matmul), (60.0, 248, 248));
        for mode in Mode::ALL {
            let name = matmul.in_mode(mode).unwrap().to_string();
            assert_eq!(name.parse::<Workload>().unwrap().mode(), mode);
        }
        let complex = |name: &str| counts(&name.parse().unwrap());
        assert_eq!(complex("matmul/complex64/2x3x5"), (240.0, 248, 248));
        assert_eq!(complex("einsum/c64/i,j/i=2,j=3"), (36.0, 176, 176));
        assert!(refusal("gelu/c32/9").contains("give gelu a real type"));
        assert!(refusal("saxpy/c32-split/9").contains("is for matmul and einsum; give saxpy c32"));
        assert!(refusal("saxpy/tf32/9").contains("tf32 is for matmul, einsum and linear-gelu"));
    }

    #[test]
    fn a_formula_counts_each_operand_once() {
        for (name, flops, bytes, is_memory_bound) in [
            ("softmax/f32/10x30", 1500.0, 2400, true),
            ("layer-norm/bf16/10x30", 2100.0, 1320, true),
            ("gelu/f64/100", 900.0, 1600, true),
            ("linear-gelu/tf32/2x3x5", 60.0, 136, false),
        ] {
            let it: Workload = name.parse().unwrap();
            let found = (it.to_string(), it.flops(), it.bytes(), it.is_memory_bound());
            assert_eq!(found, (name.into(), flops, bytes, is_memory_bound));
            assert!(it.halved().bytes() < bytes);
        }
        assert!(refusal("gelu/f32-split/9").contains("give gelu f32"));
        assert!(refusal("softmax/f32/9x0").contains("at least one column"));
    }

    #[test]
    fn an_einsum_keeps_its_text_and_counts_the_work_of_its_order() {
        for (text, flops, bytes, is_memory_bound) in [
            ("ik, kj/k=300,j=300,i=300", 54e6, 1_080_000, false),
            ("ab,bc,c->a/a=10,b=20,c=30", 1600.0, 3360, true),
            ("ij->ji/i=2,j=3", 0.0, 48, true),
            ("ij->/i=2,j=3", 6.0, 28, true),
            ("i,j/i=2,j=3", 6.0, 44, true),
        ] {
            let name = format!("einsum/f32/{text}");
            let it: Workload = name.parse().unwrap();
            let found = (it.to_string(), it.flops(), it.bytes(), it.is_memory_bound());
            assert_eq!(found, (name, flops, bytes, is_memory_bound));
            assert!(it.halved().bytes() < bytes);
        }
    }

    #[test]
    fn a_name_is_printed_without_tabs_and_line_breaks() {
        let it: Workload = "einsum/f32/ij/i=\t2,\r\nj=\u{a0}3".parse().unwrap();
        assert_eq!(it.to_string(), "einsum/f32/ij/i= 2,  j= 3");
    }

    #[test]
    fn a_refusal_names_the_cause_and_the_valid_forms() {
        for (name, cause) in [
            ("", "unknown operation"),
            ("gemv/f32/3", "`gemv`"),
            ("saxpy/f32", "three fields"),
            ("einsum/f32/ij", "four fields"),
            ("saxpy/i8/3", "`i8`"),
            ("saxpy/f32/-3", "`-3`"),
            ("saxpy/f32/3x3x3", "3 sizes"),
            ("matmul/f32/3x3", "2 sizes"),
            ("softmax/f32/3", "one size in place of 2"),
            ("gelu/f32/3x3x3", "3 sizes in place of 1"),
        ] {
            let message = refusal(name);
            for part in [
                cause,
                FORMS,
                "f32, f64, f16, bf16, tf32, f32-split, c32, c64, c32-split, f64-split or c64-split",
            ] {
                assert!(message.contains(part), "{message}");
            }
        }
    }

    #[test]
    fn a_name_has_up_to_4096_bytes() {
        let name = |bytes: usize| format!("{:bytes$}", "einsum/f32/i/i=7");
        assert_eq!(name(4096).parse::<Workload>().unwrap().bytes(), 56);
        assert_eq!(
            refusal(&name(4097)),
            "workload: a name has 4097 bytes, over the limit of 4096"
        );
    }

    #[test]
    fn overflow_is_an_error() {
        for name in [
            "saxpy/f32/99999999999999999999999",
            "saxpy/f64/18446744073709551615",
            "einsum/f32/i,j/i=4294967296,j=4294967296",
            "matmul/f32/4294967296x4294967296x0",
            "layer-norm/f32/4294967296x4294967296",
            "matmul/f32/100000000x100000000x100000000",
        ] {
            assert!(refusal(name).contains("overflows"), "{name}");
        }
    }
}
