//! `--only-if` and `--health-cmd`.

use super::history::of_runs;
use super::pause::state_file;
use crate::support::harness::*;
use std::os::unix::net::UnixDatagram;

/// A candidate whose `option` is the shell command `check`.
fn checked(room: &Room, id: &str, options: &str, option: &str, check: &str) -> Command {
    let mut command = room.command(&format!("--id {id} {options} {option}"));
    command.args([check, "--", "bash", "-c", &format!("{JOB_FUNCTIONS}work")]);
    command
}

on_every_store!(a_host_leads_only_while_its_check_passes);

fn a_host_leads_only_while_its_check_passes(kind: Kind) {
    let room = Room::new(kind);
    let host = |id: &str| {
        let options = format!("--rejoin --health-interval 2 --state-file {id}.json");
        checked(
            &room,
            id,
            &options,
            "--only-if",
            "test -e fit-$LEASE_CANDIDATE",
        )
    };
    let is_unfit = |id: &str| state_file(&room, &format!("{id}.json"))["reason"] == "unfit";
    ["fit-a", "fit-c"]
        .into_iter()
        .for_each(|name| room.write(name, ""));
    let _leader = room.lead(&mut host("a"));
    // It joins any queue first, and must then leave it to the one behind.
    let _ahead = host("c").waiting();
    let _behind = host("b").start();
    until("b stays out", || is_unfit("b"));
    fs::rename(room.path("fit-c"), room.path("fit-b")).unwrap();
    until("they change places", || is_unfit("c") && !is_unfit("b"));
    fs::remove_file(room.path("fit-a")).unwrap();
    room.assert_takeover();
}

#[test]
fn a_failing_check_makes_the_room_busy() {
    let room = Room::local();
    let run = |options| checked(&room, "a", options, "--only-if", "echo not primary; exit 3").run();
    run("-n").refuses(75, "--only-if exited with status 3: not primary");
    run("-n -E 0").exits(0).silently();
    run("--once-per 2s").refuses(75, "not primary");
    // Another host's run is all that a healthy night needs.
    room.run("--once-per 1h -- true").exits(0);
    run("--once-per 1h").exits(0).silently();
    assert!(room.beats().is_empty());
    room.run("--health-interval 1 -- true")
        .refuses(64, "nothing to time");
    checked(&room, "a", "", "--only-if", " ")
        .run()
        .refuses(64, "it is empty");
}

#[test]
fn the_check_runs_again_after_a_win_and_may_outlast_the_ttl() {
    let room = Room::local();
    let only_before = r#"test -z "$LEASE_TERM" || { touch refused; exit 1; }"#;
    checked(&room, "a", "-n", "--only-if", only_before)
        .run()
        .exits(75);
    assert!(room.path("refused").exists() && room.beats().is_empty());

    let slow = r#"test -z "$LEASE_TERM" || { echo $LEASE_TERM >>terms; sleep 4; }"#;
    let _leader = room.lead(&mut checked(
        &room,
        "a",
        "--health-interval 1m",
        "--only-if",
        slow,
    ));
    assert_eq!(room.read("terms").trim(), room.beats()[0].term.to_string());
}

#[test]
fn an_unhealthy_leader_steps_down_and_says_why() {
    let room = Room::local();
    let socket = UnixDatagram::bind(room.path("notify")).unwrap();
    socket
        .set_read_timeout(Some(crate::support::TIMEOUT))
        .unwrap();
    // Two failures in a row are forgiven, and the third is not.
    room.write("answers", "0\n1\n1\n0\n1\n1\n1\n0\n");
    let check = "echo >>checks; exit $(sed -n $(wc -l <checks)p answers)";
    let mut leader = checked(
        &room,
        "a",
        "--rejoin --health-interval 1",
        "--health-cmd",
        check,
    );
    let _leader = room.lead(leader.env("NOTIFY_SOCKET", room.path("notify")));
    let _standby = room.standby();
    let mut bytes = [0; 512];
    while !socket
        .recv(&mut bytes)
        .map(|length| {
            String::from_utf8_lossy(&bytes[..length]).contains("STATUS=standby; unhealthy")
        })
        .unwrap()
    {}
    room.assert_takeover();
    assert_eq!(room.read("checks").lines().count(), 7);
    assert!(
        room.run("status")
            .stdout
            .contains("unhealthy, as --health-cmd exited with status 1")
    );
}

#[test]
fn early_failures_count_only_after_the_start_period() {
    let room = Room::local();
    let options = "--health-interval 0.2 --health-retries 1 --health-start-period 2";
    checked(&room, "a", options, "--health-cmd", "false")
        .run()
        .exits(122)
        .says("unhealthy");
    assert!(of_runs(&room, "duration_ms")[0].as_u64() >= Some(2000));
    assert_eq!(room.status()["state"], "failed");
}

#[test]
fn a_check_that_misbehaves_only_fails() {
    let checks = [
        ("sleep 100", "did not end within"),
        ("setsid -f sleep 100; sleep 100 & exit 4", "status 4"),
        ("yes", "did not end within"),
        ("./missing", "status 127"),
    ];
    for (check, words) in checks {
        let room = Room::local();
        let options = "--health-interval 1 --health-retries 2 --health-start-period 0";
        checked(&room, "a", options, "--health-cmd", check)
            .run()
            .refuses(122, words);
        assert_eq!(of_runs(&room, "outcome"), ["stopped"], "{check}");
        until("nothing of it is left", || room.processes("").is_empty());
    }
}

#[test]
fn unhealthy_hosts_each_take_a_turn_at_most_once_a_ttl() {
    let room = Room::local();
    let options = "--rejoin --health-interval 0.3 --health-retries 1 --health-start-period 0";
    let _hosts = ["a", "b"].map(|id| checked(&room, id, options, "--health-cmd", "false").start());
    until("each has had turns", || room.history().len() >= 5);
    let mut starts = room.beats();
    starts.dedup_by_key(|beat| beat.term);
    for id in ["a", "b"] {
        let times: Vec<_> = starts
            .iter()
            .filter(|beat| beat.candidate == id)
            .map(|beat| beat.at)
            .collect();
        let ttl = Kind::Local.ttl().as_secs_f64();
        assert!(
            times.len() >= 2 && times.is_sorted_by(|one, next| next - one >= ttl),
            "{times:?}"
        );
    }
}
