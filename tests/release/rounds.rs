//! A fleet that is half upgraded runs each round once.

use super::fleet::{self, Released, Today, Version, agreed_status};
use crate::support::harness::*;
use std::time::SystemTime;

const HOUR_MS: i64 = 3_600_000;
const HOSTS: [(Version, &str); 3] = [
    (Released, "--once-per 1h"),
    (Today, "--once-per 1h --share-status=false"),
    (Today, "--once-per @hourly --share-status=false"),
];

on_stores!([Local, OctoStore, Etcd, Kubernetes, D1, Postgres, MySql, Redis, S3]:
    whoever_runs_a_round_the_others_skip_it,
    a_standby_of_either_finishes_a_round_whose_leader_died,
);

/// The offset that sets a clock to a second past the next full hour.
fn to_next_firing_ms() -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    HOUR_MS - now % HOUR_MS + 1000
}

fn host(room: &Room, index: usize, offset_ms: i64, script: &str) -> Command {
    let (version, options) = HOSTS[index % HOSTS.len()];
    let id = format!("h{}", index % HOSTS.len());
    let mut command = version.job(room, &id, &format!("-v {options}"), script);
    command.env("TZ", "UTC").clock_off_by(offset_ms);
    command
}

fn whoever_runs_a_round_the_others_skip_it(kind: Kind) {
    let room = fleet::room(kind);
    let first_firing_ms = to_next_firing_ms();
    for round in 0..HOSTS.len() {
        let offset_ms = first_firing_ms + round as i64 * HOUR_MS;
        let script = format!("hold go{round}; exit {round}");
        let leader = room.lead(&mut host(&room, round, offset_ms, &script));
        let others = [1, 2].map(|step| host(&room, round + step, offset_ms, &script).waiting());
        room.write(&format!("go{round}"), "");
        leader.end().exits(round as i32);
        for other in others {
            other.end().exits(0);
        }
        for late in 0..HOSTS.len() {
            host(&room, late, offset_ms, &script).run().exits(0);
        }
    }
    assert_eq!(room.history(), ["h0", "h1", "h2"]);
    if kind != Kind::OctoStore {
        let status = agreed_status(&room);
        assert_eq!(status["last_run"]["status"], 2);
        assert_eq!(status["last_success"]["candidate"], "h0");
    }
}

fn a_standby_of_either_finishes_a_round_whose_leader_died(kind: Kind) {
    for (first, second) in [(0, 2), (2, 0)] {
        let room = fleet::room(kind);
        let offset_ms = to_next_firing_ms();
        let leader = room.lead(&mut host(&room, first, offset_ms, "work"));
        let standby = host(&room, second, offset_ms, "beat").waiting();
        leader.signal(Signal::SIGKILL);
        standby.end().exits(0);
        host(&room, first, offset_ms, "beat").run().exits(0);
        assert_eq!(
            room.history(),
            [first, second].map(|host| format!("h{host}"))
        );
    }
}

mod forced {
    use super::*;

    on_stores!([Local, Etcd, Kubernetes, D1, Postgres, MySql, Redis, S3]:
        a_forced_run_is_a_success_but_no_round,
    );

    fn a_forced_run_is_a_success_but_no_round(kind: Kind) {
        let room = fleet::room(kind);
        let run = |version: Version, id, options: &str| {
            let options = format!("--once-per 1h {options}");
            version.job(&room, id, &options, "beat").run().exits(0)
        };
        run(Today, "forced", "--force");
        assert_eq!(agreed_status(&room)["last_success"]["candidate"], "forced");
        Released.run(&room, "status --max-age 10m").exits(0);
        run(Released, "due", "");
        run(Today, "again", "--force");
        run(Released, "skipped", "");
        run(Today, "skipped", "");
        assert_eq!(room.history(), ["forced", "due", "again"]);
    }
}
