//! One row that is only compared and swapped, and that can go back in time.
//!
//! The model's `Store` goes on recording which leases have been granted, whatever the row forgets.

use super::{Call, Operation, Outcome, Timer};
use crate::coverage::Feature;
use crate::sabotage::Sabotage;
use crate::store::{Fate, Lease};
use crate::time::{EPOCH, one_in};
use crate::world::World;
use lead_exec::core::entry::{Entry, Epoch, Expiry, Holder, Read, Version, Write, Written};
use lead_exec::core::lease::Term;
use lead_exec::core::note::Note;
use lead_exec::core::time::{WallTime, millis};
use std::time::Duration;

/// A rollback undoes at most this many writes.
const LONGEST_LAG: usize = 4;

#[derive(Clone, Debug)]
pub struct Row {
    /// No two writes have the same.
    serial: u64,
    pub term: Term,
    /// Its token and its note.
    pub holder: Option<(String, Note)>,
    /// When it was last won or renewed, as finely as the store shows that.
    pub stamp: WallTime,
}

#[derive(Default)]
pub struct Server {
    /// Every state that the row has had and that has not been undone.
    rows: Vec<Row>,
    pub epoch: u32,
    /// When a client first saw that epoch.
    epoch_seen_at: Option<Duration>,
    /// The last epoch in which each term was won or renewed.
    granted_in: Vec<(Term, u32)>,
}

impl Server {
    pub fn delete_row(&mut self) {
        self.rows.clear();
    }
}

impl World {
    pub fn roll_back(&mut self, is_new_epoch: bool) {
        let server = &mut self.swap_server;
        let undone = self.random.usize(1..=LONGEST_LAG);
        server
            .rows
            .truncate(server.rows.len().saturating_sub(undone));
        if is_new_epoch {
            server.epoch += 1;
            server.epoch_seen_at = None;
        }
    }

    pub fn serve_swap(&mut self, call: Call) -> Outcome {
        let Operation::Put { over, write } = &call.operation else {
            return Outcome::Read(self.read_row().into());
        };
        let is_win = matches!(write, Write::Win { .. });
        // The worst moment for a fail-over is between a candidate's read and its write.
        if is_win
            && !self.is_as_expected(over.as_deref())
            && self.is_rough()
            && one_in(&mut self.random, 20)
        {
            self.roll_back(true);
        }
        let is_unconditional = is_win && self.sabotage == Some(Sabotage::WinWithoutComparing);
        if !self.is_as_expected(over.as_deref()) && !is_unconditional {
            self.seen.add(Feature::SwapConflict);
            return Outcome::Written(Written::Conflict);
        }
        self.write_row(write, &call);
        let mut after = self.read_row();
        match self.sabotage.filter(|_| is_win) {
            Some(Sabotage::CountWinInNextEpoch) => after.epoch = call.last_read.epoch,
            Some(Sabotage::SendOldControlsWithWin) => after.controls = call.last_read.controls,
            _ if is_win && !self.scenario.controls_ride_on_win => after.controls = None,
            _ => {}
        }
        Outcome::Written(Written::Done(after.into()))
    }

    fn is_as_expected(&self, over: Option<&Row>) -> bool {
        let row = self.swap_server.rows.last();
        row.map(|row| row.serial) == over.map(|row| row.serial)
    }

    /// The store's clock, in whole seconds where the candidates time the leases.
    fn stamp(&self) -> WallTime {
        match self.scenario.swaps {
            Some(Timer::Candidates) => EPOCH + Duration::from_secs(self.now.as_secs()),
            _ => EPOCH + self.now,
        }
    }

    fn read_row(&mut self) -> Read {
        let server = &mut self.swap_server;
        let seen_at = *server.epoch_seen_at.get_or_insert(self.now);
        let epoch = Epoch {
            id: server.epoch.to_string(),
            age: (server.epoch > 0).then(|| self.now - seen_at),
            longest_ttl: Duration::ZERO,
        };
        let row = server.rows.last().cloned();
        let has_controls = self.store.controls_version > 0;
        let controls = has_controls.then(|| self.store.controls(self.now).to_json());
        Read {
            entry: row.map(|row| self.entry_of(row)),
            at: Some(EPOCH + self.now),
            epoch: Some(epoch).filter(|_| self.sabotage != Some(Sabotage::HideEpoch)),
            controls: Some(controls.unwrap_or_default()),
        }
    }

