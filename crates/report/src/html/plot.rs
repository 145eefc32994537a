//! Points and lines on two axes.
//!
//! Places are percentages, so a plot takes the width that it gets while its text keeps its size.
//! Colours are classes, which the style sheet fills for light and dark.

use std::collections::HashSet;

use super::axis::{Axis, is_drawable};

/// As many as the style sheet has, and the page has marks. They share no factor, so that 35 series
/// look different.
const COLOURS: usize = 7;
const SHAPES: usize = 5;

/// The colour and the shape of the `nth` series.
pub fn style(nth: usize) -> (usize, usize) {
    (nth % COLOURS, nth % SHAPES)
}

pub struct Plot {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
}

pub struct Series {
    pub name: String,
    pub colour: usize,
    pub shape: usize,
    /// Peers have hollow marks and dashed lines.
    pub peer: bool,
    pub path: String,
    pub marks: Vec<Point>,
}

pub struct Point {
    pub x: f64,
    pub y: f64,
    pub tip: String,
}

impl Plot {
    /// The style of lines that belong to no series of marks.
    pub const GREY: usize = COLOURS - 1;

    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self {
            title: title.into(),
            x,
            y,
            series: Vec::new(),
        }
    }

    /// Adds marks and a line, which breaks at a vertex that cannot be drawn. Series of one number
    /// share colour and shape. Of marks that would cover each other the first is kept.
    pub fn add(
        &mut self,
        name: String,
        (nth, peer): (usize, bool),
        marks: Vec<Point>,
        line: &[(f64, f64)],
    ) {
        let place = |x, y| {
            (is_drawable(x) && is_drawable(y)).then(|| (self.x.place(x), 100.0 - self.y.place(y)))
        };
        let mut taken = HashSet::new();
        let placed = marks.into_iter().filter_map(|Point { x, y, tip }| {
            let (x, y) = place(x, y)?;
            (taken.insert((x as i32, y as i32))).then_some(Point { x, y, tip })
        });
        let (colour, shape) = style(nth);
        let series = Series {
            name,
            colour,
            shape,
            peer,
            marks: placed.collect(),
            path: path(line.iter().map(|&(x, y)| place(x, y))),
        };
        self.series.push(series);
    }
}

/// An SVG path through the vertices, with a gap for each that is absent.
pub fn path(vertices: impl Iterator<Item = Option<(f64, f64)>>) -> String {
    let (mut path, mut joined) = (String::new(), false);
    for vertex in vertices {
        match vertex {
            Some((x, y)) if joined => path += &format!("L{x:.1} {y:.1}"),
            Some((x, y)) => path += &format!("M{x:.1} {y:.1}h0"),
            None => {}
        }
        joined = vertex.is_some();
    }
    path
}
