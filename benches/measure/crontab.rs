//! `lead-exec cron`: how soon a job starts, what a crowd of firings does, and what idling costs.

use crate::peers::median;
use crate::support::debian_cron;
use crate::support::harness::*;
use std::thread::sleep;

/// Debian's cron fires once a minute.
const MINUTES: usize = 3;
const CROWD: usize = 150;
const IDLE_JOBS: usize = 1000;
const IDLE_SPAN: Duration = Duration::from_secs(60);
/// The message that ends a PostgreSQL statement with parameters.
const REQUEST: &str = "S\0\0\0\x04";

fn times(room: &Room, file: &str) -> Vec<f64> {
    room.read(file)
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

fn scheduler(room: &Room, crontab: &str) -> Command {
    room.write("crontab", crontab);
    room.command("cron --ttl 30 crontab")
}

fn await_declarations(room: &Room, count: usize) {
    let ready = || {
        let listed = room.run("list").stdout;
        listed.matches(&format!("{}/", room.name)).count() - listed.matches("it is new").count()
    };
    let mut done = 0;
    while done < count {
        done = wait_for("more jobs are declared", || {
            sleep(Duration::from_secs(2));
            Some(ready()).filter(|now| *now > done)
        });
    }
}

/// All fire the same line in the same minutes.
fn start_delay() {
    let line = |room: &Room, file: &str| {
        format!(
            "* * * * * date +\\%s.\\%N >>{}\n",
            room.path(file).display()
        )
    };
    let rooms = [Kind::Local, Kind::Postgres].map(Room::new);
    let _schedulers = rooms
        .each_ref()
        .map(|room| scheduler(room, &line(room, "starts")).start());
    rooms[0].write("debian", &line(&rooms[0], "debian-starts"));
    let _cron = debian_cron::daemon(&rooms[0], "debian").start();
    sleep(Duration::from_secs(60 * MINUTES as u64));
    for (name, room, file) in [
        ("lead-exec cron, embedded store", &rooms[0], "starts"),
        ("lead-exec cron, PostgreSQL", &rooms[1], "starts"),
        ("Debian's cron", &rooms[0], "debian-starts"),
    ] {
        until("it has fired each minute", || {
            times(room, file).len() >= MINUTES
        });
        let delays = times(room, file).iter().map(|time| time % 60.0).collect();
        println!(
            "| from a firing to its job's start: {name} | {:.0} ms |",
            median(delays) * 1000.0
        );
    }
}

fn crowd() {
    let room = Room::on(Server::start_with(
        Kind::Postgres,
        &["--max_connections=100"],
    ));
    let firing = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(20);
    let when = firing.strftime("%S %M %H * * * *");
    let line = |n| format!("{when} date +\\%s.\\%N >>starts # {n}\n");
    let lines: String = (0..CROWD).map(line).collect();
    let leader = scheduler(&room, &format!("CRON_TZ=UTC\n{lines}"))
        .arg("-v")
        .start();
    await_declarations(&room, CROWD);
    until("all have run", || {
        leader.stderr().matches("the job exited").count() == CROWD
    });
    let last = times(&room, "starts").into_iter().fold(0.0, f64::max);
    println!(
        "| {CROWD} lines in one second, on PostgreSQL with 100 connections | all started in {:.1} s; {} refused |",
        last - firing.as_second() as f64,
        leader.stderr().matches("retrying").count()
    );
}

fn idle() {
    let server = Server::start(Kind::Postgres);
    let [room, plain] = [(); 2].map(|()| Room::on(server.clone()));
    let links = [room.link(), plain.link()];
    let line = |n| format!("{} 4 29 2 * cd /srv/app && ./manage.py task-{n}\n", n % 60);
    let mut command = scheduler(&room, &(0..IDLE_JOBS).map(line).collect::<String>());
    let scheduler = command.envs(room.variables(&links[0])).start();
    let began = now();
    await_declarations(&room, IDLE_JOBS);
    println!(
        "| the first declaration of {IDLE_JOBS} jobs | {:.0} s |",
        now() - began
    );
    let _leader = plain.lead(
        plain
            .job("a", "--ttl 30", "beat; sleep 1000")
            .envs(plain.variables(&links[1])),
    );
    sleep(Duration::from_secs(2));
    let requests = || links.each_ref().map(|link| link.count(REQUEST));
    let before = requests();
    sleep(IDLE_SPAN);
    let after = requests();
    let resident = process_field(scheduler.pid(), "VmRSS");
    let kib: f64 = resident.trim_end_matches(" kB").parse().unwrap();
    println!(
        "| an idle scheduler with {IDLE_JOBS} jobs: resident memory | {:.1} MiB |",
        kib / 1024.0
    );
    println!(
        "| its requests in a minute, and a plain leader's | {} and {} |",
        after[0] - before[0],
        after[1] - before[1]
    );
}

pub fn run(only: Option<&str>) {
    println!("| lead-exec cron | |\n|---|--:|");
    for (name, measure) in [
        ("start", start_delay as fn()),
        ("crowd", crowd),
        ("idle", idle),
    ] {
        if only.is_none_or(|only| only == name) {
            measure();
        }
    }
}
