//! A room's keys, a stored format, and the requests that name them.

use super::wire::{Int, encode};
use crate::store::names::{self, Part};
use crate::store::note::Note;
use serde_json::{Value, json};

pub const RECEIPTS_SUFFIX: &str = ".lead-exec-receipts";

pub struct Layout {
    room: String,
    controls_key: String,
}

impl Layout {
    pub fn new(room: &str, part: Part) -> Self {
        Self {
            room: names::for_etcd(room, part),
            controls_key: encode(&names::for_etcd(room, Part::Controls)),
        }
    }

    pub fn key(&self, lease: i64) -> String {
        encode(&format!("{}/{lease:x}", self.room))
    }

    /// Without a slash, so that it is in no room's queue.
    pub fn receipts_key(&self) -> String {
        encode(&format!("{}{RECEIPTS_SUFFIX}", self.room))
    }

    /// `0` is the byte after `/`.
    pub fn queue(&self) -> Value {
        json!({"key": encode(&format!("{}/", self.room)), "range_end": encode(&format!("{}0", self.room))})
    }

    pub fn oldest(&self, count: usize) -> Value {
        let mut range = self.queue();
        range["sort_target"] = "CREATE".into();
        range["sort_order"] = "ASCEND".into();
        range["limit"] = count.into();
        range
    }

    pub fn get(&self, lease: i64) -> Value {
        json!({"request_range": {"key": self.key(lease)}})
    }

    pub fn get_controls(&self) -> Value {
        json!({"request_range": {"key": self.controls_key}})
    }

    pub fn put(&self, lease: i64, note: &Note) -> Value {
        json!({"request_put": {"key": self.key(lease), "value": encode(&note.to_json()), "lease": lease.to_string()}})
    }

    /// The condition that the lease's key was created at `revision`. Zero means that there is none.
    pub fn created_at(&self, lease: i64, revision: Int) -> Value {
        let revision = revision.0.to_string();
        json!([{"key": self.key(lease), "target": "CREATE", "result": "EQUAL", "create_revision": revision}])
    }
}
