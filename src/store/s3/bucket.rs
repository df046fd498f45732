//! The three requests that we make of a bucket. No write is repeated once it may have taken effect.

use super::address::S3Address;
use super::credentials::Source;
use super::settings::Settings;
use super::signature::{ServiceClock, sign};
use super::xml::{Xml, error_code};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::time::WallTime;
use crate::net::Credentials;
use crate::net::credential_cache::CredentialCache;
use crate::net::http::{Http, Reply};
use crate::store::names::is_dns_label;
use crate::store::url::decoded;
use anyhow::Result;
use aws_smithy_async::time::TimeSource;
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

pub const CONDITIONS_CURE: &str =
    "use a service with conditional writes (If-Match and If-None-Match), or another store";
const KEYS_PER_PAGE: usize = 100;
/// R2 takes one write a second to a key, and answers 429 beyond that.
const WRITE_SPACING_MS: std::ops::Range<u64> = 1010..1200;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// How to reach the bucket in one region.
struct RegionalClient {
    http: Http,
    base: Url,
    region: String,
    /// Empty if the bucket is part of the host's name.
    bucket_path: String,
}

impl RegionalClient {
    fn new(bucket: &str, region: &str, settings: &Settings) -> Result<Self> {
        let (base, bucket_path) = settings.locate(bucket, region)?;
        Ok(Self {
            http: Http::new(&base, &settings.files)?,
            base,
            region: region.to_owned(),
            bucket_path,
        })
    }
}

/// How `If-Match` must be written. Ceph's gateway, as at Spaces and Hetzner, needs it bare.
#[derive(Clone, Copy, Debug)]
pub enum EtagForm {
    Quoted,
    Bare,
}

pub struct Object {
    pub body: Vec<u8>,
    pub etag: String,
    pub written_at: Option<WallTime>,
    /// By the service's clock.
    pub age: Option<Duration>,
    pub has_versions: bool,
    /// A lifecycle rule will delete it.
    pub expires: bool,
}

pub struct Fetched {
    pub object: Option<Object>,
    pub store_time: Option<WallTime>,
}

pub enum Put {
    /// With its ETag.
    Written(String),
    ConditionFailed,
    /// Another write, or a deletion, came in between.
    Conflict,
}

pub struct Listing {
    pub keys: Vec<String>,
    pub next: Option<String>,
    pub store_time: Option<WallTime>,
}

pub struct Bucket {
    address: S3Address,
    settings: Settings,
    keys: CredentialCache<aws_credential_types::Credentials>,
    client: RefCell<Rc<RegionalClient>>,
    clock: ServiceClock,
    pub etag_form: Cell<EtagForm>,
}

impl Bucket {
    pub fn new(address: &S3Address, credentials: Credentials) -> Result<Self> {
        let settings = Settings::resolve(address, credentials.tls)?;
        let clock = ServiceClock::default();
        Ok(Self {
            keys: Source::cache(
                credentials.token,
                address.profile.is_some(),
                &settings,
                &clock,
            )?,
            client: Rc::new(RegionalClient::new(
                &address.bucket,
                &settings.region,
                &settings,
            )?)
            .into(),
            address: address.clone(),
            settings,
            clock,
            etag_form: EtagForm::Quoted.into(),
        })
    }

    pub fn base(&self) -> Url {
        self.client.borrow().base.clone()
    }

