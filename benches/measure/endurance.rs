//! Memory and descriptors over 1,000 renewals and 1,000 rejoins. It takes about 12 minutes.

use crate::peers::memory;
use crate::support::harness::*;

const WARM_UP: u32 = 50;
const COUNT: u32 = 1000;

/// KiB of heap and stack, and open descriptors, of both processes. The least of a few looks, so that
/// a request in flight does not count.
fn footprint(candidate: &Running) -> (u64, usize) {
    let look = |_| {
        std::thread::sleep(Duration::from_millis(70));
        let processes = [candidate.pid(), candidate.warden()];
        (
            memory(&processes, "Anonymous"),
            processes
                .iter()
                .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")))
                .flatten()
                .count(),
        )
    };
    (0..9)
        .map(look)
        .reduce(|one, other| (one.0.min(other.0), one.1.min(other.1)))
        .unwrap()
}

fn compare(label: &str, candidates: &[(&str, &Running)], mut go_on: impl FnMut(u32)) {
    let look = || {
        candidates
            .iter()
            .map(|(_, candidate)| footprint(candidate))
            .collect::<Vec<_>>()
    };
    go_on(WARM_UP);
    let before = look();
    go_on(COUNT);
    for (((role, _), before), after) in candidates.iter().zip(before).zip(look()) {
        println!(
            "| {role}, {label} | {} → {} | {} → {} |",
            before.0, after.0, before.1, after.1
        );
    }
}

fn renewals(kind: Kind, ttl: u64) {
    let room = Room::new(kind);
    let options = format!("--ttl {ttl} --grace 0");
    let leader = room.leader(&options, "beat; nap 9999");
    let standby = room.job("b", &options, "work").waiting();
    compare(
        &format!("{COUNT} renewals on {kind:?}"),
        &[("leader", &leader), ("standby", &standby)],
        |count| std::thread::sleep(Duration::from_secs(ttl) * count / 3),
    );
    assert_eq!(room.history(), ["a"]);
}

fn rejoins(kind: Kind, ttl: u64) {
    let room = Room::new(kind);
    let leader = room.leader(&format!("--ttl {ttl} --grace 0 --rejoin"), "beat; nap 9999");
    let depose = || match kind {
        Kind::Local => {
            let file = rusqlite::Connection::open(room.server.path("leases.db")).unwrap();
            // As a rival leaves it. Without a new term it is a rollback, which costs a TTL.
            let take = "UPDATE lead_exec_leases \
                        SET term = term + 1, token = '', holder = '', expires_ms = 0 WHERE room = ?";
            file.execute(take, [&room.name]).unwrap();
        }
        _ => _ = output_of(room.server.etcdctl().args(["del", "--prefix", &room.name])),
    };
    compare(
        &format!("{COUNT} rejoins on {kind:?}"),
        &[("leader", &leader)],
        |count| {
            for _ in 0..count {
                let before = room.read("beats").len();
                depose();
                until("it leads again", || room.read("beats").len() > before);
            }
        },
    );
    assert!(room.history().len() > COUNT as usize);
}

pub fn run() {
    println!("| | private memory, KiB | descriptors |\n|---|--:|--:|");
    std::thread::scope(|scope| {
        for (kind, ttl) in [(Kind::Local, 1), (Kind::Etcd, 2)] {
            scope.spawn(move || renewals(kind, ttl));
            scope.spawn(move || rejoins(kind, ttl));
        }
    });
}
