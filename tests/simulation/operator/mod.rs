//! An operator, who gives one command at a time over the same faulty network.

mod command;

use crate::coverage::Feature;
use crate::host::Origin;
use crate::network::Reply;
use crate::time::{NEVER, one_in, up_to};
use crate::world::{Checked, World, note};
use command::{Command, Next};
pub use command::{Ending, Wish};
use std::time::Duration;

/// How long a store that does not answer is tried.
const TIMEOUT: Duration = Duration::from_secs(5);
const AFTER_FAILURE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Operator {
    command: Option<Command>,
    wake_at: Duration,
    /// The question that is open.
    asked: Option<u64>,
    reply: Option<Reply>,
    /// When the present step is given up.
    give_up_at: Duration,
    /// The last `pause` or `resume` that it gave was a `pause`.
    has_paused: bool,
}

impl Operator {
    pub fn due_at(&self) -> Duration {
        self.wake_at
    }

    /// It has resumed the room for good.
    pub fn has_left(&self) -> bool {
        self.wake_at == NEVER
    }

    pub fn receive(&mut self, id: u64, reply: Reply) {
        if self.asked == Some(id) {
            self.reply = Some(reply);
            self.wake_at = Duration::ZERO;
        }
    }
}

impl World {
    /// A pause is hardest to honour when it races with a campaign.
    pub fn tempt_operator(&mut self) {
        let is_free = self.operator.command.is_none() && !self.operator.has_paused;
        if self.scenario.is_steered && is_free && self.is_rough() && one_in(&mut self.random, 20) {
            let wish = self.draw_pause();
            self.begin_command(wish);
        }
    }

    pub fn step_operator(&mut self) -> Checked {
        let operator = &mut self.operator;
        let Some(command) = &mut operator.command else {
            self.choose_command();
            return Ok(());
        };
        // By then its last late packet has arrived, and it interrupts what still waits.
        if self.now >= self.healed_at && command.began_at < self.scenario.calm_at() {
            return self.end_command(Ending::Failed);
        }
        if operator.asked.take().is_none() {
            self.ask_for_operator();
            return Ok(());
        }
        let next = match operator.reply.take() {
            Some(Reply::Failed) if self.now + AFTER_FAILURE * 2 < operator.give_up_at => {
                command.start_step_over();
                operator.wake_at = self.now + AFTER_FAILURE;
                return Ok(());
            }
            Some(Reply::Failed) | None => Next::End(Ending::Failed),
            Some(reply) => command.on_reply(self.now, &self.scenario, reply),
        };
        match next {
            Next::AskAfter(rest) => {
                operator.wake_at = self.now + rest;
                operator.give_up_at = operator.wake_at + TIMEOUT;
                Ok(())
            }
            Next::End(ending) => self.end_command(ending),
        }
    }

    fn ask_for_operator(&mut self) {
        let id = self.next_serial();
        let question = self.operator.command.as_ref().unwrap().question();
        self.operator.asked = Some(id);
        self.operator.wake_at = self.operator.give_up_at;
        self.send(None, id, question);
    }

    fn choose_command(&mut self) {
        let is_steered = self.scenario.is_steered;
        if self.now >= self.scenario.calm_at() {
            match (is_steered, self.now < self.healed_at) {
                (false, _) => self.operator.wake_at = NEVER,
                (true, true) => self.operator.wake_at = self.healed_at,
                (true, false) => self.begin_command(Wish::Resume),
            }
        } else if self.scenario.timetable.is_some() && one_in(&mut self.random, 4) {
            self.run_by_hand();
        } else if is_steered {
            let wish = self.draw_wish();
            self.begin_command(wish);
        } else {
            self.rest_operator();
        }
    }

    fn run_by_hand(&mut self) {
        let host = self.random.usize(..self.hosts.len());
        let forced = !one_in(&mut self.random, 3);
        if self.now >= self.hosts[host].suspended_until {
            self.launch(host, Origin::Hand { forced });
        }
        self.rest_operator();
    }

    fn draw_wish(&mut self) -> Wish {
        if one_in(&mut self.random, 5) {
            return Wish::RollCall;
        }
        if self.operator.has_paused && !one_in(&mut self.random, 4) {
            return Wish::Resume;
        }
        if self.random.bool() {
            return self.draw_pause();
        }
        let host = self.random.usize(..self.hosts.len());
        Wish::StepDown {
            slot: self.random.u8(..self.hosts[host].slots.unwrap_or(1)),
            to: self.random.bool().then(|| format!("h{host}")),
        }
    }

    fn draw_pause(&mut self) -> Wish {
        let span = up_to(&mut self.random, self.scenario.ttl * 3);
        Wish::Pause {
            span: one_in(&mut self.random, 3).then_some(span),
            drain: one_in(&mut self.random, 3),
        }
    }

    fn begin_command(&mut self, wish: Wish) {
        note!(self, "OPERATOR: {wish:?}");
        match wish {
            Wish::Pause { .. } => self.operator.has_paused = true,
            Wish::Resume => self.operator.has_paused = false,
            Wish::StepDown { .. } | Wish::RollCall => {}
        }
        self.witness_command(&wish);
        let mut command = Command::new(wish, self.now, self.sabotage);
        command.grace = self.scenario.operators_grace;
        self.operator.command = Some(command);
        self.operator.wake_at = self.now;
        self.operator.give_up_at = self.now + TIMEOUT;
    }

    fn end_command(&mut self, ending: Ending) -> Checked {
        note!(self, "OPERATOR: {ending:?}");
        let command = self.operator.command.take().unwrap();
        self.operator.asked = None;
        self.operator.reply = None;
        if ending == Ending::Done {
            self.seen.add(feature_of(&command.wish));
        }
        let has_failed_to_resume =
            matches!((&command.wish, ending), (Wish::Resume, Ending::Failed));
        if has_failed_to_resume && self.is_rough() && self.random.bool() {
            // Its write may still be on its way.
            self.begin_command(Wish::Pause {
                span: None,
                drain: false,
            });
        } else if command.began_at < self.scenario.calm_at() {
            self.rest_operator();
        } else if ending == Ending::Done {
            self.operator.wake_at = NEVER;
            self.healed_at = self.now;
        }
        self.check_ending(&command.wish, command.began_at, ending)
    }

    fn rest_operator(&mut self) {
        self.operator.wake_at = self.now + up_to(&mut self.random, self.scenario.ttl * 3);
    }
}

fn feature_of(wish: &Wish) -> Feature {
    match wish {
        Wish::Pause { drain: true, .. } => Feature::PauseWithDrain,
        Wish::Pause { span: Some(_), .. } => Feature::PauseFor,
        Wish::Pause { .. } => Feature::Pause,
        Wish::RollCall => Feature::RollCallAnswered,
        Wish::Resume => Feature::Resume,
        Wish::StepDown { to: Some(_), .. } => Feature::StepDownTo,
        Wish::StepDown { .. } => Feature::StepDown,
    }
}
