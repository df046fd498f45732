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
    run(&format!(
        "mount -t tmpfs -o size=256k none disk; \
 lead-exec -e sqlite:disk/db -- true; rm disk/db-*; {fill}"
    ))
    .refuses(69, "free some space");
    run("touch a b; mount --bind a b; lead-exec -e sqlite:b -- echo ran")
        .refuses(64, "whole folder");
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

/// Runs `command`, then leaves of the database only what had been synced.
fn cut_the_power_after(room: &Room, command: &mut Command) {
    fs::create_dir_all(room.path("synced")).unwrap();
    command.env("LD_PRELOAD", library("power-cut"));
    command.env("SYNCED_FOLDER", room.path("synced"));
    command.run().exits(0);
    for name in ["leases.db", "leases.db-wal", "leases.db-shm"] {
        let _ = fs::remove_file(room.server.path(name));
        let _ = fs::copy(room.path("synced").join(name), room.server.path(name));
    }
}

#[test]
fn a_power_cut_keeps_a_receipt_and_terms_still_rise() {
    let room = Room::local();
    cut_the_power_after(&room, &mut room.job("a", "", "beat"));
    cut_the_power_after(&room, &mut room.job("b", "--once-per 1h", "beat"));
    room.job("c", "--once-per 1h", "beat").run().exits(0);
    room.job("d", "", "beat").run().exits(0);
    assert_eq!(room.history(), ["a", "b", "d"]);
}

#[test]
fn a_power_cut_keeps_a_pause() {
    let room = Room::local();
    cut_the_power_after(&room, &mut room.command("pause --create"));
    room.run("-n -- echo ran").refuses(75, "paused");
}

#[test]
fn a_plain_run_does_not_wait_for_the_disk() {
    let room = Room::local();
    room.run("-- true").exits(0);
    // The first process to open the file rebuilds the log's index, and may sync it for that.
    let _holder = room.leader("-r other --ttl 1h", "work");
    cut_the_power_after(&room, &mut room.command("-- true"));
    assert_eq!(fs::read_dir(room.path("synced")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_fills_up_stops_no_job_as_root() {
    let room = Room::local();
    room.write(
        "mount",
        "mkdir disk; mount -t tmpfs -o size=256k none disk; exec \"$@\"",
    );
    let fill = "cat /dev/zero >disk/filler 2>/dev/null; work";
    let options = "-e sqlite:disk/db --once-per 1h";
    let mut leader = room.lead(&mut room.job_under("unshare -m sh mount", "a", options, fill));
    let disk = format!("/proc/{}/cwd/disk", leader.pid());
    assert!(fs::write(format!("{disk}/more"), "x").is_err());
    room.assert_survives(&mut leader, Kind::Local.ttl() * 3);
    let findings = audit(&format!("sqlite:{disk}/other"), &room.name).concat();
    assert!(findings.contains("is in memory") && findings.contains("only 0 KiB free"));
}

#[test]
fn the_audit_finds_nothing_on_an_ordinary_disk() {
    let path = format!("sqlite:{}/absent/db", env!("CARGO_TARGET_TMPDIR"));
    assert_eq!(audit(&path, "room"), [""; 0]);
}

#[test]
fn a_shortage_of_descriptors_is_named_and_starts_no_job() {
    let room = Room::local();
    let mut refusals_by_the_store = 0;
    // The loader needs one, beyond any that the tests have inherited.
    for limit in 6..40 {
        let run = format!("lead-exec -n --ttl 1 -e sqlite:{limit}/db -- echo ran");
        let ended = room.shell(&format!("ulimit -n {limit}; exec {run}")).run();
        if ended.status.success() {
            assert_eq!(ended.stdout, "ran\n");
            continue;
        }
        assert!(ended.status.code().is_some(), "{ended:?}");
        assert!(
            ended.stdout.is_empty() && ended.stderr.contains("open files"),
            "{ended:?}"
        );
        refusals_by_the_store += usize::from(ended.stderr.contains("cannot use the database"));
        assert!(limit < 39, "{ended:?}");
    }
    assert!(refusals_by_the_store > 0);
}
