//! Start to exit, hand-over and memory. The tools take turns, so that noise hits them alike.

use crate::peers::{Tool, Wrapper, median, memory, wrapper_processes};
use crate::support::harness::*;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

const TURNS: usize = 41;
const HEADINGS: [&str; 3] = ["start to exit, ms", "hand-over, ms", "memory (PSS), MiB"];

fn start_to_exit_ms(wrapper: &Wrapper) -> f64 {
    let room = wrapper.room();
    let mut command = wrapper.command(&room, "a", wrapper.port, "/bin/true");
    let began = Instant::now();
    let output = command.output().unwrap();
    let took = began.elapsed();
    // The supervisor reports any end of its worker as a failure.
    assert!(
        output.status.success() || wrapper.tool == Tool::Supervisor,
        "{output:?}"
    );
    took.as_secs_f64() * 1000.0
}

/// From the last line of one bash job to the first of the next, and the memory of a lone leader.
fn hand_over_ms_and_mib(wrapper: &Wrapper) -> (f64, f64) {
    let room = wrapper.room();
    let settle = || {
        std::thread::sleep(Duration::from_millis(if wrapper.tool == Tool::Supervisor {
            1500
        } else {
            400
        }))
    };
    let _leader = wrapper.start_job(&room, "a", wrapper.port, "beat; read -r -u 9; beat");
    until("the leader works", || !room.beats().is_empty());
    settle();
    let kib = memory(&wrapper_processes(&room, "a"), "Pss");
    let _standby = wrapper.start_job(&room, "b", wrapper.port, "beat");
    settle();
    room.write("idle", "\n");
    settle();
    let beats = wait_for("the standby works", || {
        Some(room.beats()).filter(|beats| beats.len() == 3)
    });
    assert_eq!(room.history(), ["a", "b"]);
    ((beats[2].at - beats[1].at) * 1000.0, kib as f64 / 1024.0)
}

pub fn run() {
    let ours = [Kind::Local, Kind::Etcd, Kind::OctoStore, Kind::Postgres].map(Tool::LeadExec);
    let wrappers: Vec<_> = ours
        .into_iter()
        .chain([Tool::Flock, Tool::Etcdctl, Tool::Consul, Tool::Supervisor])
        .map(Wrapper::new)
        .collect();
    let mut samples = vec![[vec![], vec![], vec![]]; wrappers.len()];
    for turn in 0..TURNS {
        // The supervisor takes seconds a sample.
        for (wrapper, [starts, hand_overs, sizes]) in wrappers
            .iter()
            .zip(&mut samples)
            .filter(|(wrapper, _)| turn < 3 || wrapper.tool != Tool::Supervisor)
        {
            starts.push(start_to_exit_ms(wrapper));
            if turn % 2 != 0 {
                continue;
            }
            match catch_unwind(AssertUnwindSafe(|| hand_over_ms_and_mib(wrapper))) {
                Ok((gap, mib)) => {
                    hand_overs.push(gap);
                    sizes.push(mib);
                }
                // On a slow machine the supervisor gives up, which spoils only its own sample.
                Err(_) if wrapper.tool == Tool::Supervisor => {}
                Err(panic) => resume_unwind(panic),
            }
        }
    }
    let medians: Vec<_> = samples
        .into_iter()
        .map(|figures| figures.map(median))
        .collect();
    println!("| | {} |\n|---|--:|--:|--:|", HEADINGS.join(" | "));
    for (wrapper, figures) in wrappers.iter().zip(&medians) {
        println!(
            "| {} | {} |",
            wrapper.name(),
            figures.map(|figure| format!("{figure:.1}")).join(" | ")
        );
    }
    let index = |tool| {
        wrappers
            .iter()
            .position(|wrapper| wrapper.tool == tool)
            .unwrap()
    };
    for (kind, peer) in [
        (Kind::Local, Tool::Flock),
        (Kind::Etcd, Tool::Etcdctl),
        (Kind::OctoStore, Tool::Etcdctl),
    ] {
        let (ours, peer) = (index(Tool::LeadExec(kind)), index(peer));
        let ratios = [0, 1, 2]
            .map(|figure| format!("{:.2}×", medians[ours][figure] / medians[peer][figure]));
        println!(
            "| {} ÷ {} | {} |",
            wrappers[ours].name(),
            wrappers[peer].name(),
            ratios.join(" | ")
        );
    }
}
