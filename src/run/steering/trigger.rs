//! Has a crontab's leader run one of its jobs now, and follows that run in the room's history.

use super::calls::{CallRequest, call};
use super::waiting::{TIMEOUT, busy, sleep_until_next_look, ttl_of, with_retries};
use crate::core::calls::Question;
use crate::core::exit::Fatal;
use crate::core::failure::FailureKind;
use crate::core::ledger::{Outcome, Run};
use crate::core::time::brief;
use crate::store::{Bid, Room};
use crate::sys::clock;
use std::rc::Rc;
use std::time::Duration;

/// A run that has not begun after its room was vacant for this long never will.
const START_TIMEOUT: Duration = Duration::from_secs(20);

/// A call that a scheduler has taken up.
pub struct Accepted {
    id: String,
    pub scheduler: String,
}

pub async fn trigger(room: &Room, by: String) -> Result<Accepted, Fatal> {
    let job = with_retries(async || room.glance().await).await?;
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
    let Some(leader) = with_retries(async || crontab.lease.leader().await).await? else {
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
        }),
        None => Err(busy(format!(
            "is not run, as {leader} has not taken up the request within {}; it is withdrawn",
            brief(request.wait)
        ))),
    }
}

/// Gives the last attempt of the run, once that has ended. It outlasts an outage of the store.
pub async fn await_run(room: &Room, accepted: &Accepted) -> Result<Run, Fatal> {
    let began = clock::now();
    let mut last_sign_at = began;
    loop {
        sleep_until_next_look(room, began, None).await;
        let overview = match room.overview(TIMEOUT).await {
            Err(failure) if failure.kind == FailureKind::Transient => continue,
            overview => overview?,
        };
        let is_ours = |run: &&Run| run.trigger.as_ref() == Some(&accepted.id);
        let is_open = |run: &Run| {
            run.outcome == Outcome::Running
                || run.retry_by.is_some_and(|by| overview.contents.at < by)
        };
        match overview.runs.iter().rfind(is_ours) {
            Some(run) if !is_open(run) => return Ok(run.clone()),
            Some(_) => last_sign_at = clock::now(),
            // A forced run waits for the run that is at work.
            None if overview.leader().is_some() => last_sign_at = clock::now(),
            None if clock::now() - last_sign_at >= START_TIMEOUT => {
                let scheduler = &accepted.scheduler;
                return Err(busy(format!(
                    "shows no run yet, though {scheduler} took up the request; see that host's log"
                )));
            }
            None => {}
        }
    }
}
