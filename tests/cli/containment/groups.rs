//! Processes that leave the job's process group.

use super::{await_tripwires, drill, kill_both, tripwires};
use crate::support::harness::*;
use nix::unistd::Pid;
use std::os::unix::process::CommandExt;

/// One group for each way of leaving: `timeout`, `setsid`, and job control, whose founder ends.
const THREE_GROUPS: &str = "trap '' TERM HUP
    timeout 1h bash -c work &
    setsid -f bash -c work
    bash -c 'set -m; (work &)'
    work";

#[test]
fn every_group_dies_when_both_are_killed() {
    drill(THREE_GROUPS, |candidate, warden| {
        await_tripwires(warden, 3);
        kill_both(candidate, warden);
    });
}

#[test]
fn a_large_tree_is_killed_and_not_left_suspended() {
    let room = Room::local();
    let script = "trap '' TERM HUP; set -m; for n in {1..300}; do sleep 100 & done; work & work";
    let leader = room.leader("--ttl 5", script);
    await_tripwires(leader.warden(), 301);
    let _standby = room.standby();
    leader.signal(Signal::SIGSTOP);
    room.assert_takeover();
    until("the job is gone", || room.job_processes("a").is_empty());
}

#[test]
fn the_tripwires_of_groups_that_are_gone_are_freed() {
    let room = Room::local();
    let script = "for n in 1 2 3 4 5; do setsid -f bash -c 'until [ -e go ]; do nap; done'; done
        work";
    let leader = room.leader("", script);
    await_tripwires(leader.warden(), 5);
    room.write("go", "");
    await_tripwires(leader.warden(), 0);
}

#[test]
fn more_groups_than_descriptors_are_still_stopped() {
    let room = Room::local();
    let script = "for n in {1..30}; do setsid -f sleep 100; done
        setsid -f bash -c 'trap \"touch warned; exit\" TERM; touch ready; nap 100'
        work";
    let mut leader = room.lead(&mut room.job_under("prlimit --nofile=40", "a", "", script));
    room.await_file("ready");
    // The bound leaves room for descriptors that the tests inherit, as from make or flock.
    until("most descriptors are used", || {
        tripwires(leader.warden()) >= 6
    });
    // That is time for several walks, each of which would arm more if it could.
    room.await_work_for(&mut leader, Duration::from_secs(1));
    until("some descriptors are left over", || {
        let open = fs::read_dir(format!("/proc/{}/fd", leader.warden()));
        open.unwrap().count() <= 33
    });
    leader.signal(Signal::SIGKILL);
    room.await_file("warned");
    until("the job is gone", || room.job_processes("a").is_empty());
}

#[test]
fn the_next_job_gets_the_callers_limit_and_priority() {
    let room = Room::local();
    let script = "echo $(ulimit -Sn) $(nice) >>limits
        for n in {1..30}; do setsid -f sleep 100; done
        work";
    let limit = "prlimit --nofile=40:200";
    let leader = room.lead(&mut room.job_under(limit, "a", "--rejoin", script));
    await_tripwires(leader.warden(), 30);
    leader.signal(Signal::SIGSTOP);
    until("the job is gone", || room.job_processes("a").is_empty());
    leader.signal(Signal::SIGCONT);
    until("it runs again", || room.read("limits").lines().count() == 2);
    let nice = output_of(&mut Command::new("nice"));
    assert_eq!(room.read("limits"), format!("40 {nice}\n").repeat(2));
}

#[test]
fn a_strangers_group_is_spared_when_the_job_joins_it() {
    let room = Room::local();
    // Only a group of the same session can be joined.
    room.write(
        "caller",
        "set -m; sleep 100 & export STRANGER=$!; set +m; echo $! >stranger; exec \"$@\"",
    );
    let script = "perl -e 'setpgrp(0, $ENV{STRANGER}) or die; open F, \">joined\"; sleep 100' &
        until [ -e joined ]; do nap; done
        setsid -f sleep 100
        work";
    let leader = room.lead(&mut room.job_under("bash caller", "a", "", script));
    until("a walk has seen both", || tripwires(leader.warden()) > 0);
    send(leader.warden(), Signal::SIGKILL);
    leader.end().exits(125);
    assert_eq!(room.job_processes("a"), []);
    let stranger = Pid::from_raw(room.read("stranger").trim().parse().unwrap());
    assert!(process_field(stranger, "State").starts_with('S'));
}

#[test]
fn the_wardens_command_line_names_neither_us_nor_the_job() {
    let room = Room::local();
    let leader = room.leader("", "work");
    let line = fs::read_to_string(format!("/proc/{}/cmdline", leader.warden())).unwrap();
    assert_eq!(line.trim_end_matches('\0'), "lease-warden");

    // It is cut to the room that ours had.
    let mut short = room.command("-- sh x");
    room.write("x", "cat /proc/$PPID/cmdline");
    leader.terminate();
    assert_eq!(short.arg0("l").run().exits(0).stdout, "lease-war\0");
}

#[test]
fn a_job_that_is_setsid_itself_must_wait() {
    let room = Room::local();
    room.run("-- setsid sleep 100").exits(0).says("left behind");
    assert_eq!(room.processes(""), []);
    room.write("job", "sleep 1; exit 3");
    room.run("-- setsid --wait sh job").exits(3).silently();
}

#[test]
#[ignore = "needs root"]
fn groups_are_found_through_the_proc_of_an_outer_namespace_as_root() {
    let room = Room::local();
    // The first process outlives ours, or the namespace's end would do the killing.
    room.write("init", "\"$@\"; exec sleep 100");
    let wrapper = "unshare --pid --fork --kill-child sh init";
    let outer = room.lead(&mut room.job_under(wrapper, "a", "", THREE_GROUPS));
    let candidate = children(children(outer.pid())[0])[0];
    let warden = warden_of(candidate).unwrap();
    await_tripwires(warden, 3);
    kill_both(candidate, warden);
    until("the job is gone", || room.job_processes("a").is_empty());
}

/// The kernel shields the first process of a pid namespace from a tripwire.
#[test]
#[ignore = "needs root"]
fn a_pid_namespace_of_the_jobs_own_is_killed_as_root() {
    let script = |option| format!("trap '' TERM; unshare --pid --fork {option} bash -c work");
    drill(&script(""), |_, warden| send(warden, Signal::SIGKILL));
    drill(&script(""), |candidate, _| send(candidate, Signal::SIGKILL));
    drill(&script("--kill-child"), kill_both);
}
