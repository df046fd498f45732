//! `--slots`.

use super::history::{listed, of_runs};
use super::pause::long_ttl;
use crate::support::harness::*;

/// Each slot has a record of its own, in which a term must never fall.
const WORKER: &str =
    r#"while :; do echo "$LEASE_TERM $LEASE_CANDIDATE $LEASE_SLOTS" >>slot-$LEASE_SLOT; nap; done"#;

/// The candidates that have worked in `slot`, in order. Fails on an overlap.
pub fn holders(room: &Room, slot: usize) -> Vec<String> {
    let record = room.read(&format!("slot-{slot}"));
    let whole_lines = record
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    let mut jobs: Vec<Vec<_>> = whole_lines.map(|line| line.split(' ').collect()).collect();
    jobs.dedup();
    let terms: Vec<u64> = jobs.iter().map(|job| job[0].parse().unwrap()).collect();
    assert!(
        terms.is_sorted_by(|one, next| one < next),
        "OVERLAP in slot {slot}: {jobs:?}"
    );
    jobs.iter().map(|job| job[1].to_owned()).collect()
}

on_every_store!(three_of_eight_run_and_each_vacancy_is_filled);

fn three_of_eight_run_and_each_vacancy_is_filled(kind: Kind) {
    let room = Room::new(kind);
    let ttl = if kind.polls() || kind == Kind::D1 {
        "--ttl 10"
    } else {
        long_ttl(kind)
    };
    let start = |id: usize| {
        room.job(&id.to_string(), &format!("--slots 3 {ttl}"), WORKER)
            .start()
    };
    let mut candidates: Vec<_> = (0..8).map(|id| Some(start(id))).collect();
    let waiting = candidates
        .iter()
        .flatten()
        .filter(|candidate| candidate.stderr().contains("waiting"));
    until("five stand by", || waiting.clone().count() == 5);
    until("three work", || {
        (0..3).all(|slot| holders(&room, slot).len() == 1)
    });
    assert!(room.read("slot-0").lines().next().unwrap().ends_with(" 3"));
    for slot in [2, 0] {
        let holder: usize = holders(&room, slot)[0].parse().unwrap();
        candidates[holder].take().unwrap().terminate();
        until("another takes the slot", || holders(&room, slot).len() == 2);
    }
    let at_work = [0, 1, 2].map(|slot| holders(&room, slot).pop().unwrap());
    let running = (0..8).filter(|id| !room.job_processes(&id.to_string()).is_empty());
    assert_eq!(running.count(), 3);
    let leaders = |status: Value| [0, 1, 2].map(|slot| status["slots"][slot]["leader"].clone());
    assert_eq!(leaders(room.status()), at_work);
    if kind == Kind::OctoStore {
        return;
    }
    assert_eq!(leaders(listed(&room).unwrap()), at_work);
    room.run("step-down --slot 1").exits(0);
    until("it has moved", || holders(&room, 1).len() == 2);
    assert_eq!([holders(&room, 0).len(), holders(&room, 2).len()], [2, 2]);
    assert!(of_runs(&room, "slot").contains(&json!(2)));
    room.run("pause").exits(0);
    assert_eq!(room.processes("LEASE_SLOT="), []);
}

#[test]
fn a_skip_says_so_if_the_leader_has_more_slots() {
    let room = Room::local();
    let _leader = room.leader("--slots 2", "work");
    room.run("-n -E 0 -- echo ran")
        .refuses(0, "was last run with 2");
    room.run("-n --slots 2 -- true").exits(0).silently();
}

#[test]
fn candidates_that_disagree_run_each_slot_once() {
    let room = Room::local();
    let _plain = room.leader("", "[ -z \"$LEASE_SLOT$LEASE_SLOTS\" ] && work");
    let _two = room.job("two", "--slots 2", WORKER).start();
    until("it takes the lowest free slot", || {
        holders(&room, 1) == ["two"]
    });
    room.run("--slots 2 -n -- echo ran")
        .refuses(75, "leads room");
    until("both runs are written down", || {
        room.run("history --json").stdout.lines().count() == 2
    });
    assert_eq!(
        room.run("--slots 64 -- printenv LEASE_SLOT")
            .exits(0)
            .says("this host has --slots 64, but")
            .stdout,
        "2\n"
    );
    for (options, words) in [
        ("--slots 0", "1 to 64"),
        ("--slots 65", "1 to 64"),
        ("--slots 2 --once-per 1h", "a room of its own"),
    ] {
        room.run(&format!("{options} -- echo ran"))
            .refuses(64, words);
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_standby_for_sixty_four_slots_shares_its_connections() {
    // etcd takes one for calls, and one for its watch.
    let stores = [
        (Kind::Etcd, 2),
        #[cfg(feature = "postgres")]
        (Kind::Postgres, 1),
    ];
    for (kind, expected) in stores {
        let room = Room::on(Server::start(kind));
        let mut holders = vec![];
        for slot in 0..64 {
            holders.push(
                room.job(
                    "a",
                    "--slots 64 --ttl 300",
                    "touch $LEASE_SLOT; exec sleep 300",
                )
                .start(),
            );
            room.await_file(&slot.to_string());
        }
        let standby = room.job("b", "--slots 64 --ttl 300", WORKER).waiting();
        let connections = || {
            let tcp = fs::read_to_string("/proc/net/tcp").unwrap();
            let descriptors = fs::read_dir(format!("/proc/{}/fd", standby.pid())).unwrap();
            let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
            let inodes = targets.filter_map(|target| {
                Some(target.to_str()?.strip_prefix("socket:[")?.replace(']', ""))
            });
            inodes
                .filter(|inode| tcp.contains(&format!(" {inode} ")))
                .count()
        };
        until("it watches", || connections() == expected);
        holders.remove(41).terminate();
        until("it takes the vacancy", || self::holders(&room, 41) == ["b"]);
    }
}
