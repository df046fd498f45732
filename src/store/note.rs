//! What a leader stores beside its lease for others to read. A stored format.

use super::Bid;
use crate::core::lease::{Leader, Term};
use crate::core::text::excerpt;
use crate::core::time::{WallTime, millis};
use crate::sys::clock;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Note {
    pub id: String,
    pub since: Option<WallTime>,
    pub tick: Option<WallTime>,
    /// Release 0.1 does not write it, so it also tells that the leader obeys the room's controls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<u8>,
    /// Random, and no secret: by it a candidate knows its own bid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bid: Option<String>,
}

impl Note {
    pub fn of(bid: &Bid) -> Self {
        Self {
            id: bid.candidate.clone(),
            since: Some(clock::wall()),
            tick: bid.tick,
            ttl_ms: Some(millis(bid.ttl)),
            slots: (bid.slots > 1).then_some(bid.slots),
            bid: None,
        }
    }

    /// Other programs store other things, or nothing; then the leader is called `id`.
    pub fn parse_or(text: &str, id: &str) -> Self {
        serde_json::from_str(text).unwrap_or_else(|_| Self {
            id: id.to_owned(),
            ..Self::default()
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn leader(self, term: Option<Term>, remaining: Duration) -> Leader {
        Leader {
            id: excerpt(&self.id),
            term,
            since: self.since,
            tick: self.tick,
            ttl: self.ttl_ms.map(Duration::from_millis),
            slots: self.slots.unwrap_or(1),
            remaining,
            retry_after: remaining,
            is_our_ghost: false,
        }
    }
}
