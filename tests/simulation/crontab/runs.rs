//! A model of an ordinary `--once-per` run, and the rules about jobs.

use super::CRONTAB;
use super::fleet::{Fleet, Mistake, TTL};
use crate::time::up_to;
use crate::world::Checked;
use lead_exec::core::cron::protocol::{Event, RunId};
use lead_exec::core::exit::Exit;
use lead_exec::core::schedule::Firing;
use lead_exec::core::signal::Signal;
use std::time::Duration;

pub struct Run {
    pub host: usize,
    pub id: RunId,
    pub room: String,
    pub firing: Firing,
    /// When its process gets going.
    pub awake_at: Duration,
    /// `None` while it stands by.
    pub works_until: Option<Duration>,
    pub renewed_at: Duration,
    pub withdraws_at: Option<Duration>,
}

impl Fleet {
    pub fn step_runs(&mut self) -> Checked {
        for mut run in std::mem::take(&mut self.runs) {
            match self.step_run(&mut run) {
                Some(exit) => {
                    self.note(format!("{} on {} ends: {exit:?}", run.room, run.host));
                    self.hosts[run.host].inbox.push(Event::Ended(run.id, exit));
                }
                None => self.runs.push(run),
            }
        }
        let at_work = self.runs.iter().filter(|run| run.works_until.is_some());
        match at_work.filter(|run| run.room.starts_with("edited")).count() {
            2.. => Err("two texts of one job are at work".into()),
            _ => Ok(()),
        }
    }

    fn step_run(&mut self, run: &mut Run) -> Option<Exit> {
        let now = self.now;
        let host = &self.hosts[run.host];
        let is_connected = now >= host.cut_off_until;
        let wall = host.clock.wall(now);
        let room = self.store.room(&run.room);
        if let Some(until) = run.works_until {
            if is_connected && now >= until {
                room.receipts.push(run.firing.at);
                room.held_until = now;
                return Some(Exit::SUCCESS);
            }
            if is_connected {
                run.renewed_at = now;
                room.held_until = now + TTL;
            }
            return (now >= run.renewed_at + TTL * 3 / 4).then_some(Exit::LOST);
        }
        if now < run.awake_at {
            return None;
        }
        if run
            .withdraws_at
            .is_some_and(|at| now >= at.max(run.awake_at + Duration::from_secs(2)))
        {
            return Some(Exit::Signal(Signal::TERM));
        }
        if wall >= run.firing.closes {
            return Some(Exit::BUSY);
        }
        if is_connected && room.receipts.contains(&run.firing.at) {
            return Some(Exit::SUCCESS);
        }
        if !is_connected || now < room.held_until {
            return None;
        }
        let objection = room
            .declaration
            .as_ref()
            .and_then(|it| it.objection_to(CRONTAB));
        if objection.is_some() && self.mistake != Some(Mistake::RunIgnoresRetirement) {
            self.turned_away += 1;
            return Some(Exit::BUSY);
        }
        self.taken_over += u32::from(room.begun.replace(run.firing.at) == Some(run.firing.at));
        room.began_after_hand_over = self.lease.0 != Some(run.host);
        room.held_until = now + TTL;
        run.renewed_at = now;
        let longest = Duration::from_secs(if run.room == "steady" { 5 } else { 50 });
        run.works_until = Some(now + up_to(&mut self.random, longest));
        self.note(format!(
            "{} works on {} for {}",
            run.room, run.host, run.firing.at
        ));
        None
    }
}
