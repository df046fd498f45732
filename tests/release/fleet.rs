//! A room that both binaries use.

use super::{build, rights};
use crate::support::harness::*;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Released,
    Today,
}

pub use Version::{Released, Today};

/// Each in the first role, and the other in the second.
pub const PAIRS: [(Version, Version); 2] = [(Released, Today), (Today, Released)];

/// Its commands have only the rights that the release documents.
pub fn room(kind: Kind) -> Room {
    // Before any server starts, as the first build takes minutes.
    build::binary();
    let mut room = match kind {
        // At the default cost, logins time out on a busy machine.
        Kind::Etcd => Room::on(Server::start_with(kind, &["--bcrypt-cost=4"])),
        _ => Room::new(kind),
    };
    room.settings = rights::as_released(&room);
    room
}

impl Version {
    pub fn binary(self) -> &'static Path {
        match self {
            Released => build::binary(),
            Today => Path::new(BINARY),
        }
    }

    pub fn job(self, room: &Room, id: &str, options: &str, script: &str) -> Command {
        let mut command = self.command(room, &format!("--id {id} {options} -- bash -c"));
        command.arg(format!("{JOB_FUNCTIONS}{script}"));
        command
    }

    pub fn run(self, room: &Room, options: &str) -> Ended {
        self.command(room, options).run()
    }

    pub fn status(self, room: &Room) -> Value {
        let ended = self.run(room, "status --json").silently();
        serde_json::from_str(&ended.stdout).unwrap()
    }

    pub fn command(self, room: &Room, options: &str) -> Command {
        let mut command = room.program(self.binary().to_str().unwrap());
        command.args(options.split_whitespace());
        command
    }
}

/// Today's `status` has each field of the release's, with the same value. Gives the release's.
#[track_caller]
pub fn agreed_status(room: &Room) -> Value {
    let released = Released.status(room);
    let today = Today.status(room);
    assert_covers(&today, &released);
    released
}

#[track_caller]
pub fn assert_covers(today: &Value, released: &Value) {
    for (name, value) in released.as_object().unwrap() {
        let ours = today.get(name);
        let ours = ours.unwrap_or_else(|| panic!("no {name} in {today}"));
        match name.as_str() {
            // These move with the clock.
            "time" | "expires_at" | "retry_after_ms" => {
                assert_eq!(ours.is_string(), value.is_string(), "{name}")
            }
            _ if value.is_object() => assert_covers(ours, value),
            _ if let Some(items) = value.as_array() => {
                let ours = ours.as_array().unwrap();
                assert_eq!(ours.len(), items.len(), "{name}");
                for (ours, item) in ours.iter().zip(items) {
                    assert_covers(ours, item);
                }
            }
            _ => assert_eq!(ours, value, "{name}"),
        }
    }
}
