//! Whether a run that we skip for was plainly the same firing of the same job.
//!
//! Cron and `--once-per` can disagree in many ways: a zone, a dialect, an edit of one side. We know
//! none of them. We only see that a start and a receipt do not fit, and then a firing may be lost.

use super::lease::Term;
use super::receipts::{JobStamp, Receipt, StoredCadence, command_hash};
use super::rounds::Rounds;
use super::schedule::{StoredSchedule, lead_time};
use super::time::{WallTime, brief, millis};
use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

/// Zones that agree now may part when one goes over to summer time.
const HALF_A_YEAR: Duration = Duration::from_secs(182 * 86_400);

#[derive(Clone, Debug)]
pub enum Doubt {
    /// Our start is not on time, and the round's run began long before it.
    Late {
        schedule: StoredSchedule,
        lateness: Duration,
    },
    /// This host has run the round with another command.
    OtherCommand,
    /// The last run read our expression in another zone, by which the round is done.
    OtherZone {
        ours: StoredSchedule,
        theirs: StoredSchedule,
    },
}

impl Doubt {
    /// The `reason` in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Late { .. } => "late",
            Self::OtherCommand => "other_command",
            Self::OtherZone { .. } => "other_zone",
        }
    }

    /// The doubt about a start that finds its round taken by a run whose tick was `began`.
    pub fn of_lateness(rounds: &Rounds, began: WallTime) -> Option<Self> {
        // A scheduler of ours goes by this very schedule, and starts late in order to stand by.
        let firing = rounds.firing().filter(|_| rounds.fired_by.is_none())?;
        let late = firing.on_time_for(rounds.late);
        let lateness = rounds.tick.since(firing.at);
        // If cron fires at exactly that distance, its jitter must not decide.
        let is_long_after = rounds.tick.since(began) + lead_time(late) > late;
        let schedule = rounds.schedule()?.to_stored();
        (lateness >= late && is_long_after).then_some(Self::Late { schedule, lateness })
    }

    /// The receipt by which this host has run our round, if it never did so with our `command`.
    pub fn of_command<'a>(
        rounds: &Rounds,
        command: &[OsString],
        receipts: &'a [Receipt],
    ) -> Option<(Self, &'a Receipt)> {
        let mut other = None;
        for receipt in receipts.iter().filter(|one| rounds.includes(one.tick)) {
            match &receipt.job {
                Some(job) if job.host == rounds.host => {
                    if job.command == command_hash(command, receipt.term, receipt.started) {
                        return None;
                    }
                    if !job.forced {
                        other = Some((Self::OtherCommand, receipt));
                    }
                }
                _ => {}
            }
        }
        other
    }

    /// The newest scheduled run's receipt, if it is of another zone and our start is still in its
    /// round.
    pub fn of_zone<'a>(rounds: &Rounds, receipts: &'a [Receipt]) -> Option<(Self, &'a Receipt)> {
        let newest = newest_scheduled(receipts)?;
        let StoredCadence::Scheduled {
            schedule: theirs,
            firing,
            ..
        } = &newest.job.as_ref()?.once_per
        else {
            return None;
        };
        let schedule = rounds.schedule().filter(|_| firing.includes(rounds.tick))?;
        // A crontab has one leader, so no host fires later by the other zone. There the run counts
        // for whichever of our firings it is nearer to.
        if let Some(ours) = rounds.firing().filter(|_| rounds.fired_by.is_some())
            && let Some(before) = schedule.before(ours.at)
            && newest.tick.since(before) < ours.at.since(newest.tick)
        {
            return None;
        }
        let ours = schedule.to_stored();
        let fires_otherwise = rounds.firing_of(newest.tick) != Some(*firing);
        let theirs = theirs.clone();
        (fires_otherwise && ours.has_same_expressions(&theirs))
            .then_some((Self::OtherZone { ours, theirs }, newest))
    }
}

/// The cause and the cure, to follow the words that name the run.
impl fmt::Display for Doubt {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Late { schedule, lateness } => write!(
                out,
                "and this start is {} after the firing of {schedule}; make cron and --once-per \
                 agree, or add --late if such starts are usual, or --force to run it again",
                brief(*lateness)
            ),
            Self::OtherCommand => out.write_str(
                "on this host but with another command; give each job its own --room, or add --force",
            ),
            Self::OtherZone { ours, theirs } => write!(
                out,
                "by {theirs}, while this host has {ours}; give all hosts one time zone"
            ),
        }
    }
}

/// What the receipt of our run says of the job.
pub fn stamp(rounds: &Rounds, command: &[OsString], term: Term, started: WallTime) -> JobStamp {
    JobStamp {
        host: rounds.host.clone(),
        command: command_hash(command, term, started),
        forced: rounds.forced,
        once_per: cadence_at(rounds, rounds.tick),
    }
}

/// A forced run does not count, as it comes from a shell whose settings say nothing of the fleet's.
pub fn newest_scheduled(receipts: &[Receipt]) -> Option<&Receipt> {
    let is_forced = |receipt: &Receipt| receipt.job.as_ref().is_some_and(|job| job.forced);
    receipts.iter().rfind(|receipt| !is_forced(receipt))
}

/// Our `--once-per` and the receipt's, if they differ.
pub fn other_cadence(rounds: &Rounds, receipt: &Receipt) -> Option<[StoredCadence; 2]> {
    let theirs = receipt.job.as_ref()?.once_per.clone();
    let mut ours = cadence_at(rounds, receipt.tick);
    let as_shown = ours.clone();
    // Spellings and the names of zones may differ.
    if let (
        StoredCadence::Scheduled { schedule, .. },
        StoredCadence::Scheduled {
            schedule: other, ..
        },
    ) = (&mut ours, &theirs)
        && schedule.has_same_expressions(other)
    {
        *schedule = other.clone();
    }
    (ours != theirs).then_some([as_shown, theirs])
}

/// Our `--once-per`, as a start at `tick` would store it.
fn cadence_at(rounds: &Rounds, tick: WallTime) -> StoredCadence {
    match rounds.schedule().zip(rounds.firing()) {
        Some((schedule, ours)) => StoredCadence::Scheduled {
            schedule: schedule.to_stored(),
            firing: rounds.firing_of(tick).unwrap_or(ours),
            in_other_season: schedule.after(tick + HALF_A_YEAR),
        },
        None => StoredCadence::Every {
            period_ms: millis(rounds.round().period),
        },
    }
}
