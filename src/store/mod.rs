//! The one trait between the election and the places where it can be held.

pub mod endpoint;
pub mod etcd;
pub mod kubernetes;
pub mod names;
pub mod octostore;
pub mod redaction;
pub mod rows;

use crate::core::failure::Answer;
use crate::core::lease::{Campaign, Leader, Renewal, Term};
use crate::core::receipts::{Receipt, Round};
use crate::core::text::excerpt;
use crate::core::time::WallTime;
use crate::sys::clock;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A new leader puts off its chores this long, so that they do not compete with the job's start.
const SETTLE: Duration = Duration::from_millis(200);

/// One candidate's handle on one room. It keeps the secret that proves ownership to itself.
///
/// Any call may be dropped before it answers, and renewals may overlap. A failure means "outcome
/// unknown": only a well-formed answer is a win or a loss.
#[async_trait(?Send)]
pub trait Store {
    async fn campaign(&self) -> Answer<Campaign>;

    async fn renew(&self) -> Answer<Renewal>;

    /// Gives up whatever this handle holds or queues for. The next campaign is a new bid.
    async fn resign(&self) -> Answer<()>;

    /// Only reads.
    async fn leader(&self) -> Answer<Option<Leader>>;

    /// Waits for news of the room. `None` means that a campaign may now succeed. An expiry need
    /// not be noticed, since callers also look again after [`Leader::retry_after`].
    async fn watch(&self) -> Answer<Option<Leader>>;

    /// Waits for a sign that our lease should be renewed ahead of time, to see if it is still ours.
    async fn doubt(&self) {
        std::future::pending().await
    }

    /// The kept receipts. If our round has one, it is among them.
    async fn receipts(&self) -> Answer<Vec<Receipt>>;

    async fn record(&self, receipt: &Receipt) -> Answer<()>;

    /// How long a receipt is kept, if not for good.
    fn receipt_lifetime(&self) -> Option<Duration> {
        None
    }

    async fn new_room(&self) -> Answer<String> {
        Ok(names::random_token())
    }
}

/// Who asks for which room, and on what terms.
#[derive(Clone, Debug)]
pub struct Bid {
    pub room: String,
    pub candidate: String,
    pub ttl: Duration,
    pub round: Option<Round>,
    /// The candidate will not stay long enough to watch a whole lease run out.
    pub hurried: bool,
}

/// What a leader stores beside its lease for others to read. A stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Note {
    id: String,
    since: Option<WallTime>,
    tick: Option<WallTime>,
    /// Random, and no secret: by it a candidate knows its own bid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bid: Option<String>,
}

impl Note {
    fn of(bid: &Bid) -> Self {
        Self {
            id: bid.candidate.clone(),
            since: Some(clock::wall()),
            tick: bid.round.map(|round| round.tick),
            bid: None,
        }
    }

    fn leader(self, term: Option<Term>, remaining: Duration) -> Leader {
        Leader {
            id: excerpt(&self.id),
            term,
            since: self.since,
            tick: self.tick,
            remaining,
            retry_after: remaining,
            is_our_ghost: false,
        }
    }

    /// Other programs store other things, or nothing; then the leader is called `id`.
    fn parse_or(text: &str, id: &str) -> Self {
        serde_json::from_str(text).unwrap_or_else(|_| Self {
            id: id.to_owned(),
            ..Self::default()
        })
    }

    fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// For stores that count in seconds. Rounding up never shortens the window for renewals.
fn whole_seconds(ttl: Duration) -> u64 {
    ttl.as_secs() + u64::from(ttl.subsec_nanos() > 0)
}
