//! Calls a room's candidates through its controls, and collects their replies.

use super::waiting::{TIMEOUT, busy, change_controls, ttl_of, with_retries};
use crate::core::calls::{Audience, Call, MOST_REPLIES, Question, Reply};
use crate::core::controls::Controls;
use crate::core::exit::{Exit, Fatal};
use crate::core::overview::Overview;
use crate::net::within;
use crate::store::{Room, names};
use crate::sys::clock;
use std::cell::RefCell;
use std::time::Duration;

/// Long enough for a standby that hears of a call at once.
const PROMPT_REPLY: Duration = Duration::from_secs(3);

pub struct CallRequest {
    pub by: String,
    pub question: Question,
    /// How long to wait for replies.
    pub wait: Duration,
    /// The wait ends when there are this many.
    pub enough: usize,
}

/// The standbys that reply now. With `only`, the first that has that name.
pub async fn roll_call(
    room: &Room,
    by: &str,
    only: Option<String>,
    wait: Option<Duration>,
) -> Result<Vec<Reply>, Fatal> {
    let overview = with_retries(async || room.glance().await).await?;
    // A call would put a mistyped name on the list.
    if overview.is_unused() {
        let message = "has never been led, so no roll was called; check its name";
        return Err(Fatal::new(Exit::NO, message));
    }
    let request = CallRequest {
        by: by.to_owned(),
        wait: wait.unwrap_or_else(|| time_to_reply(room, &overview, only.is_some())),
        enough: if only.is_some() { 1 } else { MOST_REPLIES },
        question: Question::RollCall {
            roll_call: Audience { only },
        },
    };
    Ok(call(room, &request).await?.replies)
}

/// How long it can take until a standby looks at the controls.
fn time_to_reply(room: &Room, overview: &Overview, is_by_name: bool) -> Duration {
    let store = room.store.capabilities();
    // A quick poll brings the controls along. A standby that holds back does not poll, and is worth
    // the wait if it is the one that is wanted.
    let is_polled = store.poll_interval < Duration::from_secs(1);
    if store.notifies || (is_polled && overview.leader().is_some() && !is_by_name) {
        return PROMPT_REPLY;
    }
    overview.leader().map_or(store.default_ttl, ttl_of) + PROMPT_REPLY
}

/// Gives the call as it was when we withdrew it, after which nobody can reply.
pub async fn call(room: &Room, request: &CallRequest) -> Result<Call, Fatal> {
    let store = room.store.capabilities();
    let id = names::random_token()[..16].to_owned();
    let add = |controls: &mut Controls| {
        let call = Call {
            id: id.clone(),
            by: request.by.clone(),
            // It outlasts our wait, so that nobody drops it before we have read its replies.
            until: controls.now + request.wait + TIMEOUT,
            question: request.question.clone(),
            replies: vec![],
            collected: false,
        };
        controls.calls.add(call, controls.now);
    };
    let effect = match request.question {
        Question::Trigger { .. } => {
            "the job may still be run; see 'lead-exec history' before you repeat the command"
        }
        _ => "the standbys may have been called, which changes nothing",
    };
    let (_, controls) = change_controls(room, effect, add).await?;
    let Some(mut call) = controls.calls.find(&id).cloned() else {
        return Err(busy("has too many open calls; try again in a moment"));
    };
    let deadline = clock::now() + request.wait;
    while call.replies.len() < request.enough && clock::now() < deadline {
        tokio::time::sleep((store.poll_interval / 2).min(deadline - clock::now())).await;
        // If the store stays silent, the withdrawal says so.
        if let Ok(controls) = within(TIMEOUT, room.controls()).await {
            call = controls.calls.find(&id).cloned().unwrap_or(call);
        }
    }
    let call = RefCell::new(call);
    let withdraw = |controls: &mut Controls| {
        if let Some(last) = controls.calls.find(&id) {
            call.replace(last.clone());
        }
        controls.calls.withdraw(&id);
    };
    let withdrawn = change_controls(room, effect, withdraw).await;
    let call = call.into_inner();
    match withdrawn {
        Err(fatal) if call.replies.len() < request.enough => Err(fatal),
        _ => Ok(call),
    }
}
