//! Crowds of standbys: one winner for each vacancy, and what a vacancy costs.

use crate::peers::median;
use crate::support::harness::*;

const VACANCIES: usize = 5;
const STORES: [(Kind, &str); 4] = [
    (Kind::Local, ""),
    (Kind::Etcd, " HTTP/1.1"),
    (Kind::OctoStore, " HTTP/1.1"),
    // The message that ends each statement.
    (Kind::Postgres, "S\0\0\0\x04"),
];

/// The requests for each vacancy, and the median hand-over. Each request holds `marker`.
fn cost_of_a_vacancy(kind: Kind, marker: &str, standbys: usize) -> String {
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
    for standby in &crowd {
        standby.await_message("waiting for room");
    }
    let requests = || link.count(marker);
    let once_quiet = || {
        wait_for("the requests die down", || {
            let before = requests();
            std::thread::sleep(Duration::from_secs(1));
            (requests() == before).then_some(before)
        })
    };
    let before = once_quiet();
    for vacancy in 1..=VACANCIES {
        room.write("idle", "\n");
        until("another leads", || room.history().len() > vacancy);
        once_quiet();
        assert_eq!(room.history().len(), vacancy + 1);
    }
    let each = (once_quiet() - before) / VACANCIES;
    let beats = room.beats();
    let hand_overs = beats.windows(2).filter(|pair| pair[0].term != pair[1].term);
    let gaps = hand_overs.map(|pair| pair[1].at - pair[0].at).collect();
    format!("{each} ({:.0} ms)", median(gaps) * 1000.0)
}

/// With no `only`, on every store.
pub fn run(only: Option<&str>, sizes: &[usize]) {
    let headings: Vec<_> = sizes
        .iter()
        .map(|size| format!("{size} standbys"))
        .collect();
    println!(
        "| requests for each vacancy (hand-over) | {} |",
        headings.join(" | ")
    );
    println!("|---|{}", "--:|".repeat(sizes.len()));
    for (kind, marker) in STORES {
        let name = format!("{kind:?}");
        if only.is_none_or(|only| only.eq_ignore_ascii_case(&name)) {
            let cost = |standbys: &usize| cost_of_a_vacancy(kind, marker, *standbys);
            let costs: Vec<_> = sizes.iter().map(cost).collect();
            println!("| {name} | {} |", costs.join(" | "));
        }
    }
}
