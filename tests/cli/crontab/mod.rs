//! `lead-exec cron`: a whole crontab, once in the fleet.

mod chaos;
mod deploys;
mod file;
mod hosts;
mod on_call;
mod output;

use super::history::lines;
use crate::support::harness::*;

const EVERY_SECOND: &str = "* * * * * * *";

impl Room {
    /// A scheduler whose jobs see its id as `$HOST`.
    fn cron(&self, id: &str, options: &str) -> Command {
        let mut command = self.command(&format!("cron --id {id} {options}"));
        command.env("HOST", id);
        command
    }

    /// Writes `text` as the file `crontab`, and has host `a` lead with it.
    fn fire(&self, options: &str, text: &str) -> Running {
        self.write("crontab", text);
        let leader = self.cron("a", &format!("{options} crontab")).start();
        leader.await_message("firing the jobs");
        leader
    }

    fn lines_of(&self, name: &str) -> Vec<String> {
        let text = self.read(name);
        let whole = text
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'));
        whole.map(str::to_owned).collect()
    }

    #[track_caller]
    fn await_lines(&self, name: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{name} has {count} lines"), || {
            Some(self.lines_of(name)).filter(|lines| lines.len() >= count)
        })
    }

    /// The room whose name is ours and then `suffix`, as `list` shows it.
    fn listed(&self, options: &str, suffix: &str) -> Option<Value> {
        let name = format!("{}{suffix}", self.name);
        let is_it = |room: &Value| match suffix {
            "" => room["room"] == name,
            _ => room["room"].as_str().unwrap().starts_with(&name),
        };
        lines(self.run(&format!("list --json {options}")))
            .into_iter()
            .find(is_it)
    }

    #[track_caller]
    fn await_listed(&self, suffix: &str, condition: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("'{suffix}' is listed as expected"), || {
            self.listed("", suffix).filter(&condition)
        })
    }
}

/// Fires once, in a few seconds, and is on time for a minute.
fn soon(seconds: i64) -> String {
    let time = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds);
    time.strftime("CRON_TZ=UTC\n%S %M %H * * * *").to_string()
}

on_every_store!(a_run_that_is_cut_off_runs_again_on_the_next_leader);

fn a_run_that_is_cut_off_runs_again_on_the_next_leader(kind: Kind) {
    let room = Room::new(kind);
    room.write("job", &format!("{JOB_FUNCTIONS} hold end"));
    if kind == Kind::OctoStore {
        room.write("crontab", "@daily true\n");
        room.cron("a", "crontab")
            .run()
            .refuses(64, "lead-exec cron");
        return;
    }
    // The round is long, and no longer on time when the next leader comes.
    let leader = room.fire("--late 2s", &format!("{} bash job\n", soon(6)));
    let standby = room.cron("b", "crontab").waiting();
    until("the job works", || !room.beats().is_empty());
    leader.signal(Signal::SIGKILL);
    room.assert_takeover();
    room.write("end", "");
    room.await_listed("/bash-", |job| job["state"] == "ok");
    assert_eq!(room.listed("--check --since 1h", "/bash-"), None);
    standby.terminate().exits(0);
}

#[test]
fn jobs_are_listed_before_they_fire_and_their_crontab_can_be_forgotten() {
    let room = Room::local();
    let leader = room.fire("", "0 4 29 2 * touch ran\n");
    let job = room.await_listed("/touch-", |_| true);
    assert_eq!(
        [&job["state"], &job["schedule"], &job["crontab"]],
        ["idle", "0 4 29 2 *", &room.name]
    );
    assert_eq!(room.listed("--check --since 1d", "/"), None);
    room.run(&format!("forget -r {}", job["room"].as_str().unwrap()))
        .refuses(75, "remove its line");
    leader.terminate().exits(0);
    room.await_listed("", |crontab| crontab["state"] == "vacant");
    room.run("forget").exits(0);
    assert_eq!([room.listed("", ""), room.listed("", "/")], [None, None]);
    assert!(!room.path("ran").exists());
}

#[test]
fn a_job_that_never_fired_is_missed() {
    let room = Room::local();
    let leader = room.fire("", "0 4 1 1 * true\n");
    room.await_listed("/true-", |_| true);
    leader.terminate().exits(0);
    let mut check = room.command("list --check --json --since 2y");
    let listed = lines(check.clock_off_by(367 * 86_400_000).run());
    let job = listed
        .iter()
        .find(|job| job["crontab"] == room.name)
        .unwrap();
    assert_eq!(
        [&job["state"], &job["incidents"][0]["kind"]],
        ["missed", "missed"]
    );
}

#[test]
fn a_firing_whose_last_run_is_at_work_is_skipped_and_reported() {
    let room = Room::local();
    let leader = room.fire("", "*/2 * * * * * * echo >>runs; sleep 1000\n");
    leader.await_message("not running");
    room.await_listed("/echo-", |job| job["state"] == "missed");
    assert_eq!(room.lines_of("runs").len(), 1);
}

#[test]
fn term_hands_over_at_once_and_lets_jobs_end_and_a_second_stops_them() {
    let room = Room::local();
    room.write("job", &format!("{JOB_FUNCTIONS} trap '' TERM; work"));
    let text = format!("{EVERY_SECOND} echo $HOST >>ticks\n{} bash job\n", soon(4));
    let mut leader = room.fire("", &text);
    let standby = room.cron("b", "crontab").waiting();
    until("the job works", || !room.beats().is_empty());
    leader.signal(Signal::SIGTERM);
    until("b fires", || {
        room.lines_of("ticks").contains(&"b".to_owned())
    });
    room.assert_survives(&mut leader, Duration::from_secs(4));
    // It only stands by for the job, which must not keep it.
    let third = room.cron("c", "crontab").waiting();
    standby.terminate().exits(0);
    leader
        .terminate()
        .exits(0)
        .says("as its scheduler was told to");
    until("c runs the round again", || room.history() == ["a", "c"]);
    third.signal(Signal::SIGKILL);
    until("its job is stopped", || room.job_processes("c").is_empty());
}

