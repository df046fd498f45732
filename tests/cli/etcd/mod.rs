//! etcd's own traps.

mod access;
mod cluster;
mod storage;

use crate::support::harness::*;

fn etcdctl(room: &Room, arguments: &str) -> String {
    output_of(room.server.etcdctl().args(arguments.split(' ')))
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn etcdctl_lock_and_we_exclude_each_other() {
    let room = Room::new(Kind::Etcd);
    let etcdctl = |script| {
        let mut command = room.program("etcdctl");
        command
            .args(room.server.etcdctl().get_args())
            .args(["lock", &room.name, "--", "bash", "-c", script])
            .start()
    };
    let keys = || {
        output_of(room.server.etcdctl().args([
            "get",
            "--prefix",
            "--keys-only",
            &format!("{}/", room.name),
        ]))
        .split_whitespace()
        .count()
    };
    let leader = room.leader("", "hold go");
    let theirs =
        etcdctl("until [ -e end ]; do echo etcdctl $ETCD_LOCK_REV 0 >>beats; sleep 0.05; done");
    until("etcdctl queues", || keys() == 2);
    room.write("go", "");
    leader.end().exits(0);
    until("etcdctl leads", || room.history().len() == 2);
    let standby = room.job("b", "", "beat").waiting();
    room.write("end", "");
    [theirs, standby]
        .into_iter()
        .for_each(|holder| _ = holder.end().exits(0));
    assert_eq!(room.history(), ["a", "etcdctl", "b"]);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn waiters_leave_nothing_behind_and_a_deleted_key_is_a_loss() {
    let room = Room::on(Server::start(Kind::Etcd));
    let etcdctl = |arguments: &str| etcdctl(&room, arguments);
    // With this TTL, only the leader's watch can notice the deletion in time.
    let leader = room.leader("--ttl 300", "work");
    room.run("-n --ttl 300 -- true").exits(75);
    room.run("--wait 0.3 --ttl 300 -- true").exits(75);
    room.job("b", "--ttl 300", "work").waiting().terminate();
    let queue = etcdctl(&format!("get --prefix {}/ -w json", room.name));
    let left: Value = serde_json::from_str(&queue).unwrap();
    assert_eq!(
        [&left["count"], &left["kvs"][0]["create_revision"]],
        [&json!(1), &json!(room.beats()[0].term)]
    );
    assert!(etcdctl("lease list").starts_with("found 1 leases"));
    etcdctl("del --prefix room");
    leader.end().exits(122).says("no longer ours");
    assert!(etcdctl("lease list").starts_with("found 0 leases"));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn every_renewal_needs_a_quorum() {
    let room = Room::new(Kind::Etcd);
    let link = room.link();
    let _leader = room.lead(room.job("a", "", "work").envs(room.variables(&link)));
    until("it has renewed three times", || {
        link.count("lease/keepalive") > 3
    });
    // A transaction whose branches are empty is answered by the member alone.
    let proofs = link
        .sent()
        .split("POST /v3/")
        .filter(|call| call.starts_with("kv/txn"))
        .map(|call| call.contains("\"success\":[{\"request_"))
        .collect::<Vec<_>>();
    assert!(
        proofs.len() >= 4 && proofs[..4] == [true; 4],
        "{}",
        link.sent()
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_silent_first_member_is_passed_over() {
    let room = Room::new(Kind::Etcd);
    let silent = room.link();
    silent.set(Mode::BlackHole);
    room.run(&format!(
        "-n --ttl 30 -e etcd://127.0.0.1:{},127.0.0.1:{} -- true",
        silent.port, room.server.port
    ))
    .exits(0)
    .silently();
}
