//! What the whole program does on each store.

use crate::support::harness::*;
use crate::support::servers::d1_query;

mod handing_over {
    use super::*;

    on_every_store!(
        a_resign_hands_over_without_waiting_for_expiry,
        a_killed_leader_is_replaced,
        status_tells_who_leads_and_who_ran
    );

    fn a_resign_hands_over_without_waiting_for_expiry(kind: Kind) {
        let room = Room::new(kind);
        // Longer than any test waits.
        let ttl = "--ttl 300";
        let leader = room.leader(ttl, "hold go; exit 7");
        let mut successor = room.job("b", ttl, "work");
        // D1 cannot notify, so there only one who comes later finds the vacancy before the expiry.
        let standby = (kind != Kind::D1).then(|| successor.waiting());
        room.write("go", "");
        leader.end().exits(7).silently();
        let _successor = standby.unwrap_or_else(|| successor.start());
        room.assert_takeover();
    }

    fn a_killed_leader_is_replaced(kind: Kind) {
        let room = Room::new(kind);
        let leader = room.leader("", "trap '' TERM; work");
        // No clock of a candidate is trusted.
        let _standby = room.job("b", "", "work").clock_off_by(3_600_000).waiting();
        leader.signal(Signal::SIGKILL);
        room.assert_takeover();
    }

    fn status_tells_who_leads_and_who_ran(kind: Kind) {
        let room = Room::new(kind);
        assert!(
            room.run("status")
                .exits(1)
                .stdout
                .contains("leader       none")
        );
        let leader = room.leader("--once-per 1h", "hold go");
        let watcher = room.command("status --watch --json").start();
        let status = wait_for("the leader has said since when", || {
            Some(room.status()).filter(|status| status["since"].is_string())
        });
        let term = room.beats()[0].term;
        assert_eq!(
            [
                &status["schema_version"],
                &status["leader"],
                &status["term"]
            ],
            [&json!(1), &json!("a"), &json!(term)]
        );
        assert!(
            status["since"].as_str() < status["expires_at"].as_str()
                && status["retry_after_ms"].as_u64() > Some(0),
            "{status}"
        );
        assert!(
            room.run("status")
                .exits(0)
                .stdout
                .contains(&format!("term         {term}"))
        );
        until("the watch shows the leader", || {
            watcher.stdout().contains("\"leader\":\"a\"")
        });
        room.write("go", "");
        leader.end().exits(0).silently();
        until("the watch shows the vacancy", || {
            watcher.stdout().contains("\"leader\":null")
        });
        assert!(
            watcher.stdout().lines().count() <= 3,
            "renewals are no changes: {}",
            watcher.stdout()
        );

        if kind == Kind::OctoStore {
            room.run("status --max-age 26h").refuses(64, "forgets");
            return;
        }
        room.run("status --max-age 26h").exits(0);
        room.job("b", "--once-per 1h", "exit 3")
            .clock_off_by(7_200_000)
            .run()
            .exits(3);
        room.command("status --max-age 1h")
            .clock_off_by(7_200_000)
            .run()
            .exits(1)
            .says("last successful run ended");
        let status = room.status();
        assert_eq!(
            [
                &status["last_run"]["candidate"],
                &status["last_run"]["status"],
                &status["last_success"]["term"]
            ],
            [&json!("b"), &json!(3), &json!(term)]
        );
    }
}

mod over_a_bad_link {
    use super::*;

    on_network_stores!(
        a_cut_off_job_is_stopped_in_time,
        a_healthy_job_outlives_hiccups,
        a_standby_outlasts_an_outage
    );

    fn a_cut_off_job_is_stopped_in_time(kind: Kind) {
        let room = Room::new(kind);
        let link = room.link();
        let leader = room.lead(
            room.job(
                "a",
                "",
                "trap 'touch warned' TERM; setsid -f bash -c \"trap '' TERM; work\"; work",
            )
            .envs(room.variables(&link)),
        );
        let _standby = room.standby();
        link.set(Mode::BlackHole);
        room.assert_takeover();
        leader.end().exits(122).says("lost the lease");
        assert!(room.path("warned").exists());
    }

    fn a_healthy_job_outlives_hiccups(kind: Kind) {
        let room = Room::new(kind);
        let link = room.link();
        let mut leader = room.lead(
            room.job("a", "--ttl 8 --grace 0", "work")
                .envs(room.variables(&link)),
        );
        for mode in [Mode::Reset, Mode::Unavailable] {
            let before = link.connections();
            link.set(mode);
            until("renewals fail", || link.connections() >= before + 3);
            link.set(Mode::Pass);
            until("a renewal succeeds", || {
                room.status()["retry_after_ms"].as_u64() > Some(6500)
            });
        }
        link.silence_open_connections();
        room.assert_survives(&mut leader, Duration::from_secs(9));
        // The first hiccup may have met the run's entry in the history.
        let said = leader.stderr();
        let is_harmless = |line: &str| line.contains("cannot write the history");
        assert!(said.lines().all(is_harmless), "{said}");
    }

    fn a_standby_outlasts_an_outage(kind: Kind) {
        let room = Room::new(kind);
        let (link, leader) = (room.link(), room.leader("", "hold go"));
        let standby = room
            .job("b", "", "work")
            .envs(room.variables(&link))
            .waiting();
        link.set(Mode::Reset);
        standby.await_message("retrying");
        room.write("go", "");
        leader.end().exits(0);
        let before = link.connections();
        until("it has tried again and again", || {
            link.connections() >= before + 4
        });
        link.set(Mode::Pass);
        room.assert_takeover();
        assert_eq!(
            standby.stderr().lines().count(),
            2,
            "failures flood: {}",
            standby.stderr()
        );
    }
}

