//! What goes to `script.lua`, and what comes back.

use crate::core::lease::{Leader, Term};
use crate::core::time::WallTime;
use crate::store::names::{self, Part, RoomName};
use crate::store::note::Note;
use serde::{Deserialize, Deserializer, Serialize, de};
use std::time::Duration;

pub const SOURCE: &str = include_str!("script.lua");

const PREFIX: &str = "lead-exec:";
/// No room can have this name.
pub const SERVER_KEY: &str = "lead-exec:lxh-server";

pub fn key(room: &str, part: Part) -> String {
    format!("{PREFIX}{}", names::map(room, part, true))
}

/// Undoes [`key`].
pub fn parse_key(key: &str) -> Option<(RoomName, Part)> {
    names::parse(key.strip_prefix(PREFIX)?)
}

/// It carries the key of each lease that is won or given up, and of the controls.
pub fn channel(room: &str) -> String {
    key(room, Part::Slot(0))
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Read,
    Acquire,
    Renew,
    Release,
    SetReceipts,
    WriteRecord,
    List,
}

pub struct Call<'a> {
    pub action: Action,
    pub room: &'a str,
    pub part: Part,
    /// A lease's secret, or a record's version.
    pub token: Option<&'a str>,
    pub ttl: Duration,
    /// A note, the receipts, a record or a cursor.
    pub text: &'a str,
}

impl<'a> Call<'a> {
    pub fn new(action: Action, room: &'a str, part: Part) -> Self {
        Self {
            action,
            room,
            part,
            token: None,
            ttl: Duration::ZERO,
            text: "",
        }
    }
}

#[derive(Serialize)]
pub struct Request<'a> {
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<&'a str>,
    pub ttl_ms: u64,
    pub max_ttl_ms: u64,
    pub channel: String,
    pub nonce: String,
    /// Replicas will be asked to confirm it.
    pub replicated: bool,
}

#[derive(Deserialize)]
pub struct Reply {
    #[serde(deserialize_with = "digits")]
    now: u64,
    /// How much longer a lease that the server has forgotten may be alive.
    pub unsure_ms: u64,
    pub written: bool,
    pub entry: Option<Entry>,
    #[serde(default)]
    pub controls: String,
    #[serde(default)]
    pub entries: Vec<Entry>,
    pub cursor: Option<String>,
}

impl Reply {
    pub fn at(&self) -> WallTime {
        WallTime(self.now)
    }
}

#[derive(Deserialize)]
pub struct Entry {
    pub key: String,
    #[serde(deserialize_with = "digits")]
    pub format: u64,
    #[serde(deserialize_with = "digits")]
    term: u64,
    pub token: String,
    holder: String,
    remaining_ms: u64,
    pub text: String,
}

impl Entry {
    pub fn term(&self) -> Term {
        Term(self.term)
    }

    pub fn leader(&self) -> Option<Leader> {
        let remaining = Duration::from_millis(self.remaining_ms);
        let note = Note::parse_or(&self.holder, &self.holder);
        (!remaining.is_zero()).then(|| note.leader(Some(self.term()), remaining))
    }
}

/// Lua's JSON would round a long number.
fn digits<'de, D: Deserializer<'de>>(source: D) -> Result<u64, D::Error> {
    let text = String::deserialize(source)?;
    text.parse().map_err(de::Error::custom)
}
