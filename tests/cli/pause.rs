//! `pause` and `resume`.

use super::history::{execute, lines, listed, of_runs};
use crate::support::harness::*;

/// Long enough that only a notification can be in time, where the store gives one.
pub fn long_ttl(kind: Kind) -> &'static str {
    if kind.polls() || kind == Kind::D1 {
        ""
    } else {
        "--ttl 300 --grace 1"
    }
}

pub fn state_file(room: &Room, name: &str) -> Value {
    serde_json::from_str(&room.read(name)).unwrap_or_default()
}

on_every_store!(
    no_job_runs_between_pause_and_resume,
    a_pause_ends_by_the_stores_clock
);

fn no_job_runs_between_pause_and_resume(kind: Kind) {
    let room = Room::new(kind);
    if kind == Kind::OctoStore {
        room.run("pause").refuses(64, "keeps data");
        return;
    }
    let ttl = long_ttl(kind);
    let leader = room.leader(ttl, "trap 'work 5; exit 0' TERM; work");
    let standby = room
        .job("b", &format!("{ttl} --state-file b.json"), "work")
        .waiting();
    let said = room
        .run("pause --reason upgrade")
        .exits(0)
        .silently()
        .stdout;
    assert!(
        said.contains("was led by a (term") && said.lines().count() == 1,
        "{said}"
    );
    assert_eq!(room.job_processes("a"), []);
    leader.end().exits(122).says("(upgrade)");
    until("the standby knows why", || {
        state_file(&room, "b.json")["reason"] == "paused"
    });
    standby.await_message("paused by");

    room.run("-n -- echo ran").refuses(75, "(upgrade)");
    room.run("--wait 0.2 -E 3 -- echo ran").exits(3);
    assert_eq!(
        room.run("--once-per 1h -- echo ran")
            .exits(75)
            .silently()
            .stdout,
        ""
    );
    room.run("--once-per 1h --force -- echo ran")
        .refuses(75, "paused by");
    assert!(
        room.run("pause")
            .exits(0)
            .stdout
            .contains("was paused already")
    );
    let status = room.status();
    assert_eq!(
        [&status["state"], &status["paused"]["reason"]],
        ["paused", "upgrade"]
    );
    assert_eq!(listed(&room).unwrap()["paused"], status["paused"]);
    assert_eq!(room.history(), ["a"]);

    assert!(room.run("resume").exits(0).stdout.contains("was paused by"));
    room.assert_takeover();
    assert!(
        room.run("resume")
            .exits(0)
            .stdout
            .contains("was not paused")
    );
    assert_eq!(room.status()["paused"], Value::Null);
}

fn a_pause_ends_by_the_stores_clock(kind: Kind) {
    if kind == Kind::OctoStore {
        Room::new(kind)
            .run("pause --for 3")
            .refuses(64, "keeps data");
        return;
    }
    // A new SQL server has no table yet, and must still tell the time.
    let room = match kind {
        Kind::Postgres | Kind::D1 => Room::on(Server::start(kind)),
        _ => Room::new(kind),
    };
    // On the embedded store each host's clock is the store's.
    let skew_ms = if kind == Kind::Local { 0 } else { 600_000 };
    let began = now();
    let paused = room
        .command("pause --create --for 8")
        .clock_off_by(-skew_ms)
        .run();
    let said = paused.exits(0).stdout;
    assert!(said.contains("never been used"), "{said}");
    room.job("a", "", "unset LD_PRELOAD; exec bash -c beat")
        .clock_off_by(skew_ms)
        .run()
        .exits(0);
    assert!(room.beats()[0].at >= began + 8.0);
}

#[test]
fn a_paused_leader_rejoins_and_shows_why_it_waits() {
    let room = Room::local();
    let mut leader = room.leader("--rejoin --state-file state", "work");
    let watcher = room.command("status --watch").start();
    room.run("pause --reason upgrade").exits(0);
    until("it stands by", || {
        state_file(&room, "state")["role"] == "standby"
            && state_file(&room, "state")["reason"] == "paused"
    });
    assert!(
        state_file(&room, "state")["detail"]
            .as_str()
            .unwrap()
            .ends_with("(upgrade)")
    );
    room.run("check state").exits(0);
    until("the watch shows it", || {
        watcher.stdout().contains("vacant; paused by")
    });
    room.run("resume").exits(0);
    until("it runs again", || room.history().len() == 2);
    assert!(!leader.has_ended());
    assert!(of_runs(&room, "outcome").ends_with(&[json!("stopped")]));
}

