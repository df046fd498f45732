//! A roll call in a crowd of standbys: how long it takes, and how many answer.

use crate::peers::median;
use crate::support::harness::*;
use std::time::Instant;

const CALLS: usize = 5;
const STORES: [Kind; 7] = [
    Kind::Local,
    Kind::Postgres,
    Kind::MySql,
    Kind::Redis,
    Kind::Etcd,
    Kind::Kubernetes,
    Kind::S3,
];
/// Standbys start in batches, as a fleet's do, so that no listen queue overflows.
const BATCH: usize = 20;

fn row(kind: Kind, standbys: usize) -> String {
    let room = Room::on(match kind {
        Kind::Postgres | Kind::MySql => Server::start_with(kind, &["--max_connections=1100"]),
        _ => Server::start(kind),
    });
    let _leader = room.leader("--ttl 30", "beat; nap 3600");
    let mut crowd = vec![];
    while crowd.len() < standbys {
        let ids = crowd.len()..standbys.min(crowd.len() + BATCH);
        let start = |id: usize| room.job(&id.to_string(), "--ttl 30", "beat").start();
        let batch: Vec<_> = ids.map(start).collect();
        for standby in &batch {
            standby.await_message("waiting for room");
        }
        crowd.extend(batch);
    }
    let call = |_| {
        std::thread::sleep(Duration::from_secs(3));
        let began = Instant::now();
        let answers = room.run("standbys --json").stdout.lines().count();
        (began.elapsed().as_secs_f64(), answers)
    };
    let (times, answers): (Vec<_>, Vec<_>) = (0..CALLS).map(call).unzip();
    assert_eq!(room.history(), ["a"], "a roll call has cost the leader");
    let slowest = times.iter().copied().fold(0.0, f64::max);
    let fewest = answers.iter().min().unwrap();
    format!(
        "| {kind:?} | {:.1} | {slowest:.1} | {fewest} |",
        median(times)
    )
}

/// With no `only`, on every store.
pub fn run(only: Option<&str>, standbys: usize) {
    println!("| {standbys} standbys | median, s | slowest, s | fewest answers |");
    println!("|---|--:|--:|--:|");
    for kind in STORES {
        if only.is_none_or(|only| only.eq_ignore_ascii_case(&format!("{kind:?}"))) {
            println!("{}", row(kind, standbys));
        }
    }
}
