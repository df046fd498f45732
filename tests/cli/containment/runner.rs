//! Whatever a command of the user's does, it can only fail.

use crate::support::harness::*;

const MARK: &str = "IN_CHECK=1\0";

/// A candidate that gives up after one run of `check`.
fn only_if(room: &Room, check: &str) -> Ended {
    let mut command = room.command("-v --no-wait --health-interval 2 --only-if");
    command.args([check, "--", "true"]).run()
}

#[test]
fn a_failure_is_explained_by_the_last_line_of_any_amount_of_output() {
    let room = Room::local();
    let ended = only_if(&room, "cat; seq 100000; echo no disk >&2; exit 3").exits(75);
    assert_eq!(ended.stdout, "");
    ended.says("exited with status 3: no disk");
}

#[test]
fn one_that_hangs_or_floods_is_killed_with_all_that_it_started() {
    for check in [
        "setsid -f sleep 100; kill -STOP $$",
        "seq 1000000; sleep 100",
    ] {
        let room = Room::local();
        only_if(&room, check)
            .exits(75)
            .says("did not end within 2s");
        assert_eq!(room.processes(""), []);
    }
}

#[test]
fn what_it_leaves_behind_is_killed_and_is_not_the_job() {
    let room = Room::local();
    let ended = only_if(&room, "setsid -f sleep 100").exits(0);
    assert!(!ended.stderr.contains("left behind"), "{ended:?}");
    assert_eq!(room.processes(""), []);
}

#[test]
fn a_notice_may_be_sent_in_the_background() {
    let room = Room::local();
    let mut command = room.command("--on-finish");
    command.args(["(sleep 0.3; touch mailed) &", "--", "true"]);
    command.run().exits(0).silently();
    assert!(room.path("mailed").exists());
}

#[test]
fn it_dies_with_the_candidate() {
    let room = Room::local();
    let mut command = room.command("--health-interval 1h --only-if");
    let check = "IN_CHECK=1 setsid -f sleep 1000; IN_CHECK=1 exec sleep 1000";
    let candidate = command.args([check, "--", "true"]).start();
    until("both run", || room.processes(MARK).len() == 2);
    candidate.signal(Signal::SIGKILL);
    until("nothing is left", || room.processes("").is_empty());
}
