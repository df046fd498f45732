//! The same faults against each tool: does the old job still work once the new one does?
//! `$FAULT` and `$TOOL` limit it to the rows and columns whose names contain them.

use crate::peers::{Tool, Wrapper, wrapper_processes};
use crate::support::cgroup::Cgroup;
use crate::support::harness::*;
use nix::sys::signal::kill;
use std::time::Instant;

#[derive(Clone, Copy)]
enum Fault {
    JobEnds,
    Wrapper(Signal),
    EveryWrapperProcess(Signal),
    Partition,
    /// The wrapper and its job share 64 MiB, and the job fills them.
    OutOfMemory,
    /// The same, but they start with no limit.
    OutOfMemoryUnderLateLimit,
    /// They share a tenth of a CPU, and are cut off.
    PartitionUnderQuota,
}

const MEMORY_LIMIT: &str = "64M";
const WORKERS: &str = "work & work";
const DETACHED: &str = "trap '' TERM; setsid -f bash -c work; work";
/// The main process is no larger than a worker. It ends when a worker fails.
const SMALL_WORKERS: &str = r#"hold go
    exec sh -c 'beat="while echo $LEASE_CANDIDATE $LEASE_TERM 0 >>beats; do sleep 1; done"
        for n in $(seq 400); do { timeout 30 sh -c "$beat" || kill $$; } & done; wait'"#;
const BUSY_WORKERS: &str = "trap '' TERM; set -m
    spin() { while :; do for ((k = 0; k < 300; k++)); do :; done; beat; done; }
    for n in {1..32}; do (until [ -e go ]; do nap; done; spin) & done
    beat; wait";
const DRILLS: [(&str, &str, Fault); 13] = [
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
    (
        "partition under a quota of 0.1 CPU, with 32 busy workers",
        BUSY_WORKERS,
        Fault::PartitionUnderQuota,
    ),
    (
        "out of memory, with 400 small workers under `timeout`",
        SMALL_WORKERS,
        Fault::OutOfMemory,
    ),
    (
        "out of memory, under a limit that is set after the start",
        SMALL_WORKERS,
        Fault::OutOfMemoryUnderLateLimit,
    ),
];

fn drill(wrapper: &Wrapper, script: &str, fault: Fault) -> &'static str {
    if matches!(fault, Fault::Partition | Fault::PartitionUnderQuota) && wrapper.port == 0 {
        return "–";
    }
    let (room, link) = (wrapper.room(), Link::to(wrapper.port));
    let cgroup = match fault {
        Fault::OutOfMemory => {
            let cgroup = Cgroup::new("memory");
            cgroup.limit_memory(MEMORY_LIMIT);
            Some(cgroup)
        }
        Fault::OutOfMemoryUnderLateLimit => Some(Cgroup::new("memory")),
        Fault::PartitionUnderQuota => Some(Cgroup::new("cpu")),
        _ => None,
    };
    let mut command = wrapper.job(&room, "a", link.port, script);
    if let Some(cgroup) = &cgroup {
        cgroup.confine(&mut command);
    }
    let leader = command.start();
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
        Fault::PartitionUnderQuota => {
            let cgroup = cgroup.as_ref().unwrap();
            cgroup.limit_to_a_tenth_of_a_cpu();
            room.write("go", "");
            std::thread::sleep(Duration::from_secs(2));
            link.set(Mode::BlackHole);
        }
        Fault::OutOfMemory | Fault::OutOfMemoryUnderLateLimit => {
            let cgroup = cgroup.as_ref().unwrap();
            if matches!(fault, Fault::OutOfMemoryUnderLateLimit) {
                cgroup.limit_memory(MEMORY_LIMIT);
            }
            room.write("go", "");
            until("memory runs out", || cgroup.has_run_out_of_memory());
        }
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

fn is_chosen(variable: &str, name: &str) -> bool {
    name.contains(&std::env::var(variable).unwrap_or_default())
}

pub fn run() {
    let tools = [
        Tool::LeadExec(Kind::Etcd),
        Tool::Flock,
        Tool::Consul,
        Tool::Etcdctl,
        Tool::Supervisor,
    ];
    let mut wrappers = Vec::from(tools.map(Wrapper::new));
    wrappers.retain(|wrapper| is_chosen("TOOL", &wrapper.name()));
    let names: Vec<_> = wrappers.iter().map(Wrapper::name).collect();
    println!("| fault | {} |", names.join(" | "));
    println!("|---|{}", "---|".repeat(names.len()));
    for (label, script, fault) in DRILLS {
        if !is_chosen("FAULT", label) {
            continue;
        }
        let results: Vec<_> = std::thread::scope(|scope| {
            let start = |wrapper| scope.spawn(move || drill(wrapper, script, fault));
            let threads: Vec<_> = wrappers.iter().map(start).collect();
            // On a busy machine a tool may fail to start. That spoils only its own cell.
            let results = threads.into_iter().map(|thread| thread.join());
            results.map(|result| result.unwrap_or("not run")).collect()
        });
        println!("| {label} | {} |", results.join(" | "));
    }
}
