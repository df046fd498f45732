//! What needs version 2 of cgroups, or the right to lower an OOM score. `tests/cgroup-v2.sh`
//! gives both, in a virtual machine.

#[macro_use]
mod support;

use support::cgroup::{OutOfMemory, WITHOUT_OOM_EXEMPTION};
use support::harness::*;

fn oom_score(pid: nix::unistd::Pid) -> String {
    fs::read_to_string(format!("/proc/{pid}/oom_score_adj")).unwrap()
}

#[test]
#[ignore = "needs tests/cgroup-v2.sh"]
fn both_of_our_processes_are_exempt_from_the_oom_killer() {
    let room = Room::local();
    let leader = room.leader("", "work");
    assert_eq!(oom_score(leader.pid()), "-1000\n");
    assert_eq!(oom_score(leader.warden()), "-1000\n");
}

#[test]
#[ignore = "needs tests/cgroup-v2.sh"]
fn the_job_is_exempt_only_if_our_caller_is() {
    let room = Room::local();
    for (callers, jobs) in [(-1000, "-1000\n"), (-997, "-697\n")] {
        let wrapper = format!("choom -n {callers} --");
        let mut job = room.job_under(&wrapper, "a", "", "cat /proc/self/oom_score_adj");
        assert_eq!(job.run().exits(0).stdout, jobs);
    }
}

#[test]
#[ignore = "needs tests/cgroup-v2.sh"]
fn when_exempt_we_outlive_a_job_whose_score_cannot_rise() {
    let room = Room::local();
    let drill = OutOfMemory::new();
    let leader = drill.lead(&room, "choom -n 1000 --", "--ttl 1h --grace 1");
    drill.strike(&room);
    OutOfMemory::assert_outlived(leader);
}

#[test]
#[ignore = "needs tests/cgroup-v2.sh"]
fn when_exempt_we_outlive_the_kill_of_the_whole_cgroup_and_resign() {
    let room = Room::local();
    let drill = OutOfMemory::new();
    drill.cgroup.set_oom_group();
    let leader = drill.lead(&room, "", "--ttl 1h");
    let _standby = room.standby();
    drill.strike(&room);
    let ended = leader
        .end()
        .says("the job died of SIGKILL")
        .says("resigned");
    assert!(!ended.stderr.contains("warden"), "{ended:?}");
    room.assert_takeover();
    assert_eq!(room.job_processes("a"), []);
}

#[test]
#[ignore = "needs tests/cgroup-v2.sh"]
fn when_not_exempt_we_die_with_every_process_of_the_job() {
    let room = Room::local();
    let drill = OutOfMemory::new();
    drill.cgroup.set_oom_group();
    let leader = drill.lead(&room, WITHOUT_OOM_EXEMPTION, "");
    let _standby = room.standby();
    drill.strike(&room);
    let ended = leader.end().dies_of(Signal::SIGKILL);
    assert!(!ended.stderr.contains("resigned"), "{ended:?}");
    room.assert_takeover();
    assert_eq!(drill.cgroup.processes(), []);
}
