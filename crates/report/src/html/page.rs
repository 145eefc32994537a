//! What the templates show. Every string here is plain text, which the templates escape.

use askama::Template;

use super::plot::Plot;
use super::strip::Strip;

#[derive(Template)]
#[template(path = "page.html")]
pub struct Page {
    pub subtitle: String,
    /// What lessens the worth of the figures.
    pub caveats: Vec<String>,
    pub tiles: Vec<Tile>,
    pub sections: Vec<Section>,
}

/// A headline figure, which leads to its section.
pub struct Tile {
    pub section: &'static str,
    pub class: &'static str,
    pub figure: String,
    pub label: String,
}

impl Tile {
    pub fn new(
        section: &'static str,
        class: &'static str,
        figure: impl ToString,
        label: &str,
    ) -> Self {
        Self {
            section,
            class,
            figure: figure.to_string(),
            label: label.into(),
        }
    }
}

pub struct Section {
    pub id: &'static str,
    /// Its name in the bar of links.
    pub link: &'static str,
    pub title: &'static str,
    pub intro: String,
    pub panels: Vec<Panel>,
}

#[derive(Default)]
pub struct Panel {
    /// A panel with a title can be folded.
    pub title: String,
    pub folded: bool,
    pub notes: Vec<String>,
    /// The colours of the table's bars.
    pub legend: Vec<(usize, &'static str)>,
    /// The marks of its strips: a colour and a shape, whether it is hollow, and its meaning.
    pub marks: Vec<((usize, usize), bool, String)>,
    pub plots: Vec<Plot>,
    pub head: Vec<Cell>,
    pub lines: Vec<Vec<Cell>>,
}

impl Panel {
    pub fn table(head: &[&str], lines: Vec<Vec<Cell>>) -> Self {
        Self {
            head: head.iter().copied().map(Cell::new).collect(),
            lines,
            ..Self::default()
        }
    }

    pub fn plots(plots: Vec<Plot>) -> Self {
        Self {
            plots,
            ..Self::default()
        }
    }

    pub fn titled(mut self, title: impl Into<String>, folded: bool) -> Self {
        (self.title, self.folded) = (title.into(), folded);
        self
    }

    /// Whether the table may have to scroll sideways even on a large screen.
    pub fn is_wide(&self) -> bool {
        self.head.len() > 5
    }

    pub fn is_empty(&self) -> bool {
        self.notes.is_empty() && self.plots.is_empty() && self.lines.is_empty()
    }
}

#[derive(Default)]
pub struct Cell {
    pub text: String,
    /// The rest of the text, before which a line may break.
    pub tail: String,
    pub class: &'static str,
    pub tip: String,
    /// Smaller lines under the text, each with its class.
    pub notes: Vec<(&'static str, String)>,
    /// Horizontal bars, each of one part or several.
    pub bars: Vec<Vec<Bar>>,
    pub sketch: Option<Sketch>,
    pub strip: Option<Strip>,
    /// In a heading, the labels of the strips' axis with their places.
    pub ticks: Vec<(f64, String)>,
}

impl Cell {
    pub fn new(text: impl Into<String>) -> Self {
        Self::styled("", text)
    }

    pub fn styled(class: &'static str, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            class,
            ..Self::default()
        }
    }

    /// The short name if there is one, over the full one.
    pub fn workload(id: Option<&str>, workload: &str) -> Self {
        if let Some(id) = id {
            return Self::styled("name", id).note("", workload);
        }
        let (kind, sizes) = workload.split_at(workload.rfind('/').map_or(0, |at| at + 1));
        Self {
            tail: sizes.into(),
            ..Self::styled("name", kind)
        }
    }

    /// A figure that stays on one line, or a dash.
    pub fn figure(text: impl Into<Option<String>>) -> Self {
        Self::styled("n", text.into().unwrap_or_else(|| "–".into()))
    }

    pub fn note(mut self, class: &'static str, text: impl Into<String>) -> Self {
        let text = text.into();
        if !text.is_empty() {
            self.notes.push((class, text));
        }
        self
    }
}

/// A part of a horizontal bar, in percent of the cell.
pub struct Bar {
    pub colour: usize,
    pub start: f64,
    pub width: f64,
    pub tip: String,
}

/// A drawing in a cell, 100 units wide, with the ends of its axis written below.
pub struct Sketch {
    pub height: usize,
    pub path: String,
    pub median: Option<f64>,
    pub ends: [String; 2],
}

/// A count with its noun.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
