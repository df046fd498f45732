//! etcd's own traps.

use crate::support::harness::*;
use crate::support::servers::{Daemon, etcd, is_healthy, listens};
use crate::support::{free_port, http, pki::Pki};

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
        output_of(
            room.server
                .etcdctl()
                .args(["get", "--prefix", "--keys-only", &room.name]),
        )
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
    let etcdctl = |arguments: &str| output_of(room.server.etcdctl().args(arguments.split(' ')));
    // With this TTL, only the leader's watch can notice the deletion in time.
    let leader = room.leader("--ttl 300", "work");
    room.run("-n --ttl 300 -- true").exits(75);
    room.run("--wait 0.3 --ttl 300 -- true").exits(75);
    room.job("b", "--ttl 300", "work").waiting().terminate();
    let left: Value = serde_json::from_str(&etcdctl("get --prefix room -w json")).unwrap();
    assert_eq!(
        [&left["count"], &left["kvs"][0]["create_revision"]],
        [&json!(1), &json!(room.beats()[0].term)]
    );
    assert!(etcdctl("lease list").starts_with("found 1 leases"));
    etcdctl("del --prefix room");
    leader.end().exits(122).says("no longer ours");
    assert!(etcdctl("lease list").starts_with("found 0 leases"));
}

struct Cluster {
    members: Vec<Daemon>,
    ports: [u16; 3],
}

impl Cluster {
    fn start(room: &Room) -> Self {
        let [ports, peers] = [(); 2].map(|()| [(); 3].map(|()| free_port()));
        let member = |index: usize| {
            let command = etcd(
                &room.path(&format!("m{index}")),
                &format!("http://127.0.0.1:{}", ports[index]),
                &peers,
                index,
            );
            Daemon::start(command, room.path("etcd.log"), listens(ports[index]))
        };
        let cluster = Self {
            members: (0..3).map(member).collect(),
            ports,
        };
        cluster.await_health();
        cluster
    }

    fn await_health(&self) {
        until("every member is healthy", || {
            self.ports.iter().all(|port| is_healthy(*port)())
        });
    }

    fn endpoint(&self) -> String {
        format!(
            "-e etcd://{}",
            self.ports.map(|port| format!("127.0.0.1:{port}")).join(",")
        )
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_job_outlives_each_member_but_not_the_quorum() {
    let room = Room::local();
    let cluster = Cluster::start(&room);
    let mut leader = room.leader(
        &format!(
            "{} --ttl 15 --grace 0.5 --state-file state",
            cluster.endpoint()
        ),
        "work",
    );
    let lease_end = || {
        serde_json::from_str::<Value>(&room.read("state")).unwrap()["lease_until_boot_ms"].as_u64()
    };
    for member in &cluster.members {
        member.crash();
        let before = lease_end();
        until("the lease is renewed without that member", || {
            lease_end() > before || leader.has_ended()
        });
        member.revive();
        cluster.await_health();
    }
    room.assert_survives(&mut leader, Duration::from_secs(1));
    cluster.members[..2].iter().for_each(Daemon::crash);
    leader.end().exits(122).says("in time");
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

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn passwords_rights_and_expiring_tokens() {
    let room = Room::on(Server::start_with(
        Kind::Etcd,
        &["--auth-token-ttl=1", "--bcrypt-cost=4"],
    ));
    let as_user = |options: &str, password: &str| {
        let mut command = room.job(
            "a",
            &format!("-e etcd://app@127.0.0.1:{} {options}", room.server.port),
            "hold go",
        );
        command.env("LEAD_EXEC_TOKEN", password);
        command
    };
    room.write("go", "");
    as_user("", "authentication is off").run().exits(0);
    for arguments in [
        "user add root:root",
        "user add app:hunter2",
        "role add app",
        "role grant-permission app --prefix readwrite room",
        "user grant-role app app",
        "auth enable",
    ] {
        output_of(room.server.etcdctl().args(arguments.split(' ')));
    }
    room.run("-- echo ran").refuses(77, "etcd://USER@");
    assert!(
        !as_user("", "hunter3")
            .run()
            .refuses(77, "authentication failed")
            .stderr
            .contains("hunter")
    );
    as_user("-r other", "hunter2")
        .run()
        .refuses(77, "readwrite");

    fs::remove_file(room.path("go")).unwrap();
    fs::remove_file(room.path("beats")).unwrap();
    let mut leader = room.lead(&mut as_user("--ttl 9 --once-per 1h", "hunter2"));
    room.assert_survives(&mut leader, Duration::from_secs(9));
    room.write("go", "");
    leader.end().exits(0).silently();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn tls_with_client_certificates() {
    let (room, pki, port, plain_port) = (Room::local(), Pki::new(), free_port(), free_port());
    let mut command = etcd(
        &room.path("etcd"),
        &format!("https://127.0.0.1:{port},http://127.0.0.1:{plain_port}"),
        &[free_port()],
        0,
    );
    command.args([
        "--client-cert-auth",
        "--bcrypt-cost=4",
        "--trusted-ca-file",
        &pki.path("ca.crt"),
        "--cert-file",
        &pki.path("server.crt"),
        "--key-file",
        &pki.path("server.key"),
    ]);
    let _server = Daemon::start(command, room.path("etcd.log"), is_healthy(plain_port));
    let run = |user: &str, identity: Option<&str>| {
        let mut command = room.command(&format!(
            "-q --ttl 30 -e etcds://{user}localhost:{port} --ca-file {}",
            pki.path("ca.crt")
        ));
        command.envs(identity.into_iter().flat_map(|name| {
            [
                ("LEAD_EXEC_CERT_FILE", pki.path(&format!("{name}.crt"))),
                ("LEAD_EXEC_KEY_FILE", pki.path(&format!("{name}.key"))),
            ]
        }));
        command
            .env("LEAD_EXEC_TOKEN", "root")
            .args(["--", "true"])
            .run()
    };
    run("", Some("named")).exits(0);
    run("", None).refuses(77, "client certificate");
    for (call, body) in [
        ("user/add", json!({"name": "root", "password": "root"})),
        ("role/add", json!({"name": "root"})),
        ("user/grant", json!({"user": "root", "role": "root"})),
        ("enable", json!({})),
    ] {
        assert_eq!(
            http::call(plain_port, &format!("POST /v3/auth/{call}"), &body)
                .unwrap()
                .0,
            200
        );
    }
    run("root@", Some("named")).refuses(77, "without a CN");
    run("root@", Some("client")).exits(0);
}
