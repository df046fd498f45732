//! Shortages of memory, descriptors and disk space.

use crate::support::harness::*;

const SCORE: &str = "cat /proc/self/oom_score_adj";

#[test]
fn the_jobs_oom_score_is_the_callers_plus_300_up_to_the_highest() {
    let room = Room::local();
    for (callers, jobs) in [(200, "500\n"), (900, "1000\n")] {
        let wrapper = format!("choom -n {callers} --");
        let ended = room.job_under(&wrapper, "a", "", SCORE).run().exits(0);
        assert_eq!(ended.stdout, jobs);
    }
}

#[test]
fn the_oom_score_of_a_nested_job_counts_from_the_outer_jobs() {
    let room = Room::local();
    let script = format!("lead-exec --room inner -- {SCORE}");
    let ended = room.job_under("choom -n 200 --", "a", "", &script).run();
    assert_eq!(ended.exits(0).stdout, "800\n");
}

#[test]
fn hooks_get_the_callers_oom_score() {
    let room = Room::local();
    let hooks = ["only-if", "health-cmd", "on-stop", "on-finish"];
    let mut command = room.program("choom");
    command.args(["-n", "200", "--", BINARY, "--health-interval", "2"]);
    for hook in hooks {
        command.args([format!("--{hook}"), format!("{SCORE} >>{hook}")]);
    }
    // A job that dies of a signal sets off `--on-stop`.
    let job = "until [ -s health-cmd ]; do sleep 0.1; done; kill $$";
    let ended = command.args(["--", "sh", "-c", job]).run();
    ended.dies_of(Signal::SIGTERM);
    for hook in hooks {
        assert_eq!(room.read(hook).lines().next(), Some("200"), "{hook}");
    }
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