#[test]
fn a_pause_cancels_a_round_whatever_its_job_returns() {
    let room = Room::local();
    let leader = room.leader(
        "--once-per 1h --retries 2 --rejoin",
        "trap 'exit 0' TERM; work",
    );
    room.run("pause").exits(0);
    leader.end().exits(122);
    room.run("resume").exits(0);
    room.job("b", "--once-per 1h --share-status", "beat")
        .run()
        .exits(122);
    assert_eq!(room.history(), ["a"]);
    assert_eq!(room.status()["state"], "ok");
}

#[test]
fn a_drain_lets_the_job_end_and_an_interrupted_pause_stays() {
    let room = Room::local();
    let mut leader = room.leader("--state-file state", "hold go; exit 3");
    room.run("pause --drain --wait 0.2")
        .refuses(75, "still leads; the pause stays");
    let interrupted = room.command("pause --drain").start();
    let mut patient = room.command("pause --drain").start();
    until("the leader knows", || {
        state_file(&room, "state")["reason"] == "paused"
    });
    interrupted.terminate();
    room.run("--once-per 1h -- echo ran").exits(75).silently();
    room.assert_survives(&mut leader, Kind::Local.ttl() * 2);
    assert!(!patient.has_ended());
    room.write("go", "");
    leader.end().exits(3);
    patient.end().exits(0);
    room.run("-n -- echo ran").exits(75);
}

#[test]
fn a_pause_waits_out_a_frozen_leader_and_fails_if_it_is_resumed_meanwhile() {
    let room = Room::local();
    let leader = room.leader("", "work");
    leader.signal(Signal::SIGSTOP);
    room.run("pause").exits(0);
    assert_eq!(room.job_processes("a"), []);

    let room = Room::local();
    let _leader = room.leader("", "work");
    let pause = room.command("pause --drain").start();
    until("it is stored", || room.status()["state"] == "paused");
    room.run("resume").exits(0);
    pause.end().refuses(75, "is not paused");
}

#[test]
fn a_second_pause_never_shortens_the_first() {
    let room = Room::local();
    let until_after = |options: &str| {
        room.run(&format!("pause --create {options}")).exits(0);
        room.status()["paused"]["until"].as_str().map(str::to_owned)
    };
    let first = until_after("--for 2h");
    assert!(first.is_some() && until_after("--for 1h") == first);
    assert!(until_after("--for 3h") > first);
    assert_eq!([until_after(""), until_after("--for 1h")], [None, None]);

    // Even one that changes nothing is written, which makes a late write of `resume` fail.
    let database = rusqlite::Connection::open(room.server.path("leases.db")).unwrap();
    let query = "SELECT term FROM lead_exec_leases WHERE room LIKE '%-controls'";
    let version = || {
        database
            .query_row(query, [], |row| row.get::<_, i64>(0))
            .unwrap()
    };
    let before = version();
    until_after("");
    assert!(version() > before);
}

#[test]
fn damaged_controls_start_no_job_and_stop_none_until_resume_repairs_them() {
    let room = Room::local();
    let set = |text: &str| {
        execute(
            &room,
            &format!(
                "UPDATE lead_exec_leases SET receipts = '{text}' WHERE room LIKE '%-controls'"
            ),
        )
    };
    let first = room.leader("--slots 2", "hold go");
    let mut second = room.job("b", "--slots 2", "touch second; nap 100").start();
    room.await_file("second");
    set("{\"pause\":");
    room.write("go", "");
    first.end().exits(0);
    room.run("-- echo ran")
        .refuses(69, "'lead-exec resume' repairs them");
    assert!(
        room.run("list --check")
            .exits(1)
            .stdout
            .contains("controls are damaged")
    );
    assert!(room.run("resume").exits(0).stdout.contains("repaired"));
    room.run("-- true").exits(0);
    // The repair has not lost sight of the second slot.
    assert!(!second.has_ended());
    room.run("pause").exits(0);
    assert_eq!(room.job_processes("b"), []);

    set("{\"version\":2,\"pause\":7}");
    room.run("resume").refuses(69, "upgrade lead-exec");
    set("{\"version\":1,\"new\":7}");
    room.run("pause").exits(0);
    execute(
        &room,
        "DELETE FROM lead_exec_leases WHERE room LIKE '%-controls' AND receipts NOT LIKE '%\"new\":7%'",
    );
    assert_eq!(
        room.status()["state"],
        "paused",
        "an unknown field was dropped"
    );
}

