//! Replicas, and real Sentinels.

use super::run_at;
use crate::support::harness::*;
use crate::support::servers::{Daemon, listens, redis_cli};
use crate::support::{block_on, free_port, records};
use lead_exec::store::Bid;
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::names::Part;
use std::sync::Arc;

on_both!(
    nothing_counts_until_the_replica_has_it,
    a_failover_under_a_running_job_leaves_one_job,
);

fn sentinel(room: &Room, primary: u16) -> (u16, Daemon) {
    sentinel_with(room, primary, "")
}

fn sentinel_with(room: &Room, primary: u16, setting: &str) -> (u16, Daemon) {
    let port = free_port();
    let config = format!("sentinel-{port}.conf");
    let settings = format!(
        "bind 127.0.0.1\nport {port}\ndir .\nsentinel monitor main 127.0.0.1 {primary} 2\n\
         sentinel down-after-milliseconds main 4000\nsentinel failover-timeout main 8000\n{setting}\n"
    );
    room.write(&config, &settings);
    let mut command = room.server.kind.redis_program();
    command
        .current_dir(room.path(""))
        .args([&config, "--sentinel"]);
    let log = room.path(&format!("sentinel-{port}.log"));
    (port, Daemon::start(command, log, listens(port)))
}

/// A primary, two replicas and three Sentinels.
struct Group {
    room: Room,
    replicas: [Arc<Server>; 2],
    sentinels: Vec<(u16, Daemon)>,
}

impl Group {
    fn new(kind: Kind) -> Self {
        let room = Room::on(Server::forgetful_redis(kind, &[]));
        let replicas = [(); 2].map(|()| room.server.replica());
        let start = |_| sentinel(&room, room.server.port);
        let sentinels: Vec<_> = (0..3).map(start).collect();
        for (port, _) in &sentinels {
            until("the Sentinels know of all", || {
                redis_cli(*port, &["INFO", "sentinel"]).contains("slaves=2,sentinels=3")
            });
        }
        Self {
            room,
            replicas,
            sentinels,
        }
    }

    /// It lists the first `count` Sentinels.
    fn endpoint(&self, count: usize) -> String {
        let host = |(port, _): &(u16, _)| format!("127.0.0.1:{port}");
        let hosts: Vec<_> = self.sentinels[..count].iter().map(host).collect();
        format!("redis+sentinel://{}/main?max_ttl=5", hosts.join(","))
    }

    fn job(&self, id: &str, options: &str) -> Command {
        let mut command = self.room.job(id, options, "work");
        command.env("LEAD_EXEC_ENDPOINT", self.endpoint(3));
        command
    }

    fn ask_for_failover(&self) {
        until("a Sentinel agrees", || {
            redis_cli(self.sentinels[0].0, &["SENTINEL", "FAILOVER", "main"]) == "OK"
        });
        self.await_failover();
    }

    fn await_failover(&self) {
        let old = self.room.server.port.to_string();
        for (port, _) in &self.sentinels {
            until("the Sentinels name another primary", || {
                !redis_cli(*port, &["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"]).ends_with(&old)
            });
        }
    }

    /// The new primary then knows nothing of the lease, as if it had lagged.
    fn forget_lease(&self) {
        let key = format!("lead-exec:{}", self.room.name);
        let replies = self
            .replicas
            .iter()
            .map(|server| server.redis(&["DEL", &key]));
        assert_eq!(replies.filter(|count| count == "1").count(), 1);
    }

    /// Waits until the last job has lasted for longer than any lease from before this call.
    fn await_settled_job(&self) {
        let count = self.room.beats().len();
        until("a job works for long", || {
            let beats = self.room.beats();
            let Some(last) = beats[count..].last() else {
                return false;
            };
            let first = beats[count..].iter().find(|beat| beat.term == last.term);
            last.at > first.unwrap().at + 6.0
        });
    }
}

