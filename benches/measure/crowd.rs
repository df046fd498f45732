//! Crowds of standbys: one winner for each vacancy, and how many requests a vacancy costs.

use crate::support::harness::*;

const VACANCIES: usize = 5;

/// `marker` occurs once in each request.
fn requests_per_vacancy(kind: Kind, marker: &str, standbys: usize) -> String {
    let server = if kind == Kind::Postgres {
        Server::start_with(kind, &["--max_connections=1100"])
    } else {
        Server::start(kind)
    };
    let room = Room::on(server);
    let link = room.link();
    let candidate = |id: usize| {
        room.job(&id.to_string(), "--ttl 300", "beat; read -r -u 9; beat")
            .envs(room.variables(&link))
            .start()
    };
    let _leader = candidate(0);
    until("one leads", || room.history().len() == 1);
    let crowd: Vec<_> = (1..=standbys).map(candidate).collect();
    crowd
        .iter()
        .for_each(|standby| standby.await_message("waiting for room"));
    let once_quiet = || {
        wait_for("the requests die down", || {
            let before = link.count(marker);
            std::thread::sleep(Duration::from_secs(1));
            (link.count(marker) == before).then_some(before)
        })
    };
    let before = once_quiet();
    for vacancy in 1..=VACANCIES {
        room.write("idle", "\n");
        until("another leads", || room.history().len() > vacancy);
        once_quiet();
        assert_eq!(room.history().len(), vacancy + 1);
    }
    if kind == Kind::Local {
        "no requests".to_owned()
    } else {
        ((once_quiet() - before) / VACANCIES).to_string()
    }
}

pub fn run() {
    println!("| requests for each vacancy | 10 standbys | 100 | 500 |\n|---|--:|--:|--:|");
    for (kind, marker) in [
        (Kind::Local, "none"),
        (Kind::Etcd, " HTTP/1.1"),
        (Kind::OctoStore, " HTTP/1.1"),
        (Kind::Postgres, "lead_exec_leases"),
    ] {
        println!(
            "| {kind:?} | {} |",
            [10, 100, 500]
                .map(|standbys| requests_per_vacancy(kind, marker, standbys))
                .join(" | ")
        );
    }
}
