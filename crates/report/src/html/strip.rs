//! Ratios as marks on a line. The lines of a table's column share one logarithmic axis.

use super::axis::{Axis, is_drawable};
use super::page::Cell;
use super::plot::style;

/// The heights of marks that would cover each other, in pixels.
const LANES: [usize; 3] = [13, 6, 20];

/// One ratio.
pub struct Dot {
    pub ratio: f64,
    pub interval: Option<(f64, f64)>,
    /// As a plot's series has it.
    pub style: usize,
    pub is_hollow: bool,
    pub tip: String,
}

/// What a cell draws, with places in percent.
pub struct Strip {
    /// The grid's lines, and whether each is the one at 1.
    pub grid: Vec<(f64, bool)>,
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub x: f64,
    pub y: usize,
    pub span: Option<(f64, f64)>,
    pub colour: usize,
    pub shape: usize,
    pub is_hollow: bool,
    pub tip: String,
}

/// A column of strips.
pub struct Scale(Axis);

impl Scale {
    pub fn new<'a>(dots: impl IntoIterator<Item = &'a Dot>) -> Self {
        Self(Axis::ratios(dots.into_iter().map(|it| it.ratio)))
    }

    /// The column's heading, over the labels of the axis.
    pub fn head(&self, title: &str) -> Cell {
        Cell {
            ticks: self.0.ticks.clone(),
            ..Cell::new(title)
        }
    }

    /// Of more marks in one place than there are lanes, the first are kept.
    pub fn cell(&self, dots: impl IntoIterator<Item = Dot>) -> Cell {
        let place = |ratio: f64| self.0.place(ratio).clamp(0.0, 100.0);
        let mut marks = Vec::<Mark>::new();
        for dot in dots.into_iter().filter(|it| is_drawable(it.ratio)) {
            let x = place(dot.ratio);
            let is_free = |y: &usize| !marks.iter().any(|it| it.y == *y && (it.x - x).abs() < 1.5);
            let Some(y) = LANES.into_iter().find(is_free) else {
                continue;
            };
            let (colour, shape) = style(dot.style);
            let ends = dot.interval.filter(|it| !it.0.is_nan() && !it.1.is_nan());
            marks.push(Mark {
                x,
                y,
                span: ends.map(|(low, high)| (place(low.max(0.0)), place(high.max(0.0)))),
                colour,
                shape,
                is_hollow: dot.is_hollow,
                tip: dot.tip,
            });
        }
        let grid = self
            .0
            .ticks
            .iter()
            .map(|it| (it.0, it.0 == self.0.place(1.0)));
        Cell {
            strip: Some(Strip {
                grid: grid.collect(),
                marks,
            }),
            ..Cell::styled("drawn", "")
        }
    }
}
