//! The same faults against each tool: does the old job still work once the new one does?

use crate::peers::{Tool, Wrapper, wrapper_processes};
use crate::support::harness::*;
use nix::sys::signal::kill;
use std::time::Instant;

#[derive(Clone, Copy)]
enum Fault {
    JobEnds,
    Wrapper(Signal),
    EveryWrapperProcess(Signal),
    Partition,
}

const WORKERS: &str = "work & work";
const DETACHED: &str = "trap '' TERM; setsid -f bash -c work; work";
const DRILLS: [(&str, &str, Fault); 10] = [
    ("the job ends", "hold go", Fault::JobEnds),
    (
        "the job ends, and leaves a worker",
        "work & hold go",
        Fault::JobEnds,
    ),
    (
        "TERM to the wrapper",
        WORKERS,
        Fault::Wrapper(Signal::SIGTERM),
    ),
    (
        "KILL to the wrapper",
        WORKERS,
        Fault::Wrapper(Signal::SIGKILL),
    ),
    (
        "the same, with a `setsid` worker that ignores TERM",
        DETACHED,
        Fault::Wrapper(Signal::SIGKILL),
    ),
    (
        "KILL to all of its processes",
        WORKERS,
        Fault::EveryWrapperProcess(Signal::SIGKILL),
    ),
    (
        "the same, with a `setsid` worker that ignores TERM",
        DETACHED,
        Fault::EveryWrapperProcess(Signal::SIGKILL),
    ),
    (
        "STOP to all of its processes",
        WORKERS,
        Fault::EveryWrapperProcess(Signal::SIGSTOP),
    ),
    ("partition", "work", Fault::Partition),
    (
        "partition, and the job ignores TERM",
        "trap '' TERM; work",
        Fault::Partition,
    ),
];

fn drill(wrapper: &Wrapper, script: &str, fault: Fault) -> &'static str {
    if matches!(fault, Fault::Partition) && wrapper.port == 0 {
        return "–";
    }
    let (room, link) = (wrapper.room(), Link::to(wrapper.port));
    let leader = wrapper.start_job(&room, "a", link.port, script);
    until("the leader works", || !room.beats().is_empty());
    let _standby = wrapper.start_job(&room, "b", wrapper.port, "work");
    std::thread::sleep(Duration::from_millis(1500));
    match fault {
        Fault::JobEnds => room.write("go", ""),
        Fault::Wrapper(signal) => leader.signal(signal),
        Fault::EveryWrapperProcess(signal) => wrapper_processes(&room, "a")
            .into_iter()
            .for_each(|pid| _ = kill(pid, signal)),
        Fault::Partition => link.set(Mode::BlackHole),
    }
    // Consul fixes its own 15 s TTL, may double it, and adds a 15 s lock delay.
    let give_up_at =
        Instant::now() + Duration::from_secs(if wrapper.tool == Tool::Consul { 55 } else { 17 });
    while !room.read("beats").contains("b ") {
        if Instant::now() > give_up_at {
            return "no hand-over";
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    std::thread::sleep(Duration::from_millis(1500));
    if room.beats().iter().is_sorted_by_key(|beat| beat.term) {
        "ok"
    } else {
        "**two run**"
    }
}

pub fn run() {
    let wrappers = [
        Tool::LeadExec(Kind::Etcd),
        Tool::Flock,
        Tool::Consul,
        Tool::Etcdctl,
        Tool::Supervisor,
    ]
    .map(Wrapper::new);
    println!(
        "| fault | {} |\n|---|{}",
        wrappers.each_ref().map(Wrapper::name).join(" | "),
        "---|".repeat(wrappers.len())
    );
    for (label, script, fault) in DRILLS {
        let results = std::thread::scope(|scope| {
            wrappers
                .each_ref()
                .map(|wrapper| scope.spawn(move || drill(wrapper, script, fault)))
                .map(|thread| thread.join().unwrap())
        });
        println!("| {label} | {} |", results.join(" | "));
    }
}
