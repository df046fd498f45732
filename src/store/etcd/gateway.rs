//! etcd's JSON gateway, on whichever member answers.

use super::auth::{self, Authenticator};
use super::errors::{Error, check};
use super::wire::{Event, Snapshot, Txn, read};
use crate::core::failure::{Answer, Failure};
use crate::core::text::excerpt;
use crate::core::time::WallTime;
use crate::net::http::{Http, Reply, Stream};
use crate::net::rotation::Rotation;
use crate::net::within;
use crate::net::{Credentials, LARGEST_REPLY};
use anyhow::{Context, Result};
use reqwest::{RequestBuilder, Url};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::cell::Cell;
use std::time::Duration;

pub struct Gateway {
    /// Every call that we make is safe to repeat on another member.
    members: Rotation<Http>,
    auth: Option<Authenticator>,
    time: Cell<Option<WallTime>>,
}

impl Gateway {
    pub fn new(members: &[Url], user: Option<&str>, credentials: &Credentials) -> Result<Self> {
        let auth = match user {
            None => None,
            Some(user) => {
                let password = credentials.token.clone().context(
                    "the etcd user needs a password; give --token-file or LEAD_EXEC_TOKEN",
                )?;
                Some(Authenticator::new(user, password))
            }
        };
        let members = members.iter().map(|url| Http::new(url, &credentials.tls));
        Ok(Self {
            members: Rotation::new(members.collect::<Result<_>>()?),
            auth,
            time: Cell::default(),
        })
    }

    pub async fn call<T: DeserializeOwned>(&self, path: &str, body: Value) -> Answer<T> {
        self.call_limited(path, body, LARGEST_REPLY).await
    }

    /// The reply may have up to `limit` bytes.
    pub async fn call_limited<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Value,
        limit: usize,
    ) -> Answer<T> {
        self.ask(path, &body, limit, |_| false).await?.parse()
    }

    /// `None` if etcd answers with an error that `is_expected`.
    pub async fn call_unless<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Value,
        is_expected: fn(&Error) -> bool,
    ) -> Answer<Option<T>> {
        let reply = self.ask(path, &body, LARGEST_REPLY, is_expected).await?;
        match Error::in_reply(&reply) {
            Some(_) => Ok(None),
            None => reply.parse().map(Some),
        }
    }

    /// Reads `ranges` as of one revision, which a quorum confirms to be the newest.
    pub async fn read_together(&self, ranges: &[Value], limit: usize) -> Answer<Snapshot> {
        let reads: Vec<_> = ranges.iter().map(read).collect();
        let body = json!({"success": reads});
        let txn: Txn = self.call_limited("kv/txn", body, limit).await?;
        Ok(txn.into())
    }

    /// The clock of the member that answered last. etcd shows it only as HTTP's `Date`.
    pub fn time(&self) -> Option<WallTime> {
        self.time.get()
    }

    /// One stream serves all of `ranges`.
    pub async fn watch(&self, ranges: &[Value]) -> Answer<Watch> {
        let create = |range| json!({"create_request": range}).to_string();
        let body: String = ranges.iter().map(create).collect();
        let open = async |member: &Http| {
            let request = self.authorized(member, "watch", &Value::Null).await?;
            let request = request.body(body.clone());
            let stream = member.open(request).await?;
            self.auth.iter().for_each(Authenticator::on_answer);
            if stream.is_ok() {
                Ok(Watch {
                    stream,
                    uncreated: ranges.len(),
                })
            } else {
                Err(stream.into_reply().await?.failure(None))
            }
        };
        self.members.on_any(open).await
    }

    /// A success, or an error that `is_expected`.
    async fn ask(
        &self,
        path: &str,
        body: &Value,
        limit: usize,
        is_expected: fn(&Error) -> bool,
    ) -> Answer<Reply> {
        let attempt = async |member: &Http| {
            let mut reply = self.send(member, path, body, limit).await?;
            if let Some(auth) = &self.auth
                && Error::in_reply(&reply).is_some_and(|error| error.is_stale_token())
            {
                auth.forget();
                reply = self.send(member, path, body, limit).await?;
            }
            match Error::in_reply(&reply) {
                Some(error) if is_expected(&error) => Ok(reply),
                _ => check(reply, body),
            }
        };
        self.auth.iter().for_each(Authenticator::before_call);
        let reply = self.members.on_any(attempt).await?;
        self.time.set(reply.date());
        Ok(reply)
    }

    async fn send(&self, member: &Http, path: &str, body: &Value, limit: usize) -> Answer<Reply> {
        let request = self.authorized(member, path, body).await?;
        let reply = member.send_limited(request, limit).await?;
        self.auth.iter().for_each(Authenticator::on_answer);
        Ok(reply)
    }

    async fn authorized(&self, member: &Http, path: &str, body: &Value) -> Answer<RequestBuilder> {
        let token = match &self.auth {
            Some(auth) => auth.token(member).await?,
            None => None,
        };
        auth::request(member, path, body, token)
    }
}

/// The gateway can miss the later ranges of a long request, and then never confirms them.
const CREATION_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Watch {
    stream: Stream,
    /// How many ranges etcd has yet to confirm.
    uncreated: usize,
}

impl Watch {
    pub async fn next(&mut self) -> Answer<Vec<Event>> {
        loop {
            let line = match self.uncreated {
                0 => self.stream.next_line().await?,
                _ => within(CREATION_TIMEOUT, self.stream.next_line()).await?,
            };
            let line: Value = serde_json::from_str(&line).unwrap_or_default();
            let result = &line["result"];
            // A cancelled watch keeps its connection open, and would be silent for ever.
            if !result.is_object() || result["canceled"] == true {
                let reason = match Error::in_body(&line) {
                    Some(error) => excerpt(&error.words),
                    None => excerpt(
                        result["cancel_reason"]
                            .as_str()
                            .unwrap_or("no reason given"),
                    ),
                };
                return Err(Failure::transient(format!(
                    "etcd ended the watch: {reason}"
                )));
            }
            if result["created"] == true {
                self.uncreated = self.uncreated.saturating_sub(1);
            }
            if !result["events"].is_null() {
                return Vec::deserialize(&result["events"])
                    .map_err(|_| Failure::unusable("etcd sent a malformed event"));
            }
        }
    }
}
