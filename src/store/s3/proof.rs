//! Tries out the conditions of a write, before any lease rests on them.
//!
//! Some services ignore them in silence, and then every candidate would win. Others refuse an ETag
//! in its quotes even if it matches, and then no lease could be renewed, nor ever be taken over.

use super::bucket::{Bucket, CONDITIONS_CURE, EtagForm, Object, Put};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::store::names::random_token;
use futures_util::future::join_all;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::sync::OnceCell;

/// An ETag in the form of an MD5, which no document has.
const STALE_ETAG: &str = "\"00000000000000000000000000000000\"";
const RACERS: usize = 8;
/// How often another host may write between our read and our write.
const RACES: usize = 8;
/// A service may come to take the other form of ETag, so an older note is not believed.
const NOTE_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const FORMS: [EtagForm; 2] = [EtagForm::Quoted, EtagForm::Bare];

/// A step that has passed is not taken again, so that a service that limits writes lets it end.
pub struct Proof {
    key: String,
    refuses_creation: OnceCell<()>,
    etag_form: OnceCell<EtagForm>,
    refuses_stale_etag: OnceCell<()>,
}

impl Proof {
    pub fn new(key: String) -> Self {
        Self {
            key,
            refuses_creation: OnceCell::new(),
            etag_form: OnceCell::new(),
            refuses_stale_etag: OnceCell::new(),
        }
    }

    pub async fn prove(&self, bucket: &Bucket) -> Answer<()> {
        let creation = || self.try_second_creation(bucket);
        self.refuses_creation.get_or_try_init(creation).await?;
        let form = || self.find_etag_form(bucket);
        bucket
            .etag_form
            .set(*self.etag_form.get_or_try_init(form).await?);
        let stale = async || {
            let put = bucket.put(&self.key, Some(STALE_ETAG), &body(None)).await?;
            require_refusal(bucket, put, "If-Match")
        };
        self.refuses_stale_etag
            .get_or_try_init(stale)
            .await
            .copied()
    }

    async fn try_second_creation(&self, bucket: &Bucket) -> Answer<()> {
        let mut put = bucket.put(&self.key, None, &body(None)).await?;
        if let Put::Written(_) = put {
            put = bucket.put(&self.key, None, &body(None)).await?;
        }
        require_refusal(bucket, put, "If-None-Match")
    }

    /// The write that passes leaves a note of its form, so that a fleet need not queue to repeat it.
    async fn find_etag_form(&self, bucket: &Bucket) -> Answer<EtagForm> {
        let mut refused_etag = None;
        for _ in 0..RACES {
            let object = self.read(bucket).await?;
            let stored: Value = serde_json::from_slice(&object.body).unwrap_or_default();
            let is_noted = |form: &EtagForm| stored["passed"] == note(bucket, *form);
            if let Some(form) = FORMS.into_iter().find(is_noted)
                && object.age < Some(NOTE_LIFETIME)
            {
                return Ok(form);
            }
            if refused_etag.as_ref() == Some(&object.etag) {
                return Err(Failure::unusable(format!(
                    "{} refuses a write whose If-Match is right, so no lease could be renewed; \
                     {CONDITIONS_CURE}",
                    bucket.base()
                )));
            }
            for form in FORMS {
                bucket.etag_form.set(form);
                let body = body(Some(note(bucket, form)));
                match bucket.put(&self.key, Some(&object.etag), &body).await? {
                    Put::Written(_) => return Ok(form),
                    Put::ConditionFailed => refused_etag = Some(object.etag.clone()),
                    Put::Conflict => return Err(disturbed()),
                }
            }
        }
        Err(disturbed())
    }

    async fn read(&self, bucket: &Bucket) -> Answer<Object> {
        bucket.get(&self.key).await?.object.ok_or_else(|| {
            Failure::unusable("the service does not show what was just written; use another store")
        })
    }

    /// What else the object that [`Self::prove`] has made tells of the bucket.
    pub async fn findings(&self, bucket: &Bucket) -> Answer<Vec<String>> {
        let object = self.read(bucket).await?;
        let mut findings = vec![];
        let race = async |_| {
            let body = body(Some(note(bucket, bucket.etag_form.get())));
            bucket.put_once(&self.key, Some(&object.etag), &body).await
        };
        let mut winners = 0;
        let mut was_refused = false;
        for put in join_all((0..RACERS).map(race)).await {
            match put {
                Ok(Put::Written(_)) => winners += 1,
                Ok(Put::ConditionFailed) => was_refused = true,
                Err(failure) if failure.kind != FailureKind::Transient => return Err(failure),
                _ => {}
            }
        }
        if winners > 1 {
            findings.push(format!(
                "several racing writes passed one condition, so two jobs can run; {CONDITIONS_CURE}"
            ));
        }
        // With no winner among ours, another host's write may have come first.
        if winners == 0 && was_refused && self.read(bucket).await?.etag == object.etag {
            findings.push(format!(
                "the service now refuses a write whose If-Match is right, so no lease can be \
                 renewed; delete the object {}, and restart the candidates",
                self.key
            ));
        }
        if object.has_versions {
            findings.push(
                "the bucket keeps a version for each renewal; use one without versioning, or \
                 expire noncurrent versions under the prefix"
                    .to_owned(),
            );
        }
        if object.expires {
            findings.push(
                "a lifecycle rule deletes objects under the prefix, and so receipts and pauses; \
                 exempt the prefix"
                    .to_owned(),
            );
        }
        Ok(findings)
    }
}

/// The note names the service, since a bucket's contents can be copied to another.
fn note(bucket: &Bucket, form: EtagForm) -> String {
    format!("{form:?} at {}", bucket.base())
}

fn body(note: Option<String>) -> String {
    json!({"format": 1, "nonce": random_token(), "passed": note}).to_string()
}

fn require_refusal(bucket: &Bucket, put: Put, condition: &str) -> Answer<()> {
    match put {
        Put::ConditionFailed => Ok(()),
        Put::Conflict => Err(disturbed()),
        Put::Written(_) => Err(Failure::unusable(format!(
            "{} ignores {condition} on a write, so two jobs could run; {CONDITIONS_CURE}",
            bucket.base()
        ))),
    }
}

fn disturbed() -> Failure {
    Failure::transient("another write disturbed the test of conditional writes")
}