#[test]
fn a_comment_gives_its_job_options_on_top_of_the_schedulers() {
    let room = Room::local();
    let text = format!(
        "# lead-exec: --room {}/slow --timeout 0.2s\n\
         #lead-exec: --on-finish 'echo $LEASE_ROOM $LEASE_OUTCOME >>ends'\n{} sleep 1000\n",
        room.name,
        soon(4)
    );
    let _leader = room.fire("--timeout 1h --retries 1 --retry-delay 0.1s", &text);
    let end = format!("{}/slow timed_out", room.name);
    assert_eq!(room.await_lines("ends", 2), [end.clone(), end]);
    room.await_listed("/slow", |job| job["state"] == "failed");
}

#[test]
fn variables_reach_the_commands_below_them_and_not_the_run() {
    let room = Room::local();
    let show = r#"echo "$A|$B|$SHELL|${BASH_VERSION:+bash}|$(cat)|$(env | grep -c CRON_FIRING)""#;
    let text = format!(
        "A = ' one '\n{EVERY_SECOND} {show} >>first\n\
         A=$B # two\nSHELL=/bin/bash\nLD_PRELOAD=\nTZ=Mars/Olympus\n{EVERY_SECOND} {show} >>second\n"
    );
    room.write("crontab", &text);
    let _leader = room
        .cron("a", "crontab")
        .envs([("B", "ours"), ("SHELL", "/bin/false")])
        .start();
    assert_eq!(room.await_lines("first", 1)[0], " one |ours|/bin/sh|||0");
    assert_eq!(
        room.await_lines("second", 1)[0],
        "$B # two|ours|/bin/bash|bash||0"
    );
}

#[test]
fn runs_keep_to_the_store_that_their_scheduler_started_with() {
    let room = Room::local();
    room.write("config", "LEAD_EXEC_ENDPOINT=sqlite:first.db\n");
    room.write("crontab", &format!("{EVERY_SECOND} echo >>ticks\n"));
    let mut command = room.cron("a", "--config config -- crontab");
    let _leader = command.env_remove("LEAD_EXEC_ENDPOINT").start();
    room.await_file("ticks");
    room.write("config", "LEAD_EXEC_ENDPOINT=sqlite:second.db\n");
    room.await_lines("ticks", 4);
    assert!(!room.path("second.db").exists());
}

#[test]
fn a_jobs_oom_score_counts_from_the_schedulers_callers() {
    let room = Room::local();
    room.write(
        "crontab",
        &format!("{EVERY_SECOND} cat /proc/self/oom_score_adj >>score\n"),
    );
    let _leader = room
        .shell("echo 600 >/proc/self/oom_score_adj; exec lead-exec cron crontab")
        .start();
    assert_eq!(room.await_lines("score", 1)[0], "900");
}

#[test]
fn a_room_of_another_crontab_is_not_fired_and_needs_attention() {
    let room = Room::local();
    let text = format!(
        "# lead-exec: --room {}/one\n{EVERY_SECOND} echo $HOST >>ticks\n",
        room.name
    );
    let _leader = room.fire("", &text);
    room.await_file("ticks");
    let other = room
        .cron("b", &format!("-r {}-other crontab", room.name))
        .start();
    other.await_message("is not fired");
    room.await_listed("-other", |crontab| crontab["needs_attention"] == true);
    let count = room.lines_of("ticks").len();
    assert!(
        room.await_lines("ticks", count + 3)
            .iter()
            .all(|host| host == "a")
    );
}

#[test]
fn a_step_down_or_a_pause_of_the_crontab_ends_the_firing_but_not_the_scheduler() {
    let room = Room::local();
    let leader = room.fire("", &format!("{EVERY_SECOND} echo $HOST >>ticks\n"));
    let standby = room.cron("b", "crontab").waiting();
    room.run("step-down").exits(0);
    until("b fires", || {
        room.lines_of("ticks").contains(&"b".to_owned())
    });
    room.run("pause --drain").exits(0);
    standby.await_message("no longer firing");
    room.run("resume").exits(0);
    room.await_lines("ticks", room.lines_of("ticks").len() + 2);
    [leader, standby]
        .into_iter()
        .for_each(|host| _ = host.terminate().exits(0));
}

#[test]
fn a_token_in_the_file_reaches_no_job() {
    let room = Room::local();
    room.write(
        "crontab",
        &format!("LEAD_EXEC_TOKEN=secret\n{EVERY_SECOND} echo \"[$LEAD_EXEC_TOKEN]\" >>seen\n"),
    );
    let _leader = room
        .cron("a", "crontab")
        .env("LEAD_EXEC_TOKEN", "secret")
        .start();
    assert_eq!(room.await_lines("seen", 1)[0], "[]");
}

#[test]
fn a_run_that_fails_to_set_up_says_so_in_json_and_is_tried_again() {
    let room = Room::local();
    fs::create_dir(room.path("logs")).unwrap();
    room.write("token", "secret");
    let options = "--log-format json --log-file logs/log --token-file token";
    let leader = room.fire(options, &format!("{} touch ran\n", soon(5)));
    fs::rename(room.path("logs"), room.path("gone")).unwrap();
    fs::remove_file(room.path("token")).unwrap();
    leader.await_message(r#""event":"failed""#);
    room.write("token", "secret");
    room.await_file("ran");
    let said = leader.terminate().exits(0).stderr;
    assert!(said.lines().all(|line| line.starts_with('{')), "{said}");
}
