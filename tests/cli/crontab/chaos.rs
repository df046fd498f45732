//! Three hosts with an ordinary crontab, under kills, stops, partitions and restarts of the store.
//!
//! `CRON_FIRINGS=200` is the long form, and `CRON_SEED=N` chooses other faults.

use super::lines;
use crate::support::harness::*;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

const PERIOD: i64 = 10;
const JOBS: usize = 5;
/// `list` reaches back only as far as the 50 runs that a room keeps.
const FIRINGS_AT_A_TIME: u64 = 100;
const HOSTS: [&str; 3] = ["a", "b", "c"];
const BODY: &str = r#"
note() { echo "$LEASE_ROOM $LEASE_TERM $1 $2" >>"$ROOM_DIR/notes"; }
note begin "$1"
for _ in {1..20}; do sleep 0.1; note work "$1"; done
note end "$1""#;
const CRONTAB: &str = r#"SHELL=/bin/bash
CRON_TZ=Asia/Kolkata
JOB = "bash ../job"
*/10 * * * * * *     bash job $(date +\%s)
2-59/10 * * * * * *  cd app && $JOB $(date +\%s)
4-59/10 * * * * * *  date +\%s | xargs bash job
# lead-exec: --timeout 1m
6-59/10 * * * * * *  cd app; $JOB "$(date '+\%s')" 2>&1 | cat
8-59/20 * * * * * *  (bash job `date +\%s`)
18-59/20 * * * * * * (bash job `date +\%s`)
@daily               true
"#;

fn number(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().expect(name))
}

fn seconds(time: &Value) -> i64 {
    time.as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap()
        .as_second()
}

on_stores_with_data!(each_firing_runs_once_or_is_reported);

fn each_firing_runs_once_or_is_reported(kind: Kind) {
    let room = Room::on(Server::start(kind));
    fs::create_dir(room.path("app")).unwrap();
    room.write("job", BODY);
    room.write("crontab", CRONTAB);
    let links = HOSTS.map(|_| room.link());
    let start = |index: usize| {
        let mut command = room.cron(
            HOSTS[index],
            "--ttl 4 --log-format json --log-file log crontab",
        );
        let mut variables = room.variables(&links[index]);
        if kind.is_redis() {
            // Each restart is waited out for this long.
            variables[0].1 += "&max_ttl=4";
        }
        command.envs(variables).start()
    };
    let mut hosts = [0, 1, 2].map(start);
    until("every job has run", || notes(&room).len() == JOBS);

    let mut random = fastrand::Rng::with_seed(number("CRON_SEED", 1));
    let mut tally = BTreeMap::new();
    let mut faults = 0;
    let firings = number("CRON_FIRINGS", 10);
    for _ in 0..firings.div_ceil(FIRINGS_AT_A_TIME) {
        let began = now() as i64;
        let span = firings.min(FIRINGS_AT_A_TIME) * PERIOD as u64 / JOBS as u64;
        let end = Instant::now() + Duration::from_secs(span);
        while Instant::now() < end {
            let leader = room.status_if_reachable()["leader"].clone();
            let index = HOSTS
                .iter()
                .position(|id| leader == *id)
                .unwrap_or(random.usize(..3));
            let pause = Duration::from_millis(random.u64(500..6000));
            match random.u8(..6) {
                0 => hosts[index] = start(index),
                1 => {
                    let runs = children(hosts[index].pid());
                    runs.into_iter()
                        .for_each(|run| _ = nix::sys::signal::kill(run, Signal::SIGKILL));
                }
                2 | 3 => {
                    let frozen = [children(hosts[index].pid()), vec![hosts[index].pid()]].concat();
                    let signal = |signal| {
                        frozen
                            .iter()
                            .for_each(|pid| _ = nix::sys::signal::kill(*pid, signal))
                    };
                    signal(Signal::SIGSTOP);
                    std::thread::sleep(pause);
                    signal(Signal::SIGCONT);
                }
                4 => {
                    links[index].set(Mode::BlackHole);
                    std::thread::sleep(pause);
                    links[index].set(Mode::Pass);
                }
                _ => room.server.restart(),
            }
            faults += 1;
            std::thread::sleep(Duration::from_millis(random.u64(2000..6000)));
        }
        let ended = now() as i64;
        until("every job has run again", || {
            let has_run = |runs: &Vec<Run>| {
                runs.iter()
                    .any(|run| run.has_ended && run.began > ended + PERIOD / 2)
            };
            notes(&room).values().all(has_run)
        });
        judge(&room, began..ended, &mut tally);
    }
    for host in &mut hosts {
        assert!(!host.has_ended(), "{}", host.stderr());
    }
    println!("{kind:?}, {faults} faults: {tally:?}");
    assert!(tally["ran once"] > 0);
}

