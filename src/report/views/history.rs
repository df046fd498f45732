//! The table of `history`.

use super::table::{Style, Table, Tone};
use super::words::{ago, outcome_words, remarks, to_the_second};
use crate::core::ledger::{Outcome, Run};
use crate::core::overview::Overview;
use crate::core::time::brief;

pub fn table(room: &Overview, style: Style) -> String {
    let now = room.contents.at;
    let mut table = Table::new(&[
        "STARTED",
        "AGE",
        "OUTCOME",
        "EXIT",
        "TOOK",
        "SLOT",
        "CANDIDATE",
        "TERM",
        "NOTE",
    ]);
    if let Some(firing) = room.missed {
        table.add(
            Tone::Bad,
            &[to_the_second(firing), ago(firing, now), "missed".to_owned()],
        );
    }
    let has_slots = room.contents.leaders.len() > 1;
    for run in room.runs.iter().rev() {
        table.add(
            tone(run),
            &[
                to_the_second(run.started),
                ago(run.started, now),
                outcome_words(run),
                run.status
                    .map_or("-".to_owned(), |status| status.to_string()),
                run.duration().map_or("-".to_owned(), brief),
                if has_slots {
                    run.slot.to_string()
                } else {
                    String::new()
                },
                run.candidate.clone(),
                run.term.to_string(),
                remarks(run).join("; "),
            ],
        );
    }
    table.render(style)
}

fn tone(run: &Run) -> Tone {
    match run.outcome {
        _ if run.is_failure() => Tone::Bad,
        Outcome::Stopped => Tone::Notable,
        _ => Tone::Plain,
    }
}
