//! The shapes of etcd's replies. It leaves out every field that is zero, false or empty.

use crate::core::lease::Term;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};
use std::fmt;
use std::time::Duration;

/// A 64-bit integer, which comes as a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Int(pub i64);

impl<'de> Deserialize<'de> for Int {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(input)?;
        let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
        number
            .map(Self)
            .ok_or_else(|| D::Error::custom("not an integer"))
    }
}

impl Int {
    /// A key's create revision as the term of its holder.
    pub fn as_term(self) -> Option<Term> {
        let term = u64::try_from(self.0).ok()?;
        (term > 0).then_some(Term(term))
    }
}

impl fmt::Display for Int {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// The step of a transaction that reads `range`.
pub fn read(range: &Value) -> Value {
    json!({"request_range": range})
}

pub fn encode(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

pub fn decode(base64: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(base64).ok()?).into_owned())
}

#[derive(Clone, Deserialize)]
pub struct KeyValue {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub create_revision: Int,
    #[serde(default)]
    pub mod_revision: Int,
    #[serde(default)]
    pub lease: Int,
}

impl KeyValue {
    /// A value that is not base64 is given as it came, so that it cannot pass for an empty one.
    pub fn text(&self) -> String {
        decode(&self.value).unwrap_or_else(|| self.value.clone())
    }
}

#[derive(Deserialize)]
pub struct Header {
    pub revision: Int,
    #[serde(default)]
    pub raft_term: Int,
}

#[derive(Deserialize)]
pub struct Range {
    pub header: Header,
    #[serde(default)]
    pub kvs: Vec<KeyValue>,
    #[serde(default)]
    pub more: bool,
}

#[derive(Deserialize)]
pub struct Txn {
    pub header: Header,
    #[serde(default)]
    pub succeeded: bool,
    #[serde(default)]
    pub responses: Vec<TxnResponse>,
}

/// What some reads found, in order and as of one revision.
pub struct Snapshot {
    pub header: Header,
    pub found: Vec<Vec<KeyValue>>,
}

impl From<Txn> for Snapshot {
    fn from(txn: Txn) -> Self {
        let steps = txn.responses.into_iter();
        let reads = steps.filter_map(|step| step.response_range);
        Self {
            header: txn.header,
            found: reads.map(|read| read.kvs).collect(),
        }
    }
}

#[derive(Deserialize)]
pub struct TxnResponse {
    pub response_range: Option<Found>,
}

#[derive(Deserialize)]
pub struct Found {
    #[serde(default)]
    pub kvs: Vec<KeyValue>,
}

#[derive(Deserialize)]
pub struct Lease {
    pub header: Header,
    #[serde(rename = "ID")]
    pub id: Int,
    /// Absent when the lease is gone, or in its last second.
    #[serde(rename = "TTL", default)]
    pub ttl: Int,
}

#[derive(Deserialize)]
pub struct Streamed {
    pub result: Lease,
}

impl Lease {
    pub fn ttl(&self) -> Option<Duration> {
        u32::try_from(self.ttl.0)
            .ok()
            .filter(|ttl| *ttl > 0)
            .map(|ttl| Duration::from_secs(ttl.into()))
    }
}

#[derive(Deserialize)]
pub struct Event {
    /// Absent for a put.
    #[serde(rename = "type")]
    kind: Option<String>,
    kv: Changed,
}

#[derive(Deserialize)]
struct Changed {
    key: String,
}

impl Event {
    pub fn key(&self) -> &str {
        &self.kv.key
    }

    pub fn deleted_key(&self) -> Option<&str> {
        (self.kind.as_deref() == Some("DELETE")).then_some(&self.kv.key)
    }
}
