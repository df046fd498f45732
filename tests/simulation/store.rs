//! A model store. Its clock shows true time.
//!
//! It has a lease of its own, as etcd has. One that keeps no data is as OctoStore: a retry does not
//! know its own win, and receipts are unguarded and expire. Under `swap` it only keeps the records,
//! and notes the leases that are granted there.

use crate::scenario::Scenario;
use crate::time::EPOCH;
use lead_exec::core::controls::{Amendment, Controls};
use lead_exec::core::election::protocol::{Event, Request};
use lead_exec::core::failure::{Answer, Failure};
use lead_exec::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use lead_exec::core::receipts::{Receipt, lease_is_gone};
use lead_exec::core::time::{Moment, WallTime};
use std::time::Duration;

pub const SLOTS: u8 = 3;

/// A candidate's request, with what the store's client adds to it.
#[derive(Debug)]
pub struct Call {
    pub request: Request,
    pub process: u64,
    pub host: usize,
    pub token: u64,
    /// That of its last win.
    pub slot: u8,
    pub slots: u8,
    pub tick: Option<WallTime>,
    pub sent_at: Moment,
    /// The last that it knows, of what it watches or amends.
    pub version: Option<u64>,
    /// For `Sabotage::ReadPauseBeforeWin`.
    pub early_controls: Option<Box<Controls>>,
}

#[derive(Debug)]
pub struct Response {
    pub event: Event,
    /// The controls, as of a grant of this term.
    pub rider: Option<(Term, Box<Controls>)>,
    /// Of what was watched.
    pub version: Option<u64>,
}

impl From<Event> for Response {
    fn from(event: Event) -> Self {
        Self {
            event,
            rider: None,
            version: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Held,
    Resigned,
    /// Taken from its holder by hand.
    Deposed,
}

pub struct Lease {
    pub process: u64,
    host: usize,
    token: u64,
    tick: Option<WallTime>,
    pub term: Term,
    pub won_at: Duration,
    pub expires_at: Duration,
    pub fate: Fate,
}

impl Lease {
    /// It has yet to be given its expiry.
    pub fn won(
        process: u64,
        host: usize,
        tick: Option<WallTime>,
        term: Term,
        now: Duration,
    ) -> Self {
        Self {
            process,
            host,
            token: 0,
            tick,
            term,
            won_at: now,
            expires_at: now,
            fate: Fate::Held,
        }
    }

    fn is_live(&self, now: Duration) -> bool {
        self.fate == Fate::Held && now < self.expires_at
    }
}

pub struct Store {
    ttl: Duration,
    retention: Option<Duration>,
    controls_ride_on_win: bool,
    pub down_until: Duration,
    /// Every lease that each slot has had.
    leases: [Vec<Lease>; SLOTS as usize],
    /// It rises with each win and resign.
    pub leases_version: u64,
    controls: Controls,
    pub controls_version: u64,
    /// With the time at which each was written.
    pub receipts: Vec<(Duration, Receipt)>,
}

impl Store {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            ttl: scenario.ttl,
            retention: scenario.store.retention,
            controls_ride_on_win: scenario.controls_ride_on_win,
            down_until: Duration::ZERO,
            leases: Default::default(),
            leases_version: 0,
            controls: Controls::empty(EPOCH),
            controls_version: 0,
            receipts: vec![],
        }
    }

    /// After a rollback, a late write of another process can have the same term.
    pub fn lease(&self, slot: u8, term: Term, process: u64) -> Option<&Lease> {
        let mut leases = self.leases[usize::from(slot)].iter();
        leases.rfind(|lease| (lease.term, lease.process) == (term, process))
    }

    pub fn lease_mut(&mut self, slot: u8, term: Term, process: u64) -> Option<&mut Lease> {
        let mut leases = self.leases[usize::from(slot)].iter_mut();
        leases.rfind(|lease| (lease.term, lease.process) == (term, process))
    }

