//! A Lease object, kept whole so that a write returns everything that we did not mean to change.

use crate::core::entry::{Expiry, Holder, Write};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Term;
use crate::core::note::Note;
use crate::core::time::{WallTime, whole_seconds};
use crate::store::names::Part;
use serde_json::{Value, json};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

// The annotations are a stored format.
const TERM: &str = "lead-exec/term";
const TOKEN: &str = "lead-exec/claim";
const HOLDER: &str = "lead-exec/holder";
const RECEIPTS: &str = "lead-exec/receipts";
const ROOM: &str = "lead-exec/room";
pub const CONTROLS: &str = "lead-exec/controls";
const LEDGER: &str = "lead-exec/ledger";
/// The annotation with a job's output, and a label by which a listing leaves that Lease out.
pub const OUTPUT: &str = "lead-exec/output";
/// A label with the room's hashed name, by which one watch follows all of its slots.
pub const SLOT_OF: &str = "lead-exec/slot-of";

/// For a holder that states no duration: our default TTL.
const USUAL_DURATION_SECONDS: u64 = 30;

/// The annotation that holds a part's text.
pub fn annotation_of(part: Part) -> &'static str {
    match part {
        Part::Controls => CONTROLS,
        Part::Ledger => LEDGER,
        Part::Output => OUTPUT,
        _ => RECEIPTS,
    }
}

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

    pub fn uid(&self) -> &str {
        self.0["metadata"]["uid"].as_str().unwrap_or_default()
    }

    pub fn annotation(&self, name: &str) -> &str {
        self.0["metadata"]["annotations"][name]
            .as_str()
            .unwrap_or_default()
    }

    fn annotate(&mut self, name: &str, value: Option<String>) {
        if let Some(annotations) = self.0["metadata"]["annotations"].as_object_mut() {
            match value {
                Some(value) => annotations.insert(name.to_owned(), value.into()),
                None => annotations.remove(name),
            };
        }
    }

    /// The room's name, or nothing unless the Lease's own name is a hash.
    pub fn room(&self) -> &str {
        self.annotation(ROOM)
    }

    /// Writes the room's name on a Lease whose own name is a hash.
    pub fn show_room(&mut self, room: &str) {
        if self.name() != room {
            self.annotate(ROOM, Some(room.to_owned()));
        }
    }

    fn identity(&self) -> &str {
        self.0["spec"]["holderIdentity"]
            .as_str()
            .unwrap_or_default()
    }

    pub fn term(&self) -> Option<Term> {
        self.annotation(TERM).parse().ok().map(Term)
    }

    pub fn holder(&self) -> Option<Holder> {
        let identity = Some(self.identity()).filter(|identity| !identity.is_empty())?;
        // Another program that takes over leaves our annotations in place.
        let note = serde_json::from_str::<Note>(self.annotation(HOLDER)).ok();
        let note = note.filter(|note| note.id == identity);
        let spec = &self.0["spec"];
        let seconds = spec["leaseDurationSeconds"].as_u64();
        let seconds = seconds
            .unwrap_or(USUAL_DURATION_SECONDS)
            .min(u32::MAX.into());
        Some(Holder {
            token: note.is_some().then(|| self.annotation(TOKEN).to_owned()),
            note: note.unwrap_or_else(|| Note::parse_or("", identity)),
            expiry: Expiry::Watched {
                ttl: Duration::from_secs(seconds),
                // A new label is no renewal.
                renewal: format!("{} {} {spec}", self.uid(), self.annotation(TOKEN)),
                written_at: self.last_written(),
            },
        })
    }

    /// Whether the two agree on who holds the Lease, in which term and for how long.
    pub fn has_same_holder(&self, other: &Self) -> bool {
        let duration = |lease: &Self| lease.0["spec"]["leaseDurationSeconds"].as_u64();
        let agree_on = |name| self.annotation(name) == other.annotation(name);
        self.identity() == other.identity()
            && duration(self) == duration(other)
            && [TERM, TOKEN, HOLDER].into_iter().all(agree_on)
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

    pub fn apply(&mut self, part: Part, write: &Write) -> Answer<()> {
        match write {
            Write::Win {
                token, note, ttl, ..
            } => {
                self.acquire(token, note)?;
                self.renew(*ttl);
            }
            Write::Renew { ttl } => self.renew(*ttl),
            Write::Release => self.release(),
            Write::Text(text) => self.annotate(annotation_of(part), Some(text.clone())),
        }
        Ok(())
    }

    /// The term is the version that this write replaces. Unlike `leaseTransitions`, it rises even
    /// when the Lease is deleted.
    fn acquire(&mut self, token: &str, note: &Note) -> Answer<()> {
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
        self.annotate(TERM, Some(term.to_string()));
        self.annotate(TOKEN, Some(token.to_owned()));
        self.annotate(HOLDER, Some(note.to_json()));
        let spec = &mut self.0["spec"];
        let transitions = spec["leaseTransitions"]
            .as_i64()
            .map_or(0, |count| count.saturating_add(1).min(i32::MAX.into()));
        spec["holderIdentity"] = note.id.clone().into();
        spec["acquireTime"] = micro_time(SystemTime::now());
        spec["renewTime"] = Value::Null;
        spec["leaseTransitions"] = transitions.into();
        Ok(())
    }

    /// Standbys go by whether `renewTime` changes, and client-go sees only its whole seconds. So
    /// those must move on, even if our clock has not, or has stepped back.
    fn renew(&mut self, ttl: Duration) {
        let spec = &mut self.0["spec"];
        let before = spec["renewTime"].as_str();
        let before = before.and_then(|time| humantime::parse_rfc3339(time).ok());
        let earliest = before.map_or(UNIX_EPOCH, next_whole_second);
        spec["renewTime"] = micro_time(SystemTime::now().max(earliest));
        spec["leaseDurationSeconds"] = whole_seconds(ttl).into();
    }

    /// Releases as client-go does, so that its candidates take over at once too.
    fn release(&mut self) {
        self.annotate(TOKEN, None);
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
