//! `lead-exec pause`, `resume` and `step-down`.

use super::options::OneRoom;
use super::session::Session;
use super::{print, settings, values};
use crate::core::controls::MOST_SLOTS;
use crate::core::exit::{Exit, Fatal};
use crate::core::text::printable;
use crate::run::steering::{self, PauseRequest, StepDownRequest, Told};
use crate::store::Room;
use crate::sys::input;
use clap::Args;
use std::time::Duration;

#[derive(Args)]
pub struct Pause {
    /// End the pause by itself after this long, by the store's clock
    #[arg(long = "for", value_name = "DURATION", value_parser = values::positive_duration, allow_hyphen_values = true)]
    span: Option<Duration>,
    /// Tell others why
    #[arg(long, value_name = "TEXT", value_parser = values::reason)]
    reason: Option<String>,
    /// Let a running job end by itself
    #[arg(long)]
    drain: bool,
    /// Exit 75 if a job still runs after this long [default: two TTLs; with --drain, no limit]
    #[arg(short, long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    wait: Option<Duration>,
    #[command(flatten)]
    target: OneRoom,
}

#[derive(Args)]
pub struct StepDown {
    /// Hand over to this candidate: an id, or the host in a default id
    #[arg(long, value_name = "ID", value_parser = |text: &str| values::name("--to", text))]
    to: Option<String>,
    /// Which of the room's --slots
    #[arg(long, value_name = "N", default_value = "0", value_parser = values::count::<0, { MOST_SLOTS - 1 }>, allow_negative_numbers = true)]
    slot: u8,
    /// Exit 75 if the leader has not gone after this long [default: two TTLs]
    #[arg(short, long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    wait: Option<Duration>,
    #[command(flatten)]
    target: OneRoom,
}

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
    command: impl AsyncFn(&Room) -> Told,
) -> Result<Exit, Fatal> {
    let session = Session::open_for(name, &target.connection)?;
    let room = session.room(&settings::room(&target.room).map_err(Fatal::usage)?);
    let slot = if slot > 0 {
        format!("slot {slot} of ")
    } else {
        String::new()
    };
    let subject = format!("{slot}room {} on {}", room.name, session.config.label);
    session.run(async {
        match command(&room).await {
            Ok(told) => print(&(printable(&format!("{subject}: {told}")) + "\n"))?,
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

/// `USER@HOST`, with the person behind `sudo`.
fn operator() -> String {
    let behind_sudo = input::variable("SUDO_USER").ok().flatten();
    match behind_sudo.or_else(input::user_name) {
        Some(user) => format!("{user}@{}", input::host_name()),
        None => input::host_name(),
    }
}
