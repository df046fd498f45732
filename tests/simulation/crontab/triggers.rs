//! An operator who triggers a job, and the rules for that: once at most, and never if withdrawn.

use super::fleet::{Fleet, TTL};
use crate::time::{EPOCH, one_in};
use crate::world::Checked;
use lead_exec::core::calls::{Call, Question};
use lead_exec::core::controls::Controls;
use lead_exec::core::cron::protocol::Trigger;
use std::collections::BTreeSet;
use std::time::Duration;

pub const JOB: &str = "manual";

pub struct Triggers {
    /// The crontab's.
    controls: Controls,
    /// The call that the operator waits for, and until when.
    open: Option<(String, Duration)>,
    withdrawn: BTreeSet<String>,
    /// Those that were given when only replies could still be lost.
    owed: BTreeSet<String>,
    pub started: BTreeSet<String>,
}

impl Triggers {
    pub fn new() -> Self {
        Self {
            controls: Controls::empty(EPOCH),
            open: None,
            withdrawn: BTreeSet::new(),
            owed: BTreeSet::new(),
            started: BTreeSet::new(),
        }
    }

    pub fn awaiting(&self, host: usize) -> Vec<Trigger> {
        Trigger::awaiting(&self.controls, &host.to_string())
    }

    /// A reply has arrived, perhaps long after its sender has given up.
    pub fn accept(&mut self, host: usize, trigger: &Trigger) -> bool {
        self.controls.amend(&trigger.reply_of(&host.to_string()));
        trigger.is_accepted_by(&host.to_string(), &self.controls)
    }

    pub fn check_start(&mut self, id: String) -> Checked {
        if self.withdrawn.contains(&id) {
            return Err(format!("the withdrawn trigger {id} is run"));
        }
        match self.started.insert(id.clone()) {
            true => Ok(()),
            false => Err(format!("the trigger {id} is run twice")),
        }
    }

    pub fn check_end(&self) -> Checked {
        match self.owed.difference(&self.started).next() {
            Some(id) => Err(format!("the trigger {id} was never run")),
            None => Ok(()),
        }
    }
}

impl Fleet {
    /// As `src/run/steering/calls.rs`.
    pub fn step_triggers(&mut self, may_call: bool, is_owed: bool) {
        let triggers = &mut self.triggers;
        let (controls, now) = (&mut triggers.controls, EPOCH + self.now);
        controls.now = now;
        if let Some((id, until)) = triggers.open.clone() {
            let call = controls.calls.find(&id);
            let is_accepted = call.is_some_and(|call| !call.replies.is_empty());
            if is_accepted || self.now >= until {
                controls.calls.withdraw(&id);
                triggers.withdrawn.extend((!is_accepted).then_some(id));
                triggers.open = None;
            }
        } else if may_call && one_in(&mut self.random, 100) {
            let id = self.now.as_millis().to_string();
            let call = Call {
                id: id.clone(),
                by: "operator".to_owned(),
                until: now + TTL * 2,
                question: Question::Trigger {
                    trigger: JOB.to_owned(),
                },
                replies: vec![],
                collected: false,
            };
            controls.calls.add(call, now);
            triggers.owed.extend(is_owed.then(|| id.clone()));
            triggers.open = Some((id, self.now + TTL));
        }
    }
}
