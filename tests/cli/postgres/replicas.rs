//! A primary and its replica.

use super::*;

/// A copy of the room's server that follows it. Gives its port too.
fn replica_of(room: &Room) -> (Daemon, u16) {
    let rules = "local replication all trust\nhost all all all trust\n";
    fs::write(room.server.path("db/pg_hba.conf"), rules).unwrap();
    room.server.restart();
    let data = room.server.path("replica");
    let mut copy = as_server_user("pg_basebackup");
    copy.arg("-h").arg(room.server.path(""));
    copy.args(["-p", &room.server.port.to_string(), "-U", "admin"]);
    output_of(copy.args(["-RN", "-c", "fast", "-D"]).arg(&data));
    let port = free_port();
    let mut command = as_server_user("postgres");
    command.arg("-D").arg(&data).arg("-k").arg(&data);
    command.args(["-p", &port.to_string(), "-h", "127.0.0.1", "-F"]);
    let log = room.path("replica.log");
    let is_ready = move || {
        let mut probe = Command::new("pg_isready");
        probe.args(["-q", "-h", "127.0.0.1", "-p", &port.to_string()]);
        probe.status().unwrap().success()
    };
    (Daemon::start(command, log, is_ready), port)
}

fn sql_at(room: &Room, port: u16, sql: &str) -> String {
    output_of(
        room.program("psql")
            .args(["-XAt", "-c", sql, &url_at("admin", port)]),
    )
}

fn both(first: u16, second: u16) -> String {
    format!("postgres://admin@127.0.0.1:{first},127.0.0.1:{second}/postgres")
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_replica_never_answers_a_read() {
    let room = private_room();
    let (_replica, port) = replica_of(&room);
    let status = |url: String| room.run(&format!("status -e {url}"));
    status(url_at("admin", port)).refuses(69, "is a replica");

    room.run("-r another -- true").exits(0);
    until("the replica has the table", || {
        sql_at(
            &room,
            port,
            "SELECT to_regclass('lead_exec_leases') IS NULL",
        ) == "f"
    });
    sql_at(&room, port, "SELECT pg_wal_replay_pause()");
    let _leader = room.leader("", "work");
    status(url_at("admin", port)).refuses(69, "is a replica");
    status(both(port, room.server.port)).exits(0);
    let findings = audit(&url_at("admin", room.server.port), &room.name).concat();
    assert!(findings.contains("waits for no replica"), "{findings}");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_leader_follows_a_switch_over() {
    let room = private_room();
    let (_replica, port) = replica_of(&room);
    alter_system(&room, "synchronous_standby_names", "*");
    let url = both(room.server.port, port);
    let mut leader = room.leader(&format!("--ttl 15 -e {url}"), "work");
    until("the replica has the lease", || {
        room.server
            .sql("SELECT flush_lsn = pg_current_wal_lsn() FROM pg_stat_replication")
            == "t"
    });
    // The old primary is back as a replica before the leader has noticed anything.
    fs::write(room.server.path("db/standby.signal"), "").unwrap();
    room.server.restart();
    sql_at(&room, port, "SELECT pg_promote()");
    room.assert_survives(&mut leader, Duration::from_secs(12));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_server_that_refuses_writes_is_passed_over() {
    let read_only = private_room();
    read_only.run("-- true").exits(0);
    alter_system(&read_only, "default_transaction_read_only", "on");
    let room = private_room();
    let url = both(read_only.server.port, room.server.port);
    run_at(&room, &url).run().exits(0);
    let url = format!("{url}?target_session_attrs=read-write");
    run_at(&room, &url).run().exits(0).silently();
    assert_eq!(
        room.server
            .sql("SELECT to_regclass('lead_exec_leases') IS NULL"),
        "f"
    );
}
