//! A chaos soak: five candidates on a real store, and one random fault or order after another.
//!
//! `SOAK_HANDOVERS` sets how many hand-overs each store must see. Each run draws its history into
//! `target/tmp/soak-STORE.svg`.

use super::timeline::{self, Strike};
use crate::support::harness::*;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use std::io::{Read, Seek, SeekFrom};

const HOSTS: usize = 5;
/// A worker that ignores the stop signal, beside a main process that obeys it.
const JOB: &str = r#"
beat() { echo "$LEASE_CANDIDATE $LEASE_TERM $EPOCHREALTIME" >>"beats-${LEASE_SLOT:-0}"; }
(trap '' TERM HUP; work) & work"#;

on_every_server!(jobs_never_overlap, no_slot_is_held_twice);

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Terminate,
    KillCandidate,
    KillWarden,
    KillBoth,
    StopCandidate,
    StopBoth,
    Partition,
    RestartStore,
    StepDown,
    Pause,
    /// The leader never hears of these two pauses.
    PauseWhileStopped,
    PauseWhileCutOff,
    /// Of a replica that lacks the current lease.
    Promotion,
    /// Of a dump from before the soak.
    Restore,
}

impl Fault {
    const ALL: [(Self, &str); 14] = [
        (Self::Terminate, "TERM"),
        (Self::KillCandidate, "kill -9"),
        (Self::KillWarden, "kill warden"),
        (Self::KillBoth, "kill both"),
        (Self::StopCandidate, "STOP"),
        (Self::StopBoth, "STOP both"),
        (Self::Partition, "partition"),
        (Self::RestartStore, "store restart"),
        (Self::StepDown, "step-down"),
        (Self::Pause, "pause"),
        (Self::PauseWhileStopped, "STOP, pause"),
        (Self::PauseWhileCutOff, "partition, pause"),
        (Self::Promotion, "promotion"),
        (Self::Restore, "restore"),
    ];

    fn needs_network(self) -> bool {
        matches!(
            self,
            Self::Partition | Self::RestartStore | Self::PauseWhileCutOff
        )
    }

    fn pauses(self) -> bool {
        matches!(
            self,
            Self::Pause | Self::PauseWhileStopped | Self::PauseWhileCutOff
        )
    }

    /// It is aimed at the room, and not at a host.
    fn steers(self) -> bool {
        self == Self::StepDown || self.pauses()
    }

    fn rolls_back(self) -> bool {
        matches!(self, Self::Promotion | Self::Restore)
    }

    fn is_possible_on(self, kind: Kind, slots: usize) -> bool {
        match kind {
            _ if self.rolls_back() => kind.has_replicas() && slots == 1,
            Kind::Local => !self.needs_network(),
            Kind::OctoStore => !self.steers(),
            _ => true,
        }
    }
}

struct Fleet {
    slots: usize,
    links: Vec<Link>,
    candidates: Vec<Running>,
    dump: Option<Vec<u8>>,
    room: Room,
}

impl Fleet {
    fn new(room: Room, slots: usize) -> Self {
        let dump = room.server.kind.has_replicas().then(|| {
            room.run("-- true").exits(0);
            room.server.dump()
        });
        let mut fleet = Self {
            slots,
            links: (0..HOSTS).map(|_| room.link()).collect(),
            candidates: vec![],
            dump,
            room,
        };
        fleet.candidates = (0..HOSTS).map(|host| fleet.launch(host)).collect();
        fleet
    }

    fn launch(&self, host: usize) -> Running {
        let options = match self.slots {
            1 => "--rejoin -v".to_owned(),
            slots => format!("--rejoin --slots {slots}"),
        };
        self.room
            .job(&host.to_string(), &options, JOB)
            .envs(self.room.variables(&self.links[host]))
            .start()
    }

    /// As systemd would.
    fn restart_the_ended(&mut self) {
        for host in 0..HOSTS {
            if self.candidates[host].has_ended() {
                self.candidates[host] = self.launch(host);
            }
        }
    }