/// etcd's queue and Redis's epochs have tests of their own.
mod when_the_lease_is_deleted {
    use super::*;

    macro_rules! on_servers {
        ($($test:ident),*) => {
            on_sql_servers!($($test),*);
            on_network_stores!(@ d1 D1 $($test)*);
            on_network_stores!(@ kubernetes Kubernetes $($test)*);
        };
    }

    on_servers!(
        it_is_a_loss_and_the_term_still_rises,
        a_leader_that_is_cut_off_is_waited_out
    );

    // On MinIO a leader that is not cut off keeps its lease, as its renewal makes the object anew.
    #[cfg(feature = "s3")]
    on_network_stores!(@ s3 S3 a_leader_that_is_cut_off_is_waited_out);

    #[test]
    fn on_the_embedded_store_it_is_a_loss_too() {
        it_is_a_loss_and_the_term_still_rises(Kind::Local);
    }

    /// Deletes the file, table, Lease or object that holds the room's lease.
    fn delete(room: &Room) {
        let (server, name) = (&room.server, &room.name);
        let drop_table = "DROP TABLE lead_exec_leases";
        match server.kind {
            Kind::Local => fs::remove_file(server.path("leases.db")).unwrap(),
            Kind::D1 => _ = d1_query(server.port, drop_table).unwrap(),
            Kind::Kubernetes => {
                output_of(
                    server
                        .kubectl()
                        .args(["delete", "lease", name, "--wait=false"]),
                );
            }
            Kind::S3 => _ = server.s3("DELETE", &format!("bucket/rooms/{name}.lead-exec.json"), ""),
            _ => _ = server.sql(drop_table),
        }
    }

    /// A table holds every room, so no other test may share it.
    fn room_on(kind: Kind) -> Room {
        match kind {
            Kind::Kubernetes | Kind::S3 => Room::new(kind),
            _ => Room::on(Server::start(kind)),
        }
    }

    fn it_is_a_loss_and_the_term_still_rises(kind: Kind) {
        let room = room_on(kind);
        room.run("status").exits(1);
        let leader = room.leader("", "trap '' TERM; work");
        let _standby = room.standby();
        delete(&room);
        leader.end().exits(122).says("no longer ours");
        room.assert_takeover();
    }

    fn a_leader_that_is_cut_off_is_waited_out(kind: Kind) {
        let room = room_on(kind);
        let link = room.link();
        let _leader = room.lead(room.job("a", "", "work").envs(room.variables(&link)));
        let _standby = room.standby();
        // So the leader works on until its deadline.
        link.set(Mode::BlackHole);
        delete(&room);
        room.assert_takeover();
    }
}

/// The stores that end no lease by themselves.
mod where_candidates_time_the_lease {
    use super::*;

    on_network_stores!(@ kubernetes Kubernetes one_that_cannot_stay_goes_by_the_stores_clock);
    #[cfg(feature = "s3")]
    on_network_stores!(@ s3 S3 one_that_cannot_stay_goes_by_the_stores_clock);

    fn one_that_cannot_stay_goes_by_the_stores_clock(kind: Kind) {
        let (behind, ahead) = (-1_800_000, 86_400_000);
        let room = Room::new(kind);
        let leader = room.lead(room.job("a", "", "work").clock_off_by(behind));
        let run = |offset| room.job("b", "-n", "work 6").clock_off_by(offset).run();
        run(ahead).exits(75);
        run(behind).exits(75);
        leader.signal(Signal::SIGSTOP);
        until("it wins", || run(behind).status.success());
        room.assert_takeover();
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_job_survives_a_quick_restart_of_the_store_but_not_a_long_outage() {
    let kinds = [
        Kind::OctoStore,
        Kind::Etcd,
        #[cfg(feature = "postgres")]
        Kind::Postgres,
        #[cfg(feature = "mysql")]
        Kind::MariaDb,
        #[cfg(feature = "redis")]
        Kind::Redis,
        #[cfg(feature = "s3")]
        Kind::S3,
    ];
    let check = |kind| {
        // While its disk is busy, Redis otherwise answers before it has written the lease down.
        let room = Room::on(match kind {
            Kind::Redis => Server::start_with(kind, &["--appendfsync", "always"]),
            _ => Server::start(kind),
        });
        let mut leader = room.leader("--ttl 15 --grace 0", "work");
        room.server.restart();
        room.assert_survives(&mut leader, Duration::from_secs(15));
        room.server.daemon().crash();
        leader.end().exits(122).says("could not be renewed in time");
        room.run("status").refuses(69, "cannot reach");
    };
    std::thread::scope(|scope| {
        kinds
            .into_iter()
            .for_each(|kind| _ = scope.spawn(move || check(kind)))
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_retry_recognises_its_own_win() {
    let cases = [
        (Kind::Etcd, "kv/txn"),
        (Kind::D1, "SET term"),
        #[cfg(feature = "postgres")]
        (Kind::Postgres, "SET term"),
        #[cfg(feature = "mysql")]
        (Kind::MySql, "UPDATE lead_exec_leases SET"),
        #[cfg(feature = "redis")]
        (Kind::Redis, r#""action":"win""#),
        #[cfg(feature = "s3")]
        (Kind::S3, r#""lease":"#),
    ];
    for (kind, winning_request) in cases {
        let room = Room::new(kind);
        room.run("-- true").exits(0);
        let link = room.link();
        link.lose_reply_to(winning_request);
        room.job("a", "-n --ttl 300", "beat")
            .envs(room.variables(&link))
            .run()
            .exits(0)
            .silently();
        assert!(link.count(winning_request) >= 2 && room.history() == ["a"]);
    }
}
