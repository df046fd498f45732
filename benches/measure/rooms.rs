//! Many rooms on one store: all handing over at once, and all held for minutes.

use crate::peers::{median, memory};
use crate::support::harness::*;
use nix::unistd::Pid;
use std::collections::HashMap;
use std::time::Instant;

const KINDS: [Kind; 2] = [Kind::Postgres, Kind::Etcd];
/// Candidates start in batches, as a fleet's do, so that no listen queue overflows.
const BATCH: usize = 20;
/// One can be twice as slow as the next.
const RUSHES: usize = 9;
const SETTLE: Duration = Duration::from_secs(3);

/// Its folder and its record serve all the rooms.
fn fleet(kind: Kind, candidates: usize) -> Room {
    let connections = format!("--max_connections={}", candidates + 100);
    Room::on(match kind {
        Kind::Postgres => Server::start_with(kind, &["--fsync=on", &connections]),
        _ => Server::start(kind),
    })
}

/// Starts a candidate called `ROOM.number` in each room, and waits for each to lead or stand by.
fn start(fleet: &Room, rooms: usize, number: usize, script: &str) -> Vec<Running> {
    let candidate = |room: usize| {
        let id = format!("{room}.{number}");
        fleet
            .job(&id, &format!("-r {room} --ttl 30"), script)
            .start()
    };
    let mut all = vec![];
    for first in (0..rooms).step_by(BATCH) {
        all.extend((first..rooms.min(first + BATCH)).map(candidate));
        if number == 0 {
            until("they lead", || fleet.beats().len() == all.len());
        } else {
            for standby in &all[first..] {
                standby.await_message("waiting for room");
            }
        }
    }
    all
}

/// For each room, the seconds from the old job's last line to the new job's first, sorted.
fn gaps(fleet: &Room) -> Vec<f64> {
    let mut times: HashMap<String, Vec<f64>> = HashMap::new();
    for beat in fleet.beats() {
        let (room, _) = beat.candidate.split_once('.').unwrap();
        times.entry(room.to_owned()).or_default().push(beat.at);
    }
    let gap = |times: &Vec<f64>| match times[..] {
        [_, old_ends, new_begins] => new_begins - old_ends,
        _ => panic!("a room has not had exactly two leaders"),
    };
    let mut gaps: Vec<_> = times.values().map(gap).collect();
    gaps.sort_by(f64::total_cmp);
    gaps
}

/// The median and the slowest hand-over, the failed resigns, and the store's CPU time.
fn rush(kind: Kind, rooms: usize) -> [f64; 4] {
    let fleet = fleet(kind, rooms * 3);
    fleet.shell("mkfifo gate").run().exits(0);
    let script = "beat; read -r <gate; beat";
    let leaders = start(&fleet, rooms, 0, script);
    let _standbys = [1, 2].map(|number| start(&fleet, rooms, number, script));
    std::thread::sleep(SETTLE);
    let cpu_before = cpu_ms(&fleet.server);
    // All who wait at the pipe go on at once. Their successors wait there for good.
    fleet.write("gate", "");
    until("each has a new leader", || {
        std::thread::sleep(Duration::from_millis(200));
        fleet.beats().len() >= rooms * 3
    });
    let ended = leaders.into_iter().map(|leader| leader.end().exits(0));
    let failed = ended.filter(|ended| ended.stderr.contains("could not resign"));
    let failed = failed.count() as f64;
    let cpu = (cpu_ms(&fleet.server) - cpu_before) / 1000.0;
    let gaps = gaps(&fleet);
    [gaps[rooms / 2], gaps[rooms - 1], failed, cpu]
}

