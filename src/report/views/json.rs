//! Rooms and runs as JSON. The fields are a public contract.

use crate::core::lease::Leader;
use crate::core::ledger::Run;
use crate::core::overview::{Incident, Overview};
use crate::core::receipts::Receipt;
use crate::core::time::{WallTime, millis};
use serde_json::{Value, json};
use std::time::Duration;

const SCHEMA_VERSION: u32 = 1;

fn time(time: Option<WallTime>) -> Option<String> {
    time.map(|time| time.to_string())
}

pub fn room(room: &Overview) -> Value {
    let contents = &room.contents;
    let slots = contents.leaders.iter().enumerate().map(|(slot, leader)| {
        let mut object = lease(leader.as_ref(), contents.at);
        object["slot"] = json!(slot);
        object
    });
    let paused = room.pause().map(|pause| {
        json!({
            "by": pause.by,
            "reason": pause.reason,
            "since": pause.since.to_string(),
            "until": time(pause.until),
        })
    });
    let watched = contents.ledger.schedule.as_ref();
    let stored_schedule = watched.map(|schedule| &schedule.stored.first);
    let schedules: Vec<_> = watched
        .iter()
        .flat_map(|schedule| schedule.stored.expressions())
        .collect();
    let mut object = lease(room.leader(), contents.at);
    let fields = [
        ("schema_version", json!(SCHEMA_VERSION)),
        ("time", json!(contents.at.to_string())),
        ("room", json!(room.name())),
        (
            "retry_after_ms",
            json!(room.leader().map_or(0, |leader| millis(leader.retry_after))),
        ),
        ("keeps_runs", json!(contents.keeps_runs)),
        ("last_run", json!(room.last_receipt().map(receipt))),
        (
            "last_success",
            json!(room.last_successful_receipt().map(receipt)),
        ),
        ("state", json!(room.state().name())),
        ("paused", json!(paused)),
        ("slots", slots.collect()),
        ("newest_run", json!(room.last_run().map(run))),
        (
            "schedule",
            json!(stored_schedule.map(|schedule| &schedule.expression)),
        ),
        (
            "zone",
            json!(stored_schedule.map(|schedule| &schedule.zone)),
        ),
        ("schedules", json!(schedules)),
        (
            "late_ms",
            json!(watched.and_then(|schedule| schedule.late_ms)),
        ),
        ("next_firing", json!(time(room.next_firing()))),
        ("missed_firing", json!(time(room.missed))),
        ("needs_attention", json!(room.needs_attention())),
        ("failure", json!(room.failure().map(run))),
        (
            "crontab",
            json!(room.declaration().map(|declared| &declared.crontab)),
        ),
        ("retired", json!(time(room.retired()))),
        ("complaints", json!(room.complaints())),
        ("damage", json!(contents.damage)),
    ];
    for (name, value) in fields {
        object[name] = value;
    }
    object
}

/// The field that `list --check --since` adds to a room.
pub fn incidents(room: &Overview, span: Duration) -> Value {
    let describe = |incident: Incident| {
        let (kind, failed) = match incident {
            Incident::Failed(failed) => ("failed", Some(run(failed))),
            Incident::Missed(_) => ("missed", None),
        };
        json!({"kind": kind, "time": incident.time().to_string(), "run": failed})
    };
    room.incidents(span).into_iter().map(describe).collect()
}

fn lease(leader: Option<&Leader>, now: WallTime) -> Value {
    json!({
        "leader": leader.map(|leader| &leader.id),
        "term": leader.and_then(|leader| leader.term),
        "since": time(leader.and_then(|leader| leader.since)),
        "expires_at": time(leader.map(|leader| now + leader.remaining)),
    })
}

fn receipt(receipt: &Receipt) -> Value {
    json!({
        "candidate": receipt.candidate,
        "term": receipt.term,
        "tick": receipt.tick.to_string(),
        "started_at": receipt.started.to_string(),
        "duration_ms": receipt.duration_ms,
        "status": receipt.status,
    })
}

pub fn run(run: &Run) -> Value {
    json!({
        "candidate": run.candidate,
        "term": run.term,
        "tick": time(run.tick),
        "started_at": run.started.to_string(),
        "duration_ms": run.duration_ms,
        "status": run.status,
        "forced": run.forced,
        "outcome": run.outcome,
        "cause": run.cause,
        "slot": run.slot,
        "killed": run.killed,
        "leftovers_killed": run.leftovers_killed,
    })
}