    fn entry_of(&self, row: Row) -> Entry {
        let ttl = self.scenario.ttl;
        let expiry = match self.scenario.swaps {
            Some(Timer::Candidates) => Expiry::Watched {
                ttl,
                renewal: match self.sabotage {
                    Some(Sabotage::HideRenewals) => row.term.to_string(),
                    _ => row.serial.to_string(),
                },
                written_at: Some(row.stamp),
            },
            _ => Expiry::Timed {
                at_ms: (row.stamp.0 + millis(ttl)) as i64,
                remaining: (row.stamp + ttl).since(self.stamp()),
            },
        };
        Entry {
            term: Some(row.term),
            holder: row.holder.clone().map(|(token, note)| Holder {
                token: Some(token),
                note,
                expiry,
            }),
            text: String::new(),
            version: Version::new(row),
        }
    }

    fn write_row(&mut self, write: &Write, call: &Call) {
        let (serial, stamp) = (self.next_serial(), self.stamp());
        let before = self.swap_server.rows.last().cloned();
        let row = match write {
            Write::Win {
                term, token, note, ..
            } => {
                self.witness_win(call, *term, note);
                let holder = Some((token.clone(), note.clone()));
                Row {
                    serial,
                    term: *term,
                    holder,
                    stamp,
                }
            }
            Write::Renew { .. } => Row {
                serial,
                stamp,
                ..before.unwrap()
            },
            Write::Release => Row {
                serial,
                holder: None,
                ..before.unwrap()
            },
            Write::Text(text) => {
                let receipt = serde_json::from_str(text).unwrap();
                return self.store.receipts.push((self.now, receipt));
            }
        };
        let lease = self.store.lease_mut(0, row.term, call.process).unwrap();
        match write {
            Write::Release if lease.fate == Fate::Held => lease.fate = Fate::Resigned,
            Write::Release => {}
            _ => {
                lease.expires_at = self.now + self.scenario.ttl;
                self.swap_server
                    .granted_in
                    .push((row.term, self.swap_server.epoch));
            }
        }
        // Candidates who time a lease must hear of its renewals too.
        let is_renewal = matches!(write, Write::Renew { .. });
        let is_news = !is_renewal || self.scenario.swaps == Some(Timer::Candidates);
        self.store.leases_version += u64::from(is_news);
        self.swap_server.rows.push(row);
    }

    /// A live lease that the row has forgotten stays under the promise, unless the store is in the
    /// same epoch and the winner has seen nothing amiss. Then no rule could have saved it.
    fn witness_win(&mut self, call: &Call, term: Term, note: &Note) {
        let winner = self
            .processes
            .iter()
            .find(|process| process.id == call.process);
        let noticed_loss_at = winner.and_then(|process| process.swap.as_ref()?.noticed_loss_at);
        let has_job = winner.is_some_and(|process| process.job.is_some());
        let has_gone_back = self.seen.has_unannounced_rollback();
        let server = &self.swap_server;
        for lease in self.store.live_leases_mut(0, self.now) {
            let mut grants = server.granted_in.iter().rev();
            let (_, epoch) = grants.find(|(term, _)| *term == lease.term).unwrap();
            let has_noticed =
                noticed_loss_at.is_some_and(|at| at + self.scenario.ttl >= lease.expires_at);
            // After a rollback a candidate's own earlier win can land, which gives up nothing.
            if lease.process == call.process && !has_job && term > lease.term {
                lease.fate = Fate::Resigned;
            } else if has_gone_back && *epoch == server.epoch && !has_noticed {
                lease.fate = Fate::Deposed;
            }
        }
        self.store.add_lease(
            0,
            Lease::won(call.process, call.host, note.tick, term, self.now),
        );
    }
}
