//! Asking a leader to step down, and waiting for its successor.

use super::waiting::{
    Summary, TIMEOUT, UNUSED, busy, is_unused, sleep_until_next_look, still_leads, ttl_of,
    with_retries,
};
use crate::core::controls::{Controls, StepDown, Unknown};
use crate::core::failure::Answer;
use crate::core::lease::{Leader, Term};
use crate::core::ledger::{Ledger, Outcome};
use crate::core::time::{Moment, WallTime, brief};
use crate::net::within;
use crate::store::names::Part;
use crate::store::{Lease, Room};
use crate::sys::clock;
use std::time::Duration;

/// A winner may still give the room back. Where no ledger tells that its job has started, it must
/// have led for this long.
const SETTLED_AFTER: Duration = Duration::from_secs(1);

pub struct StepDownRequest {
    pub by: String,
    pub slot: u8,
    pub to: Option<String>,
    pub wait: Option<Duration>,
}

pub async fn step_down(room: &Room, request: &StepDownRequest) -> Summary {
    let began = clock::now();
    let lease = room.onlooker(request.slot);
    let Some(leader) = with_retries(async || lease.leader().await).await? else {
        let found = if is_unused(room).await {
            UNUSED
        } else {
            "is vacant"
        };
        return Err(busy(format!("{found}; there is no leader to step down")));
    };
    let stored = StepDown {
        slot: request.slot,
        term: leader.term.unwrap_or(Term(0)),
        by: request.by.clone(),
        to: request.to.clone(),
        until: WallTime(0),
        unknown: Unknown::new(),
    };
    if stored.names(&leader.id) {
        return Ok(format!("is led by {leader} already; nothing has changed"));
    }
    let ttl = ttl_of(&leader);
    // A standby that is not notified may look only once a TTL.
    let turn = if room.backend.capabilities().notifies {
        ttl
    } else {
        ttl + ttl / 2
    };
    // The request lasts one TTL for the leader to obey, and then for its successor's turn.
    let add = |controls: &mut Controls| {
        controls.add_step_down(StepDown {
            until: controls.now + ttl + turn,
            ..stored.clone()
        })
    };
    with_retries(async || room.change_controls(add).await).await?;

    let hand_over = HandOver {
        room,
        lease: &*lease,
        leader: &leader,
        request: &stored,
        began,
    };
    let deadline = began + request.wait.unwrap_or(ttl.saturating_mul(2));
    if !hand_over.until_gone(deadline).await? {
        let waited = brief(clock::now() - began);
        return Err(busy(format!(
            "has the request, but after {waited} {}",
            still_leads(&leader)
        )));
    }
    let turn_ends_at = clock::now() + turn;
    let deadline = request
        .wait
        .map_or(turn_ends_at, |_| deadline.min(turn_ends_at));
    let successor = hand_over.until_succeeded(deadline).await?;
    if successor.is_none() && deadline < turn_ends_at {
        return Err(busy(format!(
            "was led by {leader}, who has stepped down; nobody has taken over yet"
        )));
    }
    // The request would run out by itself. Removing it only lets the others campaign sooner.
    let remove = |controls: &mut Controls| controls.remove_step_down(stored.slot, stored.term);
    let _ = within(TIMEOUT, room.change_controls(remove)).await;
    match successor {
        Some(successor) => Ok(format!(
            "was led by {leader}, and is now led by {successor}"
        )),
        None => Err(busy(format!(
            "was led by {leader}, who has stepped down, but {} took over within {}; anyone may lead again",
            request
                .to
                .as_ref()
                .map_or("no other candidate".to_owned(), |to| format!(
                    "no candidate called {to}"
                )),
            brief(turn)
        ))),
    }
}

struct HandOver<'a> {
    room: &'a Room,
    lease: &'a dyn Lease,
    leader: &'a Leader,
    request: &'a StepDown,
    began: Moment,
}

impl HandOver<'_> {
    async fn look(&self) -> Answer<Option<Leader>> {
        with_retries(async || self.lease.leader().await).await
    }

    /// Waits for the old leader to go. Gives `false` if the deadline comes first.
    async fn until_gone(&self, deadline: Moment) -> Answer<bool> {
        while self
            .look()
            .await?
            .is_some_and(|now| now.is_same_as(self.leader))
        {
            if clock::now() >= deadline {
                return Ok(false);
            }
            sleep_until_next_look(self.room, self.began, Some(deadline)).await;
        }
        Ok(true)
    }

    /// Waits for a successor, and gives its id and term.
    async fn until_succeeded(&self, deadline: Moment) -> Answer<Option<String>> {
        let mut seen: Option<(Leader, Moment)> = None;
        loop {
            let ledger = self.ledger().await;
            if let Some(successor) = self.successor_in(&ledger) {
                return Ok(Some(successor));
            }
            let now = self.look().await?.filter(|now| self.may_succeed(&now.id));
            seen = match (seen, now) {
                (Some((before, since)), Some(now)) if now.is_same_as(&before) => Some((now, since)),
                (_, now) => now.map(|now| (now, clock::now())),
            };
            if let Some((leader, since)) = &seen {
                let will_be_written = leader.ttl.is_some() && !ledger.runs.is_empty();
                let is_last_look = clock::now() >= deadline;
                if clock::now() - *since >= SETTLED_AFTER && (!will_be_written || is_last_look) {
                    return Ok(Some(leader.to_string()));
                }
            }
            if clock::now() >= deadline {
                return Ok(None);
            }
            sleep_until_next_look(self.room, self.began, Some(deadline)).await;
        }
    }

    async fn ledger(&self) -> Ledger {
        let reading = within(TIMEOUT, self.room.read(Part::Ledger)).await;
        Ledger::parse(&reading.unwrap_or_default().text).unwrap_or_default()
    }

    /// The successor by the history, which also shows one whose job has ended already.
    fn successor_in(&self, ledger: &Ledger) -> Option<String> {
        let after = self.leader.term?;
        let mut later = ledger
            .runs
            .iter()
            .filter(|run| run.slot == self.request.slot && run.term > after);
        let run = later
            .find(|run| run.outcome != Outcome::NotStarted && self.may_succeed(&run.candidate))?;
        Some(format!("{} (term {})", run.candidate, run.term))
    }

    fn may_succeed(&self, candidate: &str) -> bool {
        match self.request.to {
            Some(_) => self.request.names(candidate),
            None => candidate != self.leader.id,
        }
    }
}
