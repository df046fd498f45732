//! The JSON in an object. A stored format.

use super::bucket::Object;
use crate::core::expiry::Sighting;
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Leader, Term};
use crate::core::time::{Moment, WallTime};
use crate::store::names::random_token;
use crate::store::note::Note;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::time::Duration;

const FORMAT: u64 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Document {
    format: u64,
    /// New with each write. An ETag is a hash of the body, so without it a renewal would not show.
    nonce: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<Term>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Tenure>,
    /// A lease's receipts, or a record.
    pub text: String,
    /// What a later release has added.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tenure {
    pub token: String,
    pub ttl_ms: u64,
    pub holder: Note,
}

impl Document {
    /// What is unreadable is never written over, since it may be a live lease.
    pub fn parse(key: &str, object: &Object) -> Answer<Self> {
        if Self::is_newer(object) {
            return Err(Failure::unusable(format!(
                "the object {key} has a newer format; upgrade lead-exec"
            )));
        }
        serde_json::from_slice(&object.body).map_err(|_| {
            Failure::unusable(format!(
                "the object {key} is malformed; delete it while no job of its room runs"
            ))
        })
    }

    pub fn is_newer(object: &Object) -> bool {
        let value: Value = serde_json::from_slice(&object.body).unwrap_or_default();
        value["format"].as_u64() > Some(FORMAT)
    }

    /// The body for the next write.
    pub fn stamped(&self) -> String {
        let document = Self {
            format: FORMAT,
            nonce: random_token(),
            ..self.clone()
        };
        serde_json::json!(document).to_string()
    }

    pub fn is_held_by(&self, token: &str) -> bool {
        self.lease
            .as_ref()
            .is_some_and(|lease| lease.token == token)
    }

    /// `None` if nobody holds it.
    pub fn sighting(&self, object: &Object, store_time: Option<WallTime>) -> Option<Sighting> {
        Some(Sighting {
            duration: Duration::from_millis(self.lease.as_ref()?.ttl_ms),
            unchanged: None,
            written_at: object.written_at,
            store_time,
        })
    }

    pub fn leader(&self, now: Moment, expires_at: Moment) -> Option<Leader> {
        let note = self.lease.as_ref()?.holder.clone();
        (now < expires_at).then(|| note.leader(self.term, expires_at - now))
    }
}
