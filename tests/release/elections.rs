//! The two exclude each other, and hand over to each other.

use super::fleet::{self, PAIRS, Released, Today, agreed_status};
use crate::support::harness::*;

on_stores!([Local, OctoStore, Etcd, Kubernetes, D1, Postgres, MySql, Redis, S3]:
    each_keeps_the_other_out_and_then_hands_over,
    each_takes_over_when_the_other_dies,
);

fn each_keeps_the_other_out_and_then_hands_over(kind: Kind) {
    for (first, second) in PAIRS {
        let room = fleet::room(kind);
        let mut leader = room.lead(&mut first.job(&room, "a", "", "hold go"));
        second.run(&room, "-n -- echo ran").refuses(75, "a (term");
        let _standby = second.job(&room, "b", "", "work").waiting();
        room.assert_survives(&mut leader, kind.ttl());
        let status = agreed_status(&room);
        assert_eq!(status["leader"], "a");
        assert_eq!(status["term"], room.beats()[0].term);
        room.write("go", "");
        leader.end().exits(0).silently();
        room.assert_takeover();
    }
}

fn each_takes_over_when_the_other_dies(kind: Kind) {
    for (first, second) in PAIRS {
        let room = fleet::room(kind);
        let leader = room.lead(&mut first.job(&room, "a", "", "work"));
        let _standby = second.job(&room, "b", "", "work").waiting();
        leader.signal(Signal::SIGKILL);
        room.assert_takeover();
    }
}

mod at_once {
    use super::*;

    on_stores!([Local, OctoStore, Etcd, Kubernetes, Postgres, Redis]:
        each_hears_the_others_resign,
    );

    /// The lease outlasts the tests' patience, so a standby that missed the news never leads.
    fn each_hears_the_others_resign(kind: Kind) {
        for (first, second) in PAIRS {
            let room = fleet::room(kind);
            let leader = room.lead(&mut first.job(&room, "a", "--ttl 300", "hold go"));
            let _standby = second.job(&room, "b", "--ttl 300", "work").waiting();
            // Long enough for the standby to have begun to listen.
            let beats = room.beats().len();
            until("the job has worked on", || room.beats().len() > beats + 40);
            room.write("go", "");
            leader.end().exits(0);
            room.assert_takeover();
        }
    }
}

mod hashed {
    use super::*;

    // On etcd, the rights on the room's name do not cover its hash.
    on_stores!([Local, OctoStore, Kubernetes, D1, Postgres, MySql, Redis, S3]:
        both_map_an_odd_name_alike,
    );

    fn both_map_an_odd_name_alike(kind: Kind) {
        let room = fleet::room(kind);
        let [(first, second), _] = PAIRS;
        let option = format!("-r lxh-Ä/{}", room.name);
        let _leader = room.lead(&mut first.job(&room, "a", &option, "work"));
        let attempt = second.run(&room, &format!("{option} -n -- echo ran"));
        attempt.refuses(75, "a (term");
    }
}

mod idle {
    use super::*;

    on_stores!([Local, Etcd, Kubernetes, Postgres, Redis]:
        a_standby_hears_a_roll_call_over_the_connections_that_it_has_anyway,
    );

    /// Its sockets and its inotify instances.
    fn connections(candidate: &Running) -> usize {
        let open = fs::read_dir(format!("/proc/{}/fd", candidate.pid())).unwrap();
        let targets = open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        let kinds = targets.map(|target| target.display().to_string());
        kinds
            .filter(|kind| kind.starts_with("socket:") || kind.ends_with("inotify"))
            .count()
    }

    fn a_standby_hears_a_roll_call_over_the_connections_that_it_has_anyway(kind: Kind) {
        let room = fleet::room(kind);
        let mut leader = room.lead(&mut Today.job(&room, "a", "--ttl 300", "work"));
        let [released, today] = [(Released, "b"), (Today, "c")]
            .map(|(version, id)| version.job(&room, id, "--ttl 300", "work").waiting());
        // Only today's notices this pause, and stays out for its length.
        Today.run(&room, "pause --drain --wait 0").exits(75);
        today.await_message("holding back");
        Today.run(&room, "resume").exits(0);
        let answers = Today.run(&room, "standbys --json --wait 6").exits(0).stdout;
        assert_eq!(answers.lines().count(), 1);
        // Long enough for both to have begun to listen again.
        room.assert_survives(&mut leader, Duration::from_secs(1));
        assert!(connections(&today) <= connections(&released));
    }
}
