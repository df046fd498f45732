//! Limits on memory, CPU time and processes, and freezing. These run on the host's version of
//! cgroups, and `tests/cgroup-v2.sh` runs them on version 2.

use super::await_tripwires;
use crate::support::cgroup::{Cgroup, OutOfMemory, WITHOUT_OOM_EXEMPTION};
use crate::support::harness::*;

#[test]
#[ignore = "needs root"]
fn under_a_lowered_limit_the_oom_killer_takes_the_job_and_not_us_as_root() {
    let room = Room::local();
    let drill = OutOfMemory::new();
    let leader = drill.lead(&room, WITHOUT_OOM_EXEMPTION, "--ttl 1h --grace 1");
    drill.strike(&room);
    OutOfMemory::assert_outlived(leader);
}

#[test]
#[ignore = "needs root"]
fn busy_workers_are_killed_in_time_under_a_cpu_quota_as_root() {
    let room = Room::local();
    let cgroup = Cgroup::new("cpu");
    let script = "trap '' TERM; set -m
        spin() { while :; do for ((k = 0; k < 300; k++)); do :; done; beat; done; }
        for n in {1..32}; do (until [ -e go ]; do nap; done; spin) & done
        beat; wait";
    // As in a container, the warden may not raise its priority.
    let mut job = room.job_under("setpriv --bounding-set -sys_nice", "a", "--ttl 5", script);
    let leader = room.lead(cgroup.confine(&mut job));
    await_tripwires(leader.warden(), 32);
    let _standby = room.standby();
    cgroup.limit_to_a_tenth_of_a_cpu();
    leader.signal(Signal::SIGSTOP);
    room.write("go", "");
    room.assert_takeover();
    until("the job is gone", || room.job_processes("a").is_empty());
    assert_eq!(room.history(), ["a", "b"]);
}

#[test]
#[ignore = "needs root"]
fn at_the_process_limit_on_stop_waits_for_the_job_to_make_room_as_root() {
    let room = Room::local();
    let cgroup = Cgroup::new("pids");
    let mut job = room.job(
        "a",
        "--on-stop >stopped",
        "trap '' TERM; work & work & work",
    );
    let mut leader = room.lead(cgroup.confine(&mut job));
    until("all five run", || cgroup.processes().len() == 5);
    cgroup.limit_processes(5);
    room.assert_survives(&mut leader, Kind::Local.ttl());
    leader.signal(Signal::SIGKILL);
    room.await_file("stopped");
}

#[test]
#[ignore = "needs root"]
fn with_no_room_for_a_thread_or_a_command_it_still_says_why_as_root() {
    let room = Room::local();
    let cgroup = Cgroup::new("pids");
    let leader = room.lead(cgroup.confine(&mut room.job("a", "--on-stop true", "work")));
    cgroup.limit_processes(0);
    let ended = leader.terminate().dies_of(Signal::SIGTERM);
    ended.says("--on-stop could not start");
}

#[test]
#[ignore = "needs root"]
fn a_job_that_is_thawed_after_its_lease_is_killed_as_root() {
    let room = Room::local();
    let cgroup = Cgroup::new("freezer");
    let script = "trap 'touch warned' TERM; setsid -f bash -c work; work";
    let leader = room.lead(cgroup.confine(&mut room.job("a", "", script)));
    let _standby = room.standby();
    cgroup.set_frozen(true);
    room.assert_takeover();
    cgroup.set_frozen(false);
    leader.end().exits(122);
    assert_eq!(room.job_processes("a"), []);
    assert!(!room.path("warned").exists(), "it was given a grace");
}
