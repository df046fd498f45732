//! The machines, and what starts lead-exec on them.

use crate::coverage::Feature;
use crate::process::Process;
use crate::sabotage::Sabotage;
use crate::scenario::{Disagreement, Scenario};
use crate::swap;
use crate::time::{Clock, MS, up_to};
use crate::timetable::Form;
use crate::world::{Checked, World, note};
use fastrand::Rng;
use lead_exec::core::election::Election;
use lead_exec::core::failure::Failure;
use lead_exec::core::rounds::{FiredBy, Rounds};
use lead_exec::core::settings::{Output, Unchecked};
use std::time::Duration;

#[derive(Debug)]
pub struct Host {
    pub clock: Clock,
    /// Hosts need not agree on it.
    pub slots: Option<u8>,
    pub campaign_delay: Duration,
    pub next_launch: Duration,
    pub suspended_until: Duration,
    pub cut_off_until: Duration,
    /// The store's answer to everything from this host, and until when.
    pub refusal: Option<(Failure, Duration)>,
    /// `--only-if` fails.
    pub unfit_until: Duration,
    /// `--health-cmd` fails.
    pub sick_until: Duration,
}

/// Who starts a lead-exec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Systemd,
    Cron,
    /// Cron too, but for a line with another command.
    CopiedLine,
    /// Half of the forced runs come from `trigger`.
    Hand {
        forced: bool,
    },
}

impl Host {
    pub fn draw(random: &mut Rng, scenario: &Scenario) -> Self {
        let is_delayed = scenario.has_campaign_delay && random.bool();
        Self {
            clock: match (Clock::draw(random, scenario.ttl), scenario.swaps) {
                (clock, Some(swap::Timer::Candidates)) => clock.within_half_a_percent_of_others(),
                (clock, _) => clock,
            },
            slots: scenario.has_slots.then(|| [1, 2, 2, 3][random.usize(..4)]),
            campaign_delay: scenario.ttl / 2 * u32::from(is_delayed),
            next_launch: up_to(random, scenario.ttl / 10),
            suspended_until: Duration::ZERO,
            cut_off_until: Duration::ZERO,
            refusal: None,
            unfit_until: Duration::ZERO,
            sick_until: Duration::ZERO,
        }
    }
}

impl World {
    /// As systemd restarts a service, or as cron fires by the host's wall clock.
    pub fn step_host(&mut self, index: usize) -> Checked {
        let ttl = self.scenario.ttl;
        let host = &mut self.hosts[index];
        let Some(timetable) = self.scenario.timetable_on(index) else {
            host.next_launch = self.now + ttl / 2 + up_to(&mut self.random, ttl / 20);
            let is_up = |process: &Process| process.host == index && process.election.is_some();
            if !self.processes.iter().any(is_up) {
                self.launch(index, Origin::Systemd);
            }
            return Ok(());
        };
        let tick = host.clock.wall(self.now);
        let (_, next) = timetable.around(tick);
        let fires_at = host.clock.read(self.now) + next.since(tick) + MS;
        host.next_launch = host.clock.when(fires_at) + up_to(&mut self.random, ttl / 20);
        self.seen.add(match timetable.form {
            Form::Duration => Feature::OncePerDuration,
            Form::EvenSchedule => Feature::EvenSchedule,
            Form::UnevenSchedule => Feature::UnevenSchedule,
        });
        self.check_standbys_have_left(index)?;
        self.launch(index, Origin::Cron);
        if index == 0 && self.scenario.disagreement == Some(Disagreement::CopiedLine) {
            self.launch(index, Origin::CopiedLine);
        }
        Ok(())
    }

    pub fn launch(&mut self, index: usize, origin: Origin) {
        let id = self.next_serial();
        let settings = self.settings(index, id, origin).check().unwrap();
        self.history
            .launches
            .insert(settings.candidate.clone(), (index, origin));
        note!(
            self,
            "p{id} is started on host {index} by {origin:?}: wait {:?}, tick {:?}",
            settings.wait,
            settings.rounds.as_ref().map(|rounds| rounds.tick)
        );
        let mut born = self.hosts[index].clock.read(self.now);
        if self.sabotage == Some(Sabotage::OutstayRound) {
            born = born + self.scenario.ttl;
        }
        let election = Election::new(settings.clone(), born, self.random.u64(..));
        let swap = self
            .scenario
            .swaps
            .map(|_| swap::Client::new(&settings, born));
        let mut process = Process::new(id, index, origin, self.now, settings, election);
        process.swap = swap;
        self.processes.push(process);
    }

    fn settings(&mut self, index: usize, id: u64, origin: Origin) -> Unchecked {
        let scenario = &self.scenario;
        let host = &self.hosts[index];
        let waits = [None, None, None, Some(Duration::ZERO), Some(scenario.ttl)];
        let wait = waits[self.random.usize(..waits.len())];
        let with_options = |mut rounds: Rounds| {
            rounds.forced = origin == Origin::Hand { forced: true };
            if rounds.forced && id.is_multiple_of(2) {
                rounds.fired_by = Some(FiredBy {
                    crontab: String::new(),
                    takes_over: false,
                    trigger: Some(id.to_string()),
                });
            }
            rounds.host = format!("h{index}");
            rounds.retries = scenario.retries;
            rounds.retry_delay = scenario.retry_delay;
            rounds.shares_status = scenario.shares_status;
            rounds
        };
        let tick = host.clock.wall(self.now);
        let rounds = scenario
            .timetable_on(index)
            .map(|timetable| timetable.rounds(tick));
        let program = if origin == Origin::CopiedLine {
            "other"
        } else {
            "job"
        };
        Unchecked {
            room: String::new(),
            candidate: format!("h{index}:{id}"),
            command: vec![program.into(), format!("h{index}").into()],
            store: scenario.store,
            is_password_withheld: false,
            timing: scenario.timing,
            wait: wait.filter(|_| self.now < scenario.calm_at()),
            busy_code: 75,
            rejoin: scenario.rejoin,
            rounds: rounds.map(with_options),
            slots: host.slots,
            campaign_delay: match self.sabotage {
                Some(Sabotage::HalveCampaignDelay) => host.campaign_delay / 2,
                _ => host.campaign_delay,
            },
            checks: scenario.checks.clone(),
            on_finish: None,
            output: Output::default(),
        }
    }
}