fn nothing_counts_until_the_replica_has_it(kind: Kind) {
    let room = Room::on(Server::forgetful_redis(kind, &[]));
    let replica = room.server.replica();
    let on_replica = format!("status -e redis://127.0.0.1:{}", replica.port);
    room.run(&on_replica).refuses(69, "is a replica");

    let endpoint = format!(
        "redis://127.0.0.1:{}?max_ttl=5&replicas=1",
        room.server.port
    );
    let leader = room.lead(&mut room.job("a", &format!("-e {endpoint}"), "work"));
    replica.daemon().signal(Signal::SIGSTOP);
    leader.end().exits(122);
    let unconfirmed = "only 0 of the 1 replicas";
    room.run(&format!("status -e {endpoint}"))
        .refuses(69, unconfirmed);
    let standby = room.job("b", &format!("-e {endpoint}"), "work").start();
    standby.await_message(unconfirmed);
    assert_eq!(room.history(), ["a"]);
    replica.daemon().signal(Signal::SIGCONT);
    room.assert_takeover();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn losing_a_replica_stops_no_job() {
    let room = Room::on(Server::primary(Kind::Redis));
    let replica = room.server.replica();
    let mut leader = room.leader("", "work");
    replica.daemon().signal(Signal::SIGSTOP);
    room.assert_survives(&mut leader, Kind::Redis.ttl());
    // The replica could be promoted, and would lack the pause.
    for command in ["pause", "resume"] {
        room.run(command).exits(69).says("only 0 of the 1 replicas");
    }
}

/// The old primary stays up, and would go on renewing over an open connection.
#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_leader_follows_its_address_to_another_server() {
    let room = Room::on(Server::primary(Kind::Redis));
    let other = Server::primary(Kind::Redis);
    let link = room.link();
    let through_link = |id| {
        let mut job = room.job(id, "", "work");
        job.envs(room.variables(&link));
        job
    };
    let leader = room.lead(&mut through_link("a"));
    link.redirect(other.port);
    let _newcomer = through_link("b").start();
    leader.end().exits(122);
    room.assert_takeover();
}

/// The promoted replica no longer follows, though for a second the Sentinels name the old primary.
#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_pause_is_not_stored_until_each_replica_has_it() {
    let group = Group::new(Kind::Redis);
    let endpoint = group.endpoint(3);
    group.room.run(&format!("-e {endpoint} -- true")).exits(0);
    let store = Endpoint::parse(&endpoint).unwrap();
    let store = store.open(Default::default()).unwrap();
    group.replicas[0].promote();
    let written = block_on(records::set_text(&*store, "room", Part::Controls, "paused"));
    assert!(written.unwrap_err().message.contains("only 1 of the 2"));
}

