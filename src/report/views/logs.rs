//! A job's kept output as text, which can neither move a terminal's cursor nor break a mail.

use super::words::to_the_second;
use crate::core::kept_output::RunOutput;
use crate::core::text::{excerpt, printable, printable_with_tabs};

/// How many lines of a failure `list --check` shows.
const LAST_LINES: usize = 5;

pub fn as_text(output: &RunOutput) -> String {
    lines(output).into_iter().map(|line| line + "\n").collect()
}

pub fn last_lines(room: &str, output: &RunOutput) -> String {
    let mut lines = lines(output);
    lines.retain(|line| !line.trim().is_empty());
    if lines.is_empty() {
        return String::new();
    }
    let last = &lines[lines.len().saturating_sub(LAST_LINES)..];
    let indented: String = last
        .iter()
        .map(|line| format!("    {}\n", excerpt(line)))
        .collect();
    let (room, started) = (printable(room), to_the_second(output.run.started));
    format!("\nThe last lines of {room}, from its run at {started}:\n{indented}")
}

fn lines(output: &RunOutput) -> Vec<String> {
    String::from_utf8_lossy(&output.bytes())
        .lines()
        .map(printable_with_tabs)
        .collect()
}
