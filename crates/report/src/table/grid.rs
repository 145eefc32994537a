//! Aligning text: a column of labels, then for each device a column of one or more figures.

use std::fmt;

const DEVICE_GAP: &str = " | ";
const RULE_GAP: &str = "-+-";
const FIGURE_GAP: &str = " ";

enum Line {
    /// Text that takes no part in the alignment.
    Heading(String),
    /// A label, and one text across each device's column.
    Spanning(String, Vec<String>),
    /// A label, and each device's figures.
    Figures(String, Vec<Vec<String>>),
    Rule,
}

#[derive(Default)]
pub struct Grid {
    lines: Vec<Line>,
    label_width: usize,
    columns: Vec<Column>,
}

#[derive(Clone, Default)]
struct Column {
    spanning_width: usize,
    figure_widths: Vec<usize>,
}

impl Column {
    fn join(&self, figures: &[String]) -> String {
        let used = self.figure_widths.iter().enumerate();
        let padded = used.filter(|(_, width)| **width > 0).map(|(index, width)| {
            format!("{:>width$}", figures.get(index).map_or("", String::as_str))
        });
        padded.collect::<Vec<_>>().join(FIGURE_GAP)
    }

    fn width(&self) -> usize {
        self.spanning_width.max(width(&self.join(&[])))
    }
}

fn width(text: &str) -> usize {
    text.chars().count()
}

impl Grid {
    pub fn heading(&mut self, text: &str) {
        self.lines.push(Line::Heading(text.to_owned()));
    }

    pub fn rule(&mut self) {
        self.lines.push(Line::Rule);
    }

    pub fn spanning(&mut self, label: &str, texts: Vec<String>) {
        self.make_room(label, texts.len());
        for (column, text) in self.columns.iter_mut().zip(&texts) {
            column.spanning_width = column.spanning_width.max(width(text));
        }
        self.lines.push(Line::Spanning(label.to_owned(), texts));
    }

    /// Adds a line, unless all of its figures are empty.
    pub fn figures(&mut self, label: &str, devices: Vec<Vec<String>>) {
        if devices.iter().flatten().all(String::is_empty) {
            return;
        }
        self.make_room(label, devices.len());
        for (column, figures) in self.columns.iter_mut().zip(&devices) {
            let widths = &mut column.figure_widths;
            widths.resize(widths.len().max(figures.len()), 0);
            for (most, figure) in widths.iter_mut().zip(figures) {
                *most = width(figure).max(*most);
            }
        }
        self.lines.push(Line::Figures(label.to_owned(), devices));
    }

    fn make_room(&mut self, label: &str, devices: usize) {
        self.label_width = self.label_width.max(width(label));
        let count = self.columns.len().max(devices);
        self.columns.resize(count, Column::default());
    }

    pub fn width(&self) -> usize {
        let columns = self.columns.iter().map(|c| DEVICE_GAP.len() + c.width());
        self.label_width + columns.sum::<usize>()
    }

    fn line(&self, label: &str, gap: &str, texts: impl Iterator<Item = String>) -> String {
        let mut line = format!("{label:<0$}", self.label_width);
        for (column, text) in self.columns.iter().zip(texts) {
            line += &format!("{gap}{text:>0$}", column.width());
        }
        line
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in &self.lines {
            let text = match line {
                Line::Heading(text) => text.clone(),
                Line::Spanning(label, texts) => self.line(label, DEVICE_GAP, texts.iter().cloned()),
                Line::Figures(label, devices) => {
                    let joined = self.columns.iter().zip(devices).map(|(c, d)| c.join(d));
                    self.line(label, DEVICE_GAP, joined)
                }
                Line::Rule => {
                    let dashes = self.columns.iter().map(|c| "-".repeat(c.width()));
                    self.line(&"-".repeat(self.label_width), RULE_GAP, dashes)
                }
            };
            // Names come from files and drivers, and must not steer the terminal.
            writeln!(f, "{}", text.replace(char::is_control, " ").trim_end())?;
        }
        Ok(())
    }
}
