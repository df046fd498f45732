//! `trigger`, and `pause` on a crontab's room.

use super::super::history::lines;
use super::super::recipes::recipe;
use crate::support::harness::*;
use crate::support::records;
use lead_exec::store::names::Part;

const LEAP_DAY: &str = "0 4 29 2 *";

fn declare(room: &Room, options: &str, command: &str) -> (Running, String) {
    let job = format!("{}/job", room.name);
    let crontab =
        format!("GREETING=hello\n# lead-exec: --room {job} {options}\n{LEAP_DAY} {command}\n");
    let leader = room.fire("", &crontab);
    until("the job may run", || {
        !room
            .run(&format!("trigger {job} --no-wait"))
            .stderr
            .contains("is no")
    });
    (leader, job)
}

on_every_store!(a_trigger_runs_the_job_once_on_the_leader_and_gives_its_status);

fn a_trigger_runs_the_job_once_on_the_leader_and_gives_its_status(kind: Kind) {
    let room = Room::new(kind);
    if kind == Kind::OctoStore {
        room.run("trigger").refuses(64, "keeps data");
        return;
    }
    let (_leader, job) = declare(
        &room,
        "--keep-output",
        "echo $GREETING $HOST | tee -a runs; test -e mended",
    );
    let _standby = room.cron("b", "crontab").waiting();
    room.await_lines("runs", 1);
    room.run(&format!("trigger -r {job}")).exits(1).silently();
    until("its output is kept", || {
        room.run(&format!("logs {job} --failed")).stdout == "hello a\n"
    });
    room.write("mended", "");
    assert!(
        room.run(&format!("trigger {job}"))
            .exits(0)
            .stdout
            .contains("succeeded: a")
    );
    assert_eq!(room.lines_of("runs"), ["hello a"; 3]);
    assert!(
        lines(room.run(&format!("history {job} --json")))
            .iter()
            .all(|run| run["forced"] == true)
    );
}

#[test]
fn a_trigger_waits_for_the_last_attempt() {
    let room = Room::local();
    let (_leader, job) = declare(
        &room,
        "--retries 1 --retry-delay 1",
        "test ! -e armed || rm armed missing",
    );
    room.run(&format!("trigger {job}")).exits(0);
    until("both runs have ended", || {
        room.run(&format!("history {job}"))
            .stdout
            .matches("succeeded")
            .count()
            == 2
    });
    room.write("armed", "");
    room.run(&format!("trigger {job}")).exits(0);
    assert!(
        room.run(&format!("history {job}"))
            .stdout
            .contains("failed")
    );
}

#[test]
fn a_trigger_that_nobody_takes_up_never_runs() {
    let room = Room::local();
    room.run("trigger other").refuses(64, "--force");
    let (leader, job) = declare(&room, "", "echo >>runs");
    room.await_lines("runs", 1);
    leader.signal(Signal::SIGSTOP);
    room.run(&format!("trigger {job}"))
        .refuses(75, "is not run");
    leader.signal(Signal::SIGCONT);
    until("a later trigger is taken up", || {
        room.run(&format!("trigger {job}")).status.success()
    });
    assert_eq!(room.lines_of("runs").len(), 2);
    leader.terminate();
    room.run(&format!("trigger {job}"))
        .refuses(75, "no host leads");
}

#[test]
fn a_trigger_that_is_held_back_says_so_and_does_not_run_later() {
    let room = Room::local();
    let (leader, job) = declare(&room, "--only-if 'test -e fit'", "echo >>runs");
    leader.await_message("not running in room");
    until("its run has left", || children(leader.pid()).is_empty());
    room.write("fit", "");
    room.run(&format!("trigger {job}")).exits(0);
    assert_eq!(room.lines_of("runs").len(), 1);
}

#[test]
fn triggers_that_wait_for_a_run_survive_their_schedulers_step_down() {
    let room = Room::local();
    let script = "echo >>runs; until test -e go; do sleep 0.1; done";
    let (_leader, job) = declare(&room, "", script);
    let _standby = room.cron("b", "crontab").waiting();
    room.await_lines("runs", 1);
    // More than the controls hold.
    for _ in 0..9 {
        room.run(&format!("trigger {job} --no-wait")).exits(0);
    }
    room.run("step-down").exits(0);
    // A run that is withdrawn leaves within this time.
    room.run("standbys --wait 3").exits(0);
    room.write("go", "");
    room.await_lines("runs", 10);
}

#[test]
fn of_many_triggers_at_once_each_says_truly_whether_it_runs() {
    let room = Room::local();
    let (leader, job) = declare(&room, "", "echo >>runs");
    let start = |_| room.command(&format!("trigger {job} --no-wait")).start();
    let triggers: Vec<_> = (0..24).map(start).collect();
    let ends = triggers.into_iter().map(Running::end);
    let (taken, refused): (Vec<_>, Vec<_>) = ends.partition(|end| end.status.success());
    for end in refused {
        end.refuses(75, "too many open calls");
    }
    room.await_lines("runs", 1 + taken.len());
    leader.terminate().exits(0);
    assert_eq!(room.lines_of("runs").len(), 1 + taken.len());
}

