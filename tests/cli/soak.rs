//! A chaos soak: five candidates on a real store, and one random fault after another.
//!
//! `SOAK_HANDOVERS` sets how many hand-overs each store must see. Each run draws its history into
//! `target/tmp/soak-STORE.svg`.

use super::timeline::{self, Strike};
use crate::support::harness::*;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use std::io::{Read, Seek, SeekFrom};
use std::time::UNIX_EPOCH;

const HOSTS: usize = 5;
/// A worker that ignores the stop signal, beside a main process that obeys it.
const JOB: &str = "(trap '' TERM HUP; work) & work";

on_every_server!(jobs_never_overlap);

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
}

impl Fault {
    const ALL: [(Self, &str); 8] = [
        (Self::Terminate, "TERM"),
        (Self::KillCandidate, "kill -9"),
        (Self::KillWarden, "kill warden"),
        (Self::KillBoth, "kill both"),
        (Self::StopCandidate, "STOP"),
        (Self::StopBoth, "STOP both"),
        (Self::Partition, "partition"),
        (Self::RestartStore, "store restart"),
    ];
}

struct Fleet<'a> {
    room: &'a Room,
    links: Vec<Link>,
    candidates: Vec<Running>,
}

impl<'a> Fleet<'a> {
    fn new(room: &'a Room) -> Self {
        let mut fleet = Self {
            room,
            links: (0..HOSTS).map(|_| room.link()).collect(),
            candidates: vec![],
        };
        fleet.candidates = (0..HOSTS).map(|host| fleet.launch(host)).collect();
        fleet
    }

    fn launch(&self, host: usize) -> Running {
        self.room
            .job(&host.to_string(), "--rejoin", JOB)
            .envs(self.room.variables(&self.links[host]))
            .start()
    }

    /// Restarts candidates that end, as systemd would, until a job does work that `counts`.
    fn await_work(&mut self, counts: impl Fn(&Beat) -> bool) -> Beat {
        wait_for("a job works", || {
            for host in 0..HOSTS {
                if self.candidates[host].has_ended() {
                    self.candidates[host] = self.launch(host);
                }
            }
            self.last_beat().filter(&counts)
        })
    }

    fn last_beat(&self) -> Option<Beat> {
        let (mut file, mut tail) = (fs::File::open(self.room.path("beats")).ok()?, String::new());
        let _ = file.seek(SeekFrom::End(-200));
        file.read_to_string(&mut tail).ok()?;
        Beat::parse(tail.split_inclusive('\n').next_back()?)
    }

    fn strike(&mut self, host: usize, fault: Fault) {
        let candidate = self.candidates[host].pid();
        let both: Vec<Pid> = warden_of(candidate)
            .into_iter()
            .chain([candidate])
            .collect();
        let signal = |pids: &[Pid], signal| pids.iter().for_each(|pid| _ = kill(*pid, signal));
        match fault {
            Fault::Terminate => signal(&[candidate], Signal::SIGTERM),
            Fault::KillCandidate => signal(&[candidate], Signal::SIGKILL),
            Fault::KillWarden => signal(&both[..1], Signal::SIGKILL),
            Fault::KillBoth => signal(&both, Signal::SIGKILL),
            Fault::StopCandidate => signal(&[candidate], Signal::SIGSTOP),
            Fault::StopBoth => signal(&both, Signal::SIGSTOP),
            Fault::Partition => self.links[host].set(Mode::BlackHole),
            Fault::RestartStore => self.room.server.restart(),
        }
    }

    fn heal(&mut self, host: usize) {
        self.links[host].set(Mode::Pass);
        let _ = kill(self.candidates[host].pid(), Signal::SIGCONT);
    }
}

fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

fn jobs_never_overlap(kind: Kind) {
    let goal: usize = std::env::var("SOAK_HANDOVERS").map_or(5, |count| count.parse().unwrap());
    let seed = std::env::var("SOAK_SEED").map_or(fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("{kind:?}: SOAK_SEED={seed}");
    let room = Room::on(if kind.is_redis() {
        Server::forgetful_redis(kind, &[])
    } else {
        Server::start(kind)
    });
    let mut random = fastrand::Rng::with_seed(seed);
    let mut faults = Fault::ALL[..if kind == Kind::Local { 6 } else { 8 }].to_vec();
    let (mut fleet, mut strikes, mut handovers) = (Fleet::new(&room), vec![], 0);
    while handovers < goal {
        random.shuffle(&mut faults);
        for &(fault, label) in &faults {
            let calm_until = now() + 0.3 + random.f64();
            let leader = fleet.await_work(|beat| beat.at > calm_until);
            // Mostly the leader, but a standby's troubles must do no harm either.
            let leader_host = leader.candidate.parse().unwrap();
            let host = if random.u8(..6) == 0 {
                random.usize(..HOSTS)
            } else {
                leader_host
            };
            strikes.push(Strike {
                at: now(),
                host: (fault != Fault::RestartStore).then_some(host),
                label,
            });
            fleet.strike(host, fault);
            let struck_at = now();
            let must_hand_over = host == leader_host && fault != Fault::RestartStore;
            let next = fleet.await_work(|beat| {
                if must_hand_over {
                    beat.term != leader.term
                } else {
                    beat.at > struck_at + 1.0
                }
            });
            fleet.heal(host);
            handovers += usize::from(next.term != leader.term);
            if handovers == goal {
                break;
            }
        }
    }
    let end = now() + 1.0;
    fleet.await_work(|beat| beat.at > end);

    let (beats, name) = (room.beats(), format!("{kind:?}"));
    fs::write(
        format!(
            "{}/soak-{}.svg",
            env!("CARGO_TARGET_TMPDIR"),
            name.to_lowercase()
        ),
        timeline::draw(&name, HOSTS, &beats, &strikes),
    )
    .unwrap();
    let jobs = room.history().len();
    let gaps = beats
        .windows(2)
        .filter(|pair| pair[0].term != pair[1].term)
        .map(|pair| pair[1].at - pair[0].at);
    let least_gap = gaps.fold(f64::MAX, f64::min);
    assert!(jobs > goal && least_gap > 0.0);
    println!(
        "{kind:?}: {} hand-overs, {} faults, no overlap; the closest two jobs were {:.0} ms apart",
        jobs - 1,
        strikes.len(),
        least_gap * 1000.0
    );
}
