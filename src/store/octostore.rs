//! OctoStore's elections API.

use super::{Bid, Note, SETTLE, Store, names, whole_seconds};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::receipts::Receipt;
use crate::core::time::{Moment, WallTime, brief, millis};
use crate::net::http::{Http, Reply, Stream};
use crate::net::lines::Events;
use crate::net::{Credentials, Token, within};
use crate::sys::clock;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use reqwest::{Method, RequestBuilder, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::time::Duration;

const SHORTEST_TTL: Duration = Duration::from_secs(5);
const LONGEST_TTL: Duration = Duration::from_secs(300);
/// A watch opens with an event. If none comes, a proxy is holding the stream back.
const FIRST_EVENT: Duration = Duration::from_secs(1);
const WATCH_RETRY: Duration = Duration::from_secs(30);

pub struct OctoStore {
    http: Http,
    bearer: Option<Token>,
    bid: Bid,
    room: String,
    nonce: String,
    leader_token: RefCell<Option<String>>,
    /// Campaigns are rate-limited and status calls are not, so a standby asks before it campaigns.
    seen_held: Cell<bool>,
    /// Taken out while in use, so that dropping a silent watch closes it.
    watch: Cell<Option<(Stream, Events)>>,
    poll_until: Cell<Option<Moment>>,
}

/// The reply to a campaign, a renewal or a status call, and the data of a watch event.
#[derive(Deserialize)]
struct Room {
    status: Status,
    leader: Option<Holder>,
    leader_token: Option<String>,
    #[serde(default)]
    retry_after_ms: u64,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Status {
    Leader,
    Follower,
    Vacant,
}

#[derive(Deserialize)]
struct Holder {
    candidate_id: String,
    metadata: Option<String>,
    term: Term,
}

impl OctoStore {
    pub fn new(url: &Url, credentials: Credentials, bid: Bid) -> Result<Self> {
        ensure!(
            (SHORTEST_TTL..=LONGEST_TTL).contains(&bid.ttl),
            "OctoStore takes a --ttl from 5s to 300s, not {}",
            brief(bid.ttl)
        );
        Ok(Self {
            http: Http::new(url, &credentials.tls)?,
            bearer: credentials.token,
            room: names::for_octostore(&bid.room),
            bid,
            nonce: names::random_token(),
            leader_token: RefCell::default(),
            seen_held: Cell::default(),
            watch: Cell::default(),
            poll_until: Cell::default(),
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

    async fn call(&self, path: &str, body: Option<&Value>) -> Answer<Reply> {
        let reply = self.http.send(self.request(path, body)?).await?;
        if reply.status.is_success() || is_loss(&reply) {
            return Ok(reply);
        }
        let error = reply.value();
        Err(match error["code"].as_str() {
            Some("forbidden") => reply.failure_as(
                FailureKind::Denied,
                Some("forbidden"),
                "switch on public elections on the server",
            ),
            code => reply.failure(code),
        })
    }

    async fn campaign_in(&self, room: &str, ttl: Duration, metadata: String) -> Answer<Reply> {
        let allowed = |c: char| {
            if c.is_ascii_alphanumeric() || "_-.:@".contains(c) {
                c
            } else {
                '_'
            }
        };
        let candidate: String = self.bid.candidate.chars().take(64).map(allowed).collect();
        let body = json!({"candidate_id": candidate, "ttl_seconds": whole_seconds(ttl), "metadata": metadata});
        self.call(&format!("/{room}/campaign"), Some(&body)).await
    }

    fn grant(&self, holder: &Holder, sent_at: Moment) -> Grant {
        Grant {
            term: holder.term,
            ttl: Duration::from_secs(whole_seconds(self.bid.ttl)),
            counted_from: sent_at,
        }
    }

    fn leader_of(&self, room: Room) -> Option<Leader> {
        self.seen_held.set(room.leader.is_some());
        let holder = room.leader?;
        let note = Note::parse_or(&holder.metadata.unwrap_or_default(), &holder.candidate_id);
        let is_our_ghost = note.bid.as_ref() == Some(&self.nonce);
        let remaining = Duration::from_millis(room.retry_after_ms).min(LONGEST_TTL);
        Some(Leader {
            is_our_ghost,
            ..note.leader(Some(holder.term), remaining)
        })
    }

    async fn open_watch(&self) -> Answer<Option<Leader>> {
        let stream = self
            .http
            .open(self.request(&format!("/{}/watch", self.room), None)?)
            .await?;
        if !stream.is_ok() {
            return Err(stream.into_reply().await?.failure(None));
        }
        self.next_event(stream, Events::default()).await
    }

    async fn next_event(&self, mut stream: Stream, mut events: Events) -> Answer<Option<Leader>> {
        loop {
            if let Some((name, data)) = events.push(&stream.next_line().await?)?
                && name == "state"
            {
                let room = serde_json::from_str(&data)
                    .map_err(|_| Failure::unusable("OctoStore sent a malformed event"))?;
                self.watch.set(Some((stream, events)));
                return Ok(self.leader_of(room));
            }
        }
    }

    /// Nothing outlives a lease here, so a receipt is the metadata of an unrenewed lease in a side
    /// room. Ticks in one bucket are of one round, and a round reaches into the buckets beside it.
    fn bucket(&self, tick: WallTime) -> Option<u64> {
        self.bid
            .round
            .map(|round| tick.0 / millis(round.period).div_ceil(2))
    }
}

/// The status is 404 or 400. A 404 without the code is a proxy's or a wrong URL's, and no loss.
fn is_loss(reply: &Reply) -> bool {
    matches!(reply.status.as_u16(), 400 | 404) && reply.value()["code"] == "lease_not_current"
}

#[async_trait(?Send)]
impl Store for OctoStore {
    async fn campaign(&self) -> Answer<Campaign> {
        if self.seen_held.get()
            && let Some(leader) = self.leader().await?
        {
            return Ok(Campaign::Held(leader));
        }
        let note = Note {
            bid: Some(self.nonce.clone()),
            ..Note::of(&self.bid)
        };
        let sent_at = clock::now();
        let reply = self
            .campaign_in(&self.room, self.bid.ttl, note.to_json())
            .await?;
        match reply.parse()? {
            Room {
                status: Status::Leader,
                leader: Some(holder),
                leader_token: Some(token),
                ..
            } if !token.is_empty() => {
                self.leader_token.replace(Some(token));
                Ok(Campaign::Won(self.grant(&holder, sent_at)))
            }
            room @ Room {
                status: Status::Follower,
                ..
            } => self
                .leader_of(room)
                .map(Campaign::Held)
                .ok_or_else(|| reply.nonsense()),
            _ => Err(reply.nonsense()),
        }
    }

    async fn renew(&self) -> Answer<Renewal> {
        let Some(token) = self.leader_token.borrow().clone() else {
            return Ok(Renewal::Lost);
        };
        let body = json!({"leader_token": token, "ttl_seconds": whole_seconds(self.bid.ttl)});
        let sent_at = clock::now();
        let reply = self
            .call(&format!("/{}/renew", self.room), Some(&body))
            .await?;
        if is_loss(&reply) {
            return Ok(Renewal::Lost);
        }
        match reply.parse()? {
            Room {
                status: Status::Leader,
                leader: Some(holder),
                leader_token: Some(echo),
                ..
            } if echo == token => Ok(Renewal::Renewed(self.grant(&holder, sent_at))),
            _ => Err(reply.nonsense()),
        }
    }

    async fn resign(&self) -> Answer<()> {
        let Some(token) = self.leader_token.borrow().clone() else {
            return Ok(());
        };
        self.call(
            &format!("/{}/resign", self.room),
            Some(&json!({"leader_token": token})),
        )
        .await?;
        self.leader_token.take();
        Ok(())
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        Ok(self.leader_of(self.call(&format!("/{}", self.room), None).await?.parse()?))
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        if let Some((stream, events)) = self.watch.take() {
            return self.next_event(stream, events).await;
        }
        if self
            .poll_until
            .get()
            .is_none_or(|until| clock::now() >= until)
        {
            match within(FIRST_EVENT, self.open_watch()).await {
                Ok(leader) => return Ok(leader),
                // One address gets eight streams.
                Err(failure) => self.poll_until.set(Some(
                    clock::now() + failure.retry_after.unwrap_or(WATCH_RETRY),
                )),
            }
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(400..800))).await;
        self.leader().await
    }

    /// A leader needs no stream, and its address has few.
    async fn doubt(&self) {
        tokio::time::sleep(SETTLE).await;
        self.watch.take();
        std::future::pending().await
    }

    async fn receipts(&self) -> Answer<Vec<Receipt>> {
        let Some(bucket) = self.bid.round.and_then(|round| self.bucket(round.tick)) else {
            return Ok(vec![]);
        };
        let mut receipts = vec![];
        for bucket in bucket.saturating_sub(1)..=bucket + 1 {
            let side_room = names::for_octostore_receipt(&self.bid.room, bucket);
            let room: Room = self.call(&format!("/{side_room}"), None).await?.parse()?;
            receipts.extend(
                room.leader
                    .and_then(|holder| serde_json::from_str::<Receipt>(&holder.metadata?).ok()),
            );
        }
        Ok(receipts)
    }

    async fn record(&self, receipt: &Receipt) -> Answer<()> {
        let bucket = self
            .bucket(receipt.tick)
            .ok_or_else(|| Failure::unusable("a receipt needs --once-per"))?;
        let side_room = names::for_octostore_receipt(&self.bid.room, bucket);
        let reply = self
            .campaign_in(&side_room, LONGEST_TTL, json!(receipt).to_string())
            .await?;
        // As a follower we have met the receipt of an earlier try, which is as good.
        reply
            .parse::<Room>()?
            .leader
            .map(drop)
            .ok_or_else(|| reply.nonsense())
    }

    fn receipt_lifetime(&self) -> Option<Duration> {
        Some(LONGEST_TTL)
    }

    async fn new_room(&self) -> Answer<String> {
        for _ in 0..8 {
            let reply = self.call("", Some(&json!({}))).await?;
            match reply.value()["election_id"].as_str() {
                // It would look like an option on a command line.
                Some(id) if id.starts_with('-') => {}
                Some(id) if names::is_octostore_id(id) => return Ok(id.to_owned()),
                _ => return Err(reply.nonsense()),
            }
        }
        Ok(names::random_token())
    }
}
