//! Rooms and their runs, as `status`, `list` and `history` print them.

pub mod history;
pub mod json;
pub mod list;
pub mod prometheus;
pub mod status;
mod table;

pub use table::Style;

use crate::core::ledger::{Outcome, Run};
use crate::core::time::WallTime;
use std::time::Duration;

/// In its two largest units, such as `3h 20m`.
fn roughly(span: Duration) -> String {
    let seconds = span.as_secs();
    let (large, small) = match seconds {
        ..60 => return format!("{seconds}s"),
        60..3600 => ((60, 'm'), (1, 's')),
        3600..86_400 => ((3600, 'h'), (60, 'm')),
        _ => ((86_400, 'd'), (3600, 'h')),
    };
    let whole = format!("{}{}", seconds / large.0, large.1);
    match seconds % large.0 / small.0 {
        0 => whole,
        rest => format!("{whole} {rest}{}", small.1),
    }
}

fn ago(time: WallTime, now: WallTime) -> String {
    format!("{} ago", roughly(now.since(time)))
}

/// Such as `timed out`.
fn outcome_words(run: &Run) -> String {
    run.outcome.name().replace('_', " ")
}

/// What else there is to say of a run.
fn remarks(run: &Run) -> Vec<&str> {
    let vanished = "its host died or was cut off, and never reported an end";
    let remarks = [
        run.cause.as_deref(),
        (run.outcome == Outcome::Vanished).then_some(vanished),
        run.forced.then_some("forced"),
        run.leftovers_killed
            .then_some("what it left behind was killed"),
    ];
    remarks.into_iter().flatten().collect()
}
