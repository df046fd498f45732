//! etcd's JSON gateway: failover among members, logging in, and its errors.

use super::wire::Event;
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::text::excerpt;
use crate::core::time::WallTime;
use crate::net::http::{Http, Reply, Stream};
use crate::net::rotation::Rotation;
use crate::net::{Credentials, Token};
use anyhow::{Result, ensure};
use reqwest::{Method, RequestBuilder, Url};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};

// gRPC status codes. Unlike the HTTP statuses, they are the same in every version.
const INVALID_ARGUMENT: u64 = 3;
const NOT_FOUND: u64 = 5;
const PERMISSION_DENIED: u64 = 7;
const FAILED_PRECONDITION: u64 = 9;
const UNAUTHENTICATED: u64 = 16;

pub struct Gateway {
    /// Every call that we make is safe to repeat on another.
    members: Rotation<Http>,
    login: Option<(String, Token)>,
    session: RefCell<Option<Session>>,
    time: Cell<Option<WallTime>>,
}

/// `None` inside: the server has authentication switched off.
#[derive(Clone)]
struct Session(Option<String>);

#[derive(Clone, Copy)]
enum Size {
    Usual,
    Page,
}

/// An error comes at the top of a reply or under `error`, and on streams even with status 200.
fn error_in(body: &Value) -> Option<(u64, &str)> {
    let error = if body["error"].is_object() {
        &body["error"]
    } else {
        body
    };
    let code = error["grpc_code"].as_u64().or(error["code"].as_u64())?;
    Some((
        code,
        error["message"]
            .as_str()
            .or(error["error"].as_str())
            .unwrap_or_default(),
    ))
}

/// A page can be megabytes long, and is not worth parsing for an error that it cannot be.
fn error_body(reply: &Reply) -> Value {
    if reply.body.starts_with(b"{\"header\"") {
        Value::Null
    } else {
        reply.value()
    }
}

fn session_is_stale(body: &Value) -> bool {
    error_in(body).is_some_and(|(code, message)| {
        code == UNAUTHENTICATED
            || message.contains("revision of auth store is old")
            || message.contains("user name is empty")
    })
}

fn check(reply: Reply) -> Answer<Reply> {
    let body = error_body(&reply);
    let (kind, words, cure) = match error_in(&body) {
        None if reply.status.is_success() => return Ok(reply),
        None if reply.body.starts_with(b"CommonName") => (
            FailureKind::Denied,
            "the client certificate has a CN",
            "the gateway needs one without a CN, and a user and password",
        ),
        None if reply.status == 404 => (
            FailureKind::Unusable,
            "no v3 JSON gateway",
            "check the endpoint, and etcd's enable-grpc-gateway",
        ),
        None => return Err(reply.failure(None)),
        Some((PERMISSION_DENIED, words)) => (
            FailureKind::Denied,
            words,
            "the user needs readwrite on keys that begin with the room's name",
        ),
        Some((code @ (UNAUTHENTICATED | INVALID_ARGUMENT), words))
            if code == UNAUTHENTICATED
                || words.contains("authentication failed")
                || words.contains("user name") =>
        {
            (
                FailureKind::Denied,
                words,
                "give etcd://USER@HOST:PORT, and the password in --token-file or LEAD_EXEC_TOKEN",
            )
        }
        Some((_, words)) => (FailureKind::Passing, words, "check the cluster's health"),
    };
    Err(reply.failure_as(kind, Some(words), cure))
}

impl Gateway {
    pub fn new(members: &[Url], user: Option<&str>, credentials: Credentials) -> Result<Self> {
        ensure!(
            user.is_none() || credentials.token.is_some(),
            "the etcd user needs a password; give --token-file or LEAD_EXEC_TOKEN"
        );
        Ok(Self {
            members: Rotation::new(
                members
                    .iter()
                    .map(|url| Http::new(url, &credentials.tls))
                    .collect::<Result<_>>()?,
            ),
            login: user.map(str::to_owned).zip(credentials.token),
            session: RefCell::default(),
            time: Cell::default(),
        })
    }

    pub async fn call<T: DeserializeOwned>(&self, path: &str, body: Value) -> Answer<T> {
        let reply = self
            .members
            .on_any(async |member| check(self.send(member, path, &body, Size::Usual).await?))
            .await?;
        self.time.set(reply.date());
        reply.parse()
    }