#[test]
fn steering_names_its_store() {
    let room = Room::local();
    assert!(
        room.run("pause --create -e local")
            .exits(0)
            .stdout
            .contains(" on local: ")
    );
    room.run(&format!("pause --reason {}", "x".repeat(301)))
        .refuses(64, "300 bytes");
}

#[test]
fn a_room_that_was_never_used_is_not_paused_unasked() {
    let room = Room::local();
    room.run("pause").refuses(64, "add --create");
    room.run("list").refuses(0, "no rooms");
    room.run("pause --create").exits(0);
    room.run("resume").exits(0);
    room.run("pause").exits(0);
}

#[test]
fn all_rooms_are_paused_together_and_resumed_but_for_their_own_pauses() {
    let room = Room::local();
    room.run("pause --all").refuses(64, "no rooms");
    let leader = room.leader("", "work");
    for name in ["a/b", "before", "after"] {
        room.run(&format!("-r {name} -- true")).exits(0);
    }
    room.run("pause before --for 1h --reason mine").exits(0);
    let paused = || -> Vec<_> {
        let rooms = lines(room.run("list --json"));
        let paused = rooms.into_iter().filter(|room| room["state"] == "paused");
        paused
            .map(|room| (room["room"].clone(), room["paused"].clone()))
            .collect()
    };
    let own_pause = paused().remove(0);

    for _ in 0..2 {
        // As a job, it does not stop itself.
        let said = room
            .run("-r upgrade -- lead-exec pause --all --reason upgrade")
            .exits(0)
            .stdout;
        assert_eq!(said.matches("no job runs").count(), 4);
    }
    leader.end().exits(122);
    assert!(paused().iter().all(|(_, pause)| pause["until"].is_null()));
    room.run("pause after").exits(0);

    let said = room.run("resume --all").exits(0).stdout;
    assert_eq!(said.matches("stays paused").count(), 2);
    let left = paused();
    assert!(
        left.len() == 2 && left[0].0 == "after" && left[1] == own_pause,
        "{left:?}"
    );
    room.run("pause --all -r x").exits(64);
}

#[test]
fn a_rooms_own_pause_and_that_of_all_rooms_do_not_undo_each_other() {
    let room = Room::local();
    room.run("-- true").exits(0);
    let pause = || room.status()["paused"].clone();
    room.run("pause --all --reason upgrade").exits(0);
    // The way to cancel a run.
    room.run("pause --reason mine").exits(0);
    assert!(room.run("resume").exits(0).stdout.contains("stays paused"));
    assert_eq!(pause()["reason"], "upgrade");

    room.run("pause --for 1h").exits(0);
    assert!(pause()["until"].is_null());
    room.run("resume --all").exits(0);
    assert!(pause()["until"].is_string());
    room.run("resume").exits(0);

    // A pause of its own that has run out makes no difference.
    room.run("pause --all").exits(0);
    room.run("pause --for 1ms").exits(0);
    assert!(room.run("resume").exits(0).stdout.contains("stays paused"));

    // One room can be let out of the window.
    room.run("pause --all").exits(0);
    room.run("resume").exits(0);
    assert!(pause().is_null());
}

#[test]
fn a_command_whose_write_is_not_confirmed_says_that_it_may_have_taken_effect() {
    let room = Room::local();
    let _leader = room.leader("", "work");
    room.run("pause --drain --wait 0").exits(75);
    execute(
        &room,
        "CREATE TRIGGER fail AFTER UPDATE ON lead_exec_leases WHEN new.room LIKE '%-controls'
         BEGIN SELECT RAISE(ABORT, 'cut off'); END",
    );
    for (command, words) in [
        ("pause", "the room may be paused"),
        ("resume", "the pause may have ended"),
        ("step-down", "the leader may still step down"),
    ] {
        room.run(command)
            .refuses(69, words)
            .says("'lead-exec status' will tell");
    }
}