    /// Waits for a job in `slot` to do work that `counts`.
    fn await_work(&mut self, slot: usize, counts: impl Fn(&Beat) -> bool) -> Beat {
        wait_for("a job works", || {
            self.restart_the_ended();
            self.last_beat(slot).filter(&counts)
        })
    }

    fn beats(&self, slot: usize) -> Vec<Beat> {
        let record = self.room.read(&format!("beats-{slot}"));
        let lines = record.split_inclusive('\n');
        lines.filter_map(Beat::parse).collect()
    }

    fn last_beat(&self, slot: usize) -> Option<Beat> {
        let mut file = fs::File::open(self.room.path(&format!("beats-{slot}"))).ok()?;
        let mut tail = String::new();
        let _ = file.seek(SeekFrom::End(-200));
        file.read_to_string(&mut tail).ok()?;
        Beat::parse(tail.split_inclusive('\n').next_back()?)
    }

    fn strike(&mut self, host: usize, slot: usize, fault: Fault) {
        let candidate = self.candidates[host].pid();
        let both: Vec<Pid> = warden_of(candidate)
            .into_iter()
            .chain([candidate])
            .collect();
        let signal = |pids: &[Pid], signal| pids.iter().for_each(|pid| _ = kill(*pid, signal));
        match fault {
            // After only one, the worker would get a minute to drain.
            Fault::Terminate => until("it ends", || {
                signal(&[candidate], Signal::SIGTERM);
                self.candidates[host].has_ended()
            }),
            Fault::KillCandidate => signal(&[candidate], Signal::SIGKILL),
            Fault::KillWarden => signal(&both[..1], Signal::SIGKILL),
            Fault::KillBoth => signal(&both, Signal::SIGKILL),
            Fault::StopCandidate | Fault::PauseWhileStopped => {
                signal(&[candidate], Signal::SIGSTOP)
            }
            Fault::StopBoth => signal(&both, Signal::SIGSTOP),
            Fault::Partition | Fault::PauseWhileCutOff => self.links[host].set(Mode::BlackHole),
            Fault::RestartStore => self.room.server.restart(),
            Fault::StepDown => self.insist(&format!("step-down --slot {slot}")),
            Fault::Promotion => self.promote_a_lagging_replica(),
            Fault::Restore => self.restore(),
            Fault::Pause => {}
        }
        if fault.pauses() {
            self.hold_a_pause(host);
        }
    }

    fn promote_a_lagging_replica(&mut self) {
        let replica = self.room.server.replica();
        replica.promote();
        let copied = self.last_beat(0).unwrap().term;
        self.insist("step-down");
        self.await_work(0, |beat| beat.term != copied);
        for link in &self.links {
            link.redirect(replica.port);
        }
        self.room.server.daemon().crash();
        self.room.server = replica;
    }

    /// A dump brings no new epoch, so it is safe only once each host has seen the leader.
    fn restore(&mut self) {
        until("each host has seen the leader", || {
            self.restart_the_ended();
            let term = format!("term {}", self.last_beat(0).unwrap().term);
            let has_seen = |candidate: &Running| candidate.stderr().contains(&term);
            self.candidates.iter().all(has_seen)
        });
        self.room.server.restore(self.dump.as_ref().unwrap());
    }

    /// The store may still be recovering from the last fault, and each order is safe to repeat.
    fn insist(&mut self, order: &str) {
        until(order, || {
            self.restart_the_ended();
            self.room.run(order).status.success()
        });
    }

    /// No job may work between the exit of `pause` and the start of `resume`.
    fn hold_a_pause(&mut self, struck: usize) {
        self.insist("pause");
        let work_done =
            |fleet: &Self| -> usize { (0..fleet.slots).map(|slot| fleet.beats(slot).len()).sum() };
        let before = work_done(self);
        self.heal(struck);
        // One more candidate meets the pause afresh, while the others have time to go wrong.
        self.room
            .job("late", "", JOB)
            .start()
            .await_message("paused");
        let end = now() + 0.5;
        until("the pause has lasted", || {
            self.restart_the_ended();
            now() > end
        });
        assert_eq!(work_done(self), before, "a job worked during a pause");
        self.insist("resume");
    }

