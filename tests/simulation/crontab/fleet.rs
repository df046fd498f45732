//! The hosts, their crontab's lease, and what befalls them. Time goes in small, even steps.

use super::runs::Run;
use super::store::{self, Store, Swap};
use super::triggers::{self, Triggers};
use super::{CRONTAB, job};
use crate::time::{Clock, EPOCH, NEVER, one_in, up_to};
use crate::world::Checked;
use fastrand::Rng;
use jiff::tz::TimeZone;
use lead_exec::core::cron::Scheduler;
use lead_exec::core::cron::protocol::{Action, Event, Order, Request, RoomView};
use lead_exec::core::crontab::CronJob;
use lead_exec::core::exit::Exit;
use lead_exec::core::failure::Failure;
use lead_exec::core::job::{Deadline, Progress};
use std::time::Duration;

pub const TTL: Duration = Duration::from_secs(6);
const STEP: Duration = Duration::from_millis(200);
const MINUTE: Duration = Duration::from_secs(60);
/// Faults and deploys begin only before this.
const CALM_AT: Duration = Duration::from_secs(12 * 60 + 30);
const END: Duration = Duration::from_secs(24 * 60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mistake {
    RunIgnoresRetirement,
    RetiredLeaseIsUnseen,
    BegunRoundIsUnseen,
    /// A scheduler whose reply to a trigger has failed takes it as stored.
    UnconfirmedReplyCounts,
    /// It takes it as lost.
    UnconfirmedReplyIsDropped,
}

pub struct Host {
    pub clock: Clock,
    scheduler: Option<Scheduler>,
    /// Which of the files it has.
    version: usize,
    pub inbox: Vec<Event>,
    /// The requests that the scheduler waits for.
    open: Vec<u64>,
    down_until: Duration,
    frozen_until: Duration,
    pub cut_off_until: Duration,
}

struct Packet {
    id: u64,
    host: usize,
    request: Request,
    swap: Option<Swap>,
    arrives_at: Duration,
    gives_up_at: Duration,
}

pub struct Fleet {
    pub random: Rng,
    pub mistake: Option<Mistake>,
    /// Nothing goes wrong, and there are only deploys.
    is_gentle: bool,
    files: Vec<Vec<CronJob>>,
    pub now: Duration,
    pub store: Store,
    pub triggers: Triggers,
    /// Who holds the crontab's lease, and until when.
    pub lease: (Option<usize>, Duration),
    pub hosts: Vec<Host>,
    pub runs: Vec<Run>,
    packets: Vec<Packet>,
    serial: u64,
    pub story: Vec<String>,
    pub taken_over: u32,
    pub turned_away: u32,
}

/// Three jobs stay as they are, one has another text in each version, and one comes and goes.
fn file(version: usize) -> Vec<CronJob> {
    let mut jobs = vec![
        job("steady", "* * * * *", TimeZone::UTC),
        job("rare", "12 * * * *", TimeZone::UTC),
        job(triggers::JOB, "0 4 29 2 *", TimeZone::UTC),
        job(&format!("edited-{version}"), "* * * * *", TimeZone::UTC),
    ];
    jobs[1].late = Some(Duration::from_secs(5));
    jobs.extend((version == 1).then(|| job("added", "*/2 * * * *", TimeZone::UTC)));
    jobs
}

impl Fleet {
    pub fn new(seed: u64, mistake: Option<Mistake>) -> Self {
        let mut random = Rng::with_seed(seed);
        let host = |_| Host {
            clock: Clock::draw(&mut random, Duration::from_secs(2)),
            scheduler: None,
            version: 0,
            inbox: vec![],
            open: vec![],
            down_until: Duration::from_secs(10),
            frozen_until: Duration::ZERO,
            cut_off_until: Duration::ZERO,
        };
        Self {
            hosts: (0..3).map(host).collect(),
            is_gentle: one_in(&mut random, 4),
            random,
            mistake,
            files: (0..3).map(file).collect(),
            now: Duration::ZERO,
            store: Store::default(),
            triggers: Triggers::new(),
            lease: (None, Duration::ZERO),
            runs: vec![],
            packets: vec![],
            serial: 0,
            story: vec![],
            taken_over: 0,
            turned_away: 0,
        }
    }

    pub fn note(&mut self, text: String) {
        self.story
            .push(format!("{:7.1} {text}", self.now.as_secs_f64()));
    }

    pub fn run(&mut self) -> Checked {
        while self.now < END {
            self.now += STEP;
            if self.now < CALM_AT && one_in(&mut self.random, 40) {
                self.strike();
            }
            self.step_triggers(self.now < END - MINUTE, self.now > CALM_AT + MINUTE * 2);
            self.deliver_packets();
            for index in 0..self.hosts.len() {
                self.step_host(index)?;
            }
            self.step_runs()?;
        }
        self.triggers.check_end()?;
        self.check_rounds()
    }

    fn strike(&mut self) {
        let index = self.random.usize(..self.hosts.len());
        let until = self.now + up_to(&mut self.random, TTL * 3);
        let fault = self.random.u8(..if self.is_gentle { 2 } else { 6 });
        self.note(format!("fault {fault} on {index} until {until:?}"));
        let is_up = |host: &&Host| {
            let is_told = host.inbox.iter().any(|event| matches!(event, Event::Quit));
            !is_told && host.scheduler.as_ref().is_some_and(|it| !it.is_quitting())
        };
        let is_needed = self.is_gentle && self.hosts.iter().filter(is_up).count() < 2;
        let host = &mut self.hosts[index];
        match fault {
            0 => {
                host.version = self.random.usize(..self.files.len());
                host.inbox
                    .push(Event::Loaded(Ok(self.files[host.version].clone())));
            }
            1 if !is_needed && is_up(&&*host) => {
                host.version = self.random.usize(..self.files.len());
                host.inbox.push(Event::Quit);
            }
            2 => {
                host.scheduler = None;
                host.down_until = until;
                self.runs.retain(|run| run.host != index);
                self.lease.0.take_if(|holder| *holder == index);
            }
            3 => host.frozen_until = until,
            4 => host.cut_off_until = until,
            5 => self
                .hosts
                .iter_mut()
                .for_each(|host| host.cut_off_until = until),
            _ => {}
        }
    }

    fn step_host(&mut self, index: usize) -> Checked {
        let now = self.now;
        let host = &mut self.hosts[index];
        if now < host.down_until.max(host.frozen_until) {
            return Ok(());
        }
        if host.scheduler.is_none() {
            host.scheduler = Some(Scheduler::new(CRONTAB, self.files[host.version].clone()));
            host.inbox.clear();
            host.open.clear();
        }
        let moment = host.clock.read(now);
        let is_connected = now >= host.cut_off_until;
        if is_connected {
            let calls = self.triggers.awaiting(index);
            host.inbox.extend(calls.into_iter().map(Event::Called));
        }
        for event in std::mem::take(&mut host.inbox) {
            self.handle(index, event)?;
        }
        let scheduler = self.hosts[index].scheduler.as_ref().unwrap();
        let is_quitting = scheduler.is_quitting();
        if is_quitting && !scheduler.is_busy() {
            self.hosts[index].scheduler = None;
            return Ok(());
        }
        if scheduler.wake_at().is_some_and(|at| moment >= at) {
            self.handle(index, Event::Timer)?;
        }
        let stop_at = moment + TTL * 3 / 4;
        let deadline = Deadline {
            stop_at,
            kill_at: stop_at,
            backstop_at: stop_at,
        };
        let event = match self.lease {
            _ if !is_connected || is_quitting => return Ok(()),
            (_, until) if now >= until => Event::Elected(deadline),
            (Some(holder), until) if holder == index && now + TTL * 2 / 3 >= until => {
                Event::Extended(deadline)
            }
            _ => return Ok(()),
        };
        self.lease = (Some(index), now + TTL);
        self.handle(index, event)
    }

    fn handle(&mut self, index: usize, event: Event) -> Checked {
        let now = self.now;
        if let Event::Elected(_) = event {
            self.note(format!(
                "{index} leads, with file {}",
                self.hosts[index].version
            ));
        }
        let host = &mut self.hosts[index];
        let (moment, wall) = (host.clock.read(now), host.clock.wall(now));
        let scheduler = host.scheduler.as_mut().unwrap();
        let actions = scheduler.handle(moment, wall, event);
        if scheduler.wake_at().is_some_and(|at| at <= moment) {
            return Err("a busy loop".into());
        }
        for action in actions {
            match action {
                Action::Ask(request) => self.send(index, request),
                Action::Cancel => self.hosts[index].open.clear(),
                Action::Start(_, start) if wall < start.firing.at && start.trigger.is_none() => {
                    return Err("a start is early".into());
                }
                Action::Start(..) if self.lease.0 != Some(index) => {
                    return Err("a standby fires".into());
                }
                // The rest of the simulation shows what a triggered run does.
                Action::Start(id, start) if let Some(call) = start.trigger.clone() => {
                    self.triggers.check_start(call)?;
                    let ended = Event::Ended(id, Exit::SUCCESS);
                    self.hosts[index].inbox.push(ended);
                }
                Action::Start(id, start) => {
                    let awake_at = now + self.delay();
                    self.runs.push(Run {
                        host: index,
                        id,
                        room: start.job.room.clone(),
                        firing: start.firing,
                        awake_at,
                        works_until: None,
                        renewed_at: now,
                        withdraws_at: None,
                    });
                }
                Action::Order(id, order) => {
                    assert_eq!(order, Order::Withdraw);
                    for run in self
                        .runs
                        .iter_mut()
                        .filter(|run| (run.host, run.id) == (index, id))
                    {
                        run.withdraws_at.get_or_insert(now + Duration::from_secs(2));
                    }
                }
                Action::Tell(Progress::Gone(_)) if self.lease.0 == Some(index) => {
                    let can_resign = now >= self.hosts[index].cut_off_until;
                    self.lease = (None, if can_resign { now } else { self.lease.1 });
                }
                Action::Tell(_) | Action::Report(_) => {}
            }
        }
        Ok(())
    }

    fn delay(&mut self) -> Duration {
        let is_slow = !self.is_gentle && self.now < CALM_AT && one_in(&mut self.random, 5);
        up_to(&mut self.random, if is_slow { TTL * 5 } else { STEP })
    }

    fn send(&mut self, host: usize, request: Request) {
        self.serial += 1;
        self.hosts[host].open.push(self.serial);
        let is_lost = self.now < self.hosts[host].cut_off_until;
        let packet = Packet {
            id: self.serial,
            host,
            swap: self.store.prepare(&request),
            request,
            arrives_at: if is_lost {
                NEVER
            } else {
                self.now + self.delay()
            },
            gives_up_at: self.now + TTL,
        };
        self.packets.push(packet);
    }

    fn deliver_packets(&mut self) {
        let (now, mistake) = (self.now, self.mistake);
        let tamper = |view: &mut RoomView| match mistake {
            Some(Mistake::RetiredLeaseIsUnseen) => view.is_occupied = false,
            Some(Mistake::BegunRoundIsUnseen) => view.begun = None,
            _ => {}
        };
        self.packets.retain_mut(|packet| {
            let has_arrived = now >= packet.arrives_at;
            let is_stored =
                has_arrived && packet.swap.take().is_none_or(|swap| self.store.swap(swap));
            let host = &mut self.hosts[packet.host];
            let is_over = has_arrived || now >= packet.gives_up_at;
            let is_accepted = match &packet.request {
                Request::Accept(trigger) if has_arrived => {
                    let is_ours = self.triggers.accept(packet.host, trigger);
                    // Even in calm times, the answer to a reply can be lost.
                    Some(is_ours).filter(|_| !one_in(&mut self.random, 4))
                }
                _ => None,
            };
            let is_accepted = is_accepted.or(match mistake {
                Some(Mistake::UnconfirmedReplyCounts) => Some(true),
                Some(Mistake::UnconfirmedReplyIsDropped) => Some(false),
                _ => None,
            });
            if is_over && host.open.extract_if(.., |id| *id == packet.id).count() > 0 {
                host.inbox.push(match (&packet.request, is_accepted) {
                    (Request::Accept(trigger), is_accepted) => {
                        let answer = is_accepted.ok_or(Failure::transient("timed out"));
                        Event::Accepted(trigger.clone(), answer)
                    }
                    (request, _) if is_stored => self.store.answer(now, request, tamper),
                    (request, _) => store::failed(request),
                });
            }
            !has_arrived && (packet.arrives_at != NEVER || !is_over)
        });
    }

    fn check_rounds(&mut self) -> Checked {
        let rare = self.store.room("rare");
        if rare.begun != rare.receipts.last().copied() && !rare.began_after_hand_over {
            return Err("a round that was cut off was not run again".into());
        }
        let texts = self
            .store
            .rooms
            .iter()
            .filter(|(name, _)| name.starts_with("edited"));
        let mut firings: Vec<_> = texts.flat_map(|(_, room)| &room.receipts).collect();
        firings.sort();
        if let Some(pair) = firings.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("two texts of one job have run for {}", pair[0]));
        }
        let leader = self.lease.0.ok_or("nobody leads")?;
        let edited = format!("edited-{}", self.hosts[leader].version);
        for (room, first) in [
            ("steady", if self.is_gentle { 1 } else { 15 }),
            (&edited, 17),
        ] {
            let receipts = &self.store.room(room).receipts;
            let lost = (first..22).find(|minute| !receipts.contains(&(EPOCH + MINUTE * *minute)));
            if let Some(minute) = lost {
                return Err(format!("{room} has lost its firing of minute {minute}"));
            }
        }
        Ok(())
    }
}