pub fn hand_over(rooms: usize) {
    println!(
        "| {rooms} rooms of 3 | median, s | its range, s | slowest, s | failed resigns \
         | the store's CPU, s |\n|---|--:|--:|--:|--:|--:|"
    );
    for kind in KINDS {
        let rushes: Vec<_> = (0..RUSHES).map(|_| rush(kind, rooms)).collect();
        let column = |index: usize| rushes.iter().map(move |figures| figures[index]);
        println!(
            "| {kind:?} | {:.2} | {:.2} to {:.2} | {:.2} | {} | {:.2} |",
            median(column(0).collect()),
            column(0).fold(f64::MAX, f64::min),
            column(0).fold(0.0, f64::max),
            column(1).fold(0.0, f64::max),
            column(2).sum::<f64>(),
            median(column(3).collect()),
        );
    }
}

/// What the store has done since it started.
struct Load {
    cpu_ms: f64,
    logged_bytes: f64,
    requests: f64,
}

/// PostgreSQL's processes work in its folder, and etcd has its folder among its arguments.
fn processes_of(server: &Server) -> Vec<Pid> {
    let folder = server.path("");
    let is_the_servers = |pid: &i32| {
        let place = fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
        let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        place.starts_with(&folder) || words.contains(folder.to_str().unwrap())
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(is_the_servers).map(Pid::from_raw).collect()
}

/// The sum of the last words of the lines that begin with `name`.
fn total(text: &str, name: &str) -> f64 {
    let lines = text.lines().filter(|line| line.starts_with(name));
    let values = lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
    values.reduce(|sum, value| sum + value).expect(name)
}

/// With that of the children that have ended. A tick is 10 ms.
fn cpu_ms(server: &Server) -> f64 {
    let mut ticks = 0.0;
    for pid in processes_of(server) {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
        let times = fields.skip(11).take(4);
        ticks += times.map(|time| time.parse::<f64>().unwrap()).sum::<f64>();
    }
    ticks * 10.0
}

fn load(server: &Server) -> Load {
    let cpu_ms = cpu_ms(server);
    if server.kind == Kind::Postgres {
        let number = |sql| server.sql(sql).parse().unwrap();
        return Load {
            cpu_ms,
            logged_bytes: number("SELECT pg_current_wal_lsn() - '0/0'"),
            requests: number("SELECT sum(xact_commit) FROM pg_stat_database"),
        };
    }
    let url = format!("http://127.0.0.1:{}/metrics", server.port);
    let metrics = output_of(Command::new("curl").args(["-s", "--noproxy", "*", &url]));
    Load {
        cpu_ms,
        logged_bytes: total(&metrics, "etcd_disk_wal_write_bytes_total"),
        requests: total(&metrics, "grpc_server_started_total"),
    }
}

pub fn hold(rooms: usize, span: Duration) {
    println!(
        "| {rooms} rooms for {span:?} | leases lost | requests a minute | CPU, ms a minute \
         | log, bytes a minute | memory, KiB |\n|---|--:|--:|--:|--:|--:|"
    );
    for kind in KINDS {
        let fleet = fleet(kind, rooms);
        let server = &fleet.server;
        let idle_kib = memory(&processes_of(server), "Pss");
        let mut leaders = start(&fleet, rooms, 0, "beat; read -r -u 9");
        // PostgreSQL counts a commit up to 10 s late.
        std::thread::sleep(SETTLE + Duration::from_secs(10));
        let before = load(server);
        let began = Instant::now();
        std::thread::sleep(span);
        let after = load(server);
        let room_minutes = rooms as f64 * began.elapsed().as_secs_f64() / 60.0;
        let kib = memory(&processes_of(server), "Pss").saturating_sub(idle_kib);
        leaders.retain_mut(|leader| !leader.has_ended());
        println!(
            "| {kind:?}, for each room | {} | {:.1} | {:.1} | {:.0} | {} |",
            rooms - leaders.len(),
            (after.requests - before.requests) / room_minutes,
            (after.cpu_ms - before.cpu_ms) / room_minutes,
            (after.logged_bytes - before.logged_bytes) / room_minutes,
            kib / rooms as u64,
        );
    }
}