    /// `target` is the path from the bucket on, and the query. `fill` adds headers and a body.
    async fn send(
        &self,
        method: Method,
        target: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Answer<Reply> {
        let mut corrections = 0;
        loop {
            let keys = self.keys.current().await?;
            let client = self.client.borrow().clone();
            let path = format!("{}{target}", client.bucket_path);
            let attempt = async || {
                let builder = fill(client.http.request(method.clone(), &path, None, None)?);
                let (http, request) = builder.build_split();
                let mut request = request.map_err(Failure::unusable)?;
                sign(&mut request, &keys, &client.region, self.clock.now())?;
                client
                    .http
                    .send(RequestBuilder::from_parts(http, request))
                    .await
            };
            let reply = match attempt().await {
                // The service may close an idle connection just as it is reused.
                Err(_) if method == Method::GET => attempt().await?,
                answer => answer?,
            };
            let was_clock_off = self.clock.follow(&reply);
            let is_refused = matches!(reply.status.as_u16(), 301 | 400 | 401 | 403);
            let other_region = is_refused.then(|| region_in(&reply)).flatten();
            let other_region = other_region.filter(|region| *region != client.region);
            // MinIO closes the connection after it has refused a write, and does not say so.
            if other_region.is_some() || (method == Method::PUT && reply.status != StatusCode::OK) {
                let region = other_region.as_ref().unwrap_or(&client.region);
                let client = RegionalClient::new(&self.address.bucket, region, &self.settings);
                self.client
                    .replace(client.map_err(Failure::transient)?.into());
            }
            if is_refused && corrections < 2 && (was_clock_off || other_region.is_some()) {
                corrections += 1;
                continue;
            }
            if is_refused {
                self.keys.on_refused(&keys);
            }
            return Ok(reply);
        }
    }

    fn failure(&self, reply: &Reply) -> Failure {
        let code = error_code(reply);
        let (kind, cure) = match (reply.status.as_u16(), code.as_deref().unwrap_or_default()) {
            (_, "NoSuchBucket") => (FailureKind::Unusable, "create the bucket, or name another"),
            (501, _) if self.address.sse.is_some() => (
                FailureKind::Unusable,
                "the service may lack encryption; try without ?sse=",
            ),
            (501, _) => (FailureKind::Unusable, CONDITIONS_CURE),
            (_, "RequestTimeout" | "OperationAborted" | "KMS.ThrottlingException") => {
                (FailureKind::Transient, "try again")
            }
            (_, "AccessDenied") => (
                FailureKind::Denied,
                "the credentials need s3:GetObject and s3:PutObject under the prefix, and \
                 s3:ListBucket; if the bucket's policy demands encryption, add ?sse=AES256 or \
                 ?sse_kms_key_id=KEY",
            ),
            (_, code) if code.starts_with("KMS.") => (
                FailureKind::Unusable,
                "check ?sse_kms_key_id=, and the rights to that key",
            ),
            (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired") => {
                (FailureKind::Denied, "check the AWS credentials")
            }
            _ => return reply.failure(code.as_deref()),
        };
        reply.failure_as(kind, code.as_deref(), cure)
    }

    pub async fn get(&self, key: &str) -> Answer<Fetched> {
        // No proxy may answer from its cache.
        let uncached = |request: RequestBuilder| request.header("cache-control", "no-cache");
        let reply = self.send(Method::GET, &path_of(key), uncached).await?;
        let store_time = reply.date();
        let object = match reply.status {
            StatusCode::OK => Some(object_in(reply)?),
            _ if is_missing(&reply) => None,
            _ => return Err(self.failure(&reply)),
        };
        Ok(Fetched { object, store_time })
    }

    /// Only over the object with the ETag `over`. With none, only if there is no object.
    pub async fn put(&self, key: &str, over: Option<&str>, body: &str) -> Answer<Put> {
        let mut reply = self.write(key, over, body).await?;
        if reply.status == StatusCode::TOO_MANY_REQUESTS {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(WRITE_SPACING_MS))).await;
            reply = self.write(key, over, body).await?;
        }
        self.outcome(reply)
    }

    /// As [`Self::put`], but a 429 is not waited out.
    pub async fn put_once(&self, key: &str, over: Option<&str>, body: &str) -> Answer<Put> {
        self.outcome(self.write(key, over, body).await?)
    }

    async fn write(&self, key: &str, over: Option<&str>, body: &str) -> Answer<Reply> {
        let fill = |mut request: RequestBuilder| {
            request = match (over, self.etag_form.get()) {
                (None, _) => request.header("if-none-match", "*"),
                (Some(etag), EtagForm::Quoted) => request.header("if-match", etag),
                (Some(etag), EtagForm::Bare) => request.header("if-match", etag.trim_matches('"')),
            };
            if let Some(sse) = self.address.sse {
                request = request.header("x-amz-server-side-encryption", sse);
            }
            if let Some(id) = &self.address.sse_kms_key_id {
                request = request.header("x-amz-server-side-encryption-aws-kms-key-id", id);
            }
            // Object Lock wants a checksum, and this is the one that every service knows.
            request
                .header("content-md5", BASE64_STANDARD.encode(Md5::digest(body)))
                .header("content-type", "application/json")
                .header("cache-control", "no-store")
                .body(body.to_owned())
        };
        self.send(Method::PUT, &path_of(key), fill).await
    }

    fn outcome(&self, reply: Reply) -> Answer<Put> {
        match reply.status {
            StatusCode::OK => etag_of(&reply).map(Put::Written),
            StatusCode::PRECONDITION_FAILED => Ok(Put::ConditionFailed),
            StatusCode::CONFLICT => Ok(Put::Conflict),
            _ if is_missing(&reply) => Ok(Put::Conflict),
            _ => Err(self.failure(&reply)),
        }
    }

    pub async fn list(&self, prefix: &str, after: Option<&str>) -> Answer<Listing> {
        // Another program's key may hold what XML cannot, so keys come encoded.
        let mut target = format!(
            "/?list-type=2&delimiter=%2F&encoding-type=url&max-keys={KEYS_PER_PAGE}&prefix={}",
            encoded(prefix)
        );
        target.extend(after.map(|token| format!("&continuation-token={}", encoded(token))));
        let reply = self.send(Method::GET, &target, |request| request).await?;
        if reply.status != StatusCode::OK {
            return Err(self.failure(&reply));
        }
        let xml = Xml::of(&reply).ok_or_else(|| reply.unrecognized())?;
        let next = match xml.first("IsTruncated").as_deref() {
            Some("false") => None,
            _ => Some(
                xml.first("NextContinuationToken")
                    .ok_or_else(|| reply.unrecognized())?,
            ),
        };
        // Services spell the prefix in several ways. Our names are the same in all of them.
        let full_key = |key: &str| {
            let key = decoded(key);
            format!("{prefix}{}", key.rsplit('/').next().unwrap_or_default())
        };
        Ok(Listing {
            keys: xml.all("Key").map(full_key).collect(),
            next,
            store_time: reply.date(),
        })
    }
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn path_of(key: &str) -> String {
    let segments = key.split('/');
    segments
        .map(|segment| format!("/{}", encoded(segment)))
        .collect()
}

/// The region that a refusal names as the bucket's.
fn region_in(reply: &Reply) -> Option<String> {
    let in_header = reply.header("x-amz-bucket-region").map(str::to_owned);
    let region = in_header.or_else(|| Xml::of(reply)?.first("Region"));
    region.filter(|name| is_dns_label(name))
}

/// Any other 404, such as a proxy's, says nothing of the object.
fn is_missing(reply: &Reply) -> bool {
    reply.status == StatusCode::NOT_FOUND && error_code(reply).as_deref() == Some("NoSuchKey")
}

fn etag_of(reply: &Reply) -> Answer<String> {
    let etag = reply.header("etag").ok_or_else(|| reply.unrecognized())?;
    Ok(etag.to_owned())
}

fn object_in(reply: Reply) -> Answer<Object> {
    let written_at = reply.time_in("last-modified");
    let version = reply.header("x-amz-version-id");
    Ok(Object {
        etag: etag_of(&reply)?,
        written_at,
        age: reply
            .date()
            .zip(written_at)
            .map(|(now, then)| now.since(then)),
        has_versions: version.is_some_and(|id| id != "null"),
        expires: reply.header("x-amz-expiration").is_some(),
        body: reply.body,
    })
}
