//! A room's keys, a stored format, and the requests that name them.

use super::wire::{Int, decode, encode};
use crate::core::note::Note;
use crate::store::names::{self, ETCD_SEPARATOR, Part};
use serde_json::{Value, json};

pub const RECEIPTS_SUFFIX: &str = ".lead-exec-receipts";

pub struct Layout {
    room: String,
    pub controls_key: String,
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

    /// The range of the room's queue. `0` is the byte after `/`.
    pub fn queue(&self) -> Value {
        json!({
            "key": encode(&format!("{}/", self.room)),
            "range_end": encode(&format!("{}0", self.room)),
        })
    }

    pub fn oldest(&self, count: usize) -> Value {
        let mut range = self.queue();
        range["sort_target"] = "CREATE".into();
        range["sort_order"] = "ASCEND".into();
        range["limit"] = count.into();
        range
    }

    pub fn place_of(&self, lease: i64) -> Value {
        json!({"key": self.key(lease)})
    }

    pub fn controls(&self) -> Value {
        json!({"key": self.controls_key})
    }

    pub fn put(&self, lease: i64, note: &Note) -> Value {
        json!({"request_put": {
            "key": self.key(lease),
            "value": encode(&note.to_json()),
            "lease": lease.to_string(),
        }})
    }

    /// The condition that the lease's key was created at `revision`, or with zero that it is not.
    pub fn created_at(&self, lease: i64, revision: Int) -> Value {
        json!([{
            "key": self.key(lease),
            "target": "CREATE",
            "result": "EQUAL",
            "create_revision": revision.to_string(),
        }])
    }
}

/// What all keys begin with in the room that `request` is about. It differs from the room's name
/// if that is hashed.
pub fn prefix_named_in(request: &Value) -> Option<String> {
    let places = ["/key", "/compare/0/key", "/success/0/request_range/key"];
    let key = places.iter().find_map(|place| request.pointer(place))?;
    let key = decode(key.as_str()?)?;
    let key = key.strip_suffix(RECEIPTS_SUFFIX).unwrap_or(&key);
    key.split(['/', ETCD_SEPARATOR]).next().map(str::to_owned)
}
