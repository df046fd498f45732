//! A Lease object, kept whole so that a write returns everything that we did not mean to change.

use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Leader, Term};
use crate::core::time::WallTime;
use crate::store::Bid;
use crate::store::note::Note;
use serde_json::{Value, json};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

// The annotations are a stored format.
const TERM: &str = "lead-exec/term";
const CLAIM: &str = "lead-exec/claim";
const HOLDER: &str = "lead-exec/holder";
const RECEIPTS: &str = "lead-exec/receipts";
const ROOM: &str = "lead-exec/room";
pub const CONTROLS: &str = "lead-exec/controls";
pub const LEDGER: &str = "lead-exec/ledger";
/// A label with the room's hashed name, by which one watch follows all of its slots.
pub const SLOT_OF: &str = "lead-exec/slot-of";

#[derive(Clone)]
pub struct Object(pub Value);

impl Object {
    /// With an empty spec it would get no `managedFields`, and so no time stamps.
    pub fn vacant(name: &str, labels: Value) -> Self {
        Self(json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "labels": labels},
            "spec": {"leaseDurationSeconds": 1},
        }))
    }

    pub fn parse(mut object: Value) -> Answer<Self> {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let is_map = |value: &Value| value.is_object() || value.is_null();
        let well_formed = object["kind"] == "Lease"
            && metadata["uid"].is_string()
            && is_map(spec)
            && is_map(&metadata["annotations"])
            && (spec["holderIdentity"].is_string() || spec["holderIdentity"].is_null());
        if !well_formed {
            return Err(Failure::unusable(
                "the Kubernetes API sent something that is not a Lease; check the endpoint",
            ));
        }
        if metadata["annotations"].is_null() {
            object["metadata"]["annotations"] = json!({});
        }
        Ok(Self(object))
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn annotation(&self, name: &str) -> &str {
        self.0["metadata"]["annotations"][name]
            .as_str()
            .unwrap_or_default()
    }

    pub fn annotate(&mut self, name: &str, value: Option<String>) {
        if let Some(annotations) = self.0["metadata"]["annotations"].as_object_mut() {
            match value {
                Some(value) => annotations.insert(name.to_owned(), value.into()),
                None => annotations.remove(name),
            };
        }
    }

    /// Empty unless its name is a hashed one.
    pub fn room(&self) -> &str {
        self.annotation(ROOM)
    }

    /// A hashed name tells people nothing.
    pub fn show_room(&mut self, room: &str) {
        if self.name() != room {
            self.annotate(ROOM, Some(room.to_owned()));
        }
    }

    fn holder(&self) -> &str {
        self.0["spec"]["holderIdentity"]
            .as_str()
            .unwrap_or_default()
    }

    /// Another program that takes over leaves our annotations, so the holder must match too.
    pub fn is_held_by(&self, bid: &Bid, claim: &str) -> bool {
        self.annotation(CLAIM) == claim && self.holder() == bid.candidate
    }

    pub fn term(&self) -> Option<Term> {
        self.annotation(TERM).parse().ok().map(Term)
    }

    pub fn receipts(&self) -> &str {
        self.annotation(RECEIPTS)
    }

    pub fn set_receipts(&mut self, list: String) {
        self.annotate(RECEIPTS, Some(list));
    }

    /// `None` if nobody holds it.
    pub fn duration(&self, default: Duration) -> Option<Duration> {
        let seconds = self.0["spec"]["leaseDurationSeconds"].as_u64();
        (!self.holder().is_empty()).then(|| {
            seconds.map_or(default, |seconds| {
                Duration::from_secs(seconds.min(u32::MAX.into()))
            })
        })
    }

    pub fn is_same_object(&self, other: &Self) -> bool {
        self.0["metadata"]["uid"] == other.0["metadata"]["uid"]
    }

    /// Whether nothing was won or renewed between the two. A new label does not count.
    pub fn is_same_tenure(&self, other: &Self) -> bool {
        self.is_same_object(other)
            && self.0["spec"] == other.0["spec"]
            && self.annotation(CLAIM) == other.annotation(CLAIM)
    }

    /// When the API server, by its own clock and in whole seconds, last saw the spec change.
    pub fn last_written(&self) -> Option<WallTime> {
        let writes = self.0["metadata"]["managedFields"]
            .as_array()?
            .iter()
            .filter(|write| write["fieldsV1"]["f:spec"].is_object());
        writes
            .filter_map(|write| humantime::parse_rfc3339(write["time"].as_str()?).ok())
            .max()
            .map(Into::into)
    }

    /// Makes the server stamp every later write, which it does only once `managedFields` has an
    /// entry. The spec as it stands was written no later than `seen_at`, by the server's clock.
    pub fn start_stamps(&mut self, seen_at: Option<WallTime>) {
        let entry = json!({
            "manager": "lead-exec-found",
            "operation": "Update",
            "apiVersion": "coordination.k8s.io/v1",
            "time": seen_at.map(|time| time.to_string()),
            "fieldsType": "FieldsV1",
            "fieldsV1": {"f:spec": {"f:holderIdentity": {}}},
        });
        match &mut self.0["metadata"]["managedFields"] {
            Value::Array(entries) => entries.push(entry),
            absent => *absent = json!([entry]),
        }
    }

    pub fn leader(&self, remaining: Duration) -> Leader {
        match serde_json::from_str::<Note>(self.annotation(HOLDER)) {
            Ok(note) if note.id == self.holder() => note.leader(self.term(), remaining),
            _ => Note::parse_or("", self.holder()).leader(None, remaining),
        }
    }

    /// The term is the version that this write replaces. Unlike `leaseTransitions`, it rises even
    /// when the Lease is deleted.
    pub fn acquire(&mut self, bid: &Bid, claim: &str) -> Answer<()> {
        let version = self.0["metadata"]["resourceVersion"]
            .as_str()
            .and_then(|version| version.parse::<u64>().ok());
        let term = version.ok_or_else(|| {
            Failure::unusable(
                "this API server's resourceVersion is not a number, so it gives no terms; \
                 use another store",
            )
        })?;
        if self.last_written().is_none() {
            self.start_stamps(None);
        }
        self.show_room(&bid.room);
        self.annotate(TERM, Some(term.to_string()));
        self.annotate(CLAIM, Some(claim.to_owned()));
        self.annotate(HOLDER, Some(Note::of(bid).to_json()));
        let spec = &mut self.0["spec"];
        let transitions = spec["leaseTransitions"]
            .as_i64()
            .map_or(0, |count| count.saturating_add(1).min(i32::MAX.into()));
        spec["holderIdentity"] = bid.candidate.clone().into();
        spec["acquireTime"] = micro_time(SystemTime::now());
        spec["renewTime"] = Value::Null;
        spec["leaseTransitions"] = transitions.into();
        Ok(())
    }

    /// Standbys go by whether `renewTime` changes, and client-go sees only its whole seconds. So
    /// those must move on, even if our clock has not, or has stepped back.
    pub fn renew(&mut self, bid: &Bid) {
        let spec = &mut self.0["spec"];
        let before = spec["renewTime"].as_str();
        let before = before.and_then(|time| humantime::parse_rfc3339(time).ok());
        let earliest = before.map_or(UNIX_EPOCH, next_whole_second);
        spec["renewTime"] = micro_time(SystemTime::now().max(earliest));
        spec["leaseDurationSeconds"] = bid.ttl_seconds().into();
    }

    /// As client-go does, so that its candidates take over at once too.
    pub fn release(&mut self) {
        self.annotate(CLAIM, None);
        self.annotate(HOLDER, None);
        self.0["spec"]["holderIdentity"] = "".into();
        self.0["spec"]["leaseDurationSeconds"] = 1.into();
    }
}

fn next_whole_second(time: SystemTime) -> SystemTime {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    UNIX_EPOCH + Duration::from_secs(since_epoch.as_secs() + 1)
}

/// The API takes exactly six digits of fraction.
fn micro_time(time: SystemTime) -> Value {
    let end_of_9999 = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_micros(time.clamp(UNIX_EPOCH, end_of_9999))
        .to_string()
        .into()
}