    pub fn add_lease(&mut self, slot: u8, lease: Lease) {
        self.leases[usize::from(slot)].push(lease);
    }

    pub fn current(&self, slot: u8, now: Duration) -> Option<&Lease> {
        let mut leases = self.leases[usize::from(slot)].iter();
        leases.rfind(|lease| lease.is_live(now))
    }

    pub fn current_mut(&mut self, slot: u8, now: Duration) -> Option<&mut Lease> {
        self.live_leases_mut(slot, now).last()
    }

    /// Only after a rollback can there be several.
    pub fn live_leases_mut(&mut self, slot: u8, now: Duration) -> impl Iterator<Item = &mut Lease> {
        let leases = self.leases[usize::from(slot)].iter_mut();
        leases.filter(move |lease| lease.is_live(now))
    }

    pub fn leader(&self, slot: u8, now: Duration) -> Option<Leader> {
        self.current(slot, now).map(|lease| Leader {
            id: format!("h{}:{}", lease.host, lease.process),
            term: Some(lease.term),
            since: None,
            slots: 1,
            ttl: Some(self.ttl),
            tick: lease.tick,
            remaining: lease.expires_at - now,
            retry_after: lease.expires_at - now,
            is_our_ghost: false,
            is_forgotten: false,
        })
    }

    pub fn controls(&self, now: Duration) -> Box<Controls> {
        let mut controls = Box::new(self.controls.clone());
        controls.now = EPOCH + now;
        controls
    }

    fn amend(&mut self, now: Duration, amendment: &Amendment) {
        let mut amended = self.controls(now);
        amended.amend(amendment);
        if amended != self.controls(now) {
            self.set_controls(*amended);
        }
    }

    pub fn set_controls(&mut self, controls: Controls) {
        self.controls = controls;
        self.controls_version += 1;
    }

    pub fn keeps(&self, written_at: Duration, now: Duration) -> bool {
        self.retention.is_none_or(|span| now < written_at + span)
    }

    /// It rises with each change of a lease or the controls.
    fn room_version(&self) -> u64 {
        self.leases_version + self.controls_version
    }

    /// Whether a watch has nothing to tell yet.
    pub fn has_no_news(&self, call: &Call) -> bool {
        match call.request {
            Request::Watch => call.version == Some(self.room_version()),
            Request::WatchControls => call.version == Some(self.controls_version),
            _ => false,
        }
    }

    pub fn serve(&mut self, now: Duration, call: Call) -> Response {
        let mut rider = None;
        let mut version = None;
        let event = match &call.request {
            Request::Campaign => {
                let (campaign, slot) = self.campaign(now, &call);
                if let Campaign::Won(grant) = campaign {
                    let with_win = self.controls_ride_on_win.then(|| self.controls(now));
                    rider = Some(grant.term).zip(call.early_controls.or(with_win));
                }
                Event::Campaigned(Ok(campaign), slot)
            }
            Request::Renew if self.is_holder(call.slot, now, &call) => {
                let grant = self.extend(call.slot, now, &call);
                rider = Some((grant.term, self.controls(now)));
                Event::Renewed(Ok(Renewal::Renewed(grant)))
            }
            Request::Renew => Event::Renewed(Ok(Renewal::Lost)),
            Request::Resign => {
                self.resign(now, &call);
                Event::Resigned(Ok(()))
            }
            Request::Look => Event::Looked(Ok(self.summary(now, &call))),
            Request::Watch => {
                version = Some(self.room_version());
                Event::Watched(Ok(self.summary(now, &call)))
            }
            Request::WatchOwnLease => Event::RenewalNeeded,
            Request::Controls(_) => Event::ControlsRead(Ok(self.controls(now))),
            Request::WatchControls => {
                version = Some(self.controls_version);
                Event::ControlsChanged(Ok(()))
            }
            Request::Amend(amendment) => {
                self.amend(now, amendment);
                Event::Amended(Ok(self.controls(now)))
            }
            Request::Receipts(_) => Event::ReceiptsRead(Ok(self.kept_receipts(now))),
            Request::Record(_, receipt) => Event::Recorded(self.record(now, &call, receipt)),
        };
        Response {
            event,
            rider,
            version,
        }
    }

