//! The embedded store's file.

use crate::support::harness::*;

#[test]
fn fifty_first_runs_race_and_each_gets_its_turn() {
    let room = Room::local();
    let racers: Vec<_> = (0..50)
        .map(|racer| {
            room.job(
                &format!("r{racer}"),
                "-q --ttl 1h -e sqlite:new/folder/db",
                "beat; beat",
            )
            .start()
        })
        .collect();
    racers
        .into_iter()
        .for_each(|racer| _ = racer.end().exits(0).silently());
    assert_eq!(room.history().len(), 50);
}

#[test]
fn a_file_that_cannot_serve_is_left_alone() {
    let room = Room::local();
    let notes = "my notes ".repeat(500);
    room.write("notes", &notes);
    room.run("-e sqlite:notes -- echo ran")
        .refuses(69, "not a database");
    room.run("-e sqlite:notes/db -- echo ran")
        .refuses(69, "writable");
    room.run("-e sqlite:/proc/db -- echo ran")
        .refuses(69, "writable");
    assert_eq!(room.read("notes"), notes);

    let execute = |file, sql| {
        rusqlite::Connection::open(room.path(file))
            .unwrap()
            .execute_batch(sql)
            .unwrap()
    };
    execute("app.db", "CREATE TABLE users (name)");
    room.run("-e sqlite:app.db -- echo ran")
        .refuses(69, "another program's");
    room.run("-e sqlite:ours.db -- true").exits(0);
    execute("ours.db", "UPDATE lead_exec_leases SET format = 2");
    room.run("-e sqlite:ours.db -- echo ran")
        .refuses(69, "upgrade lead-exec");
    execute("ours.db", "PRAGMA user_version = 2");
    room.run("-e sqlite:ours.db -r other -- echo ran")
        .refuses(69, "upgrade lead-exec");
    fs::hard_link(room.path("ours.db"), room.path("twin.db")).unwrap();
    room.run("-e sqlite:twin.db -- echo ran")
        .refuses(64, "whole folder");
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_or_a_file_mounted_alone_starts_no_job_as_root() {
    let room = Room::local();
    let run = |script: &str| {
        room.program("unshare")
            .args(["-m", "sh", "-c", script])
            .run()
    };
    let fill = "cat /dev/zero >disk/filler 2>/dev/null; lead-exec -e sqlite:disk/db -- echo ran";
    run(&format!(
        "mkdir disk; mount -t tmpfs -o size=64k none disk; {fill}"
    ))
    .refuses(69, "free some space");
    run(&format!("mount -t tmpfs -o size=256k none disk; lead-exec -e sqlite:disk/db -- true; rm disk/db-*; {fill}"))
        .refuses(69, "free some space");
    run("touch a b; mount --bind a b; lead-exec -e sqlite:b -- echo ran")
        .refuses(64, "whole folder");
}

#[test]
fn deleting_the_file_stops_the_job_before_a_standby_starts() {
    let room = Room::local();
    let leader = room.leader("", "trap '' TERM; work");
    let _standby = room.standby();
    fs::remove_file(room.server.path("leases.db")).unwrap();
    leader.end().exits(122).says("no longer ours");
    room.assert_takeover();
}

#[test]
fn a_locked_file_stops_the_job_in_time() {
    let room = Room::local();
    let leader = room.leader("", "work");
    let blocker = rusqlite::Connection::open(room.server.path("leases.db")).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    leader.end().exits(122).says("in time");
}

#[test]
#[ignore = "needs root"]
fn candidates_in_other_time_namespaces_agree_on_expiry_as_root() {
    let room = Room::local();
    let _leader = room.leader("--ttl 1m", "work");
    room.job_under("unshare --time --boottime 86400 --fork", "b", "-n", "work")
        .run()
        .exits(75);
}
