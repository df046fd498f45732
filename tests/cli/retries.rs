//! `--retries` and `--on-finish`.

use crate::support::harness::*;

const TWO_RETRIES: &str = "--once-per 1h --retries 2";

on_every_store!(
    a_fleet_shares_a_rounds_attempts,
    each_retry_waits_for_the_delay_on_whichever_host
);

fn a_fleet_shares_a_rounds_attempts(kind: Kind) {
    let room = Room::new(kind);
    if kind == Kind::OctoStore {
        room.job("a", TWO_RETRIES, "beat")
            .run()
            .refuses(64, "forgets everything");
        return;
    }
    let hosts = ["a", "b", "c", "d"].map(|id| room.job(id, TWO_RETRIES, "beat; exit 3").start());
    hosts.into_iter().for_each(|host| _ = host.end().exits(3));
    let runs = room.history();
    assert_eq!(runs.len(), 3);
    let last_run = &room.status()["last_run"];
    assert_eq!(last_run["term"], room.beats()[2].term);
    assert_eq!(last_run["status"], 3);

    // The next round has attempts of its own.
    let script = "beat; mkdir once 2>/dev/null && exit 3; true";
    room.job("e", TWO_RETRIES, script)
        .clock_off_by(3_600_000)
        .run()
        .exits(0)
        .says("attempt 1 of 3");
    assert_eq!(room.history().len(), 5);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_attempt_that_cannot_be_counted_is_warned_of_and_made_again() {
    let room = Room::new(Kind::Etcd);
    let link = room.link();
    let mut cut_off = room.job("a", TWO_RETRIES, "hold go; exit 3");
    let leader = room.lead(cut_off.envs(room.variables(&link)));
    link.set(Mode::Reset);
    room.write("go", "");
    leader.await_message("may get a try too many");
    let next = room.job("b", TWO_RETRIES, "beat; exit 3").start();
    next.await_message("attempt 1 of 3");
}

#[test]
fn a_standby_retries_at_once_and_the_failed_host_shares_its_success() {
    let room = Room::local();
    let options = "--once-per 1h --retries 1 --timeout 1h";
    // With this TTL the failed host would retry only when the test has given up.
    let leader = room.leader(&format!("{options} --ttl 300"), "hold go; exit 3");
    let standby = room.job("b", &format!("{options} -v"), "beat").waiting();
    room.write("go", "");
    standby.end().exits(0);
    assert_eq!(room.history(), ["a", "b"]);
    leader.await_message("holding back");
    leader.terminate().dies_of(Signal::SIGTERM);
}

#[test]
fn a_sole_host_retries_after_a_ttl_and_also_after_a_timeout() {
    let room = Room::local();
    let options = "-n --once-per 1h --retries 1 --timeout 0.5";
    room.job("a", options, "beat; nap 100").run().exits(124);
    let beats = room.beats();
    assert!(beats.len() == 2 && beats[1].at - beats[0].at >= Kind::Local.ttl().as_secs_f64());
    room.job("b", options, "beat")
        .run()
        .refuses(124, "was run by a");
    room.job("a", &format!("{options} --force"), "beat; exit 3")
        .run()
        .exits(3);
    assert_eq!(room.history().len(), 4);
}

fn each_retry_waits_for_the_delay_on_whichever_host(kind: Kind) {
    let room = Room::new(kind);
    let options = format!("{TWO_RETRIES} --retry-delay 2 --ttl 30");
    if kind == Kind::OctoStore {
        room.job("a", &options, "beat").run().exits(64);
        return;
    }
    let hosts = ["a", "b", "c"].map(|id| room.job(id, &options, "beat; exit 3").start());
    hosts.into_iter().for_each(|host| _ = host.end().exits(3));
    let beats = room.beats();
    let gaps: Vec<_> = beats
        .windows(2)
        .map(|pair| pair[1].at - pair[0].at)
        .collect();
    assert!(
        gaps.len() == 2 && gaps.iter().all(|gap| *gap >= 2.0),
        "{gaps:?}"
    );
}

#[test]
fn a_sole_host_waits_for_the_delay_in_place_of_a_ttl_and_never_beyond_its_round() {
    let room = Room::local();
    let run = |options: &str| {
        let options = format!("--once-per 1h --retries 1 --ttl 300 {options}");
        room.job("a", &options, "beat; exit 3").run().exits(3)
    };
    run("--retry-delay 1");
    let beats = room.beats();
    assert!(beats.len() == 2 && beats[1].at - beats[0].at >= 1.0);
    run("-r other --retry-delay 1h").says("gets no retry");
    assert_eq!(room.beats().len(), 3);
    assert!(
        room.run("status -r other --json")
            .stdout
            .contains(r#""status":3"#)
    );
}

#[test]
fn a_host_that_must_leave_before_its_retry_exits_as_its_run_did() {
    let room = Room::local();
    let ended = room
        .job("a", "--once-per 6s --retries 1 --ttl 300", "beat; exit 3")
        .run();
    ended.exits(3);
    assert_eq!(room.history(), ["a"]);
}

fn finishing(room: &Room, options: &str, job: &str) -> Command {
    let mut command = room.command(options);
    let note = "lead-exec status >/dev/null; \
                echo $LEASE_OUTCOME $LEASE_STATUS vacant=$? ${LEAD_EXEC_TOKEN:-} >>finished; exit 9";
    command
        .args(["--on-finish", note, "--"])
        .args(job.split(' '));
    command.env("LEAD_EXEC_TOKEN", "secret");
    command
}

#[test]
fn on_finish_follows_each_run_and_changes_no_status() {
    let room = Room::local();
    finishing(&room, "", "true")
        .run()
        .exits(0)
        .says("--on-finish exited with status 9");
    finishing(&room, "", "false").run().exits(1);
    finishing(&room, "", "./missing").run().exits(127);
    finishing(&room, "--timeout 0.1", "sleep 100")
        .run()
        .exits(124);
    finishing(&room, "--once-per 1h --retries 1", "false")
        .run()
        .exits(1);
    // A host that does not run says nothing.
    finishing(&room, "--once-per 1h --share-status=false", "false")
        .run()
        .exits(0)
        .silently();
    let expected = [
        "succeeded 0",
        "failed 1",
        "not_started 127",
        "timed_out 124",
        "failed 1",
        "failed 1",
    ];
    let expected = expected.map(|line| format!("{line} vacant=1\n"));
    assert_eq!(room.read("finished"), expected.concat());
}

#[test]
fn a_term_cuts_on_finish_short() {
    let room = Room::local();
    let mut command = room.command("");
    let host = command
        .args(["--on-finish", "touch began; sleep 100", "--", "false"])
        .start();
    room.await_file("began");
    host.terminate().exits(1);
    until("the command is gone", || room.processes("").is_empty());
}
