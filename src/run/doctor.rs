//! What `doctor` tries on the store. It takes a lease of its own, and never the room's.

use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::lease::{Campaign, Grant, Renewal};
use crate::core::rollback;
use crate::core::time::brief;
use crate::core::timing::Timing;
use crate::net::within;
use crate::store::names::Part;
use crate::store::{Bid, Lease, Room};
use crate::sys::{clock, descriptors};
use std::rc::Rc;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(5);
/// A start that is earlier than this belongs to the firing before.
const LARGEST_SKEW: Duration = Duration::from_secs(2);

pub enum Finding {
    Good(String),
    /// With its cure.
    Warning(String),
}

pub struct Doctor {
    room: Room,
    timing: Timing,
    pub findings: Vec<Finding>,
}

impl Doctor {
    pub fn new(room: Room, timing: Timing, findings: Vec<Finding>) -> Self {
        Self {
            room,
            timing,
            findings,
        }
    }

    /// Fails as a run would. `is_real` if the room is one that the user named.
    pub async fn run(&mut self, is_real: bool) -> Answer<()> {
        let verdict = self.try_a_run(is_real).await;
        // A store that refuses us may still be able to say why.
        let is_silent = verdict
            .as_ref()
            .is_err_and(|failure| failure.kind == FailureKind::Transient);
        let limit = if is_silent { TIMEOUT / 5 } else { TIMEOUT * 2 };
        match within(limit, self.room.store.audit(&self.room.name)).await {
            Ok(weaknesses) => weaknesses.into_iter().for_each(|text| self.warn(text)),
            Err(failure) if verdict.is_ok() => self.warn(format!(
                "the store's set-up could not be read: {}",
                failure.message
            )),
            Err(_) => {}
        }
        self.pass_on_warnings();
        verdict.map_err(|failure| match failure.kind {
            FailureKind::Denied if !is_real => Failure::denied(format!(
                "{}; if your rights cover only some rooms, give doctor --room",
                failure.message
            )),
            _ => failure,
        })
    }

    async fn try_a_run(&mut self, is_real: bool) -> Answer<()> {
        let lease = self.probe("doctor");
        let tried = self.try_a_lease(&*lease).await;
        if tried.is_err() {
            let _ = within(TIMEOUT / 5, lease.resign()).await;
        }
        tried?;
        let store = self.room.store.capabilities();
        if let Err(limit) = store.require_data("history, pause or --retries") {
            self.warn(limit.to_string());
            return Ok(());
        }
        self.read_records(is_real).await
    }

    fn probe(&self, candidate: &str) -> Box<dyn Lease> {
        let bid = Bid {
            part: Part::Probe,
            ..Bid::new(&self.room.name, candidate, self.timing.ttl)
        };
        Rc::clone(&self.room.store).lease(bid)
    }

    async fn try_a_lease(&mut self, lease: &dyn Lease) -> Answer<()> {
        let grant = self.win(lease).await?;
        self.good(format!(
            "won a lease on {}, with term {}",
            self.room.store.capabilities().name,
            grant.term
        ));
        self.time_renewals(lease).await?;

        let rival = self.probe("doctor's rival");
        let exclusion = self.hand_over(lease, &*rival).await;
        let _ = within(TIMEOUT, rival.resign()).await;
        exclusion
    }

    /// Another doctor may hold the probe, or a store may be waiting out its own restart.
    async fn win(&mut self, lease: &dyn Lease) -> Answer<Grant> {
        let began = clock::now();
        let mut give_up_at = began + TIMEOUT;
        let mut has_waited = false;
        loop {
            let campaign = async {
                self.room.store.require_safe(Part::Probe).await?;
                lease.campaign().await
            };
            let failure = match within(TIMEOUT, campaign).await {
                Ok(Campaign::Won(grant)) => return Ok(grant),
                Ok(Campaign::Held(leader)) => {
                    let cause = if leader.is_forgotten {
                        rollback::explain(&leader)
                    } else {
                        format!("{leader} holds the lease that doctor tries")
                    };
                    if !std::mem::replace(&mut has_waited, true) {
                        give_up_at =
                            clock::now() + leader.remaining.min(self.timing.ttl * 2) + TIMEOUT;
                        if leader.is_forgotten {
                            descriptors::write_to_stderr(&format!("lead-exec: waiting: {cause}\n"));
                        }
                    }
                    Failure::transient(format!("{cause}; try again later"))
                }
                Err(failure) if failure.kind == FailureKind::Transient => failure,
                Err(failure) => return Err(failure),
            };
            if clock::now() >= give_up_at {
                return Err(failure);
            }
            tokio::time::sleep(self.room.store.capabilities().poll_interval).await;
        }
    }

