//! Asking a leader to step down, and waiting for its successor.

use super::calls::roll_call;
use super::waiting::{
    Summary, TIMEOUT, UNUSED, busy, change_controls, is_unused, sleep_until_next_look, still_leads,
    ttl_of, with_retries,
};
use crate::core::calls::{Reply, is_named};
use crate::core::controls::{Controls, StepDown};
use crate::core::exit::Fatal;
use crate::core::failure::Answer;
use crate::core::lease::{Leader, Term};
use crate::core::ledger::{Ledger, Outcome};
use crate::core::text::Unknown;
use crate::core::time::{Moment, WallTime, brief, millis};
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
    pub grace: Option<Duration>,
    pub wait: Option<Duration>,
}

pub async fn step_down(room: &Room, request: &StepDownRequest) -> Summary {
    let lease = room.onlooker(request.slot);
    let mut leader = find_leader(room, &*lease).await?;
    if let Some(to) = request.to.as_ref().filter(|to| !is_named(&leader.id, to)) {
        require_successor(room, request, to).await?;
        // The roll call has taken its time.
        leader = find_leader(room, &*lease).await?;
    }
    let began = clock::now();
    let stored = StepDown {
        slot: request.slot,
        term: leader.term.unwrap_or(Term(0)),
        by: request.by.clone(),
        to: request.to.clone(),
        grace_ms: request.grace.map(millis),
        until: WallTime(0),
        unknown: Unknown::new(),
    };
    if stored.names(&leader.id) {
        return Ok(format!("is led by {leader} already; nothing has changed"));
    }
    let ttl = ttl_of(&leader);
    let grace = request.grace.unwrap_or_default();
    // A standby that is not notified may look only once a TTL.
    let turn = if room.store.capabilities().notifies {
        ttl
    } else {
        ttl + ttl / 2
    };
    // The request lasts for the leader to hear and obey, and then for its successor's turn.
    let add = |controls: &mut Controls| {
        controls.add_step_down(StepDown {
            until: controls.now + ttl + grace + turn,
            ..stored.clone()
        })
    };
    let if_stored = "the leader may still step down; 'lead-exec status' will tell";
    change_controls(room, if_stored, add).await?;

    let hand_over = HandOver {
        room,
        lease: &*lease,
        leader: &leader,
        request: &stored,
        began,
    };
    let deadline = began + request.wait.unwrap_or(ttl.saturating_mul(2) + grace);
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

async fn find_leader(room: &Room, lease: &dyn Lease) -> Result<Leader, Fatal> {
    let found = match with_retries(async || lease.leader().await).await? {
        Some(leader) => return Ok(leader),
        None if is_unused(room).await => UNUSED,
        None => "is vacant",
    };
    Err(busy(format!("{found}; there is no leader to step down")))
}

/// Fails unless the candidate called `to` replies, and is able to take the slot.
async fn require_successor(room: &Room, request: &StepDownRequest, to: &str) -> Result<(), Fatal> {
    let replies = roll_call(room, &request.by, Some(to.to_owned()), None).await?;
    let obstacle_of = |reply: &Reply| {
        let lacks_slot =
            (reply.slots <= request.slot).then(|| format!("it has no slot {}", request.slot));
        let obstacle = reply.obstacle.clone().or(lacks_slot)?;
        Some(format!("{} cannot take over: {obstacle}", reply.candidate))
    };
    let obstacle = match replies.first() {
        _ if replies.iter().any(|reply| obstacle_of(reply).is_none()) => return Ok(()),
        Some(reply) => obstacle_of(reply).unwrap_or_default(),
        None => format!("no standby called {to} has answered; 'lead-exec standbys' shows who does"),
    };
    Err(busy(format!("nothing has changed, as {obstacle}")))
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
