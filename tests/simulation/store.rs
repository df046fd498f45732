//! A model store, in two flavours.

use lead_exec::core::controls::Controls;
use lead_exec::core::election::protocol::{Event, Request};
use lead_exec::core::failure::Failure;
use lead_exec::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use lead_exec::core::receipts::{Receipt, lease_is_gone};
use lead_exec::core::time::{Moment, WallTime};
use std::time::Duration;

/// A request, with what the store's client adds to it.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub process: u64,
    pub token: u64,
    pub tick: Option<WallTime>,
    pub sent_at: Moment,
}

pub struct Lease {
    pub process: u64,
    token: u64,
    tick: Option<WallTime>,
    pub term: Term,
    pub won_at: Duration,
    pub expires_at: Duration,
}

pub struct Model {
    pub ttl: Duration,
    /// As OctoStore: a retry does not know its own win, and receipts are unguarded and expire.
    /// Otherwise, as a lease row.
    pub receipt_lifetime: Option<Duration>,
    pub lease: Option<Lease>,
    pub last_term: u64,
    pub controls: Controls,
    /// With the time at which each was written.
    pub receipts: Vec<(Duration, Receipt)>,
}

impl Model {
    pub fn current(&self, now: Duration) -> Option<&Lease> {
        self.lease.as_ref().filter(|lease| now < lease.expires_at)
    }

    pub fn keeps(&self, written_at: Duration, now: Duration) -> bool {
        self.receipt_lifetime
            .is_none_or(|lifetime| now < written_at + lifetime)
    }

    fn leader(&self, now: Duration, asker: u64) -> Option<Leader> {
        self.current(now).map(|lease| Leader {
            id: format!("p{}", lease.process),
            term: Some(lease.term),
            since: None,
            slots: 1,
            ttl: Some(self.ttl),
            tick: lease.tick,
            remaining: lease.expires_at - now,
            retry_after: lease.expires_at - now,
            is_our_ghost: lease.process == asker,
        })
    }

    fn extend(&mut self, now: Duration, call: &Call) -> Grant {
        let lease = self.lease.as_mut().unwrap();
        lease.expires_at = now + self.ttl;
        Grant {
            term: lease.term,
            ttl: self.ttl,
            counted_from: call.sent_at,
        }
    }

    pub fn serve(&mut self, now: Duration, call: &Call) -> Event {
        let is_holder = self
            .current(now)
            .is_some_and(|lease| lease.token == call.token);
        let is_row = self.receipt_lifetime.is_none();
        match &call.request {
            Request::Campaign => Event::Campaigned(
                Ok(match self.leader(now, call.process) {
                    Some(_) if is_holder && is_row => Campaign::Won(self.extend(now, call)),
                    Some(leader) => Campaign::Held(leader),
                    None => {
                        self.last_term += 1;
                        let Call {
                            process,
                            token,
                            tick,
                            ..
                        } = *call;
                        self.lease = Some(Lease {
                            process,
                            token,
                            tick,
                            term: Term(self.last_term),
                            won_at: now,
                            expires_at: now,
                        });
                        Campaign::Won(self.extend(now, call))
                    }
                }),
                0,
            ),
            Request::Look => Event::Looked(Ok(self.leader(now, call.process))),
            Request::Controls(_) => Event::ControlsRead(Ok(self.controls.clone().into())),
            Request::WatchControls => Event::ControlsChanged(Ok(())),
            Request::Renew if is_holder => {
                Event::Renewed(Ok(Renewal::Renewed(self.extend(now, call))))
            }
            Request::Renew => Event::Renewed(Ok(Renewal::Lost)),
            Request::Resign => {
                self.lease.take_if(|lease| lease.token == call.token);
                Event::Resigned(Ok(()))
            }
            Request::Watch => Event::Watched(Ok(self.leader(now, call.process))),
            Request::Amend(amendment) => {
                self.controls.amend(amendment);
                Event::Amended(Ok(self.controls.clone().into()))
            }
            Request::WatchOwnLease => Event::RenewalNeeded,
            Request::Receipts(_) => {
                let kept = self
                    .receipts
                    .iter()
                    .filter(|(written_at, _)| self.keeps(*written_at, now));
                Event::ReceiptsRead(Ok(kept.map(|(_, receipt)| receipt.clone()).collect()))
            }
            Request::Record(_, _)
                if is_row
                    && self
                        .lease
                        .as_ref()
                        .is_none_or(|lease| lease.token != call.token) =>
            {
                Event::Recorded(Err(lease_is_gone()))
            }
            Request::Record(_, receipt) => {
                self.receipts.push((now, receipt.clone()));
                Event::Recorded(Ok(()))
            }
        }
    }
}

pub fn failed(request: &Request, cause: &str) -> Event {
    let failure = Failure::passing(cause);
    match request {
        Request::Campaign => Event::Campaigned(Err(failure), 0),
        Request::Look => Event::Looked(Err(failure)),
        Request::Controls(_) => Event::ControlsRead(Err(failure)),
        Request::WatchControls => Event::ControlsChanged(Err(failure)),
        Request::Watch => Event::Watched(Err(failure)),
        Request::Receipts(_) => Event::ReceiptsRead(Err(failure)),
        Request::Renew => Event::Renewed(Err(failure)),
        Request::WatchOwnLease => Event::RenewalNeeded,
        Request::Record(_, _) => Event::Recorded(Err(failure)),
        Request::Amend(_) => Event::Amended(Err(failure)),
        Request::Resign => Event::Resigned(Err(failure)),
    }
}
