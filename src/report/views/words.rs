//! The phrases that the tables share.

use crate::core::ledger::{Outcome, Run};
use crate::core::overview::Overview;
use crate::core::time::WallTime;
use std::time::Duration;

/// A duration in its two largest units, such as `3h 20m`.
pub fn roughly(span: Duration) -> String {
    let seconds = span.as_secs();
    let (large, small) = match seconds {
        ..60 => return format!("{seconds}s"),
        60..3600 => ((60, 'm'), (1, 's')),
        3600..86_400 => ((3600, 'h'), (60, 'm')),
        _ => ((86_400, 'd'), (3600, 'h')),
    };
    let whole = format!("{}{}", seconds / large.0, large.1);
    match seconds % large.0 / small.0 {
        0 => whole,
        rest => format!("{whole} {rest}{}", small.1),
    }
}

pub fn ago(time: WallTime, now: WallTime) -> String {
    format!("{} ago", roughly(now.since(time)))
}

/// A run's outcome for people, such as `timed out`.
pub fn outcome_words(run: &Run) -> String {
    run.outcome.name().replace('_', " ")
}

/// What else there is to say of a run.
pub fn remarks(run: &Run) -> Vec<&str> {
    let vanished = "its host died or was cut off, and never reported an end";
    let remarks = [
        run.cause.as_deref(),
        (run.outcome == Outcome::Vanished).then_some(vanished),
        run.killed
            .then_some("it outlasted its grace, and was killed"),
        run.forced.then_some("forced"),
        run.leftovers_killed
            .then_some("what it left behind was killed"),
    ];
    remarks.into_iter().flatten().collect()
}

pub fn to_the_second(time: WallTime) -> String {
    WallTime(time.0 / 1000 * 1000)
        .to_string()
        .replace(".000Z", "Z")
}

/// How and where a run failed, such as `exit 1 on web-2`.
pub fn what_failed(run: &Run) -> String {
    let what = match (run.outcome, run.status) {
        (Outcome::Failed, Some(status)) => format!("exit {status}"),
        _ => outcome_words(run),
    };
    let told = format!("{what} on {}", run.candidate);
    [&[told.as_str()], &remarks(run)[..]].concat().join(": ")
}

/// Why a room is in its state, or needs attention.
pub fn notes(room: &Overview) -> Vec<String> {
    let mut notes = room.contents.damage.clone();
    notes.extend(of_crontab(room));
    notes.extend(room.pause().map(ToString::to_string));
    if let Some(firing) = room.missed {
        let cause = match (room.pause(), room.leader()) {
            (Some(_), _) => "was skipped",
            (None, Some(_)) => "had no run, and an earlier run is still at work",
            (None, None) => "had no run",
        };
        notes.push(format!(
            "the firing {} {cause}",
            ago(firing, room.contents.at)
        ));
    }
    notes.extend(advice_on_lateness(room));
    notes.extend(vacancy(room));
    notes.extend(failure(room));
    if let Some(run) = room.last_run().filter(|_| room.awaits_retry()) {
        notes.push(format!("a retry is due, after {}", what_failed(run)));
    }
    notes
}

/// What there is to say of a crontab's room, or of one of its jobs.
pub fn of_crontab(room: &Overview) -> Vec<String> {
    let of_job = room
        .declaration()
        .and_then(|declared| match declared.retired {
            Some(at) => Some(format!(
                "it left crontab {} {}",
                declared.crontab,
                ago(at, room.contents.at)
            )),
            None if declared.waiting => Some(
                "it is new, and waits while a job that has left its crontab runs or is paused; \
                 'lead-exec list' shows that job, and 'resume' ends its pause"
                    .to_owned(),
            ),
            None => None,
        });
    room.complaints().into_iter().chain(of_job).collect()
}

/// A job that always starts late is `missed` until it does, which `--late` would mend.
pub fn advice_on_lateness(room: &Overview) -> Option<String> {
    room.missed.filter(|_| room.pause().is_none())?;
    let lateness = roughly(room.usual_lateness()?);
    Some(format!(
        "its runs start up to {lateness} late, so add --late if that is usual"
    ))
}

pub fn vacancy(room: &Overview) -> Option<String> {
    room.vacant_since()?;
    Some("no host leads it any more; start one, or 'lead-exec forget' it".to_owned())
}

/// The failure that needs attention. Unless it is the newest run, this says when it was.
pub fn failure(room: &Overview) -> Option<String> {
    let run = room.failure()?;
    if room.last_run() == Some(run) {
        return Some(what_failed(run));
    }
    let when = ago(run.started, room.contents.at);
    Some(format!(
        "no success since the run {when}: {}",
        what_failed(run)
    ))
}
