//! Has a crontab's leader run one of its jobs now, and follows that run in the room's history.

use super::calls::{CallRequest, call};
use super::waiting::{TIMEOUT, busy, sleep_until_next_look, ttl_of, with_retries};
use crate::core::calls::{Question, TRIGGER_OUTAGE};
use crate::core::exit::Fatal;
use crate::core::failure::{Answer, FailureKind};
use crate::core::lease::{Leader, Term};
use crate::core::ledger::{Outcome, Run};
use crate::core::time::brief;
use crate::store::{Bid, Room};
use crate::sys::clock;
use std::rc::Rc;
use std::time::Duration;

/// A run that has not begun after its room was vacant for this long has given up, or is gone.
const START_TIMEOUT: Duration = TRIGGER_OUTAGE.saturating_add(Duration::from_secs(15));
/// So is one that this many scheduled runs have overtaken.
const MOST_OVERTAKERS: usize = 3;

/// A call that a scheduler has taken up.
pub struct Accepted {
    id: String,
    pub scheduler: String,
    /// That of the job's newest run before the call.
    last_term: Option<Term>,
}

pub async fn trigger(room: &Room, by: String) -> Result<Accepted, Fatal> {
    let job = with_retries(async || room.glance().await).await?;
    if job.contents.controls.crontab.is_some() {
        return Err(Fatal::usage(
            "is a crontab; name one of its jobs, which 'lead-exec list' shows",
        ));
    }
    let Some(declaration) = job
        .declaration()
        .filter(|declared| declared.retired.is_none())
    else {
        return Err(Fatal::usage(
            "is no job of a crontab; check its name, or on one of its hosts run: lead-exec -r ROOM --force -- COMMAND",
        ));
    };
    let objection = declaration.objection_to(&declaration.crontab);
    if let Some(obstacle) = job
        .pause()
        .map(|pause| format!("it is {pause}"))
        .or(objection)
    {
        return Err(busy(format!("is not run, as {obstacle}")));
    }
    let name = &declaration.crontab;
    let crontab = Room::new(Rc::clone(&room.store), Bid::onlooker(name, &*room.store));
    if let Some(pause) = with_retries(async || crontab.controls().await)
        .await?
        .pause()
    {
        return Err(busy(format!("is not run, as crontab {name} is {pause}")));
    }
    let Some(leader) = await_leader(&crontab).await? else {
        return Err(busy(format!("is not run, as no host leads crontab {name}")));
    };
    let request = CallRequest {
        by,
        question: Question::Trigger {
            trigger: room.name.clone(),
        },
        // A leader that is not notified reads the controls at each renewal.
        wait: ttl_of(&leader),
        enough: 1,
    };
    let mut call = call(&crontab, &request).await?;
    match call.replies.pop() {
        Some(reply) => Ok(Accepted {
            id: call.id,
            scheduler: reply.candidate,
            last_term: job.last_run().map(|run| run.term),
        }),
        None => Err(busy(format!(
            "is not run, as {leader} has not taken up the request within {}; it is withdrawn",
            brief(request.wait)
        ))),
    }
}

/// A crontab that has just been resumed gets the time that its schedulers need to notice.
async fn await_leader(crontab: &Room) -> Answer<Option<Leader>> {
    let store = crontab.store.capabilities();
    let began = clock::now();
    let deadline = began + store.default_ttl / if store.notifies { 10 } else { 2 };
    loop {
        let leader = with_retries(async || crontab.lease.leader().await).await?;
        if leader.is_some() || clock::now() >= deadline {
            return Ok(leader);
        }
        sleep_until_next_look(crontab, began, Some(deadline)).await;
    }
}

/// Gives the last attempt of the run, once that has ended. It outlasts an outage of the store.
pub async fn await_run(room: &Room, accepted: &Accepted) -> Result<Run, Fatal> {
    let began = clock::now();
    let mut give_up_at = began + START_TIMEOUT;
    loop {
        sleep_until_next_look(room, began, None).await;
        let overview = match room.overview(TIMEOUT).await {
            Err(failure) if failure.kind == FailureKind::Transient => {
                give_up_at = give_up_at.max(clock::now() + START_TIMEOUT);
                continue;
            }
            overview => overview?,
        };
        let is_ours = |run: &&Run| run.trigger.as_ref() == Some(&accepted.id);
        let last = overview.runs.iter().rfind(is_ours);
        let is_final = |run: &&Run| run.outcome != Outcome::Running && run.retry_by.is_none();
        if let Some(run) = last.filter(is_final) {
            return Ok(run.clone());
        }
        let after = last.map(|run| run.term).or(accepted.last_term);
        let has_overtaken = |run: &&Run| !run.forced && Some(run.term) > after;
        let is_next = overview.runs.iter().filter(has_overtaken).count() < MOST_OVERTAKERS;
        let is_retry_due = last.and_then(|run| run.retry_by) > Some(overview.contents.at);
        // Our run is at work, or waits for one that is.
        let leader = overview.leader().filter(|_| is_next);
        if leader.is_some() || is_retry_due {
            // A standby that is not notified may look only when the lease would end.
            let unnoticed = leader.filter(|_| !room.store.capabilities().notifies);
            give_up_at = clock::now() + START_TIMEOUT + unnoticed.map_or(Duration::ZERO, ttl_of);
        } else if clock::now() >= give_up_at {
            let scheduler = &accepted.scheduler;
            return last.cloned().ok_or_else(|| {
                busy(format!(
                    "shows no run, though {scheduler} took up the request; that host's log says why"
                ))
            });
        }
    }
}
