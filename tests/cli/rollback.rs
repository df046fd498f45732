//! Stores that go back in time, by a fail-over, a restore or a restart.
#![cfg_attr(
    not(any(feature = "mysql", feature = "postgres")),
    allow(dead_code, reason = "these tests need a store that this build lacks")
)]

use crate::support::harness::*;

const WAIT: &str = "may have forgotten a lease";

on_replicating_servers!(
    a_newcomer_waits_after_a_lagging_replica_is_promoted,
    a_standby_waits_after_a_restore,
    a_restored_dump_may_hold_the_leaders_own_term,
    a_leader_whose_lease_survives_a_promotion_works_on,
    giving_up_in_the_wait_is_an_outage,
);

/// It is cut off, so that its job works on until the deadline.
fn cut_off_leader(room: &Room, link: &Link, before_the_cut: impl FnOnce()) -> Running {
    let mut job = room.job("a", "--grace 0", "work");
    let leader = room.lead(job.envs(room.variables(link)));
    before_the_cut();
    link.set(Mode::BlackHole);
    leader
}

fn used_room(kind: Kind) -> Room {
    let room = Room::on(Server::primary(kind));
    room.run("-- true").exits(0);
    room
}

/// Promotes a replica that has all that the room's server holds now, and will lack the rest.
fn fork(room: &Room) -> std::sync::Arc<Server> {
    let replica = room.server.replica();
    replica.promote();
    replica
}

fn a_newcomer_waits_after_a_lagging_replica_is_promoted(kind: Kind) {
    let mut room = used_room(kind);
    let promoted = fork(&room);
    let link = room.link();
    let leader = cut_off_leader(&room, &link, || ());
    room.server = promoted;
    let newcomer = room.job("b", "--once-per 1000d", "work").start();
    room.assert_takeover();
    leader.end().exits(122);
    let said = newcomer.stderr();
    assert!(said.contains(WAIT) && said.lines().count() == 1, "{said}");
}

fn a_standby_waits_after_a_restore(kind: Kind) {
    let room = used_room(kind);
    let dump = room.server.dump();
    let (link, mut standby) = (room.link(), None);
    let _leader = cut_off_leader(&room, &link, || standby = Some(room.standby()));
    room.server.restore(&dump);
    room.assert_takeover();
    standby.unwrap().await_message(WAIT);
}

fn a_restored_dump_may_hold_the_leaders_own_term(kind: Kind) {
    let room = used_room(kind);
    let link = room.link();
    let mut job = room.job("a", "--grace 0", "work");
    let mut leader = room.lead(job.envs(room.variables(&link)));
    let dump = room.server.dump();
    room.await_work_for(&mut leader, kind.ttl());
    let standby = room.standby();
    link.set(Mode::BlackHole);
    room.server.restore(&dump);
    room.assert_takeover();
    standby.await_message(WAIT);
}

fn a_leader_whose_lease_survives_a_promotion_works_on(kind: Kind) {
    let room = used_room(kind);
    let link = room.link();
    let mut job = room.job("a", "--ttl 15", "work");
    let endpoint = room.variables(&link)[0]
        .1
        .replace("max_ttl=5", "max_ttl=15");
    let mut leader = room.lead(job.env("LEAD_EXEC_ENDPOINT", endpoint));
    let promoted = fork(&room);
    link.redirect(promoted.port);
    room.server.daemon().crash();
    room.assert_survives(&mut leader, Duration::from_secs(15));
}

fn giving_up_in_the_wait_is_an_outage(kind: Kind) {
    let mut room = used_room(kind);
    room.server = fork(&room);
    let endpoint = room.server.variables(room.server.port).remove(0).1;
    room.settings = vec![
        ("LEAD_EXEC_TTL", "120".to_owned()),
        (
            "LEAD_EXEC_ENDPOINT",
            endpoint.replace("max_ttl=5", "max_ttl=120"),
        ),
    ];
    for options in ["-n", "-n -E 0", "-n --once-per 1h", "-n -E 0 --slots 2"] {
        let ended = room.run(&format!("{options} -- echo ran"));
        ended.refuses(69, WAIT).says("cannot be won for ");
    }
    let status = room.run("status").exits(0).stdout;
    assert!(status.contains("the store may have forgotten"), "{status}");
}

