//! Shortages of memory, CPU time, processes and descriptors.

use super::await_tripwires;
use crate::support::cgroup::Cgroup;
use crate::support::harness::*;

#[test]
fn only_the_jobs_oom_score_is_raised() {
    let room = Room::local();
    let script = "cat /proc/{$PPID,$$}/oom_score_adj";
    let ended = room.job_under("choom -n 500 --", "a", "", script).run();
    let (warden, job) = ended.stdout.trim().split_once('\n').unwrap();
    assert_eq!(warden, "500");
    assert!(job.parse::<u32>().unwrap() > 500);
}

#[test]
#[ignore = "needs root"]
fn the_oom_killer_takes_the_job_and_not_us_as_root() {
    let room = Room::local();
    let cgroup = Cgroup::new("memory");
    cgroup.limit_memory("64M");
    // Each worker is far smaller than we are.
    let script = "beat; exec sh -c 'for n in $(seq 600); do sleep 100 & done; wait'";
    let leader = room.lead(cgroup.confine(&mut room.job("a", "-v --ttl 1h --grace 1", script)));
    until("memory runs out", || cgroup.has_run_out_of_memory());
    let _ = nix::sys::signal::kill(leader.pid(), Signal::SIGTERM);
    let ended = leader.end().says("the job died of").says("resigned");
    assert!(!ended.stderr.contains("warden"), "{ended:?}");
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
fn too_few_descriptors_are_an_error_and_never_a_crash() {
    let room = Room::local();
    room.run("-- true").exits(0);
    let runs_with = |limit: &u32| {
        let wrapper = format!("prlimit --nofile={limit}");
        let ended = room.job_under(&wrapper, "a", "--wait 5", "true").run();
        assert!(ended.status.code().is_some(), "{limit}: {ended:?}");
        assert!(!ended.stderr.contains("panicked"), "{limit}: {ended:?}");
        ended.status.success()
    };
    assert!((4..40).find(runs_with).is_some());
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

#[test]
#[ignore = "needs root"]
fn a_full_disk_under_the_log_and_state_files_stops_no_renewal_as_root() {
    let room = Room::local();
    let mount = "mkdir disk && mount -t tmpfs -o size=64k none disk && exec \"$@\"";
    room.write("mount", mount);
    // The log's last page is filled too, or it would take more lines.
    let script = "cat /dev/zero >>disk/log; work";
    let options = "-v --log-file disk/log --state-file disk/state";
    let mut job = room.job_under("unshare --mount sh mount", "a", options, script);
    let mut leader = room.lead(&mut job);
    let _standby = room.standby();
    leader.await_message("cannot write --state-file");
    room.assert_survives(&mut leader, Kind::Local.ttl() * 3 / 2);
    leader.terminate().dies_of(Signal::SIGTERM).says("resigned");
    room.assert_takeover();
}
