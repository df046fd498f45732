//! `pause`, `resume` and `step-down`.
//!
//! Each makes one change to the controls, and then only watches. So it can be interrupted or
//! repeated at any point, and never frees a room itself.

mod pause;
mod step_down;

pub use pause::{PauseRequest, pause, resume};
pub use step_down::{StepDownRequest, step_down};

use crate::core::exit::{Exit, Fatal};
use crate::core::failure::{Answer, FailureKind};
use crate::core::lease::Leader;
use crate::core::time::Moment;
use crate::net::within;
use crate::store::Room;
use crate::sys::clock;
use std::fmt::Display;
use std::time::Duration;

/// How long a store that does not answer is tried.
const TIMEOUT: Duration = Duration::from_secs(5);
const AFTER_FAILURE: Duration = Duration::from_millis(250);

/// What a command found and what is true now, as the end of a sentence about the room.
pub type Told = Result<String, Fatal>;

fn busy(message: impl Display) -> Fatal {
    Fatal::new(Exit::BUSY, message)
}

/// `request` must be safe to repeat.
async fn persist<T>(request: impl AsyncFn() -> Answer<T>) -> Answer<T> {
    let until = clock::now() + TIMEOUT;
    loop {
        match within(until - clock::now(), request()).await {
            Err(failure)
                if failure.kind == FailureKind::Transient
                    && clock::now() + AFTER_FAILURE * 2 < until =>
            {
                tokio::time::sleep(AFTER_FAILURE).await;
            }
            answer => return answer,
        }
    }
}

/// Sleeps until the next look: soon at first, and less often as the wait grows long.
async fn rest(room: &Room, began: Moment, deadline: Option<Moment>) {
    let usual = room.backend.capabilities().poll_interval;
    let now = clock::now();
    let pause = ((now - began) / 10).clamp(usual / 5, usual * 8);
    tokio::time::sleep(deadline.map_or(pause, |deadline| pause.min(deadline - now))).await;
}

/// One that does not state it renews after a third of it.
fn ttl_of(leader: &Leader) -> Duration {
    let guess = leader.remaining.saturating_add(leader.remaining / 2);
    leader.ttl.unwrap_or(guess).max(Duration::from_secs(1))
}

fn still_leads(leader: &Leader) -> String {
    match leader.ttl {
        Some(_) => format!("{leader} still leads"),
        None => format!(
            "{leader} still leads, and cannot obey, as it is an older release or another program"
        ),
    }
}

/// Only a hint, so a room that cannot be read counts as used.
async fn is_unused(room: &Room) -> bool {
    within(TIMEOUT, room.glance())
        .await
        .is_ok_and(|room| room.is_unused())
}

const UNUSED: &str = "has never been used, so check its name";