    fn is_holder(&self, slot: u8, now: Duration, call: &Call) -> bool {
        self.current(slot, now)
            .is_some_and(|lease| lease.token == call.token)
    }

    /// The leader whose lease ends first, or `None` if any of the caller's slots is vacant.
    fn summary(&self, now: Duration, call: &Call) -> Option<Leader> {
        let expiry = |slot: &u8| self.current(*slot, now).map(|lease| lease.expires_at);
        let slot = (0..call.slots).min_by_key(expiry)?;
        Some(Leader {
            is_our_ghost: self.current(slot, now)?.process == call.process,
            ..self.leader(slot, now)?
        })
    }

    fn campaign(&mut self, now: Duration, call: &Call) -> (Campaign, u8) {
        let ours = (0..call.slots).find(|slot| self.is_holder(*slot, now, call));
        if let Some(slot) = ours.filter(|_| self.retention.is_none()) {
            return (Campaign::Won(self.extend(slot, now, call)), slot);
        }
        let Some(slot) = (0..call.slots).find(|slot| self.current(*slot, now).is_none()) else {
            return (Campaign::Held(self.summary(now, call).unwrap()), 0);
        };
        let leases = &mut self.leases[usize::from(slot)];
        let term = Term(leases.len() as u64 + 1);
        leases.push(Lease {
            token: call.token,
            ..Lease::won(call.process, call.host, call.tick, term, now)
        });
        self.leases_version += 1;
        (Campaign::Won(self.extend(slot, now, call)), slot)
    }

    fn extend(&mut self, slot: u8, now: Duration, call: &Call) -> Grant {
        let lease = self.leases[usize::from(slot)].last_mut().unwrap();
        lease.expires_at = now + self.ttl;
        Grant {
            term: lease.term,
            ttl: self.ttl,
            counted_from: call.sent_at,
        }
    }

    fn resign(&mut self, now: Duration, call: &Call) {
        for slot in 0..call.slots {
            if self.is_holder(slot, now, call) {
                self.current_mut(slot, now).unwrap().fate = Fate::Resigned;
                self.leases_version += 1;
            }
        }
    }

    fn kept_receipts(&self, now: Duration) -> Vec<Receipt> {
        let kept = self.receipts.iter().filter(|(at, _)| self.keeps(*at, now));
        kept.map(|(_, receipt)| receipt.clone()).collect()
    }

    fn record(&mut self, now: Duration, call: &Call, receipt: &Receipt) -> Answer<()> {
        let is_ours = |lease: &Lease| lease.token == call.token && lease.fate == Fate::Held;
        if self.retention.is_none() && !self.leases[0].last().is_some_and(is_ours) {
            return Err(lease_is_gone());
        }
        self.receipts.push((now, receipt.clone()));
        Ok(())
    }
}

pub fn failed(request: &Request, failure: Failure) -> Event {
    match request {
        Request::Campaign => Event::Campaigned(Err(failure), 0),
        Request::Look => Event::Looked(Err(failure)),
        Request::Controls(_) => Event::ControlsRead(Err(failure)),
        Request::WatchControls => Event::ControlsChanged(Err(failure)),
        Request::Watch => Event::Watched(Err(failure)),
        Request::Receipts(_) => Event::ReceiptsRead(Err(failure)),
        Request::Renew => Event::Renewed(Err(failure)),
        Request::WatchOwnLease => Event::RenewalNeeded,
        Request::Record(..) => Event::Recorded(Err(failure)),
        Request::Amend(_) => Event::Amended(Err(failure)),
        Request::Resign => Event::Resigned(Err(failure)),
    }
}
