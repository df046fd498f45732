//! Rooms in Prometheus' text format. The names are a public contract.

use crate::core::ledger::{Outcome, Run};
use crate::core::overview::{Overview, RoomState};
use crate::core::text::printable;
use crate::core::time::WallTime;

struct Gauge {
    name: &'static str,
    help: &'static str,
    value: fn(&Overview) -> Option<f64>,
}

const GAUGES: [Gauge; 11] = [
    Gauge {
        name: "needs_attention",
        help: "1 if list --check would report the room.",
        value: |room| flag(room.needs_attention()),
    },
    Gauge {
        name: "failing",
        help: "1 from a failure until a later run has made up for it.",
        value: |room| flag(room.failure().is_some()),
    },
    Gauge {
        name: "damaged",
        help: "1 if a record of the room cannot be read.",
        value: |room| flag(!room.contents.damage.is_empty()),
    },
    Gauge {
        name: "leaders",
        help: "How many of the room's slots are held.",
        value: |room| Some(room.contents.leaders.iter().flatten().count() as f64),
    },
    Gauge {
        name: "slots",
        help: "How many slots the room has.",
        value: |room| Some(room.contents.leaders.len() as f64),
    },
    Gauge {
        name: "last_start_timestamp_seconds",
        help: "When the newest run began.",
        value: |room| Some(seconds(room.last_run()?.started)),
    },
    Gauge {
        name: "last_run_duration_seconds",
        help: "How long the newest run that has ended took.",
        value: |room| Some(last_ended(room)?.duration()?.as_secs_f64()),
    },
    Gauge {
        name: "last_run_exit_status",
        help: "The exit status of the newest run that has ended.",
        value: |room| last_ended(room)?.status.map(f64::from),
    },
    Gauge {
        name: "last_success_timestamp_seconds",
        help: "When the newest successful run ended.",
        value: |room| {
            let run = room.last_success()?;
            Some(seconds(run.started + run.duration()?))
        },
    },
    Gauge {
        name: "next_firing_timestamp_seconds",
        help: "When the room's schedule fires next.",
        value: |room| room.next_firing().map(seconds),
    },
    Gauge {
        name: "paused_since_timestamp_seconds",
        help: "When the room was paused, while it is.",
        value: |room| Some(seconds(room.pause()?.since)),
    },
];

fn flag(is_set: bool) -> Option<f64> {
    Some(f64::from(u8::from(is_set)))
}

fn seconds(time: WallTime) -> f64 {
    time.0 as f64 / 1000.0
}

fn last_ended(room: &Overview) -> Option<&Run> {
    room.runs
        .iter()
        .rfind(|run| run.outcome != Outcome::Running)
}

pub fn metrics(rooms: &[Overview]) -> String {
    let labels: Vec<_> = rooms.iter().map(|room| label(room.name())).collect();
    let mut text = heading("state", "gauge", "1 for the state that the room is in.");
    for (room, label) in rooms.iter().zip(&labels) {
        for state in RoomState::ALL {
            let value = u8::from(state == room.state());
            text += &format!(
                "lead_exec_state{{{label},state=\"{}\"}} {value}\n",
                state.name()
            );
        }
    }
    for Gauge { name, help, value } in GAUGES {
        text += &heading(name, "gauge", help);
        for (room, label) in rooms.iter().zip(&labels) {
            if let Some(value) = value(room) {
                text += &format!("lead_exec_{name}{{{label}}} {value}\n");
            }
        }
    }
    text += &heading(
        "runs_total",
        "counter",
        "How many runs have ended, by outcome.",
    );
    for (room, label) in rooms.iter().zip(&labels) {
        // A series that began only with its first run would hide that run from `increase()`.
        for outcome in Outcome::ENDS {
            let (name, total) = (outcome.name(), room.total(outcome));
            text += &format!("lead_exec_runs_total{{{label},outcome=\"{name}\"}} {total}\n");
        }
    }
    text
}

fn heading(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP lead_exec_{name} {help}\n# TYPE lead_exec_{name} {kind}\n")
}

fn label(room: &str) -> String {
    let escaped = printable(room).replace('\\', "\\\\").replace('"', "\\\"");
    format!("room=\"{escaped}\"")
}
