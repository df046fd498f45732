//! What a leader knows of one job's room, and whether that room is owed a run.

use super::protocol::{RoomView, Start};
use crate::core::crontab::CronJob;
use crate::core::crontab::declaration::Declaration;
use crate::core::exit::Exit;
use crate::core::failure::Answer;
use crate::core::schedule::Firing;
use crate::core::time::{Moment, WallTime};
use crate::core::timing::backoff;
use std::rc::Rc;
use std::time::Duration;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct JobRoom {
    /// `None` until the store has answered.
    pub view: Option<RoomView>,
    /// When to ask the store about the room, if at all.
    pub ask_at: Option<Moment>,
    pub is_asking: bool,
    /// Why the last request failed, and how many have failed in a row.
    pub failure: Option<(String, u32)>,
    /// The store's declaration is that of the job as our file has it.
    pub is_current: bool,
    /// Since when the job has been as it is now, for a declaration that has yet to be written.
    pub changed_at: WallTime,
    /// The firing whose round we are in.
    firing: Option<Firing>,
    attempt: Attempt,
    /// How many runs of that round were cut off.
    cut_offs: u32,
}

/// What we have done about the present round.
#[derive(Clone, Copy, Default, PartialEq)]
enum Attempt {
    #[default]
    None,
    Made,
    /// Our run may have been cut off. The next view tells.
    InDoubt,
}

impl JobRoom {
    /// The job is new or has changed, or has left the file.
    pub fn on_edit(&mut self, now: Moment, wall: WallTime) {
        self.changed_at = wall;
        self.is_current = false;
        self.ask_at = Some(now);
        self.firing = None;
    }

    pub fn on_asked(&mut self) {
        self.is_asking = true;
        self.ask_at = None;
    }

    pub fn on_answer(&mut self, now: Moment, wall: WallTime, answer: Answer<Box<RoomView>>) {
        self.is_asking = false;
        let earlier_failures = self.failure.take().map_or(0, |(_, count)| count);
        match answer {
            Ok(view) => {
                // A run that we had started was turned away.
                let was_barred = view
                    .declaration
                    .as_ref()
                    .is_some_and(|declared| declared.waiting);
                self.view = Some(*view);
                // Otherwise something has happened since the request, and another is due.
                if self.ask_at.is_none() {
                    self.is_current = true;
                    self.changed_at = wall;
                    if self.attempt == Attempt::InDoubt || was_barred {
                        self.attempt = Attempt::None;
                    }
                }
            }
            Err(failure) => {
                let count = earlier_failures.saturating_add(1);
                let pause = backoff(count, LONGEST_PAUSE);
                self.ask_at = Some(now + pause.max(failure.retry_after.unwrap_or_default()));
                self.failure = Some((failure.message, count));
            }
        }
    }

    pub fn declaration(&self) -> Option<&Declaration> {
        self.view.as_ref()?.declaration.as_ref()
    }

    /// Whether a run of `crontab` would be allowed to run the job.
    pub fn is_open_to(&self, crontab: &str) -> bool {
        let is_open = |declared: &Declaration| declared.objection_to(crontab).is_none();
        self.is_current && self.declaration().is_some_and(is_open)
    }

    /// Follows the wall clock, forwards or back, into the round that it is in.
    pub fn follow_clock(&mut self, job: &CronJob, wall: WallTime) {
        if self.firing.is_some_and(|firing| firing.includes(wall)) {
            return;
        }
        self.firing = job.schedule.firing_of(wall);
        self.attempt = Attempt::None;
        self.cut_offs = 0;
    }

    /// When the present round's firing comes, or else the next round's.
    pub fn next_firing(&self, wall: WallTime) -> Option<WallTime> {
        let firing = self.firing?;
        Some(if wall < firing.at {
            firing.at
        } else {
            firing.next
        })
    }

    /// The run that the present round is owed, if any. It is given once.
    pub fn take_due(&mut self, job: &Rc<CronJob>, wall: WallTime) -> Option<Start> {
        let firing = self.firing.filter(|firing| firing.at <= wall)?;
        let view = self.view.as_ref()?;
        let is_ours = |tick: Option<WallTime>| tick.is_some_and(|tick| firing.includes(tick));
        let is_on_time = wall.since(firing.at) < firing.on_time_for(job.late);
        let is_due = self.attempt == Attempt::None
            && self.declaration()?.fires_for(firing.at)
            && !is_ours(view.done)
            && (is_on_time || is_ours(view.begun));
        if is_due {
            self.attempt = Attempt::Made;
        }
        is_due.then(|| Start {
            job: Rc::clone(job),
            firing,
            takes_over: is_ours(view.begun),
            last_done: view.done,
            trigger: None,
        })
    }

    /// A job's own status can be any of ours, so only the store knows if the round is done.
    pub fn on_run_ended(&mut self, now: Moment, firing: Firing, exit: Exit) {
        let may_be_cut_off = matches!(
            exit,
            Exit::Signal(_)
                | Exit::USAGE
                | Exit::LOST
                | Exit::UNAVAILABLE
                | Exit::DENIED
                | Exit::INTERNAL
        );
        if may_be_cut_off && self.firing == Some(firing) {
            self.attempt = Attempt::InDoubt;
            self.cut_offs = self.cut_offs.saturating_add(1);
            self.ask_at = Some(now + backoff(self.cut_offs, LONGEST_PAUSE / 10) * 10);
        } else if exit == Exit::BUSY {
            // A write of an earlier leader may have arrived late, and retired the job.
            self.ask_at.get_or_insert(now);
        } else if let Some(view) = self.view.as_mut().filter(|_| exit == Exit::SUCCESS) {
            view.done = Some(firing.at);
        }
    }
}