mod sql {
    use super::*;

    on_sql_servers!(
        only_a_restart_that_can_lose_commits_costs_a_wait,
        a_table_that_is_being_restored_is_left_empty,
        a_rollback_that_one_slot_shows_holds_for_all,
    );

    fn only_a_restart_that_can_lose_commits_costs_a_wait(kind: Kind) {
        let durable = match kind {
            Kind::Postgres => "--fsync=on",
            _ => "--innodb-flush-log-at-trx-commit=1",
        };
        for (settings, status) in [(&[durable][..], 0), (&[], 69)] {
            let room = Room::on(Server::start_with(kind, settings));
            room.run("-n -- true").exits(0).silently();
            // MySQL tells its start to the second.
            let second = now().floor();
            until("a second has passed", || now() > second + 1.0);
            room.server.restart();
            room.run("-n --ttl 60 -- true").exits(status);
        }
    }

    fn a_rollback_that_one_slot_shows_holds_for_all(kind: Kind) {
        let room = Room::on(Server::start(kind));
        let link = room.link();
        let in_slot_1 = "echo >$LEASE_CANDIDATE; [ $LEASE_SLOT = 1 ] && work; nap 300";
        let host = room.job("b", "--slots 2 --rejoin", in_slot_1).start();
        room.await_file("b");
        let mut job = room.job("a", "--slots 2 --grace 0", in_slot_1);
        let cut_off = room.lead(job.envs(room.variables(&link)));
        link.set(Mode::BlackHole);
        room.server.sql("DELETE FROM lead_exec_leases");
        host.await_message(WAIT);
        cut_off.end().exits(122);
        assert_eq!(room.history(), ["a"]);
    }

    /// A row of ours would fail the dump's own, and so the whole restore.
    fn a_table_that_is_being_restored_is_left_empty(kind: Kind) {
        let room = Room::on(Server::start(kind));
        room.run("-- true").exits(0);
        room.server.sql("DELETE FROM lead_exec_leases");
        room.run("status").exits(1);
        assert_eq!(room.server.sql("SELECT room FROM lead_exec_leases"), "");
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_standby_waits_after_a_restore_of_etcd() {
    let room = Room::on(Server::start(Kind::Etcd));
    let (data, backup) = (room.server.path("etcd"), room.server.path("backup"));
    let etcd = room.server.daemon();
    etcd.crash();
    output_of(Command::new("cp").arg("-a").arg(&data).arg(&backup));
    etcd.revive();

    let link = room.link();
    let mut job = room.job("a", "--ttl 15 --grace 0", "work");
    let _leader = room.lead(job.envs(room.variables(&link)));
    let standby = room.job("b", "--ttl 15", "work").waiting();
    link.set(Mode::BlackHole);
    etcd.crash();
    fs::remove_dir_all(&data).unwrap();
    fs::rename(backup, data).unwrap();
    etcd.revive();
    until("b works", || room.read("beats").contains("b "));
    // A restore of etcd lowers the term, so only the order of the beats can tell.
    until("a has ended", || room.job_processes("a").is_empty());
    let mut workers: Vec<_> = room
        .beats()
        .into_iter()
        .map(|beat| beat.candidate)
        .collect();
    workers.dedup();
    assert_eq!(workers, ["a", "b"]);
    standby.await_message(WAIT);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_standby_waits_after_the_keys_of_its_room_are_deleted_from_etcd() {
    let room = Room::new(Kind::Etcd);
    let (link, mut standby) = (room.link(), None);
    let _leader = cut_off_leader(&room, &link, || standby = Some(room.standby()));
    output_of(room.server.etcdctl().args(["del", "--prefix", &room.name]));
    room.assert_takeover();
    standby.unwrap().await_message(WAIT);
}

#[test]
#[cfg(feature = "redis")]
#[ignore = "needs tests/with-servers.sh"]
fn in_the_wait_doctor_says_why_it_is_slow() {
    let mut room = used_room(Kind::Redis);
    room.server = fork(&room);
    room.run("doctor").exits(0).says(WAIT);
}
