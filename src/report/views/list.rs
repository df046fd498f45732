//! The table of `list`.

use super::table::{Style, Table, Tone};
use super::words::{ago, notes, roughly, to_the_second, what_failed};
use crate::core::lease::Leader;
use crate::core::ledger::{Outcome, Run};
use crate::core::overview::{Incident, Overview, RoomState};
use crate::core::time::WallTime;
use std::time::Duration;

const RECENT_RUNS: usize = 10;
const LEGEND: &str = "\nRecent, oldest first:  . succeeded  F failed  T timed out  N not started\n\
                      \x20                      > running    S stopped  L lost      V vanished\n";

pub fn table(rooms: &[Overview], style: Style) -> String {
    let mut table = Table::new(&[
        "ROOM",
        "STATE",
        "LEADER",
        "LAST RUN",
        "LAST SUCCESS",
        "NEXT",
        "RECENT",
        "NOTE",
    ]);
    for room in rooms {
        add_room(&mut table, room);
    }
    let has_runs = rooms.iter().any(|room| !room.runs.is_empty());
    table.render(style)
        + if style.is_terminal && has_runs {
            LEGEND
        } else {
            ""
        }
}

/// What `--since` adds below the table: a line for each round that went wrong.
pub fn incidents(rooms: &[Overview], span: Duration, style: Style) -> String {
    let mut table = Table::new(&["ROOM", "TIME", "AGE", "WHAT WENT WRONG"]);
    let mut is_empty = true;
    for room in rooms {
        for incident in room.incidents(span) {
            let what = match incident {
                Incident::Failed(run) => what_failed(run),
                Incident::Missed(_) => "the firing had no run".to_owned(),
            };
            let time = incident.time();
            let age = ago(time, room.contents.at);
            table.add(
                Tone::Bad,
                &[room.name().to_owned(), to_the_second(time), age, what],
            );
            is_empty = false;
        }
    }
    if is_empty {
        return String::new();
    }
    format!("\nIn the last {}:\n{}", roughly(span), table.render(style))
}

fn add_room(table: &mut Table, room: &Overview) {
    let now = room.contents.at;
    let leaders = &room.contents.leaders;
    let leader = match leaders.len() {
        1 => leader_cell(room.leader()),
        slots => format!("{} of {slots} slots", leaders.iter().flatten().count()),
    };
    let next = room
        .next_firing()
        .map(|next| format!("in {}", roughly(next.since(now))));
    let tone = match room.state() {
        _ if room.needs_attention() => Tone::Bad,
        RoomState::Paused => Tone::Notable,
        _ => Tone::Plain,
    };
    table.add(
        tone,
        &[
            room.name().to_owned(),
            room.state().name().to_owned(),
            leader,
            run_cell(room.last_run(), now),
            run_cell(room.last_success().as_ref(), now),
            next.unwrap_or("-".to_owned()),
            strip(room.runs.iter()),
            notes(room).join("; "),
        ],
    );
    for (slot, leader) in leaders.iter().enumerate().filter(|_| leaders.len() > 1) {
        let runs = room.runs.iter().filter(|run| usize::from(run.slot) == slot);
        let state = if leader.is_some() {
            "running"
        } else {
            "vacant"
        };
        table.add(
            Tone::Plain,
            &[
                format!("  slot {slot}"),
                state.to_owned(),
                leader_cell(leader.as_ref()),
                run_cell(runs.clone().next_back(), now),
                String::new(),
                String::new(),
                strip(runs),
            ],
        );
    }
}

fn leader_cell(leader: Option<&Leader>) -> String {
    leader.map_or("-", |leader| &leader.id).to_owned()
}

fn run_cell(run: Option<&Run>, now: WallTime) -> String {
    run.map_or("-".to_owned(), |run| ago(run.started, now))
}

fn strip<'a>(runs: impl Iterator<Item = &'a Run>) -> String {
    let mark = |run: &Run| match run.outcome {
        Outcome::Running => '>',
        Outcome::Succeeded => '.',
        Outcome::Failed => 'F',
        Outcome::TimedOut => 'T',
        Outcome::Stopped => 'S',
        Outcome::Lost => 'L',
        Outcome::Vanished => 'V',
        Outcome::NotStarted => 'N',
    };
    let marks: String = runs.map(mark).collect();
    marks[marks.len().saturating_sub(RECENT_RUNS)..].to_owned()
}
