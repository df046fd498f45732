//! `lead-exec doctor`. What it says of one store's own set-up is tested with that store.

use super::history::{execute, listed};
use crate::support::harness::*;

pub fn warnings(ended: &Ended) -> Vec<&str> {
    ended
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("warning  "))
        .collect()
}

on_every_store!(it_tries_a_lease_of_its_own_beside_a_running_job);

fn it_tries_a_lease_of_its_own_beside_a_running_job(kind: Kind) {
    let room = Room::new(kind);
    let ended = room.run("doctor --ttl 30").exits(0).silently();
    for words in [
        "won a lease",
        "renewed it",
        "kept out",
        "ok       resigned",
        "A job can run",
    ] {
        assert!(ended.stdout.contains(words), "{}", ended.stdout);
    }
    if kind != Kind::OctoStore {
        assert_eq!(listed(&room), None);
    }
    let mut leader = room.leader("--ttl 30", "work");
    room.run("doctor --ttl 30").exits(0);
    room.assert_survives(&mut leader, Duration::from_millis(200));
}

#[test]
fn it_says_where_each_setting_came_from_and_shows_no_secret() {
    let room = Room::local();
    room.write(
        "config",
        "LEAD_EXEC_LOG_FORMAT=json\nLEAD_EXEC_TOKEN=hunter2\nLEAD_EXEC_TTL=7",
    );
    let ended = room.run("doctor --config config -r x").exits(0);
    for line in [
        "leases.db  (from LEAD_EXEC_ENDPOINT)",
        "room            x  (from the option)",
        "ttl             3  (from LEAD_EXEC_TTL)",
        "token           (hidden)  (from config)",
        "log-format      json  (from config)",
    ] {
        assert!(ended.stdout.contains(line), "{}", ended.stdout);
    }
    assert!(!ended.stdout.contains("hunter2"));
}

#[test]
fn it_warns_of_what_would_weaken_the_promise_and_fails_as_a_run_would() {
    let room = Room::local();
    let usual = warnings(&room.run("doctor --ttl 30").exits(0)).len();
    let assert_warns = |command: &mut Command, words: &str| {
        let ended = command.run().exits(0);
        let found = warnings(&ended);
        assert!(
            found.len() == usual + 1 && found.concat().contains(words),
            "{found:?}"
        );
    };
    let doctor = || room.command("doctor --ttl 30");
    assert_warns(
        doctor().env("LEAD_EXEC_TIMEOUT", "1h"),
        "nothing reads the variable LEAD_EXEC_TIMEOUT",
    );
    room.run("pause --create --reason upgrade").exits(0);
    assert_warns(&mut doctor(), "(upgrade)");

    execute(
        &room,
        "UPDATE lead_exec_leases SET receipts = '?' WHERE room LIKE '%-controls'",
    );
    doctor()
        .run()
        .exits(69)
        .says("'lead-exec resume' repairs them");
    doctor()
        .env("LEAD_EXEC_LOG_FILE", "missing/log")
        .run()
        .refuses(64, "log file");
    room.run("doctor -e http://127.0.0.1:1 --ttl 3")
        .refuses(64, "from 5s to 300s");
    room.run("doctor -e sqlite:/proc/db")
        .exits(69)
        .says("writable");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn it_names_a_clock_that_is_off_and_a_link_that_is_slow() {
    let room = Room::new(Kind::Etcd);
    let warned = |command: &mut Command| warnings(&command.run().exits(0)).concat();
    assert!(!warned(&mut room.command("doctor --ttl 60")).contains("clock"));
    assert!(
        warned(room.command("doctor --ttl 60").clock_off_by(90_000))
            .contains("ahead of the store's")
    );
    assert!(
        warned(room.command("doctor --ttl 60").clock_off_by(-90_000))
            .contains("behind the store's")
    );
    let link = room.link();
    link.set(Mode::SlowReplies(Duration::from_millis(500)));
    assert!(
        warned(room.command("doctor --ttl 9").envs(room.variables(&link))).contains("raise --ttl")
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn it_tells_wrong_set_ups_from_right_ones() {
    let kubernetes = Room::new(Kind::Kubernetes);
    let in_namespace = |namespace: &str, token| {
        let mut command =
            kubernetes.command(&format!("doctor --ttl 30 -e kubernetes://{namespace}"));
        command.env("LEAD_EXEC_TOKEN", token).run()
    };
    in_namespace("default", "admin-token").exits(0);
    in_namespace("defualt", "admin-token")
        .exits(69)
        .says("not found");
    in_namespace("kube-system", "t").exits(77).says("verb");

    let etcd = Room::new(Kind::Etcd);
    etcd.run(&format!(
        "doctor --ttl 30 -e http://127.0.0.1:{}",
        etcd.server.port
    ))
    .exits(69)
    .says("etcd://");
    let d1 = Room::new(Kind::D1);
    d1.command("doctor")
        .env("LEAD_EXEC_TOKEN", "wrong")
        .run()
        .exits(77);
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs tests/with-servers.sh"]
fn it_tells_a_role_that_cannot_make_the_table_and_a_server_that_can_forget() {
    let room = Room::on(Server::start(Kind::Postgres));
    room.server.sql("CREATE ROLE app LOGIN PASSWORD 'p'");
    let as_app = |password: &str| {
        let url = format!(
            "postgres://app:{password}@127.0.0.1:{}/postgres",
            room.server.port
        );
        room.run(&format!("doctor --ttl 30 -e {url}"))
    };
    assert!(
        !as_app("hunter2")
            .exits(77)
            .says("password")
            .stdout
            .contains("hunter2")
    );
    as_app("p").exits(77).says("CREATE");
    room.server.sql("GRANT CREATE ON SCHEMA public TO app");
    // The tests' servers do not wait for the disk.
    assert!(warnings(&as_app("p").exits(0)).concat().contains("fsync"));
}

#[test]
fn it_names_a_mechanism_that_the_host_lacks() {
    let room = Room::local();
    room.shell("ulimit -i 0; lead-exec -- echo ran")
        .run()
        .refuses(125, "timer");
    room.shell("ulimit -i 0; lead-exec doctor")
        .run()
        .exits(125)
        .says("ulimit -i");
}