    fn heal(&mut self, host: usize) {
        self.links[host].set(Mode::Pass);
        let _ = kill(self.candidates[host].pid(), Signal::SIGCONT);
    }
}

fn jobs_never_overlap(kind: Kind) {
    soak(kind, 1);
}

fn no_slot_is_held_twice(kind: Kind) {
    soak(kind, 2);
}

fn soak(kind: Kind, slots: usize) {
    let goal: usize = std::env::var("SOAK_HANDOVERS").map_or(4, |count| count.parse().unwrap());
    let seed = std::env::var("SOAK_SEED").map_or(fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("{kind:?}: SOAK_SEED={seed}");
    let room = Room::on(Server::primary(kind));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut fleet = Fleet::new(room, slots);
    let mut strikes = vec![];
    let mut faults = vec![];
    let mut handovers = 0;
    while handovers < goal {
        if faults.is_empty() {
            faults = Fault::ALL.to_vec();
            faults.retain(|(fault, _)| fault.is_possible_on(kind, slots));
            random.shuffle(&mut faults);
        }
        let (fault, label) = faults.pop().unwrap();
        let slot = random.usize(..slots);
        let calm_until = now() + 0.3 + random.f64();
        let leader = fleet.await_work(slot, |beat| beat.at > calm_until);
        // Mostly the leader, but a standby's troubles must do no harm either.
        let leader_host = leader.candidate.parse().unwrap();
        let host = if random.u8(..6) == 0 && !fault.steers() && !fault.rolls_back() {
            random.usize(..HOSTS)
        } else {
            leader_host
        };
        strikes.push(Strike {
            at: now(),
            host: (fault != Fault::RestartStore && !fault.rolls_back()).then_some(host),
            label,
        });
        fleet.strike(host, slot, fault);
        let struck_at = now();
        // A promotion begins with a hand-over, and it is the next one that the fault brings.
        let struck_term = match fault {
            Fault::Promotion => fleet.last_beat(slot).unwrap().term,
            _ => leader.term,
        };
        let must_hand_over = host == leader_host && fault != Fault::RestartStore;
        let next = fleet.await_work(slot, |beat| {
            if must_hand_over {
                beat.term != struck_term
            } else {
                beat.at > struck_at + 1.0
            }
        });
        fleet.heal(host);
        handovers += usize::from(next.term != leader.term);
    }

    let end = now() + 1.0;
    let mut gaps = vec![];
    for slot in 0..slots {
        fleet.await_work(slot, |beat| beat.at > end);
        gaps.extend(gaps_between_jobs(&fleet.beats(slot)));
    }
    if slots == 1 {
        draw(kind, &fleet.beats(0), &strikes);
    }
    let least_gap = gaps.iter().copied().fold(f64::MAX, f64::min);
    assert!(gaps.len() >= goal && least_gap > 0.0);
    println!(
        "{kind:?}, {slots} slots: {} hand-overs, {} faults, no overlap; \
         the closest two jobs were {:.0} ms apart",
        gaps.len(),
        strikes.len(),
        least_gap * 1000.0
    );
}

/// In seconds. Fails on an overlap.
fn gaps_between_jobs(beats: &[Beat]) -> Vec<f64> {
    let mut gaps = vec![];
    for [last, next] in beats.array_windows() {
        if (last.term, &last.candidate) != (next.term, &next.candidate) {
            assert!(
                last.term < next.term,
                "OVERLAP: {} ({}) worked after {} ({})",
                next.candidate,
                next.term,
                last.candidate,
                last.term
            );
            gaps.push(next.at - last.at);
        }
    }
    gaps
}

fn draw(kind: Kind, beats: &[Beat], strikes: &[Strike]) {
    let name = format!("{kind:?}");
    let folder = env!("CARGO_TARGET_TMPDIR");
    let path = format!("{folder}/soak-{}.svg", name.to_lowercase());
    fs::write(path, timeline::draw(&name, HOSTS, beats, strikes)).unwrap();
}
