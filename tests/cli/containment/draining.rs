//! What the main process leaves behind, with and without an operator's TERM.

use crate::support::harness::*;

/// TERM ends the shell, and the worker behind it drains until the file `go` exists.
const WORKER: &str = r#"
    export -f hold
    bash -c 'trap "echo TERM >>signals; hold go; touch drained; exit" TERM; work'
    :"#;

#[test]
fn a_worker_drains_after_term_has_ended_its_shell() {
    let room = Room::local();
    let mut leader = room.leader("--grace 0.1", WORKER);
    let _standby = room.standby();
    leader.signal(Signal::SIGTERM);
    room.await_file("signals");
    room.assert_survives(&mut leader, Kind::Local.ttl());
    room.write("go", "");
    leader.end().dies_of(Signal::SIGTERM).silently();
    assert!(room.path("drained").exists());
    room.assert_takeover();
}

#[test]
fn a_second_term_ends_the_drain() {
    let room = Room::local();
    let leader = room.leader("--linger 1h", WORKER);
    leader.signal(Signal::SIGTERM);
    room.await_file("signals");
    leader
        .terminate()
        .dies_of(Signal::SIGTERM)
        .says("left behind");
    assert_eq!(room.read("signals"), "TERM\n");
    assert_eq!(room.processes(""), []);
}

#[test]
fn a_drain_ends_with_the_lease() {
    let room = Room::local();
    let leader = room.leader("", WORKER);
    let _standby = room.standby();
    leader.signal(Signal::SIGTERM);
    room.await_file("signals");
    leader.signal(Signal::SIGSTOP);
    room.assert_takeover();
}

#[test]
fn term_reaches_a_job_that_is_stopped() {
    let room = Room::local();
    let leader = room.leader("", "trap 'exit 7' TERM; beat; kill -STOP $$; work");
    let main = children(leader.warden())[0];
    until("it has stopped", || {
        process_field(main, "State").starts_with('T')
    });
    leader.terminate().exits(7);
}

#[test]
fn linger_lets_a_mailer_finish_under_the_lease() {
    let room = Room::local();
    let mut leader = room.leader("--linger 1h", "hold go & exit 3");
    let _standby = room.standby();
    room.assert_survives(&mut leader, Kind::Local.ttl());
    room.write("go", "");
    leader.end().exits(3).silently();
    room.assert_takeover();
}

#[test]
fn the_timeout_ends_a_linger() {
    let room = Room::local();
    let mut job = room.job("a", "--linger 1h --timeout 2", "work & exit 3");
    job.run().exits(3).says("left behind");
}
