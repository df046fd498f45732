//! Several members.

use crate::support::free_port;
use crate::support::harness::*;
use crate::support::servers::{Daemon, etcd, is_healthy, listens};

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
fn the_audit_counts_the_members_and_those_that_are_listed() {
    let room = Room::new(Kind::Etcd);
    let cluster = Cluster::start(&room);
    let of_members = |endpoint: &str| {
        let mut findings = audit(endpoint.trim_start_matches("-e "), &room.name);
        findings.retain(|finding| finding.contains("jobs stop while"));
        findings.concat()
    };
    let alone = |port| format!("etcd://127.0.0.1:{port}");
    assert!(of_members(&alone(room.server.port)).contains("has one member"));
    assert!(of_members(&alone(cluster.ports[0])).contains("names one of etcd's 3 members"));
    assert_eq!(of_members(&cluster.endpoint()), "");
}
