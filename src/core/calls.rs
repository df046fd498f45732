//! An operator's calls to a room's candidates, and their replies. A stored format.
//!
//! They are kept in the room's controls. A call asks only for what a candidate may do anyway, and
//! never names a command.

use super::text::is_default;
use super::time::WallTime;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::time::Duration;

/// A roll call takes this many replies, so that it stays small however many stand by.
pub const MOST_REPLIES: usize = 16;
/// The controls ride on renewals, so only this many calls may be open.
const MOST_CALLS: usize = 8;
/// A triggered run that has yet to start leaves when the store has failed it for this long.
pub const TRIGGER_OUTAGE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub by: String,
    /// When the call runs out, by the store's clock.
    pub until: WallTime,
    #[serde(flatten)]
    pub question: Question,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replies: Vec<Reply>,
    /// Its caller has read the reply, so it may make way for another call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub collected: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Question {
    /// Who stands by? With a name, only that candidate replies.
    RollCall { roll_call: Audience },
    /// The leader of a crontab is to run the job of this room now.
    Trigger { trigger: String },
    /// A later release's question, which we keep and do not answer.
    Unknown(Map<String, Value>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audience {
    /// An id, or the host in a default id.
    pub only: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub candidate: String,
    pub version: String,
    pub slots: u8,
    /// What keeps the candidate from taking over, if anything does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}

impl Reply {
    pub fn new(candidate: &str, slots: u8, obstacle: Option<String>) -> Self {
        Self {
            candidate: candidate.to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            slots,
            obstacle,
        }
    }
}

impl Call {
    /// Whether the call is open, and has room for a reply that `candidate` has not given yet.
    pub fn awaits(&self, candidate: &str, now: WallTime) -> bool {
        let most = match &self.question {
            Question::RollCall { roll_call } => match &roll_call.only {
                Some(name) if !is_named(candidate, name) => 0,
                _ => MOST_REPLIES,
            },
            // One reply is the promise of one run.
            Question::Trigger { .. } => 1,
            Question::Unknown(_) => 0,
        };
        now < self.until && self.replies.len() < most && !self.has_reply_of(candidate)
    }

    fn is_accepted(&self) -> bool {
        matches!(self.question, Question::Trigger { .. }) && !self.replies.is_empty()
    }

    pub fn has_reply_of(&self, candidate: &str) -> bool {
        self.replies
            .iter()
            .any(|reply| reply.candidate == candidate)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls(Vec<Call>);

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.0.iter()
    }

    pub fn find(&self, id: &str) -> Option<&Call> {
        self.0.iter().find(|call| call.id == id)
    }

    /// Adds `call` if there is room, and drops the calls that have run out.
    pub fn add(&mut self, call: Call, now: WallTime) {
        self.0.retain(|old| now < old.until);
        if self.find(&call.id).is_some() {
            return;
        }
        let collected = self.0.iter().position(|old| old.collected);
        if let Some(index) = collected.filter(|_| self.0.len() >= MOST_CALLS) {
            self.0.remove(index);
        }
        if self.0.len() < MOST_CALLS {
            self.0.push(call);
        }
    }

    /// A trigger that was accepted stays, for a scheduler that has not heard that its reply is stored.
    pub fn withdraw(&mut self, id: &str) {
        self.0.retain_mut(|call| {
            call.collected |= call.id == id;
            call.id != id || call.is_accepted()
        });
    }

    /// Adds `reply` to the call `id`, if that still awaits it.
    pub fn reply(&mut self, id: &str, reply: &Reply, now: WallTime) {
        let call = self.0.iter_mut().find(|call| call.id == id);
        if let Some(call) = call.filter(|call| call.awaits(&reply.candidate, now)) {
            call.replies.push(reply.clone());
        }
    }
}

/// Whether `name` is the id of `candidate`, or the host in its default id.
pub fn is_named(candidate: &str, name: &str) -> bool {
    let host = candidate
        .rsplit_once(':')
        .filter(|(_, pid)| pid.parse::<u32>().is_ok());
    name == candidate || host.is_some_and(|(host, _)| host.eq_ignore_ascii_case(name))
}
