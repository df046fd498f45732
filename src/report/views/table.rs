//! Aligned columns, in which every cell stays text.

use crate::core::text::printable;
use std::io::IsTerminal;
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy)]
pub struct Style {
    pub is_terminal: bool,
    has_colour: bool,
}

impl Style {
    pub fn of_stdout() -> Self {
        let is_terminal = std::io::stdout().is_terminal();
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            is_terminal,
            has_colour: is_terminal && !is_unwanted && !is_dumb,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Heading,
    Plain,
    Notable,
    Bad,
}

pub struct Table {
    rows: Vec<(Tone, Vec<String>)>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let headings = headings.iter().map(ToString::to_string).collect();
        Self {
            rows: vec![(Tone::Heading, headings)],
        }
    }

    pub fn add(&mut self, tone: Tone, cells: &[String]) {
        self.rows
            .push((tone, cells.iter().map(|cell| printable(cell)).collect()));
    }

    /// A column that is empty in every row is left out.
    pub fn render(&self, style: Style) -> String {
        let width_of = |column: usize| {
            let widths = self
                .rows
                .iter()
                .map(|(_, cells)| cells.get(column).map_or(0, |cell| cell.width()));
            let is_used = widths.clone().skip(1).any(|width| width > 0);
            widths.max().filter(|_| is_used)
        };
        let widths: Vec<_> = (0..self.rows[0].1.len()).map(width_of).collect();
        let mut text = String::new();
        for (tone, cells) in &self.rows {
            let mut line = String::new();
            for (cell, width) in cells.iter().zip(&widths) {
                let Some(width) = width else { continue };
                line.push_str(cell);
                line.push_str(&" ".repeat(width - cell.width() + 2));
            }
            text.push_str(&paint(line.trim_end(), *tone, style));
            text.push('\n');
        }
        text
    }
}

fn paint(line: &str, tone: Tone, style: Style) -> String {
    let code = match tone {
        _ if !style.has_colour => return line.to_owned(),
        Tone::Plain => return line.to_owned(),
        Tone::Heading => 1,
        Tone::Notable => 33,
        Tone::Bad => 31,
    };
    format!("\x1b[{code}m{line}\x1b[0m")
}
