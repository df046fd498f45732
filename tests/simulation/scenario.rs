//! What a seed fixes for a whole run: the store's nature, the fleet's options, and the weather.

use crate::swap::Timer;
use crate::time::one_in;
use crate::timetable::{Form, Timetable};
use fastrand::Rng;
use lead_exec::core::lease::Capabilities;
use lead_exec::core::settings::Checks;
use lead_exec::core::timing::Timing;
use lead_exec::core::warden::{DEFAULT_LINGER, Limits};
use std::time::Duration;

#[derive(Debug)]
pub struct Scenario {
    pub ttl: Duration,
    pub timing: Timing,
    pub limits: Limits,
    pub store: Capabilities,
    /// The store only compares and swaps, and the candidates run the real lease on it.
    pub swaps: Option<Timer>,
    /// As on Kubernetes and etcd. They ride on a renewal on every store.
    pub controls_ride_on_win: bool,
    /// The network is perfect, and no fault excuses a lost lease. So more rules hold.
    pub is_gentle: bool,
    /// In a hundred packets.
    pub loss: u8,
    /// An operator pauses the room, and asks leaders to step down.
    pub is_steered: bool,
    /// The `--grace` of those commands.
    pub operators_grace: Option<Duration>,
    pub rejoin: bool,
    /// `None` for a service.
    pub timetable: Option<Timetable>,
    pub disagreement: Option<Disagreement>,
    pub retries: usize,
    pub retry_delay: Option<Duration>,
    pub shares_status: bool,
    pub has_slots: bool,
    pub has_campaign_delay: bool,
    pub has_on_stop: bool,
    pub checks: Checks,
}

/// How the hosts' crontabs fail to mean one job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disagreement {
    /// Every other host is in a second time zone.
    Zones,
    /// The first host has a second line, with the same room and another command.
    CopiedLine,
}

impl Scenario {
    pub fn draw(random: &mut Rng) -> Self {
        let ttl = Duration::from_secs([1, 5, 30, 300][random.usize(..4)]);
        let timing = Timing::new(ttl, None).unwrap();
        let store = Capabilities {
            retention: one_in(random, 4).then_some(ttl * 2),
            notifies: !one_in(random, 4),
            poll_interval: ttl / 4,
            ..Capabilities::usual("the model")
        };
        let timetable = random.bool().then(|| Timetable::draw(random, ttl));
        let retries = match store.keeps_data() {
            true => [0, 0, 1, 2][random.usize(..4)],
            false => 0,
        };
        let disagreement = timetable.and_then(|timetable| match random.u8(..4) {
            0 => Some(Disagreement::CopiedLine),
            1 if timetable.form != Form::Duration && retries == 0 && store.keeps_data() => {
                Some(Disagreement::Zones)
            }
            _ => None,
        });
        let is_gentle = one_in(random, 4);
        let has_slots = timetable.is_none() && one_in(random, 3);
        // Each slot is a lease of its own, and a store that ends no lease tells of renewals.
        let swaps = match store.keeps_data() && !has_slots && !one_in(random, 4) {
            true if store.notifies && random.bool() => Some(Timer::Candidates),
            true => Some(Timer::Store),
            false => None,
        };
        Self {
            ttl,
            timing,
            limits: Limits {
                grace: timing.grace,
                timeout: one_in(random, 4).then_some(ttl * 2),
                linger: [DEFAULT_LINGER, ttl * 2][random.usize(..2)],
            },
            store,
            swaps,
            controls_ride_on_win: random.bool(),
            is_gentle,
            loss: [0, 5, 30][random.usize(..3)],
            is_steered: store.keeps_data() && random.bool(),
            operators_grace: one_in(random, 3).then_some(ttl * 3 / 2),
            rejoin: random.bool(),
            timetable,
            disagreement,
            retries,
            retry_delay: (retries > 0 && random.bool()).then_some(ttl * 3 / 4),
            shares_status: one_in(random, 3),
            has_slots,
            has_campaign_delay: one_in(random, 4),
            has_on_stop: one_in(random, 4),
            checks: Checks {
                only_if: one_in(random, 5).then(|| "fit".into()),
                health: one_in(random, 4).then(|| "well".into()),
                interval: ttl / 2,
                retries: 2,
                start_period: ttl / 2,
            },
        }
    }

    /// The timetable in the zone of that host.
    pub fn timetable_on(&self, host: usize) -> Option<Timetable> {
        match self.disagreement {
            Some(Disagreement::Zones) if host % 2 == 1 => {
                self.timetable.map(Timetable::in_other_zone)
            }
            _ => self.timetable,
        }
    }

    /// Faults and commands begin only before this.
    pub fn calm_at(&self) -> Duration {
        self.ttl * 16
    }
}
