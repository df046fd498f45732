//! A lease as an OctoStore election.

use super::api::{Api, Election, LONGEST_TTL, Status, Watch, is_loss};
use crate::core::failure::Answer;
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::note::Note;
use crate::core::time::{Moment, whole_seconds};
use crate::net::within;
use crate::store::{Bid, Lease, SETTLE, names};
use crate::sys::clock;
use async_trait::async_trait;
use serde_json::json;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

/// A watch opens with an event. If none comes, a proxy is holding the stream back.
const FIRST_EVENT: Duration = Duration::from_secs(1);
const WATCH_RETRY: Duration = Duration::from_secs(30);

pub struct ElectionLease {
    api: Rc<Api>,
    bid: Bid,
    name: String,
    nonce: String,
    leader_token: RefCell<Option<String>>,
    /// Campaigns are rate-limited and status calls are not, so a standby asks before it campaigns.
    seen_held: Cell<bool>,
    /// Taken out while in use, so that dropping a silent watch closes it.
    watch: Cell<Option<Watch>>,
    poll_until: Cell<Option<Moment>>,
}

impl ElectionLease {
    pub fn new(api: Rc<Api>, bid: Bid) -> Self {
        Self {
            api,
            name: names::for_octostore(&bid.room, bid.part),
            bid,
            nonce: names::random_token(),
            leader_token: RefCell::default(),
            seen_held: Cell::default(),
            watch: Cell::default(),
            poll_until: Cell::default(),
        }
    }

    /// A server, or a proxy in front of it, may grant less than we asked for.
    fn grant(&self, term: Term, renew_after_ms: Option<u64>, sent_at: Moment) -> Grant {
        let asked = Duration::from_secs(whole_seconds(self.bid.ttl));
        let granted = renew_after_ms.map(|ms| Duration::from_millis(ms.saturating_mul(2)));
        Grant {
            term,
            ttl: granted.map_or(asked, |granted| granted.min(asked)),
            counted_from: sent_at,
        }
    }

    fn leader_of(&self, room: Election) -> Option<Leader> {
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
        self.next_event(self.api.watch(&self.name).await?).await
    }

    async fn next_event(&self, mut watch: Watch) -> Answer<Option<Leader>> {
        let election = watch.next().await?;
        self.watch.set(Some(watch));
        Ok(self.leader_of(election))
    }
}

#[async_trait(?Send)]
impl Lease for ElectionLease {
    async fn campaign(&self) -> Answer<Campaign> {
        if self.seen_held.get()
            && let Some(leader) = self.leader().await?
        {
            return Ok(Campaign::Held(leader));
        }
        let note = Note {
            bid: Some(self.nonce.clone()),
            ..self.bid.note()
        };
        let note = note.to_json();
        let ttl = whole_seconds(self.bid.ttl);
        let sent_at = clock::now();
        let request = self
            .api
            .campaign(&self.name, &self.bid.candidate, ttl, &note);
        let reply = request.await?;
        let election: Election = reply.parse()?;
        if election.status == Status::Follower {
            let leader = self
                .leader_of(election)
                .ok_or_else(|| reply.unrecognized())?;
            return Ok(Campaign::Held(leader));
        }
        let (term, token) = election.win().ok_or_else(|| reply.unrecognized())?;
        self.leader_token.replace(Some(token.to_owned()));
        let grant = self.grant(term, election.renew_after_ms, sent_at);
        Ok(Campaign::Won(grant))
    }

    async fn renew(&self) -> Answer<Renewal> {
        let Some(token) = self.leader_token.borrow().clone() else {
            return Ok(Renewal::Lost);
        };
        let body = json!({"leader_token": token, "ttl_seconds": whole_seconds(self.bid.ttl)});
        let sent_at = clock::now();
        let path = format!("/{}/renew", self.name);
        let reply = self.api.call(&path, Some(&body)).await?;
        if is_loss(&reply) {
            return Ok(Renewal::Lost);
        }
        let election: Election = reply.parse()?;
        let ours = election.win().filter(|(_, echo)| *echo == token);
        let (term, _) = ours.ok_or_else(|| reply.unrecognized())?;
        let grant = self.grant(term, election.renew_after_ms, sent_at);
        Ok(Renewal::Renewed(grant))
    }

    async fn resign(&self) -> Answer<()> {
        let Some(token) = self.leader_token.borrow().clone() else {
            return Ok(());
        };
        let path = format!("/{}/resign", self.name);
        let body = json!({"leader_token": token});
        self.api.call(&path, Some(&body)).await?;
        self.leader_token.take();
        Ok(())
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        Ok(self.leader_of(self.api.status(&self.name).await?))
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        if let Some(watch) = self.watch.take() {
            return self.next_event(watch).await;
        }
        let poll_until = self.poll_until.get();
        if poll_until.is_none_or(|until| clock::now() >= until) {
            let pause = match within(FIRST_EVENT, self.open_watch()).await {
                Ok(leader) => return Ok(leader),
                // The server gives one address only eight streams.
                Err(failure) => failure.retry_after.unwrap_or(WATCH_RETRY),
            };
            self.poll_until.set(Some(clock::now() + pause));
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(400..800))).await;
        self.leader().await
    }

    /// A leader needs no stream, and its address has few.
    async fn renewal_needed(&self) {
        tokio::time::sleep(SETTLE).await;
        self.watch.take();
        std::future::pending().await
    }
}
