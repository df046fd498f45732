//! `--on-stop`, which ends work that no signal of ours reaches.

use super::{drill_with, freeze};
use crate::support::harness::*;
use nix::unistd::Pid;

const OPTION: &str = "--on-stop ./stop";
/// Long enough that a test would give up waiting for the lease to expire.
const LONG: &str = "--on-stop ./stop --ttl 1h";
const RECORD: &str = "echo \"$LEASE_CANDIDATE $LEASE_TERM\" >>stops";

/// A room whose `./stop` records each run, and then does `more`.
fn room_with(more: &str) -> Room {
    let room = Room::local();
    let script = format!("#!/bin/bash\n{JOB_FUNCTIONS}{RECORD}\n{more}\n");
    // Written by another process, as a file that one of our threads has open cannot be run.
    room.write("text", &script);
    output_of(&mut room.shell("install -m 755 text stop"));
    room
}

#[track_caller]
fn assert_ran_once(room: &Room) {
    assert_eq!(room.read("stops"), format!("a {}\n", room.beats()[0].term));
}

fn runs_once_after(strike: impl FnOnce(Pid, Pid)) {
    let room = room_with("");
    let leader = drill_with(&room, OPTION, "work", strike);
    room.await_file("stops");
    let _ = nix::sys::signal::kill(leader.pid(), Signal::SIGCONT);
    leader.end();
    assert_ran_once(&room);
}

#[test]
fn it_runs_when_the_candidate_is_killed() {
    runs_once_after(|candidate, _| send(candidate, Signal::SIGKILL));
}

#[test]
fn it_runs_when_the_warden_is_killed() {
    runs_once_after(|_, warden| send(warden, Signal::SIGKILL));
}

#[test]
fn it_runs_when_both_are_stopped() {
    runs_once_after(|candidate, warden| {
        send(candidate, Signal::SIGSTOP);
        send(warden, Signal::SIGSTOP);
    });
}

#[test]
fn it_runs_when_the_candidate_is_stopped_and_the_warden_hangs() {
    runs_once_after(|candidate, warden| {
        send(candidate, Signal::SIGSTOP);
        freeze(warden);
    });
}

#[test]
fn it_runs_when_the_job_dies_of_a_signal_but_not_when_it_exits() {
    let room = room_with("nap 1; cat; echo stopped");
    let died = room.job("a", LONG, "beat; kill -KILL $$").run();
    assert_eq!(died.dies_of(Signal::SIGKILL).silently().stdout, "stopped\n");
    room.job("a", LONG, "exit 3").run().exits(3).silently();
    assert_ran_once(&room);
}

#[test]
fn it_ends_a_job_that_ignores_an_operators_signal() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let room = room_with("touch go");
        let leader = room.leader(LONG, "trap '' TERM INT; hold go");
        leader.signal(signal);
        leader.end().exits(0).silently();
        assert_ran_once(&room);
        room.run("status").exits(1);
    }
}

/// It works on as the job, so the history shows an overlap if the lease goes before it has ended.
const WORKS_ON: &str = "hold go; work 10";

#[test]
fn the_resign_waits_for_it() {
    let room = room_with(WORKS_ON);
    let leader = room.leader(LONG, "work");
    let _standby = room.standby();
    leader.signal(Signal::SIGTERM);
    room.write("go", "");
    room.assert_takeover();
    leader.end().dies_of(Signal::SIGTERM).silently();
    assert_eq!(room.history(), ["a", "b"]);
    assert_ran_once(&room);
}

#[test]
fn it_goes_on_if_the_warden_dies_meanwhile() {
    let room = room_with(&format!("{WORKS_ON}; touch finished"));
    let leader = room.leader(LONG, "trap '' TERM; work");
    let _standby = room.standby();
    leader.signal(Signal::SIGTERM);
    room.await_file("stops");
    // By now the warden has told of it, as it sleeps only after that.
    let warden = leader.warden();
    until("it sleeps", || {
        process_field(warden, "State").starts_with('S')
    });
    send(warden, Signal::SIGKILL);
    leader.await_message("warden");
    room.write("go", "");
    room.assert_takeover();
    leader.end().exits(125);
    assert!(room.path("finished").exists());
    assert_ran_once(&room);
}

#[test]
fn a_failure_leaves_the_lease_to_expire() {
    for (signal, is_for_warden) in [
        (Signal::SIGTERM, false),
        (Signal::SIGKILL, false),
        (Signal::SIGKILL, true),
    ] {
        let room = room_with("exit 3");
        let leader = room.leader(LONG, "work");
        send(
            if is_for_warden {
                leader.warden()
            } else {
                leader.pid()
            },
            signal,
        );
        leader.await_message("--on-stop exited with status 3");
        leader.end();
        room.run("-n -- true").exits(75);
    }
}

#[test]
fn an_overrun_is_killed_with_all_that_it_started() {
    let room = room_with("trap '' TERM; setsid -f sleep 100; sleep 100");
    let leader = room.leader(&format!("{LONG} --grace 1"), "work");
    leader.terminate().says("--on-stop did not end within 1s");
    assert_eq!(room.processes(""), []);
    room.run("-n -- true").exits(75);
}

#[test]
fn what_it_does_in_the_background_is_waited_for() {
    let room = room_with("(nap 0.3; touch finished) &");
    let leader = room.leader(LONG, "work");
    leader.terminate().silently();
    assert!(room.path("finished").exists());
    room.run("-n -- true").exits(0);
}

#[test]
fn an_overrun_in_the_background_leaves_the_lease_to_expire() {
    let room = room_with("sleep 100 &");
    let leader = room.leader(&format!("{LONG} --grace 1"), "work");
    leader.terminate().says("did not end within 1s");
    assert_eq!(room.processes(""), []);
    room.run("-n -- true").exits(75);
}

#[test]
fn it_delays_no_kill() {
    let room = room_with("sleep 100");
    drill_with(&room, OPTION, "trap '' TERM; work", |candidate, _| {
        send(candidate, Signal::SIGSTOP)
    });
}

#[test]
fn an_empty_command_is_refused() {
    let room = Room::local();
    let mut command = room.command("--on-stop");
    command.args([" ", "--", "true"]);
    command.run().refuses(64, "empty");
}