#[test]
fn a_trigger_does_not_wait_for_ever_behind_a_job_that_is_always_at_work() {
    let room = Room::local();
    let line = "* * * * * * * echo >>runs; until test -e go; do sleep 0.1; done; sleep 0.5";
    let leader = room.fire("", &format!("# lead-exec: --room busy\n{line}\n"));
    room.await_lines("runs", 1);
    let trigger = room.command("trigger busy").start();
    let run = wait_for("the triggered run waits", || {
        let is_triggered = |pid: &_| room.processes("\"trigger\":\"").contains(pid);
        children(leader.pid()).into_iter().find(is_triggered)
    });
    send(run, Signal::SIGKILL);
    room.write("go", "");
    trigger.end().exits(75).says("shows no run");
}

#[test]
fn a_pause_of_the_crontab_covers_its_jobs_and_its_resume_only_those_pauses() {
    let room = Room::local();
    room.write("job", &format!("{JOB_FUNCTIONS} work"));
    let crontab = format!(
        "# lead-exec: --room held\n{LEAP_DAY} true\n# lead-exec: --room busy\n* * * * * * * bash job\n"
    );
    let _leader = room.fire("", &crontab);
    until("the job works", || !room.beats().is_empty());
    room.run("-r other -- true").exits(0);
    room.run("pause held --reason mine").exits(0);
    let paused = || -> Vec<_> {
        let rooms = lines(room.run("list --json")).into_iter();
        rooms
            .filter(|room| room["state"] == "paused")
            .map(|room| room["room"].clone())
            .collect()
    };

    room.run("pause").exits(0);
    assert_eq!(room.processes("LEASE_ROOM=busy\0"), []);
    assert_eq!(paused(), ["busy", "held", &room.name]);
    room.run("trigger busy").refuses(75, "paused by");
    room.run("trigger").refuses(64, "name one of its jobs");
    room.run("resume busy").exits(0);
    room.run("trigger busy").refuses(75, "as crontab");
    room.run("resume").exits(0);
    assert_eq!(paused(), ["held"]);
    until("the job works again", || room.history().len() == 2);
}

#[test]
fn a_crontab_whose_controls_were_damaged_is_still_paused_and_resumed_with_its_jobs() {
    let room = Room::local();
    let (_leader, job) = declare(&room, "", "true");
    let store = room.server.store(room.server.port);
    let damage = || block_on(records::set_text(&*store, &room.name, Part::Controls, "{")).unwrap();
    let is_paused = || room.listed("", "/job").unwrap()["paused"].is_object();
    for repair in ["pause", "resume"] {
        damage();
        room.run(repair).exits(0);
        assert_eq!(is_paused(), repair == "pause");
    }
    assert!(room.run("pause").exits(0).stdout.contains(&job));
    assert!(is_paused());
}

#[test]
fn a_pause_of_all_rooms_covers_a_job_that_is_declared_meanwhile() {
    let room = Room::local();
    let (leader, _) = declare(&room, "", "true");
    let slow = room.job("a", "-r slow", "hold go").start();
    until("it works", || !room.beats().is_empty());
    let pause = room.command("pause --all --drain").start();
    room.await_listed("/job", |job| job["paused"].is_object());
    drop(leader);
    // Whoever declares it, the first listing did not have it.
    room.run("-r new -- true").exits(0);
    room.write("go", "");
    slow.end().exits(0);
    assert!(pause.end().exits(0).stdout.contains("room new on"));
    room.run("-r new -n -- true").refuses(75, "paused");
}

#[test]
fn the_runbook() {
    let room = Room::local();
    let follow = |heading: &str| {
        let lines = recipe("docs/runbook.md", heading);
        let stub = "upgrade-database() { cp beats before; sleep 1; cmp beats before; }";
        room.shell(&format!("set -e; {stub}\n{lines}"))
            .run()
            .exits(0)
            .stdout
    };
    room.write(
        "crontab",
        &format!("# lead-exec: --room backup --keep-output\n{LEAP_DAY} ls mended\n"),
    );
    let scheduler = |id| room.cron(id, "-r shop crontab");
    let _first = scheduler("web-1").start();
    until("the job has failed", || {
        room.run("trigger backup").status.code() == Some(2)
    });
    until("its output is kept", || {
        room.run("logs backup").status.success()
    });
    assert!(
        room.run("list --check")
            .exits(1)
            .stdout
            .contains("No such file")
    );
    room.write("mended", "");
    assert!(follow("A job failed").contains("No such file"));
    room.run("list --check").exits(0);

    let _second = scheduler("web-2").waiting();
    assert!(follow("A firing was missed").contains("web-2"));

    let worker = |id| room.job(id, "-r worker --rejoin", "work");
    let _leader = room.lead(&mut worker("web-1"));
    let _standby = worker("web-2").waiting();
    assert!(follow("Nobody leads").contains("A job can run here"));
    follow("Patch a host");
    until("the other host works", || {
        room.history() == ["web-1", "web-2"]
    });
    assert!(room.run("status shop").stdout.contains("web-2"));
    follow("Upgrade the database");
    until("it works again", || room.history().len() == 3);
}
