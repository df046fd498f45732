//! A primary and its replica.

use super::*;

fn both(first: u16, second: u16) -> String {
    format!("postgres://admin@127.0.0.1:{first},127.0.0.1:{second}/postgres")
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_replica_never_answers_a_read() {
    let room = private_room();
    let replica = room.server.replica();
    let port = replica.port;
    let status = |url: String| room.run(&format!("status -e {url}"));
    status(url_at("admin", port)).refuses(69, "is a replica");

    room.run("-r another -- true").exits(0);
    until("the replica has the table", || {
        replica.sql("SELECT to_regclass('lead_exec_leases') IS NULL") == "f"
    });
    replica.sql("SELECT pg_wal_replay_pause()");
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
    let replica = room.server.replica();
    let port = replica.port;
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
    replica.promote();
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
    // To the candidate, the move to another server is a fail-over.
    room.run(&format!("-e {url} -- true")).exits(0);
    let url = format!("{url}?target_session_attrs=read-write");
    run_at(&room, &url).run().exits(0).silently();
    assert_eq!(
        room.server
            .sql("SELECT to_regclass('lead_exec_leases') IS NULL"),
        "f"
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_server_that_will_not_tell_its_epoch_is_used_without() {
    let room = private_room();
    room.server.sql(
        "CREATE ROLE app LOGIN PASSWORD 'p'; GRANT CREATE ON SCHEMA public TO app; \
         REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC",
    );
    let url = url_at("app:p", room.server.port);
    run_at(&room, &url).run().exits(0).silently();
    let findings = audit(&url, &room.name).concat();
    assert!(
        findings.contains("does not tell its system id"),
        "{findings}"
    );
}
