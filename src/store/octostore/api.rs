//! OctoStore's elections API.

use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::lease::Term;
use crate::net::http::{Http, Reply, Stream};
use crate::net::lines::Events;
use crate::net::{Credentials, Token, within};
use anyhow::Result;
use reqwest::{Method, RequestBuilder, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

pub const LONGEST_TTL: Duration = Duration::from_secs(300);
const VERSION_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Api {
    url: Url,
    http: Http,
    bearer: Option<Token>,
}

/// The reply to a campaign, a renewal or a status call, and the data of a watch event.
#[derive(Deserialize)]
pub struct Election {
    pub status: Status,
    pub leader: Option<Holder>,
    pub leader_token: Option<String>,
    #[serde(default)]
    pub retry_after_ms: u64,
    /// Half of the TTL that was granted.
    pub renew_after_ms: Option<u64>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Leader,
    Follower,
    Vacant,
}

#[derive(Deserialize)]
pub struct Holder {
    pub candidate_id: String,
    pub metadata: Option<String>,
    pub term: Term,
}

impl Election {
    /// The term and the leader's token, if this says that we lead.
    pub fn win(&self) -> Option<(Term, &str)> {
        let term = self.leader.as_ref()?.term;
        let token = self.leader_token.as_deref()?;
        (self.status == Status::Leader && !token.is_empty()).then_some((term, token))
    }
}

impl Api {
    pub fn new(url: &Url, credentials: Credentials) -> Result<Self> {
        Ok(Self {
            url: url.clone(),
            http: Http::new(url, &credentials.tls)?,
            bearer: credentials.token,
        })
    }

    fn request(&self, path: &str, body: Option<&Value>) -> Answer<RequestBuilder> {
        let bearer = self.bearer.as_ref().map(Token::current).transpose()?;
        let method = if body.is_some() {
            Method::POST
        } else {
            Method::GET
        };
        self.http.request(
            method,
            &format!("/elections{path}"),
            body,
            bearer.map(|token| format!("Bearer {token}")),
        )
    }

    pub async fn call(&self, path: &str, body: Option<&Value>) -> Answer<Reply> {
        let reply = self.http.send(self.request(path, body)?).await?;
        if reply.status.is_success() || is_loss(&reply) {
            return Ok(reply);
        }
        let error = reply.value();
        if reply.status == 404 && error["code"].as_str().is_none() && self.is_etcd().await {
            return Err(Failure::unusable(format!(
                "{} is etcd; write the endpoint as {}",
                self.url.origin().ascii_serialization(),
                as_etcd_endpoint(&self.url),
            )));
        }
        Err(match error["code"].as_str() {
            Some("forbidden") => reply.failure_as(
                FailureKind::Denied,
                Some("forbidden"),
                "switch on public elections on the server",
            ),
            code => reply.failure(code),
        })
    }

    /// etcd's own tools write its endpoints as plain URLs, which to us mean OctoStore.
    async fn is_etcd(&self) -> bool {
        let asking = async {
            let request = self.http.request(Method::GET, "/version", None, None)?;
            self.http.send(request).await
        };
        let reply = within(VERSION_TIMEOUT, asking).await;
        reply.is_ok_and(|reply| reply.value()["etcdserver"].is_string())
    }

    pub async fn status(&self, election: &str) -> Answer<Election> {
        self.call(&format!("/{election}"), None).await?.parse()
    }

    pub async fn campaign(
        &self,
        election: &str,
        candidate: &str,
        ttl_seconds: u64,
        metadata: &str,
    ) -> Answer<Reply> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:@".contains(c);
        let candidate: String = candidate
            .chars()
            .take(64)
            .map(|c| if is_allowed(c) { c } else { '_' })
            .collect();
        let body =
            json!({"candidate_id": candidate, "ttl_seconds": ttl_seconds, "metadata": metadata});
        self.call(&format!("/{election}/campaign"), Some(&body))
            .await
    }

    pub async fn watch(&self, election: &str) -> Answer<Watch> {
        let request = self.request(&format!("/{election}/watch"), None)?;
        let stream = self.http.open(request).await?;
        if !stream.is_ok() {
            return Err(stream.into_reply().await?.failure(None));
        }
        Ok(Watch {
            stream,
            events: Events::default(),
        })
    }
}

fn as_etcd_endpoint(url: &Url) -> String {
    let scheme = if url.scheme() == "https" {
        "etcds"
    } else {
        "etcd"
    };
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{scheme}://{host}:{port}")
}

pub struct Watch {
    stream: Stream,
    events: Events,
}

impl Watch {
    /// The election's next state. The first comes at once.
    pub async fn next(&mut self) -> Answer<Election> {
        loop {
            let line = self.stream.next_line().await?;
            if let Some((name, data)) = self.events.push(&line)?
                && name == "state"
            {
                return serde_json::from_str(&data)
                    .map_err(|_| Failure::unusable("OctoStore sent a malformed event"));
            }
        }
    }
}

/// The status is 404 or 400. A 404 without the code is a proxy's or a wrong URL's, and no loss.
pub fn is_loss(reply: &Reply) -> bool {
    matches!(reply.status.as_u16(), 400 | 404) && reply.value()["code"] == "lease_not_current"
}
