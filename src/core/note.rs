//! What a leader stores beside its lease for others to read. A stored format.

use super::lease::{Leader, Term};
use super::text::excerpt;
use super::time::WallTime;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Note {
    pub id: String,
    pub since: Option<WallTime>,
    pub tick: Option<WallTime>,
    /// Missing from a note of format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<u8>,
    /// Random, and no secret: by it a candidate knows its own bid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bid: Option<String>,
}

impl Note {
    /// Other programs store other things, or nothing; then the leader is called `id`.
    pub fn parse_or(text: &str, id: &str) -> Self {
        serde_json::from_str(text).unwrap_or_else(|_| Self {
            id: id.to_owned(),
            ..Self::default()
        })
    }

    pub fn ttl(&self) -> Option<Duration> {
        self.ttl_ms.map(Duration::from_millis)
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
            ttl: self.ttl(),
            slots: self.slots.unwrap_or(1),
            remaining,
            retry_after: remaining,
            is_our_ghost: false,
            is_forgotten: false,
        }
    }
}
