//! `lead-exec pause`, `resume` and `step-down`.

use super::options::{OneRoom, Pause, StepDown};
use super::output::print;
use super::settings;
use super::store_client::StoreClient;
use crate::core::exit::{Exit, Fatal};
use crate::core::text::printable;
use crate::run::steering::{self, PauseRequest, StepDownRequest, Summary};
use crate::store::Room;
use crate::sys::input;

pub fn pause(options: Pause) -> Result<Exit, Fatal> {
    let request = PauseRequest {
        by: operator(),
        reason: options.reason,
        span: options.span,
        drain: options.drain,
        wait: options.wait,
    };
    steer("pause", &options.target, 0, async |room| {
        steering::pause(room, &request).await
    })
}

pub fn resume(target: &OneRoom) -> Result<Exit, Fatal> {
    steer("resume", target, 0, steering::resume)
}

pub fn step_down(options: StepDown) -> Result<Exit, Fatal> {
    let request = StepDownRequest {
        by: operator(),
        slot: options.slot,
        to: options.to,
        wait: options.wait,
    };
    steer("step-down", &options.target, options.slot, async |room| {
        steering::step_down(room, &request).await
    })
}

fn steer(
    name: &str,
    target: &OneRoom,
    slot: u8,
    command: impl AsyncFn(&Room) -> Summary,
) -> Result<Exit, Fatal> {
    let client = StoreClient::open_for(name, &target.connection)?;
    let room = client.room(&settings::room(&target.room).map_err(Fatal::usage)?);
    let slot = if slot > 0 {
        format!("slot {slot} of ")
    } else {
        String::new()
    };
    let subject = format!("{slot}room {} on {}", room.name, client.config.label);
    client.run(async {
        match command(&room).await {
            Ok(summary) => print(&(printable(&format!("{subject}: {summary}")) + "\n"))?,
            Err(fatal) => {
                return Err(Fatal::new(
                    fatal.exit,
                    format!("{subject}: {}", fatal.message),
                ));
            }
        }
        Ok(Exit::SUCCESS)
    })
}

/// Who gives the command, as `USER@HOST`. Under `sudo` that is the person who called it.
fn operator() -> String {
    let behind_sudo = input::variable("SUDO_USER").ok().flatten();
    match behind_sudo.or_else(input::user_name) {
        Some(user) => format!("{user}@{}", input::host_name()),
        None => input::host_name(),
    }
}
