//! Where a run's time goes: each of its steps alone, beside the whole run and the peer's.

use crate::peers::{Tool, Wrapper, median};
use crate::support::harness::*;
use lead_exec::core::lease::Campaign;
use lead_exec::store::Bid;
use lead_exec::store::names::Part;
use std::time::Instant;

const TURNS: usize = 201;
/// A real run finds the server idle.
const REST: Duration = Duration::from_millis(5);
const STEPS: [&str; 8] = [
    "the job, `/bin/true`",
    "our own start and exit (`--version`)",
    "opening the store, and the win",
    "the resign",
    "writing the history",
    "the whole run",
    "the peer's whole run",
    "reading the controls, which a hand-over needs",
];

async fn timed<T>(step: impl Future<Output = T>) -> (T, f64) {
    std::thread::sleep(REST);
    let began = Instant::now();
    (step.await, began.elapsed().as_secs_f64() * 1000.0)
}

async fn run_ms(command: &mut Command) -> f64 {
    let (output, ms) = timed(async { command.output().unwrap() }).await;
    assert!(output.status.success(), "{output:?}");
    ms
}

async fn whole_run_ms(wrapper: &Wrapper) -> f64 {
    let room = wrapper.room();
    run_ms(&mut wrapper.command(&room, "a", wrapper.port, "/bin/true")).await
}

/// In the order of `STEPS`. The store's steps are taken by this process, whose code is warm.
async fn steps_ms(ours: &Wrapper, peer: &Wrapper) -> [f64; STEPS.len()] {
    let room = ours.room();
    let job = run_ms(&mut room.program("/bin/true")).await;
    let start = run_ms(room.program(BINARY).arg("--version")).await;
    let backend = room.server.backend(room.server.port);
    let bid = Bid::new(&room.name, "a", Duration::from_secs(5));
    let lease = backend.clone().lease(bid);
    let (won, win) = timed(lease.campaign()).await;
    assert!(matches!(won, Ok(Campaign::Won(_))));
    let (read, controls) = timed(backend.read(&room.name, Part::Controls)).await;
    read.unwrap();
    let (resigned, resign) = timed(lease.resign()).await;
    resigned.unwrap();
    let ledger = r#"{"version":1,"runs":[]}"#;
    let (written, history) = timed(backend.write(&room.name, Part::Ledger, None, ledger)).await;
    assert!(written.unwrap());
    // While it is open, SQLite spares the next run its set-up.
    drop((lease, backend));
    let whole = whole_run_ms(ours).await;
    let peers = whole_run_ms(peer).await;
    [job, start, win, resign, history, whole, peers, controls]
}

pub fn run() {
    let pairs = [(Kind::Local, Tool::Flock), (Kind::Etcd, Tool::Etcdctl)];
    let [embedded, etcd] = pairs.map(|(kind, peer)| {
        let ours = Wrapper::new(Tool::LeadExec(kind));
        let peer = Wrapper::new(peer);
        let turn = |_| block_on(steps_ms(&ours, &peer));
        (0..TURNS).map(turn).collect::<Vec<_>>()
    });
    println!("| ms | embedded, beside flock | etcd, beside etcdctl |\n|---|--:|--:|");
    for (index, step) in STEPS.iter().enumerate() {
        let [embedded, etcd] =
            [&embedded, &etcd].map(|turns| median(turns.iter().map(|turn| turn[index]).collect()));
        println!("| {step} | {embedded:.1} | {etcd:.1} |");
    }
}
