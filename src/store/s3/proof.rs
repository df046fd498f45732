//! Some services ignore the conditions of a write in silence. On them, every candidate would win.

use super::bucket::{Bucket, Put};
use super::document::Document;
use crate::core::failure::{Answer, Failure};
use futures_util::future::try_join_all;

pub const CURE: &str = "use a service with conditional writes (If-Match and If-None-Match), or \
                        another store";
/// It has the form of an MD5, and is no document's.
const STALE_ETAG: &str = "\"00000000000000000000000000000000\"";
const RACERS: usize = 8;

fn ignored(bucket: &Bucket, condition: &str) -> Failure {
    Failure::unusable(format!(
        "{} ignores {condition} on a write, so two jobs could run; {CURE}",
        bucket.base()
    ))
}

async fn put(bucket: &Bucket, key: &str, over: Option<&str>) -> Answer<Put> {
    bucket.put(key, over, &Document::default().stamped()).await
}

/// Requires the service to refuse a second creation of `key`, and a write over a stale version.
pub async fn prove(bucket: &Bucket, key: &str) -> Answer<()> {
    let raced = || Failure::passing("another write disturbed the test of conditional writes");
    let mut creation = put(bucket, key, None).await?;
    if let Put::Written(_) = creation {
        creation = put(bucket, key, None).await?;
    }
    match creation {
        Put::ConditionFailed => {}
        Put::Written(_) => return Err(ignored(bucket, "If-None-Match")),
        Put::Conflict => return Err(raced()),
    }
    match put(bucket, key, Some(STALE_ETAG)).await? {
        Put::ConditionFailed => Ok(()),
        Put::Written(_) => Err(ignored(bucket, "If-Match")),
        Put::Conflict => Err(raced()),
    }
}

/// What else the object at `key`, which [`prove`] has made, tells of the bucket.
pub async fn findings(bucket: &Bucket, key: &str) -> Answer<Vec<String>> {
    let object = bucket.get(key).await?.object;
    let object = object.ok_or_else(|| {
        Failure::unusable("the service does not show what was just written; use another store")
    })?;
    let mut findings = vec![];
    let racers = (0..RACERS).map(|_| put(bucket, key, Some(&object.etag)));
    let results = try_join_all(racers).await?;
    let winners = results.iter().filter(|put| matches!(put, Put::Written(_)));
    if winners.count() > 1 {
        findings.push(format!(
            "several racing writes passed one condition, so two jobs can run; {CURE}"
        ));
    }
    if object.has_versions {
        findings.push(
            "the bucket keeps a version for each renewal; use one without versioning, or expire \
             noncurrent versions under the prefix"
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
