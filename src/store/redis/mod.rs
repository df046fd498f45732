//! Redis and Valkey, where a lease is a hash that one script reads and writes.

mod connection;
mod info;
mod primary;
mod script;
mod sentinels;
mod url;

pub use connection::RIGHTS;
pub use url::RedisUrl;

use super::feed;
use super::hazards::{Warnings, refusal};
use super::names::{self, Part};
use super::traits::{Change, Changes, Key, Page, Store};
use crate::core::entry::{Expected, Read, Write, Written};
use crate::core::failure::Answer;
use crate::core::lease::Capabilities;
use crate::core::time::{brief, millis};
use crate::net::Credentials;
use anyhow::Result;
use async_trait::async_trait;
use futures_util::TryStreamExt;
use primary::{Primary, Stake};
use script::{Action, Reply, Request};
use std::rc::Rc;
use std::time::Duration;

pub struct Redis {
    primary: Primary,
    max_ttl: Duration,
    accepts_loss: bool,
    checks_issuer: bool,
    warnings: Warnings,
}

impl Redis {
    pub fn new(url: &RedisUrl, credentials: Credentials) -> Result<Self> {
        Ok(Self {
            primary: Primary::new(url, credentials)?,
            max_ttl: url.max_ttl,
            accepts_loss: url.accepts_loss,
            checks_issuer: url.checks_issuer,
            warnings: Warnings::default(),
        })
    }

    /// `fields` are the names and values to write, in turn.
    async fn run(&self, key: Key<'_>, mut request: Request<'_>, fields: &[&str]) -> Answer<Reply> {
        request.replicated = self.primary.replicas > 0;
        request.nonce = names::random_token();
        let command = [
            "EVAL",
            script::SOURCE,
            "3",
            script::SERVER_KEY,
            &script::key(key.room, key.part),
            &script::key(key.room, Part::Controls),
            &serde_json::json!(request).to_string(),
        ];
        let stake = match (request.action, request.ttl_ms) {
            (_, Some(ttl_ms)) => Stake::Lease {
                ttl: Duration::from_millis(ttl_ms),
            },
            (Action::Text, _) if key.part != Part::Ledger => Stake::Lasting,
            _ => Stake::Little,
        };
        let json = self
            .primary
            .eval(&[&command, fields].concat(), stake)
            .await?;
        serde_json::from_str(&json).map_err(|_| script::malformed())
    }

    fn warn_of_longer_ttl(&self, read: &Read) {
        let ttl = read.holder().and_then(|holder| holder.note.ttl());
        if let Some(ttl) = ttl.filter(|ttl| *ttl > self.max_ttl) {
            self.warnings.add(format!(
                "another candidate has a TTL of {}, which a new process on this host would not \
                 wait out after a restart of Redis; give all candidates the same ?max_ttl=",
                brief(ttl)
            ));
        }
    }
}

#[async_trait(?Send)]
impl Store for Redis {
    fn capabilities(&self) -> Capabilities {
        let usual = Capabilities::usual("Redis");
        Capabilities {
            default_ttl: usual.default_ttl.min(self.max_ttl),
            longest_ttl: self.max_ttl,
            ttl_cure: Some("lower it, or raise the endpoint's ?max_ttl= for all candidates"),
            ..usual
        }
    }

    async fn get(&self, key: Key<'_>) -> Answer<Read> {
        let reply = self.run(key, Request::default(), &[]).await?;
        let read = reply.into_read(self.max_ttl)?;
        self.warn_of_longer_ttl(&read);
        Ok(read)
    }

    async fn put(&self, key: Key<'_>, expected: Expected<'_>, write: &Write) -> Answer<Written> {
        let (action, ttl, fields) = match write {
            Write::Win {
                term,
                token,
                note,
                ttl,
            } => {
                let fields = vec![
                    ("term", term.to_string()),
                    ("token", token.clone()),
                    ("holder", note.to_json()),
                ];
                (Action::Win, Some(*ttl), fields)
            }
            Write::Renew { ttl } => (Action::Renew, Some(*ttl), vec![]),
            Write::Release => {
                let fields = [("token", ""), ("holder", ""), ("expires_ms", "0")];
                let fields = fields.map(|(name, value)| (name, value.to_owned()));
                (Action::Release, None, fields.into())
            }
            Write::Text(text) => {
                let mut fields = vec![("text", text.clone())];
                fields.extend(
                    key.part
                        .is_record()
                        .then(|| ("token", names::random_token())),
                );
                (Action::Text, None, fields)
            }
        };
        let is_news = matches!(action, Action::Win | Action::Release) || key.part == Part::Controls;
        let request = Request {
            action,
            expected: expected.version(),
            ttl_ms: ttl.map(millis),
            channel: is_news.then(|| script::channel(key.room)),
            ..Request::default()
        };
        let fields: Vec<_> = fields
            .iter()
            .flat_map(|(name, value)| [*name, value])
            .collect();
        let reply = self.run(key, request, &fields).await?;
        let after = reply.written.then(|| reply.into_read(self.max_ttl));
        Ok(after.transpose()?.into())
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        let request = Request {
            action: Action::List,
            cursor: after.unwrap_or("0"),
            ..Request::default()
        };
        let reply = self.run(Key::new("", Part::Slot(0)), request, &[]).await?;
        let now = reply.at()?;
        let mut page = Page {
            items: vec![],
            at: Some(now),
            next: reply.cursor.filter(|cursor| cursor != "0"),
        };
        for hash in reply.entries {
            if let Some((room, part)) = script::parse_key(&hash.key) {
                page.add(&room, part, hash.into_entry(now)?);
            }
        }
        Ok(page)
    }

    fn watch(self: Rc<Self>, room: &str, _parts: &[Part]) -> Changes {
        let channel = script::channel(room);
        feed::opening(async move {
            let keys = self.primary.subscribe(&channel).await?;
            Ok(keys.try_filter_map(async |key| {
                Ok(script::parse_key(&key).map(|(_, part)| Change::Of(part)))
            }))
        })
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        let (info, is_exposed) = self.primary.info().await?;
        let mut findings: Vec<_> = info
            .eviction()
            .into_iter()
            .chain(info.volatility())
            .collect();
        if self.primary.has_sentinels() && self.primary.replicas == info.online_replicas() {
            findings.push(
                "there is no replica to spare, so after a failover no job runs until the old \
                 primary is back; add a replica"
                    .to_owned(),
            );
        }
        if is_exposed {
            findings.push(
                "Redis is reached without TLS, so anyone on the path can take the lease; use \
                 rediss://"
                    .to_owned(),
            );
        }
        if !self.checks_issuer {
            findings.push(
                "the server's certificate is not checked, so anyone on the path can pose as it; \
                 set ssl_cert_reqs=required, and name its CA with ssl_ca_certs"
                    .to_owned(),
            );
        }
        Ok(findings)
    }

    async fn require_safe(&self, part: Part) -> Answer<()> {
        let (info, _) = self.primary.info().await?;
        let for_pause = info.volatility().filter(|_| part == Part::Controls);
        match info.eviction().or(for_pause) {
            Some(hazard) if !self.accepts_loss => {
                // The next look must find the set-up as it then is.
                self.primary.disconnect();
                Err(refusal(&hazard))
            }
            _ => Ok(()),
        }
    }

    fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }
}