/// After `SENTINEL FAILOVER`, the old primary goes on granting for about 10 s.
fn a_failover_under_a_running_job_leaves_one_job(kind: Kind) {
    let group = Group::new(kind);
    let room = &group.room;
    let leader = room.lead(&mut group.job("a", "--rejoin"));
    let _standby = group.job("b", "--rejoin").waiting();
    group.ask_for_failover();
    group.forget_lease();
    let _newcomer = group.job("c", "--rejoin").start();
    group.await_settled_job();
    assert!(room.history().len() >= 2, "{}", leader.stderr());
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_promotion_is_waited_out() {
    let group = Group::new(Kind::Redis);
    let endpoint = group.endpoint(3).replace("max_ttl=5", "max_ttl=15");
    let options = format!("-e {endpoint} --ttl 15 --grace 0");
    let leader = group.room.lead(&mut group.job("a", &options));
    // So its job works on until the deadline.
    leader.signal(Signal::SIGSTOP);
    group.ask_for_failover();
    group.forget_lease();
    let standby = group.job("b", &options).start();
    group.room.assert_takeover();
    standby.await_message("may have forgotten a lease");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn work_goes_on_after_the_primary_dies() {
    let group = Group::new(Kind::Redis);
    let _leader = group.room.lead(&mut group.job("a", "--rejoin"));
    let _standby = group.job("b", "--rejoin").waiting();
    group.room.server.daemon().crash();
    group.await_failover();
    group.await_settled_job();
    assert!(!group.room.history().is_empty());
}

/// With `replicas=0` only the Sentinels can tell, as when the old primary still has a replica.
#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_deposed_primary_neither_grants_nor_answers() {
    let group = Group::new(Kind::Redis);
    let endpoint = Endpoint::parse(&(group.endpoint(3) + "&replicas=0")).unwrap();
    let open = || endpoint.open(Default::default()).unwrap();
    let ttl = Duration::from_secs(5);
    let lease = open().lease(Bid::new("room", "a", ttl));
    let reader = open();
    block_on(async {
        records::text(&*reader, "room", Part::Ledger).await.unwrap();
        while lease.leader().await.unwrap().is_some() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        group.ask_for_failover();
        let written = records::set_text(&*open(), "room", Part::Ledger, "newer").await;
        written.unwrap();
        // Each still has its connection to the old primary, unless that has been demoted by now.
        if let Ok(text) = records::text(&*reader, "room", Part::Ledger).await {
            assert_eq!(text, "newer");
        }
        if lease.campaign().await.is_ok() {
            assert!(group.room.server.redis(&["ROLE"]).starts_with("slave"));
        }
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_sentinel_that_knows_of_no_others_cannot_outvote_them() {
    let group = Group::new(Kind::Redis);
    let _leader = group.room.lead(&mut group.job("a", "--rejoin"));
    let stray = Server::start(Kind::Redis);
    let (port, _sentinel) = sentinel(&group.room, stray.port);
    let links = group.sentinels.iter().map(|(port, _)| Link::to(*port));
    let links: Vec<_> = links.collect();
    let mut hosts = format!("127.0.0.1:{port}");
    for link in &links {
        link.set(Mode::SlowReplies(Duration::from_millis(100)));
        hosts += &format!(",127.0.0.1:{}", link.port);
    }
    let status = format!("status -e redis+sentinel://{hosts}/main?max_ttl=5&replicas=0");
    // On the stray server, the room is vacant.
    group.room.run(&status).exits(0);
    links.iter().for_each(|link| link.set(Mode::Reset));
    group.room.run(&status).refuses(69, "only 1 of the 4");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_sentinel_gets_its_own_password_or_the_servers() {
    let room = Room::on(Server::start(Kind::Redis));
    let (port, _sentinel) = sentinel(&room, room.server.port);
    let run = |query: &str| {
        let endpoint = format!("redis+sentinel://127.0.0.1:{port}/main?replicas=0&{query}");
        run_at(&room, &endpoint)
            .env("LEAD_EXEC_TOKEN", "s3cret")
            .run()
    };
    room.server
        .redis(&["CONFIG", "SET", "requirepass", "s3cret"]);
    run("").exits(0).silently();
    redis_cli(port, &["ACL", "SETUSER", "default", ">s3cret", ">own"]);
    run("").exits(0).silently();
    run("sentinel_password=own").exits(0).silently();
    run("sentinel_password=wrong").refuses(77, "?sentinel_password=");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_majority_of_the_sentinels_must_answer() {
    let group = Group::new(Kind::Redis);
    let room = &group.room;
    let run = |count| room.run(&format!("-e {} -- true", group.endpoint(count)));
    // One tells of the others.
    run(1).exits(0);
    let misnamed = group.endpoint(3).replace("/main", "/other");
    run_at(room, &misnamed)
        .run()
        .refuses(69, "no primary called 'other'");
    let as_server = format!("redis://127.0.0.1:{}", group.sentinels[0].0);
    run_at(room, &as_server).run().refuses(69, "is a Sentinel");

    group.sentinels[0].1.signal(Signal::SIGSTOP);
    run(3).exits(0).silently();
    group.sentinels[1].1.crash();
    let status = room.run(&format!("status -e {}", group.endpoint(3)));
    status.refuses(69, "only 1 of the 3 Sentinels");
}

/// The endpoint names one Sentinel, as a Service does, and the others restart as pods do.
#[test]
#[ignore = "needs tests/with-servers.sh"]
fn sentinels_are_followed_to_their_new_addresses() {
    let mut group = Group::new(Kind::Redis);
    let options = format!("-e {}", group.endpoint(1));
    let mut leader = group.room.lead(&mut group.job("a", &options));
    for index in [1, 2] {
        let (old_port, daemon) = &group.sentinels[index];
        let id = redis_cli(*old_port, &["SENTINEL", "MYID"]);
        daemon.crash();
        let room = &group.room;
        group.sentinels[index] =
            sentinel_with(room, room.server.port, &format!("sentinel myid {id}"));
        let moved = format!("port\n{}\n", group.sentinels[index].0);
        until("the first Sentinel knows of the move", || {
            redis_cli(group.sentinels[0].0, &["SENTINEL", "SENTINELS", "main"]).contains(&moved)
        });
    }
    group.room.assert_survives(&mut leader, Kind::Redis.ttl());
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_promoted_server_that_drops_its_backlog_begins_no_new_epoch() {
    let old = Server::primary(Kind::Redis);
    let room = Room::on(old.replica());
    room.server.promote();
    room.run("-- true").exits(0);
    room.server
        .redis(&["CONFIG", "SET", "repl-backlog-ttl", "1"]);
    until("it has dropped it", || {
        room.server
            .redis(&["INFO"])
            .contains("repl_backlog_active:0")
    });
    room.run("-n -- true").exits(0);
}