impl Room {
    fn status_if_reachable(&self) -> Value {
        serde_json::from_str(&self.run("status --json").stdout).unwrap_or_default()
    }
}

struct Run {
    term: u64,
    began: i64,
    has_ended: bool,
}

/// The runs of each room, as the jobs have noted them. Fails on an overlap.
fn notes(room: &Room) -> BTreeMap<String, Vec<Run>> {
    let mut rooms: BTreeMap<_, Vec<Run>> = BTreeMap::new();
    for line in room.lines_of("notes") {
        let [name, term, what, began] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let runs = rooms.entry(name.to_owned()).or_default();
        let term = term.parse().unwrap();
        if what == "begin" {
            runs.push(Run {
                term,
                began: began.parse().unwrap(),
                has_ended: false,
            });
        }
        let last = runs.last_mut().unwrap();
        assert_eq!(last.term, term, "OVERLAP in {name}");
        last.has_ended |= what == "end";
    }
    rooms
}

/// Counts what became of the firings in `span`. Each has run to its end, or is reported.
fn judge(room: &Room, span: std::ops::Range<i64>, tally: &mut BTreeMap<&str, usize>) {
    let reported = lines(room.run("list --check --json --since 1d"));
    let listed = lines(room.run("list --json"));
    let events: Vec<Value> = room
        .lines_of("log")
        .iter()
        .map(|line| line.parse().unwrap())
        .collect();
    for (name, runs) in notes(room) {
        let find = |rooms: &[Value]| rooms.iter().find(|job| job["room"] == name).cloned();
        let offset = seconds(&find(&listed).unwrap()["next_firing"]) % PERIOD;
        let round_of = |time: i64| time - (time - offset).rem_euclid(PERIOD);
        let history = lines(room.run(&format!("history --json -r {name}")));
        // A run can begin its job in the last moments of its round, so the stored tick counts.
        let round_of_run = |run: &Run| {
            let stored = history.iter().find(|stored| stored["term"] == run.term);
            round_of(stored.map_or(run.began, |stored| seconds(&stored["tick"])))
        };
        let incidents = find(&reported).and_then(|job| job["incidents"].as_array().cloned());
        let round_of_incident = |incident: &Value| match &incident["run"]["tick"] {
            Value::Null => round_of(seconds(&incident["time"])),
            tick => round_of(seconds(tick)),
        };
        let incidents: BTreeSet<_> = incidents.iter().flatten().map(round_of_incident).collect();
        for firing in span.clone().filter(|time| round_of(*time) == *time) {
            let ours: Vec<_> = runs
                .iter()
                .filter(|run| round_of_run(run) == firing)
                .collect();
            let has_receipt = |run: &&Run| {
                let of_run = events
                    .iter()
                    .filter(|event| event["room"] == name && event["term"] == run.term);
                let said = |name: &str| of_run.clone().any(|event| event["event"] == name);
                run.has_ended && said("resigned") && !said("lost") && !said("receipt_failed")
            };
            let fate = match ours.iter().filter(|run| run.has_ended).count() {
                0 if incidents.contains(&firing) => "did not run, and is reported",
                0 => panic!("{name} lost its firing at {firing} in silence: {history:#?}"),
                1 if ours.len() == 1 => "ran once",
                1 => "was cut off, and ran again",
                _ => "ended without a receipt, and ran again",
            };
            assert!(
                ours.iter().rev().skip(1).all(|run| !has_receipt(run)),
                "{name} ran twice at {firing}"
            );
            *tally.entry(fate).or_default() += 1;
        }
    }
}