    /// A call whose reply may be large.
    pub async fn call_for_page<T: DeserializeOwned>(&self, path: &str, body: Value) -> Answer<T> {
        let send = async |member: &Http| check(self.send(member, path, &body, Size::Page).await?);
        let reply = self.members.on_any(send).await?;
        self.time.set(reply.date());
        reply.parse()
    }

    /// The clock of the member that answered last. etcd shows it only as HTTP's `Date`.
    pub fn time(&self) -> Option<WallTime> {
        self.time.get()
    }

    /// A lease that is gone already is as good as revoked.
    pub async fn revoke(&self, lease: i64) -> Answer<()> {
        self.members
            .on_any(async |member| {
                let reply = self
                    .send(
                        member,
                        "lease/revoke",
                        &json!({"ID": lease.to_string()}),
                        Size::Usual,
                    )
                    .await?;
                let is_gone = error_in(&reply.value())
                    .is_some_and(|(code, words)| code == NOT_FOUND && words.contains("lease"));
                if is_gone {
                    Ok(())
                } else {
                    check(reply).map(drop)
                }
            })
            .await
    }

    pub async fn watch(&self, request: Value) -> Answer<Watch> {
        let body = json!({"create_request": request});
        self.members
            .on_any(async |member| {
                let stream = member
                    .open(self.authorized(member, "watch", &body).await?)
                    .await?;
                if stream.is_ok() {
                    Ok(Watch(stream))
                } else {
                    Err(stream.into_reply().await?.failure(None))
                }
            })
            .await
    }

    async fn send(&self, member: &Http, path: &str, body: &Value, size: Size) -> Answer<Reply> {
        let send_once = async || {
            let request = self.authorized(member, path, body).await?;
            match size {
                Size::Usual => member.send(request).await,
                Size::Page => member.send_for_page(request).await,
            }
        };
        let reply = send_once().await?;
        if self.login.is_none() || !session_is_stale(&error_body(&reply)) {
            return Ok(reply);
        }
        self.session.take();
        send_once().await
    }

    async fn authorized(&self, member: &Http, path: &str, body: &Value) -> Answer<RequestBuilder> {
        let known = self.session.borrow().clone();
        let session = match (&self.login, known) {
            (None, _) => Session(None),
            (Some(_), Some(session)) => session,
            (Some((user, password)), None) => log_in(member, user, password).await?,
        };
        self.session.replace(Some(session.clone()));
        // Without `Bearer`, which most versions refuse.
        request(member, path, body, session.0)
    }
}

fn request(
    member: &Http,
    path: &str,
    body: &Value,
    token: Option<String>,
) -> Answer<RequestBuilder> {
    // A member that has no leader then fails at once, instead of hanging.
    Ok(member
        .request(Method::POST, &format!("/v3/{path}"), Some(body), token)?
        .header("Grpc-Metadata-Hasleader", "true"))
}

async fn log_in(member: &Http, user: &str, password: &Token) -> Answer<Session> {
    #[derive(Deserialize)]
    struct LoggedIn {
        token: String,
    }
    let body = json!({"name": user, "password": password.current()?});
    let reply = member
        .send(request(member, "auth/authenticate", &body, None)?)
        .await?;
    if error_in(&reply.value()).is_some_and(|(code, _)| code == FAILED_PRECONDITION) {
        return Ok(Session(None));
    }
    Ok(Session(Some(check(reply)?.parse::<LoggedIn>()?.token)))
}

pub struct Watch(Stream);

impl Watch {
    pub async fn next(&mut self) -> Answer<Vec<Event>> {
        loop {
            let line: Value = serde_json::from_str(&self.0.next_line().await?).unwrap_or_default();
            let result = &line["result"];
            // A cancelled watch keeps its connection open, and would be silent for ever.
            if !result.is_object() || result["canceled"] == true {
                let reason = error_in(&line)
                    .map(|(_, words)| words)
                    .or(result["cancel_reason"].as_str());
                return Err(Failure::passing(format!(
                    "etcd ended the watch: {}",
                    excerpt(reason.unwrap_or("no reason given"))
                )));
            }
            if !result["events"].is_null() {
                return Vec::deserialize(&result["events"])
                    .map_err(|_| Failure::unusable("etcd sent a malformed event"));
            }
        }
    }
}