    async fn time_renewals(&mut self, lease: &dyn Lease) -> Answer<()> {
        // The quicker of two, so that one hiccup raises no alarm.
        let mut quickest = Duration::MAX;
        for _ in 0..2 {
            let sent_at = clock::now();
            if let Renewal::Lost = within(TIMEOUT, lease.renew()).await? {
                return Err(Failure::transient(
                    "a lease was lost as soon as it was won; raise --ttl, and check the store's clock",
                ));
            }
            quickest = quickest.min(clock::now() - sent_at);
        }
        let (took, ttl) = (
            brief(quickest.max(Duration::from_millis(1))),
            brief(self.timing.ttl),
        );
        if quickest > self.timing.useful_for() {
            return Err(Failure::transient(format!(
                "a renewal takes {took}, so a lease of {ttl} cannot be used; raise --ttl"
            )));
        }
        if quickest > self.timing.window() / 4 {
            self.warn(format!("a renewal takes {took}, which leaves a lease of {ttl} little time to retry one; raise --ttl"));
        } else {
            self.good(format!("renewed it in {took}"));
        }
        Ok(())
    }

    async fn hand_over(&mut self, lease: &dyn Lease, rival: &dyn Lease) -> Answer<()> {
        if let Campaign::Won(_) = within(TIMEOUT, rival.campaign()).await? {
            return Err(Failure::unusable(
                "the store granted one lease twice, so two jobs could run; use another store",
            ));
        }
        self.good("a second candidate was kept out".to_owned());
        let notifies = self.room.store.capabilities().notifies;
        let vacancy = async {
            while notifies && rival.watch().await?.is_some() {}
            Ok(())
        };
        let resign = async {
            // So that it is the watch that finds the vacancy, and not its first look.
            tokio::time::sleep(Duration::from_millis(400)).await;
            within(TIMEOUT, lease.resign()).await
        };
        let (watched, resigned) = tokio::join!(within(TIMEOUT, vacancy), resign);
        resigned?;
        match watched {
            Ok(()) if notifies => {
                self.good("resigned, and the second candidate heard of it".to_owned())
            }
            Ok(()) => self.good(
                "resigned; standbys find that out by looking, as this store cannot notify"
                    .to_owned(),
            ),
            Err(failure) => self.warn(format!(
                "standbys will be slow to take over, as the watch failed: {}",
                failure.message
            )),
        }
        Ok(())
    }

    async fn read_records(&mut self, is_real: bool) -> Answer<()> {
        let before = clock::wall();
        let controls = within(TIMEOUT, self.room.controls()).await?;
        let step = self.room.store.capabilities().clock_step;
        let behind = controls.now.since(clock::wall());
        let ahead = before.since(controls.now + step);
        match (ahead, behind) {
            _ if ahead.max(behind) <= LARGEST_SKEW => self.good("this host's clock agrees with the store's".to_owned()),
            _ => self.warn(format!(
                "this host's clock is {} {} the store's, so it may mistake one firing for another; set both by NTP",
                brief(ahead.max(behind)),
                if ahead > behind { "ahead of" } else { "behind" }
            )),
        }
        if let Some(pause) = controls.pause() {
            self.warn(format!(
                "the room is {pause}, so a job would wait; 'lead-exec resume' ends that"
            ));
        }
        if let Err(failure) = within(TIMEOUT, self.room.read(Part::Ledger)).await {
            self.warn(format!("no history can be kept: {}", failure.message));
        } else if is_real {
            let overview = within(TIMEOUT, self.room.glance()).await?;
            overview
                .contents
                .damage
                .into_iter()
                .for_each(|damage| self.warn(damage));
        }
        if let Err(failure) = within(TIMEOUT, self.room.store.list(None)).await {
            self.warn(format!(
                "'lead-exec list' will not work: {}",
                failure.message
            ));
        }
        Ok(())
    }

    fn pass_on_warnings(&mut self) {
        for warning in self.room.store.take_warnings() {
            self.warn(warning);
        }
    }

    fn good(&mut self, text: String) {
        self.findings.push(Finding::Good(text));
    }

    /// The audit and the store's own warnings can say the same.
    fn warn(&mut self, text: String) {
        let is_known =
            |finding: &Finding| matches!(finding, Finding::Warning(known) if *known == text);
        if !self.findings.iter().any(is_known) {
            self.findings.push(Finding::Warning(text));
        }
    }
}
