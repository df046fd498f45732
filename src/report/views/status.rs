//! The text of `status`.

use super::words::{self, ago, outcome_words, remarks, roughly};
use crate::core::lease::Leader;
use crate::core::ledger::{Outcome, Run};
use crate::core::overview::Overview;
use crate::core::text::printable;
use crate::core::time::{WallTime, brief};

type Row = (String, String);

fn row(label: &str, value: impl ToString) -> Row {
    (label.to_owned(), value.to_string())
}

pub fn table(room: &Overview) -> String {
    let contents = &room.contents;
    let now = contents.at;
    let mut rows = vec![row("room", room.name()), row("state", room.state().name())];
    if let Some(pause) = room.pause() {
        let drain = if pause.drain {
            ", letting a running job end"
        } else {
            ""
        };
        rows.push(row(
            "pause",
            format!("{pause}, since {}{drain}", pause.since),
        ));
    }
    match &contents.leaders[..] {
        [None] => rows.push(row("leader", "none")),
        [Some(leader)] => rows.extend(lease_rows(leader, now)),
        slots => {
            for (slot, leader) in slots.iter().enumerate() {
                let leader = leader
                    .as_ref()
                    .map_or("vacant".to_owned(), Leader::to_string);
                rows.push(row(&format!("slot {slot}"), leader));
            }
        }
    }
    for request in contents.controls.step_downs() {
        let to = request
            .to
            .as_ref()
            .map(|to| format!("; all but {to} hold back"));
        rows.push(row(
            "step-down",
            format!(
                "term {} was asked by {}{}",
                request.term,
                request.by,
                to.unwrap_or_default()
            ),
        ));
    }
    if let (Some(schedule), Some(next)) = (&contents.ledger.schedule, room.next_firing()) {
        rows.push(row(
            "schedule",
            format!("{}; next in {}", schedule.stored, roughly(next.since(now))),
        ));
    }
    if let Some(firing) = room.missed {
        rows.push(row(
            "missed",
            format!("the firing of {firing} ({})", ago(firing, now)),
        ));
    }
    let troubles = [
        words::advice_on_lateness(room),
        words::vacancy(room),
        words::failure(room),
    ];
    rows.extend(
        troubles
            .into_iter()
            .flatten()
            .map(|trouble| row("attention", trouble)),
    );
    rows.extend(
        words::of_crontab(room)
            .iter()
            .map(|note| row("crontab", note)),
    );
    rows.extend(run_rows(room));
    rows.extend(contents.damage.iter().map(|damage| row("damaged", damage)));
    let line = |(label, value): &Row| format!("{label:<13}{}\n", printable(value));
    rows.iter().map(line).collect()
}

fn lease_rows(leader: &Leader, now: WallTime) -> Vec<Row> {
    let mut rows = vec![row("leader", &leader.id)];
    rows.extend(leader.term.map(|term| row("term", term)));
    rows.extend(
        leader
            .since
            .map(|since| row("since", format!("{since} ({})", ago(since, now)))),
    );
    let expiry = now + leader.remaining;
    rows.push(row(
        "expires",
        format!("{expiry} (in {}, unless renewed)", brief(leader.remaining)),
    ));
    rows.push(row("retry after", brief(leader.retry_after)));
    rows
}

fn run_rows(room: &Overview) -> Vec<Row> {
    let last = room
        .runs
        .iter()
        .rfind(|run| run.outcome != Outcome::Running);
    let told = match last {
        Some(run) => sentence(run),
        None if !room.contents.keeps_runs => "not kept by this store".to_owned(),
        None if room.is_unused() => {
            "none: this room has never been used; check its name and the endpoint".to_owned()
        }
        None => "none has ended yet".to_owned(),
    };
    let mut rows = vec![row("last run", told)];
    let success = room.last_success().filter(|success| Some(success) != last);
    rows.extend(success.map(|run| row("last success", sentence(&run))));
    rows
}

/// How a run ended, where, and when.
pub fn sentence(run: &Run) -> String {
    let mut text = format!(
        "{}: {} (term {}) at {}",
        outcome_words(run),
        run.candidate,
        run.term,
        run.started
    );
    if let (Some(took), Some(status)) = (run.duration(), run.status) {
        text += &format!(", for {}, with exit status {status}", brief(took));
    }
    [&[text.as_str()], &remarks(run)[..]].concat().join("; ")
}

/// The room in one line for `--watch`, without what each renewal changes.
pub fn summary(room: &Overview) -> String {
    let leaders: Vec<_> = room
        .contents
        .leaders
        .iter()
        .flatten()
        .map(|leader| format!("{leader} leads"))
        .collect();
    let mut parts = if leaders.is_empty() {
        vec!["vacant".to_owned()]
    } else {
        leaders
    };
    parts.extend(room.pause().map(ToString::to_string));
    parts.extend(room.last_receipt().map(|run| format!("last run by {run}")));
    parts.join("; ")
}
