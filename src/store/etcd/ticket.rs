//! A candidate's etcd lease, and its place in the room's queue.

use super::errors::Error;
use super::gateway::Gateway;
use super::wire::{self, Header, Int, Streamed};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Grant;
use crate::core::time::Moment;
use crate::sys::clock;
use serde::de::IgnoredAny;
use serde_json::json;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Ticket {
    pub lease: i64,
    pub ttl: Duration,
    counted_from: Moment,
    /// Our key's create revision, once it is known.
    pub place: Option<Int>,
    /// The note in our key does not yet say since when we lead.
    pub unannounced: bool,
    /// We have asked for the lease to be revoked, which may still happen.
    pub spent: bool,
}

/// A keepalive alone proves nothing: an etcd leader that has been voted out still grants it.
pub struct Unconfirmed {
    ticket: Ticket,
    raft_term: Int,
}

impl Ticket {
    pub async fn take(gateway: &Gateway, ttl_seconds: u64) -> Answer<Self> {
        let counted_from = clock::now();
        let request = json!({"TTL": ttl_seconds});
        let lease: wire::Lease = gateway.call("lease/grant", request).await?;
        let Some(ttl) = lease.ttl() else {
            return Err(Failure::unusable("etcd granted a lease without a TTL"));
        };
        Ok(Self {
            lease: lease.id.0,
            ttl,
            counted_from,
            place: None,
            unannounced: true,
            spent: false,
        })
    }

    /// `None` if the lease is gone.
    pub async fn keep_alive(self, gateway: &Gateway) -> Answer<Option<Unconfirmed>> {
        let counted_from = clock::now();
        let request = json!({"ID": self.lease.to_string()});
        let Streamed { result: lease } = gateway.call("lease/keepalive", request).await?;
        Ok(lease.ttl().map(|ttl| Unconfirmed {
            ticket: Self {
                ttl,
                counted_from,
                ..self
            },
            raft_term: lease.header.raft_term,
        }))
    }

    /// A lease that is gone already is as good as revoked.
    pub async fn revoke(self, gateway: &Gateway) -> Answer<()> {
        let request = json!({"ID": self.lease.to_string()});
        let revoking = gateway.call_unless("lease/revoke", request, Error::is_lease_gone);
        let _: Option<IgnoredAny> = revoking.await?;
        Ok(())
    }

    pub fn grant(self) -> Option<Grant> {
        Some(Grant {
            term: self.place?.as_term()?,
            ttl: self.ttl,
            counted_from: self.counted_from,
        })
    }

    pub fn is_unexpired(self) -> bool {
        clock::now() < self.counted_from + self.ttl
    }

    pub fn upkeep_in(self) -> Duration {
        self.counted_from + self.ttl / 3 - clock::now()
    }
}

impl Unconfirmed {
    /// The keepalive counts if a quorum has since given `answer`, in the same Raft term.
    pub fn confirm(self, answer: &Header) -> Answer<Ticket> {
        if answer.raft_term == self.raft_term {
            Ok(self.ticket)
        } else {
            Err(Failure::transient(
                "etcd changed its leader during a renewal",
            ))
        }
    }
}
