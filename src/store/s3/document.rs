//! The JSON in an object. A stored format.

use super::bucket::Object;
use crate::core::entry::{Entry, Expiry, Holder, Version, Write};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Term;
use crate::core::note::Note;
use crate::core::time::{WallTime, millis};
use crate::store::names::random_token;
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
    term: Option<Term>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lease: Option<Lease>,
    /// A lease's receipts, or a record.
    text: String,
    /// What a later release has added.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Lease {
    token: String,
    ttl_ms: u64,
    holder: Note,
}

/// What a write needs: the ETag to compare, and the document to change.
pub struct ObjectVersion {
    pub etag: String,
    pub document: Document,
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

    fn is_newer(object: &Object) -> bool {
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

    /// A record that is not ours gets a text that is not JSON. Those above us report that as
    /// damage, and can write over it.
    pub fn parse_record(key: &str, object: &Object) -> Answer<Self> {
        match Self::parse(key, object) {
            Err(failure) if !Self::is_newer(object) => Ok(Self::damaged(failure)),
            parsed => parsed,
        }
    }

    pub fn damaged(failure: Failure) -> Self {
        Self {
            text: failure.message,
            ..Self::default()
        }
    }

    /// A renewal changes nothing but the nonce.
    pub fn apply(&mut self, write: &Write) {
        match write {
            Write::Win {
                term,
                token,
                note,
                ttl,
            } => {
                self.term = Some(*term);
                self.lease = Some(Lease {
                    token: token.clone(),
                    ttl_ms: millis(*ttl),
                    holder: note.clone(),
                });
            }
            Write::Renew { .. } => {}
            Write::Release => self.lease = None,
            Write::Text(text) => self.text.clone_from(text),
        }
    }

    pub fn into_entry(self, etag: String, written_at: Option<WallTime>) -> Entry {
        let holder = self.lease.clone().map(|lease| Holder {
            token: Some(lease.token),
            note: lease.holder,
            expiry: Expiry::Watched {
                ttl: Duration::from_millis(lease.ttl_ms),
                renewal: etag.clone(),
                written_at,
            },
        });
        Entry {
            term: self.term,
            holder,
            text: self.text.clone(),
            version: Version::new(ObjectVersion {
                etag,
                document: self,
            }),
        }
    }
}
