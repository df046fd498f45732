//! When cron fires, and which ticks are of one round. The rules go by this, and not by the core.

use fastrand::Rng;
use jiff::tz::{Offset, TimeZone};
use lead_exec::core::rounds::{Cadence, Rounds};
use lead_exec::core::schedule::Schedule;
use lead_exec::core::time::{WallTime, millis};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

/// How `--once-per` is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Duration,
    EvenSchedule,
    UnevenSchedule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timetable {
    pub form: Form,
    /// A second or a minute.
    unit: Duration,
    /// From each firing to the next, in units, over and over. Their sum divides 60.
    gaps: &'static [u32],
    /// How far the host's time zone is behind UTC.
    pub zone: Duration,
}

thread_local! {
    /// The core's view of each firing, as searching a schedule costs more than all the rest.
    static FIRINGS: RefCell<BTreeMap<(Timetable, WallTime), Rounds>> = RefCell::default();
}

impl Timetable {
    /// Its firings are about four TTLs apart.
    pub fn draw(random: &mut Rng, ttl: Duration) -> Self {
        let form = [Form::Duration, Form::EvenSchedule, Form::UnevenSchedule][random.usize(..3)];
        let (unit, even, uneven): (_, &[u32], &[u32]) = match ttl.as_secs() {
            1 => (1, &[4], &[3, 5, 4]),
            5 => (1, &[20], &[15, 25, 20]),
            30 => (60, &[2], &[2, 3, 1]),
            _ => (60, &[20], &[15, 25, 20]),
        };
        Self {
            form,
            unit: Duration::from_secs(unit),
            gaps: match form {
                Form::Duration | Form::EvenSchedule => even,
                Form::UnevenSchedule => uneven,
            },
            zone: Duration::ZERO,
        }
    }

    /// The same expression in a zone where no firing falls on one of ours.
    pub fn in_other_zone(self) -> Self {
        let zone = Duration::from_secs(self.longest_gap().as_secs() * 35 / 100);
        Self { zone, ..self }
    }

    /// The default of `--late` for a start at `tick`.
    pub fn late(self, tick: WallTime) -> Duration {
        let (firing, next) = self.around(tick);
        Duration::from_secs(300).min(next.since(firing) / 2)
    }

    pub fn longest_gap(self) -> Duration {
        self.unit * *self.gaps.iter().max().unwrap()
    }

    /// The firing that a start at `tick` belongs to, and the next.
    pub fn around(self, tick: WallTime) -> (WallTime, WallTime) {
        let cycle = millis(self.unit * self.gaps.iter().sum());
        let mut firing = WallTime(tick.0 - (tick - self.zone).0 % cycle);
        let mut gaps = self.gaps.iter().cycle();
        loop {
            let gap = self.unit * *gaps.next().unwrap();
            let next = firing + gap;
            if tick < next - Duration::from_secs(5).min(gap / 10) {
                return (firing, next);
            }
            firing = next;
        }
    }

    pub fn is_one_round(self, one: WallTime, other: WallTime) -> bool {
        match self.form {
            Form::Duration => one.0.abs_diff(other.0) < millis(self.longest_gap() / 2),
            Form::EvenSchedule | Form::UnevenSchedule => self.around(one).0 == self.around(other).0,
        }
    }

    /// The core's policy for a start at `tick`.
    pub fn rounds(self, tick: WallTime) -> Rounds {
        if self.form == Form::Duration {
            return Rounds::new(Cadence::Every(self.longest_gap()), tick).unwrap();
        }
        let (firing, _) = self.around(tick);
        let mut rounds = FIRINGS.with_borrow_mut(|firings| {
            let known = firings.entry((self, firing));
            known.or_insert_with(|| self.search(firing)).clone()
        });
        rounds.tick = tick;
        rounds
    }

    fn search(self, firing: WallTime) -> Rounds {
        let offset = Offset::from_seconds(-(self.zone.as_secs() as i32)).unwrap();
        let schedule = Schedule::parse(&self.expression(), TimeZone::fixed(offset)).unwrap();
        let rounds = Rounds::new(Cadence::Scheduled(schedule.into()), firing).unwrap();
        assert_eq!(rounds.round().tick, firing, "{}", self.expression());
        rounds
    }

    fn expression(self) -> String {
        let mut marks = vec![];
        let mut mark = 0;
        while mark < 60 {
            let gap = self.gaps[marks.len() % self.gaps.len()];
            marks.push(mark.to_string());
            mark += gap;
        }
        match self.unit.as_secs() {
            1 => format!("{} * * * * *", marks.join(",")),
            _ => format!("{} * * * *", marks.join(",")),
        }
    }
}
