//! What PostgreSQL can acknowledge and then forget.

use super::*;
use nix::unistd::Pid;

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_win_outlives_a_crash_with_synchronous_commit_off_even_through_a_pooler() {
    let room = room_with(&["--synchronous_commit=off", "--wal_writer_delay=10s"]);
    let (_pooler, port) = pgbouncer(&room);
    room.run("-- true").exits(0);
    room.server.sql("CHECKPOINT");
    let writer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'";
    let writer = Pid::from_raw(room.server.sql(writer).parse().unwrap());
    send(writer, Signal::SIGSTOP);
    let mut command = room.job("a", "--ttl 300", "work");
    let _leader = room.lead(command.envs(room.server.variables(port)));
    send(writer, Signal::SIGKILL);
    until("it has recovered", || {
        let log = room.server.daemon().log();
        log.matches("ready to accept connections").count() == 2
    });
    room.run("-n -- echo ran").exits(75);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn only_a_commit_level_of_off_is_changed() {
    let room = private_room();
    room.run("-- true").exits(0);
    // A deferred trigger sees the setting that the commit goes by.
    room.server.sql(
        "CREATE TABLE levels (room TEXT, level TEXT);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           INSERT INTO levels VALUES (NEW.room, current_setting('synchronous_commit'));
           RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON lead_exec_leases
           INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()",
    );
    for (level, used) in [
        ("off", "on"),
        ("local", "local"),
        ("remote_write", "remote_write"),
        ("remote_apply", "remote_apply"),
    ] {
        alter_system(&room, "synchronous_commit", level);
        room.run(&format!("-r {level} --once-per 1h -- true"))
            .exits(0);
        let seen = format!(
            "SELECT count(*) >= 3, min(level), max(level) FROM levels WHERE room = '{level}'"
        );
        assert_eq!(room.server.sql(&seen), format!("t|{used}|{used}"));
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_win_whose_wait_for_a_replica_is_cancelled_starts_no_job() {
    let room = room_with(&["--client_min_messages=error", "--fsync=on"]);
    room.run("-- true").exits(0);
    alter_system(&room, "synchronous_standby_names", "absent");
    // The checkpointer tells the other processes of this setting, a moment later.
    room.server.restart();
    let candidate = room.job("a", "--ttl 300", "work").start();
    let waits = "wait_event = 'SyncRep'";
    until("its win waits", || backends(&room, waits) == 1);
    let cancel = format!("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE {waits}");
    room.server.sql(&cancel);
    candidate.await_message("stopped waiting for its synchronous replica");
    assert!(room.beats().is_empty());
    alter_system(&room, "synchronous_standby_names", "");
    until("the job works", || !room.beats().is_empty());
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_unlogged_table_is_refused() {
    let room = private_room();
    room.run("-- true").exits(0).silently();
    room.server.sql("ALTER TABLE lead_exec_leases SET UNLOGGED");
    let refusal = room.run("-- echo ran").refuses(69, "is unlogged").stderr;
    room.run("pause").refuses(69, "is unlogged");
    room.run("status").exits(1);
    let accepting = url_at("admin", room.server.port) + "?accept_loss=true";
    run_at(&room, &accepting).run().exits(0).silently();
    let cure = refusal
        .split("; ")
        .find_map(|part| part.strip_prefix("run "));
    room.server.sql(cure.unwrap());
    room.run("-- true").exits(0).silently();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_audit_names_each_way_to_forget() {
    let findings = |room: &Room| audit(&url_at("admin", room.server.port), &room.name).join("\n");
    assert!(findings(&private_room()).contains("fsync=off"));

    let room = room_with(&["--fsync=on", "--synchronous_commit=local"]);
    assert_eq!(findings(&room), "");
    room.run("-- true").exits(0);
    assert_eq!(findings(&room), "");
    room.server.sql(
        "ALTER TABLE lead_exec_leases SET UNLOGGED;
         CREATE SCHEMA other; CREATE TABLE other.lead_exec_leases ()",
    );
    alter_system(&room, "synchronous_standby_names", "absent");
    let found = findings(&room);
    for words in ["SET LOGGED", "leases in other", "synchronous_commit=local"] {
        assert!(found.contains(words), "{found}");
    }
}
