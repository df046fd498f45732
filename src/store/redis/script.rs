//! What goes to `script.lua`, and what comes back.

use crate::core::entry::{Entry, Epoch, Expiry, Holder, Read, Version};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Term;
use crate::core::note::Note;
use crate::core::time::WallTime;
use crate::store::names::{self, Part, RoomName};
use serde::{Deserialize, Serialize};
use std::str::FromStr;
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

/// The channel that carries the key of each lease that is won or given up, and of the controls.
pub fn channel(room: &str) -> String {
    key(room, Part::Slot(0))
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Get,
    List,
    Win,
    Renew,
    Release,
    Text,
}

/// To Lua's JSON a null is a value, so what is `None` is left out.
#[derive(Default, Serialize)]
pub struct Request<'a> {
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<&'a KeyVersion>,
    /// The lease is to end this long from now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    /// Where to tell of the write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    pub cursor: &'a str,
    /// Replicas will be asked to confirm the request, so `nonce` is written.
    pub replicated: bool,
    pub nonce: String,
}

/// Numbers are texts in all that follows, as Lua's JSON would round a long one.
#[derive(Deserialize)]
pub struct Reply {
    now: String,
    epoch: String,
    since: String,
    pub written: bool,
    entry: Option<Hash>,
    #[serde(default)]
    controls: String,
    #[serde(default)]
    pub entries: Vec<Hash>,
    pub cursor: Option<String>,
}

#[derive(Deserialize)]
pub struct Hash {
    pub key: String,
    format: String,
    #[serde(flatten)]
    version: KeyVersion,
    holder: String,
    text: String,
}

/// What a write compares. A record gets a new token with each write.
#[derive(Deserialize, Serialize)]
pub struct KeyVersion {
    term: String,
    token: String,
    expires_ms: String,
}

impl Reply {
    pub fn at(&self) -> Answer<WallTime> {
        number(&self.now).map(WallTime)
    }

    pub fn into_read(self, max_ttl: Duration) -> Answer<Read> {
        let now = self.at()?;
        if let Some(Hash { format, .. }) = self.entry.as_ref().filter(|hash| hash.format != "1") {
            let format: u64 = number(format)?;
            return Err(Failure::unusable(format!(
                "the room's key has format {format}; upgrade lead-exec"
            )));
        }
        // Nothing tells an empty server that is new from one that has lost its data.
        let epoch = Epoch {
            // A flush leaves the server's name for its epoch as it was.
            id: format!("{}:{}", self.epoch, self.since),
            age: Some(now.since(WallTime(number(&self.since)?))),
            longest_ttl: max_ttl,
        };
        Ok(Read {
            entry: self.entry.map(|hash| hash.into_entry(now)).transpose()?,
            at: Some(now),
            epoch: Some(epoch),
            controls: Some(self.controls),
        })
    }
}

impl Hash {
    pub fn into_entry(self, now: WallTime) -> Answer<Entry> {
        let holder = Holder {
            token: Some(self.version.token.clone()),
            note: Note::parse_or(&self.holder, &self.holder),
            expiry: Expiry::Timed {
                at_ms: number(&self.version.expires_ms)?,
                remaining: WallTime(number(&self.version.expires_ms)?).since(now),
            },
        };
        Ok(Entry {
            term: Some(Term(number(&self.version.term)?)),
            holder: (!self.version.token.is_empty()).then_some(holder),
            version: Version::new(self.version),
            text: self.text,
        })
    }
}

fn number<T: FromStr>(text: &str) -> Answer<T> {
    text.parse().map_err(|_| malformed())
}

pub fn malformed() -> Failure {
    Failure::unusable("a key that begins with lead-exec: is malformed; repair or delete it")
}
