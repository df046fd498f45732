//! The three requests that we make of a bucket. No write is repeated once it may have taken effect.

use super::keyring::Keyring;
use super::settings::{Settings, aws_url};
use super::signature::{Request, Signer, encoded, query_string};
use super::xml::{Xml, error_code};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::time::{Moment, WallTime};
use crate::net::http::{Http, Reply};
use crate::store::names::is_dns_label;
use crate::sys::clock;
use anyhow::Result;
use percent_encoding::percent_decode_str;
use reqwest::{Method, StatusCode, Url};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

/// A refusal may be for our clock if it is further off than this.
const SUSPECT_SKEW: Duration = Duration::from_secs(60);
const KEYS_PER_PAGE: &str = "100";

/// How to reach the bucket in one region.
struct Route {
    http: Http,
    base: Url,
    region: String,
    /// Empty if the bucket is part of the host's name.
    bucket_path: String,
}

impl Route {
    fn new(bucket: &str, region: &str, settings: &Settings) -> Result<Self> {
        let (base, bucket_path) = locate(bucket, region, settings.s3.as_ref())?;
        Ok(Self {
            http: Http::new(&base, &settings.files)?,
            base,
            region: region.to_owned(),
            bucket_path,
        })
    }

    /// The service may close an idle connection just as it is reused, so a read is tried twice.
    async fn send(&self, signer: &Signer<'_>, request: &Request<'_>) -> Answer<Reply> {
        let send = async || {
            self.http
                .send(signer.sign(&self.http, &self.base, request)?)
                .await
        };
        match send().await {
            Err(_) if request.method == Method::GET => send().await,
            answer => answer,
        }
    }
}

/// AWS's certificates cover one label before the service's name, so none with a dot.
fn locate(bucket: &str, region: &str, service: Option<&Url>) -> Result<(Url, String)> {
    let path = format!("/{bucket}");
    Ok(match service {
        Some(url) => (url.clone(), path),
        None if is_dns_label(bucket) => (aws_url(&format!("{bucket}.s3"), region)?, String::new()),
        None => (aws_url("s3", region)?, path),
    })
}

pub struct Object {
    pub body: Vec<u8>,
    pub etag: String,
    pub written_at: Option<WallTime>,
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
    name: String,
    settings: Settings,
    keyring: Keyring,
    route: RefCell<Rc<Route>>,
    /// The service's clock when we last saw it. Signing by that works on a host whose own is off.
    clock: Cell<Option<(WallTime, Moment)>>,
}

impl Bucket {
    pub fn new(name: &str, settings: Settings, keyring: Keyring) -> Result<Self> {
        Ok(Self {
            route: Rc::new(Route::new(name, &settings.region, &settings)?).into(),
            name: name.to_owned(),
            settings,
            keyring,
            clock: Cell::default(),
        })
    }

    pub fn base(&self) -> Url {
        self.route.borrow().base.clone()
    }

    fn time(&self) -> WallTime {
        match self.clock.get() {
            Some((date, seen_at)) => date + (clock::now() - seen_at),
            None => clock::wall(),
        }
    }

    /// `request.path` is from the bucket on.
    async fn send(&self, mut request: Request<'_>) -> Answer<Reply> {
        let path = request.path.clone();
        let mut corrections = 0;
        loop {
            let keys = self.keyring.keys().await?;
            let route = self.route.borrow().clone();
            request.path = format!("{}{path}", route.bucket_path);
            let signer = Signer {
                keys: &keys,
                region: &route.region,
                service: "s3",
                at: self.time(),
            };
            let reply = route.send(&signer, &request).await?;
            // MinIO closes the connection after it has refused a write, and does not say so.
            if request.method == Method::PUT && reply.status != StatusCode::OK {
                self.reconnect(&route.region)?;
            }
            if let Some(date) = reply.date() {
                self.clock.set(Some((date, clock::now())));
            }
            if corrections == 2 || !self.correct(&reply, &signer)? {
                return Ok(reply);
            }
            corrections += 1;
        }
    }

    fn reconnect(&self, region: &str) -> Answer<()> {
        let route = Route::new(&self.name, region, &self.settings);
        self.route.replace(route.map_err(Failure::passing)?.into());
        Ok(())
    }

    /// Whether the request was refused for its region or its time, which we now know better.
    fn correct(&self, reply: &Reply, signer: &Signer) -> Answer<bool> {
        if !matches!(reply.status.as_u16(), 301 | 400 | 403) {
            return Ok(false);
        }
        let in_header = reply.header("x-amz-bucket-region").map(str::to_owned);
        let region = in_header.or_else(|| Xml::of(reply)?.first("Region"));
        if let Some(region) = region.filter(|name| is_dns_label(name) && name != signer.region) {
            self.reconnect(&region)?;
            return Ok(true);
        }
        let skew = |date: WallTime| date.since(signer.at).max(signer.at.since(date));
        Ok(reply.date().is_some_and(|date| skew(date) > SUSPECT_SKEW))
    }

