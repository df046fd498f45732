//! A cluster that is full, or has been restored from a snapshot.

use super::etcdctl;
use crate::support::harness::*;
use crate::support::servers::{Daemon, etcd, is_healthy};
use crate::support::{free_port, http};

fn small_room() -> Room {
    let settings = ["--quota-backend-bytes=1000000"];
    Room::on(Server::start_with(Kind::Etcd, &settings))
}

fn fill(room: &Room) {
    let put = json!({"key": "Ymln", "value": "eHh4".repeat(100_000)});
    until("etcd is full", || {
        let (status, _) = http::call(room.server.port, "POST /v3/kv/put", &put).unwrap();
        status != 200
    });
    until("the alarm is raised", || {
        etcdctl(room, "alarm list").contains("NOSPACE")
    });
}

fn make_room(room: &Room) {
    let deleted: Value = serde_json::from_str(&etcdctl(room, "del big -w json")).unwrap();
    let revision = &deleted["header"]["revision"];
    etcdctl(room, &format!("compact --physical {revision}"));
    etcdctl(room, "defrag");
    etcdctl(room, "alarm disarm");
}

fn findings(room: &Room) -> String {
    let endpoint = format!("etcd://127.0.0.1:{}", room.server.port);
    audit(&endpoint, &room.name).join("\n")
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn when_it_is_full_the_leader_and_its_successor_keep_their_jobs() {
    let room = small_room();
    let mut leader = room.leader("", "hold go");
    let mut standby = room.standby();
    assert!(!findings(&room).contains("NOSPACE"));
    fill(&room);
    assert!(findings(&room).contains("NOSPACE"));
    room.run("-n -- echo ran").exits(69).says("alarm disarm");
    room.assert_survives(&mut leader, Kind::Etcd.ttl());
    room.write("go", "");
    leader.end().exits(0);
    room.assert_takeover();
    room.await_work_for(&mut standby, Kind::Etcd.ttl());
    assert_eq!(room.status()["leader"], "b");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_round_does_not_start_while_its_receipt_could_not_be_written() {
    let room = small_room();
    let leader = room.leader("--once-per 1h", "work");
    let standby = room.job("b", "--once-per 1h -v", "beat").waiting();
    fill(&room);
    leader.terminate();
    standby.await_message("a receipt could not be written");
    assert_eq!(room.history(), ["a"]);
    make_room(&room);
    standby.end().exits(0);
    assert_eq!(room.history(), ["a", "b"]);
    assert_eq!(room.status()["last_run"]["candidate"], "b");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_audit_names_a_cluster_that_is_never_compacted() {
    let room = Room::on(Server::start(Kind::Etcd));
    assert!(!findings(&room).contains("compaction"));
    write_revisions(room.server.port, 1000);
    assert!(findings(&room).contains("--auto-compaction-retention"));
    etcdctl(&room, "compact 500");
    assert!(!findings(&room).contains("compaction"));
}

/// Side by side, so that they share their syncs.
fn write_revisions(port: u16, count: usize) {
    let put = || http::call(port, "POST /v3/kv/put", &json!({"key": "eA=="})).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| (0..count / 10).for_each(|_| assert_eq!(put().0, 200)));
        }
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn candidates_log_in_again_after_a_restore() {
    let room = Room::local();
    let [port, peer] = [free_port(), free_port()];
    let url = format!("http://127.0.0.1:{port}");
    let mut command = etcd(&room.path("data"), &url, &[peer], 0);
    command.arg("--bcrypt-cost=4");
    let server = Daemon::start(command, room.path("etcd.log"), is_healthy(port));
    let etcdctl = |arguments: &str| {
        let mut command = room.program("etcdctl");
        output_of(
            command
                .args(["--endpoints", &url])
                .args(arguments.split(' ')),
        )
    };
    // A token then names a Raft index that the restored cluster is far from reaching.
    write_revisions(port, 300);
    etcdctl("user add root:root");
    etcdctl("user grant-role root root");
    etcdctl("auth enable");
    etcdctl("--user root:root snapshot save snapshot");
    let options = format!("--ttl 5 --rejoin -e etcd://root@127.0.0.1:{port}");
    let _leader = room.lead(
        room.job("a", &options, "work")
            .env("LEAD_EXEC_TOKEN", "root"),
    );
    server.crash();
    until("the job has stopped", || room.job_processes("a").is_empty());
    fs::remove_dir_all(room.path("data")).unwrap();
    fs::remove_file(room.path("beats")).unwrap();
    let peer_url = format!("http://127.0.0.1:{peer}");
    etcdctl(&format!(
        "snapshot restore snapshot --data-dir data --name m0 --initial-cluster m0={peer_url} \
         --initial-advertise-peer-urls {peer_url}"
    ));
    server.revive();
    room.await_file("beats");
}
