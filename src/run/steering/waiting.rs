//! How a steering command asks the store, waits for a room to change, and words what it found.

use crate::core::controls::Controls;
use crate::core::exit::{Exit, Fatal};
use crate::core::failure::{Answer, FailureKind};
use crate::core::lease::Leader;
use crate::core::time::Moment;
use crate::net::within;
use crate::store::Room;
use crate::sys::clock;
use std::cell::{Cell, OnceCell};
use std::fmt::Display;
use std::time::Duration;

/// How long we try a store that does not answer.
pub const TIMEOUT: Duration = Duration::from_secs(5);
const AFTER_FAILURE: Duration = Duration::from_millis(250);

/// What a command found and what is true now, as the end of a sentence about the room.
pub type Summary = Result<String, Fatal>;

pub fn busy(message: impl Display) -> Fatal {
    Fatal::new(Exit::BUSY, message)
}

/// Repeats `request` while it fails in a way that may pass, so it must be safe to repeat.
pub async fn with_retries<T>(request: impl AsyncFn() -> Answer<T>) -> Answer<T> {
    let mut last_failure = None;
    let tries = async {
        loop {
            match request().await {
                Err(failure) if failure.kind == FailureKind::Transient => {
                    last_failure = Some(failure)
                }
                answer => return Ok(answer),
            }
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    };
    // A try that our time limit cuts off tells less than the one before it.
    let answer = within(TIMEOUT, tries).await;
    answer.map_err(|silence| last_failure.unwrap_or(silence))?
}

/// Changes the controls. Gives them as they were at first, and as changed.
///
/// `if_stored` says what may be true if a write has got through without its answer, and what to do.
pub async fn change_controls(
    room: &Room,
    if_stored: &str,
    change: impl Fn(&mut Controls),
) -> Result<(Controls, Controls), Fatal> {
    let first = OnceCell::new();
    let may_be_stored = Cell::new(false);
    let note_and_change = |controls: &mut Controls| {
        let before = controls.clone();
        change(controls);
        may_be_stored.set(may_be_stored.get() || *controls != before);
        first.get_or_init(|| before);
    };
    match with_retries(async || room.change_controls(note_and_change).await).await {
        Ok(changed) => Ok((
            first.into_inner().unwrap_or_else(|| changed.clone()),
            changed,
        )),
        Err(failure) if may_be_stored.get() && failure.kind != FailureKind::Denied => {
            let cause = &failure.message;
            let message = format!("our write was not confirmed, so {if_stored}: {cause}");
            Err(Fatal::new(failure.exit(), message))
        }
        Err(failure) => Err(failure.into()),
    }
}

/// Sleeps until the next look: soon at first, and less often as the wait grows long.
pub async fn sleep_until_next_look(room: &Room, began: Moment, deadline: Option<Moment>) {
    let usual = room.store.capabilities().poll_interval;
    let now = clock::now();
    let pause = ((now - began) / 10).clamp(usual / 5, usual * 8);
    tokio::time::sleep(deadline.map_or(pause, |deadline| pause.min(deadline - now))).await;
}

/// The leader's TTL. If its lease does not state one, we assume that it renews after a third.
pub fn ttl_of(leader: &Leader) -> Duration {
    let guess = leader.remaining.saturating_add(leader.remaining / 2);
    leader.ttl.unwrap_or(guess).max(Duration::from_secs(1))
}

pub fn still_leads(leader: &Leader) -> String {
    match leader.ttl {
        Some(_) => format!("{leader} still leads"),
        None => format!("{leader} still leads, and cannot obey, as it is another program"),
    }
}

/// Whether the room has never been used. That is only a hint, so an unreadable room counts as used.
pub async fn is_unused(room: &Room) -> bool {
    within(TIMEOUT, room.glance())
        .await
        .is_ok_and(|room| room.is_unused())
}

pub const UNUSED: &str = "has never been used, so check its name";