    fn failure(&self, reply: &Reply) -> Failure {
        let code = error_code(reply);
        let (kind, cure) = match (reply.status.as_u16(), code.as_deref().unwrap_or_default()) {
            (_, "NoSuchBucket") => (FailureKind::Unusable, "create the bucket, or name another"),
            (501, _) => (FailureKind::Unusable, super::proof::CURE),
            (_, "RequestTimeout" | "OperationAborted") => (FailureKind::Transient, "try again"),
            (_, "AccessDenied") => (
                FailureKind::Denied,
                "the credentials need s3:GetObject and s3:PutObject under the prefix, and \
                 s3:ListBucket",
            ),
            (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired") => {
                (FailureKind::Denied, "check the AWS credentials")
            }
            _ => return reply.failure(code.as_deref()),
        };
        if kind == FailureKind::Denied {
            self.keyring.distrust();
        }
        reply.failure_as(kind, code.as_deref(), cure)
    }

    pub async fn get(&self, key: &str) -> Answer<Fetched> {
        let mut request = request(Method::GET, key);
        // No proxy may answer from its cache.
        request.headers.insert("cache-control", "no-cache".into());
        let reply = self.send(request).await?;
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
        let mut request = request(Method::PUT, key);
        request.body = body;
        let (condition, value) = over.map_or(("if-none-match", "*"), |etag| ("if-match", etag));
        request.headers.insert(condition, value.into());
        request
            .headers
            .insert("content-type", "application/json".into());
        request.headers.insert("cache-control", "no-store".into());
        let reply = self.send(request).await?;
        match reply.status {
            StatusCode::OK => etag_of(&reply).map(Put::Written),
            StatusCode::PRECONDITION_FAILED => Ok(Put::ConditionFailed),
            StatusCode::CONFLICT => Ok(Put::Conflict),
            _ if is_missing(&reply) => Ok(Put::Conflict),
            _ => Err(self.failure(&reply)),
        }
    }

    pub async fn list(&self, prefix: &str, after: Option<&str>) -> Answer<Listing> {
        let mut query = vec![
            ("list-type", "2"),
            ("prefix", prefix),
            ("delimiter", "/"),
            ("max-keys", KEYS_PER_PAGE),
            // Another program's key may hold what XML cannot.
            ("encoding-type", "url"),
        ];
        query.extend(after.map(|token| ("continuation-token", token)));
        let mut request = request(Method::GET, "");
        request.query = query_string(&query);
        let reply = self.send(request).await?;
        if reply.status != StatusCode::OK {
            return Err(self.failure(&reply));
        }
        let xml = Xml::of(&reply).ok_or_else(|| reply.nonsense())?;
        let next = match xml.first("IsTruncated").as_deref() {
            Some("false") => None,
            _ => Some(
                xml.first("NextContinuationToken")
                    .ok_or_else(|| reply.nonsense())?,
            ),
        };
        // Services spell the prefix in several ways. Our names are the same in all of them.
        let full_key = |key: &str| {
            let key = percent_decode_str(key).decode_utf8_lossy();
            format!("{prefix}{}", key.rsplit('/').next().unwrap_or_default())
        };
        Ok(Listing {
            keys: xml.all("Key").map(full_key).collect(),
            next,
            store_time: reply.date(),
        })
    }
}

fn request<'a>(method: Method, key: &str) -> Request<'a> {
    let segments = key
        .split('/')
        .map(|segment| format!("/{}", encoded(segment)));
    Request {
        method,
        path: segments.collect(),
        query: String::new(),
        headers: BTreeMap::new(),
        body: "",
    }
}

/// Any other 404, such as a proxy's, says nothing of the object.
fn is_missing(reply: &Reply) -> bool {
    reply.status == StatusCode::NOT_FOUND && error_code(reply).as_deref() == Some("NoSuchKey")
}

fn etag_of(reply: &Reply) -> Answer<String> {
    let etag = reply.header("etag").ok_or_else(|| reply.nonsense())?;
    Ok(etag.to_owned())
}

fn object_in(reply: Reply) -> Answer<Object> {
    let modified = reply.header("last-modified");
    let modified = modified.and_then(|date| httpdate::parse_http_date(date).ok());
    let version = reply.header("x-amz-version-id");
    Ok(Object {
        etag: etag_of(&reply)?,
        written_at: modified.map(Into::into),
        has_versions: version.is_some_and(|id| id != "null"),
        expires: reply.header("x-amz-expiration").is_some(),
        body: reply.body,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only text is compared. Nothing is sent.
    #[test]
    fn a_bucket_on_aws_is_in_the_host_name_if_it_can_be() {
        let place = |bucket, region| {
            let (base, path) = locate(bucket, region, None).unwrap();
            format!("{}{path}", base.authority())
        };
        assert_eq!(place("ops", "eu-west-1"), "ops.s3.eu-west-1.amazonaws.com");
        assert_eq!(place("a.b", "us-east-1"), "s3.us-east-1.amazonaws.com/a.b");
        assert!(place("ops", "cn-north-1").ends_with(".amazonaws.com.cn"));
    }
}
