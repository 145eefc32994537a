//! A formula as a workload: its operands, and the work that it counts.

use crosskern_core::Result;
use crosskern_ops::Label;

use crate::{Formula, Mode, Problem};

impl Formula {
    /// How many sizes a workload's name gives.
    pub(super) fn rank(self) -> usize {
        match self {
            Self::Gelu => 1,
            Self::Softmax | Self::LayerNorm => 2,
            Self::LinearGelu => 3,
        }
    }

    /// The inputs and the output, each with its name and with its axes as indices into the sizes.
    fn operands(self) -> &'static [(&'static str, &'static [Label])] {
        const OUTPUT: &str = "the output";
        match self {
            Self::Softmax => &[("x", &[0, 1]), (OUTPUT, &[0, 1])],
            Self::LayerNorm => &[
                ("x", &[0, 1]),
                ("the gain", &[1]),
                ("the bias", &[1]),
                (OUTPUT, &[0, 1]),
            ],
            Self::Gelu => &[("x", &[0]), (OUTPUT, &[0])],
            Self::LinearGelu => &[
                ("a", &[0, 2]),
                ("b", &[2, 1]),
                ("the bias", &[1]),
                (OUTPUT, &[0, 1]),
            ],
        }
    }

    /// The operations for each unit of the product of the sizes. A function counts as one, and the
    /// epilogue of a product as none, so that its rate can be held against a matmul's.
    pub(super) fn flops(self) -> f64 {
        match self {
            Self::Softmax => 5.0,
            Self::LayerNorm => 7.0,
            Self::Gelu => 9.0,
            Self::LinearGelu => 2.0,
        }
    }

    /// The shapes of the inputs and the output.
    pub(super) fn shapes(self, sizes: &[usize]) -> Vec<Vec<usize>> {
        let shape = |labels: &[Label]| labels.iter().map(|&it| sizes[it as usize]).collect();
        self.operands().iter().map(|it| shape(it.1)).collect()
    }

    pub(super) fn problem(self, mode: Mode, sizes: &[usize]) -> Result<Problem> {
        let operands = self.operands().iter();
        let (names, labels): (_, Vec<_>) = operands.map(|it| (it.0.to_owned(), it.1)).unzip();
        let (inputs, output) = labels.split_at(labels.len() - 1);
        let mut problem = Problem::dense(mode, sizes, inputs, output[0])?.with_names(names);
        problem.formula = Some(self);
        Ok(problem)
    }
}
