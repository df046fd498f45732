//! One scheduler on a perfect store, with its clocks in our hands.

use super::store::Store;
use super::{CRONTAB, job};
use jiff::tz::TimeZone;
use lead_exec::core::cron::Scheduler;
use lead_exec::core::cron::protocol::{Action, Event, Request, RunId};
use lead_exec::core::crontab::{CronJob, fingerprint};
use lead_exec::core::exit::Exit;
use lead_exec::core::job::Deadline;
use lead_exec::core::time::{Moment, WallTime};
use std::collections::VecDeque;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

struct Bench {
    scheduler: Scheduler,
    store: Store,
    now: Moment,
    wall: WallTime,
    /// How each run ends, at once. With `None` it goes on.
    exit: Option<Exit>,
    /// Each as `ROOM HH:MM:SS`, by the wall clock in UTC.
    starts: Vec<String>,
    complaint: Option<String>,
    requests: usize,
}

fn at(time: &str) -> WallTime {
    WallTime(time.parse::<jiff::Timestamp>().unwrap().as_millisecond() as u64)
}

fn berlin() -> TimeZone {
    TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
}

fn in_utc(room: &str, expression: &str) -> CronJob {
    job(room, expression, TimeZone::UTC)
}

impl Bench {
    fn standby(time: &str, jobs: Vec<CronJob>, store: Store) -> Self {
        Self {
            scheduler: Scheduler::new(CRONTAB, jobs),
            store,
            now: Moment::after_boot(Duration::ZERO),
            wall: at(time),
            exit: Some(Exit::SUCCESS),
            starts: vec![],
            complaint: None,
            requests: 0,
        }
    }

    fn leader(time: &str, jobs: Vec<CronJob>) -> Self {
        Self::standby(time, jobs, Store::default()).elected()
    }

    fn elected(mut self) -> Self {
        let stop_at = self.now + HOUR * 1000;
        self.handle(Event::Elected(Deadline {
            stop_at,
            kill_at: stop_at,
            backstop_at: stop_at,
        }));
        self
    }

    fn succeeded_by(self, time: &str, jobs: Vec<CronJob>) -> Self {
        Self::standby(time, jobs, self.store).elected()
    }

    fn handle(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for action in self.scheduler.handle(self.now, self.wall, event) {
                match action {
                    Action::Ask(request) => events.push_back(self.serve(request)),
                    Action::Start(id, start) => {
                        self.starts.push(format!(
                            "{} {}",
                            start.job.room,
                            &self.wall.to_string()[11..19]
                        ));
                        let room = self.store.room(&start.job.room);
                        room.begun = Some(start.firing.at);
                        if self.exit == Some(Exit::SUCCESS) {
                            room.receipts.push(start.firing.at);
                        }
                        events.extend(self.exit.map(|exit| Event::Ended(id, exit)));
                    }
                    _ => {}
                }
            }
        }
    }

    fn serve(&mut self, request: Request) -> Event {
        self.requests += 1;
        if let Request::Post(bulletin) = &request {
            self.complaint = bulletin.complaint.clone();
        }
        if let Some(swap) = self.store.prepare(&request) {
            self.store.swap(swap);
        }
        self.store.answer(self.now.uptime(), &request, |_| {})
    }

    /// Lets time pass, and gives what has been started since the last call.
    fn pass(&mut self, span: Duration) -> Vec<String> {
        let end = self.now + span;
        while self.now < end {
            let next = self.scheduler.wake_at().map_or(end, |at| at.min(end));
            assert!(next > self.now, "a busy loop");
            self.wall = self.wall + (next - self.now);
            self.now = next;
            self.handle(Event::Timer);
        }
        std::mem::take(&mut self.starts)
    }

    fn load(&mut self, jobs: Vec<CronJob>) {
        self.handle(Event::Loaded(Ok(jobs)));
    }
}

const NONE: [&str; 0] = [];

#[test]
fn a_time_that_summer_time_skips_fires_once_right_after_the_gap() {
    let jobs = vec![
        job("fixed", "30 2 * * *", berlin()),
        job("hourly", "0 * * * *", berlin()),
    ];
    let mut bench = Bench::leader("2025-03-29T23:50:00Z", jobs);
    let expected = [
        "hourly 00:00:00",
        "hourly 01:00:00",
        "fixed 01:00:00",
        "hourly 02:00:00",
    ];
    assert_eq!(bench.pass(HOUR * 3), expected);
}

#[test]
fn a_time_that_comes_twice_fires_once_and_an_hourly_job_each_hour() {
    let jobs = vec![
        job("fixed", "30 2 * * *", berlin()),
        job("hourly", "0 * * * *", berlin()),
    ];
    let mut bench = Bench::leader("2025-10-25T23:50:00Z", jobs);
    let expected = [
        "hourly 00:00:00",
        "fixed 00:30:00",
        "hourly 01:00:00",
        "hourly 02:00:00",
    ];
    assert_eq!(bench.pass(HOUR * 3), expected);
}

#[test]
fn a_step_forward_fires_within_a_second_only_what_is_still_on_time() {
    let jobs = vec![in_utc("near", "58 3 * * *"), in_utc("far", "30 3 * * *")];
    let mut bench = Bench::leader("2025-01-01T03:00:00Z", jobs);
    bench.wall = bench.wall + HOUR;
    assert_eq!(bench.pass(HOUR), ["near 04:00:01"]);
}

#[test]
fn a_step_back_repeats_no_round_and_loses_none() {
    let mut bench = Bench::leader("2025-01-01T02:59:00Z", vec![in_utc("hourly", "0 * * * *")]);
    assert_eq!(bench.pass(MINUTE * 2), ["hourly 03:00:00"]);
    for step in [SECOND * 62, MINUTE * 10] {
        bench.wall = bench.wall - step;
        assert_eq!(bench.pass(step), NONE);
    }
    assert_eq!(bench.pass(HOUR), ["hourly 04:00:00"]);
}

#[test]
fn a_job_fires_for_no_time_before_it_was_declared() {
    let jobs = || vec![in_utc("daily", "0 3 * * *")];
    let mut first = Bench::leader("2025-01-01T03:00:01Z", jobs());
    assert_eq!(first.pass(MINUTE), NONE);
    let mut on_time = first.succeeded_by("2025-01-02T03:04:00Z", jobs());
    assert_eq!(on_time.pass(MINUTE), ["daily 03:04:00"]);
    let mut done = on_time.succeeded_by("2025-01-02T03:04:30Z", jobs());
    assert_eq!(done.pass(MINUTE), NONE);
    assert_eq!(
        done.succeeded_by("2025-01-03T03:05:00Z", jobs()).pass(HOUR),
        NONE
    );
}

#[test]
fn a_round_that_has_begun_is_stood_by_until_it_ends_with_growing_pauses() {
    let jobs = || vec![in_utc("daily", "0 3 * * *")];
    let mut first = Bench::leader("2025-01-01T02:59:00Z", jobs());
    first.exit = None;
    assert_eq!(first.pass(MINUTE * 2), ["daily 03:00:00"]);
    let mut second = Bench::standby("2025-01-01T20:00:00Z", jobs(), first.store);
    second.exit = Some(Exit::LOST);
    let starts = second.elected().pass(SECOND * 20);
    let seconds: Vec<_> = starts.iter().map(|start| &start[12..]).collect();
    assert_eq!(seconds, ["00", "00", "01", "03", "07", "15"]);
}

#[test]
fn a_run_that_was_skipped_or_could_not_start_is_not_repeated() {
    for exit in [Exit::BUSY, Exit::NOT_FOUND, Exit::Code(1)] {
        let mut bench = Bench::leader("2025-01-01T02:59:00Z", vec![in_utc("daily", "0 3 * * *")]);
        bench.exit = Some(exit);
        assert_eq!(bench.pass(HOUR), ["daily 03:00:00"]);
    }
}

#[test]
fn an_edited_schedule_keeps_only_the_firing_that_both_forms_have() {
    for (edited, expected) in [("0 3,9 * * *", &["daily 03:02:00"][..]), ("1 3 * * *", &[])] {
        let first = Bench::leader("2025-01-01T02:00:00Z", vec![in_utc("daily", "0 3 * * *")]);
        let mut second = first.succeeded_by("2025-01-01T03:02:00Z", vec![in_utc("daily", edited)]);
        assert_eq!(second.pass(HOUR), expected);
    }
}

#[test]
fn a_new_job_waits_while_a_retired_one_is_paused_even_under_the_next_leader() {
    let file = |text| vec![in_utc(text, "* * * * *"), in_utc("steady", "* * * * *")];
    let mut first = Bench::leader("2025-01-01T00:00:30Z", file("old"));
    first.store.room("old").is_paused = true;
    first.load(file("new"));
    assert_eq!(first.pass(MINUTE), ["steady 00:01:00"]);
    let mut second = first.succeeded_by("2025-01-01T00:01:30Z", file("new"));
    assert_eq!(second.pass(SECOND * 40), ["steady 00:02:00"]);
    second.store.room("old").is_paused = false;
    assert_eq!(second.pass(SECOND * 10), ["new 00:02:12"]);
}

#[test]
fn a_retired_job_keeps_its_declaration_for_an_hour() {
    let steady = || in_utc("steady", "0 0 1 6 *");
    let both = || vec![steady(), in_utc("daily", "0 3 * * *")];
    for (retired, expected) in [("02:30", &["daily 03:01:00"][..]), ("02:00", &[])] {
        let first = Bench::leader("2025-01-01T00:00:00Z", both());
        let second = first.succeeded_by(&format!("2025-01-01T{retired}:00Z"), vec![steady()]);
        assert_eq!(
            second
                .succeeded_by("2025-01-01T03:01:00Z", both())
                .pass(MINUTE),
            expected
        );
    }
}

#[test]
fn a_room_of_another_crontab_is_not_fired_until_that_gives_it_up() {
    let jobs = || vec![in_utc("shared", "* * * * *")];
    let mut store = Bench::leader("2025-01-01T00:00:30Z", jobs()).store;
    store.room("shared").declaration.as_mut().unwrap().crontab = "other".into();
    let mut bench = Bench::standby("2025-01-01T00:00:40Z", jobs(), store).elected();
    assert_eq!(bench.pass(MINUTE * 2), NONE);
    assert!(bench.complaint.as_ref().unwrap().contains("crontab other"));
    bench
        .store
        .room("shared")
        .declaration
        .as_mut()
        .unwrap()
        .retire("other", bench.wall);
    assert_eq!(bench.pass(MINUTE * 2).last().unwrap(), "shared 00:04:00");
    assert_eq!(bench.complaint, None);
}

#[test]
fn a_crowd_starts_sixteen_at_a_time_and_an_idle_leader_asks_nothing() {
    let jobs = (0..40).map(|n| in_utc(&format!("job-{n:02}"), "0 3 * * *"));
    let mut bench = Bench::leader("2025-01-01T02:00:00Z", jobs.collect());
    bench.exit = None;
    bench.requests = 0;
    assert_eq!(bench.pass(HOUR + SECOND).len(), 16);
    bench.handle(Event::Ended(RunId(1), Exit::SUCCESS));
    assert_eq!(bench.pass(Duration::ZERO), ["job-16 03:00:01"]);
    assert_eq!(bench.pass(SECOND).len(), 15);
    assert_eq!(bench.pass(HOUR).len(), 8);
    assert_eq!(bench.requests, 0);
}

#[test]
fn a_standby_complains_when_its_jobs_or_zone_have_differed_for_15_minutes() {
    let ours = || vec![in_utc("daily", "0 3 * * *")];
    let leaders = vec![job("daily", "0 3 * * *", berlin())];
    let mut bench = Bench::standby("2025-01-01T00:00:00Z", ours(), Store::default());
    bench.handle(Event::LeaderHas(fingerprint(ours().iter())));
    bench.pass(HOUR);
    bench.handle(Event::LeaderHas(fingerprint(leaders.iter())));
    bench.pass(MINUTE * 15 - SECOND);
    assert_eq!(bench.requests, 0);
    assert_eq!(bench.pass(HOUR * 3), NONE);
    assert!(bench.complaint.as_ref().unwrap().contains("differed"));
    bench.load(leaders);
    assert_eq!(bench.complaint, None);
}

#[test]
fn a_rollback_does_not_repeat_the_round_that_the_other_text_has_run() {
    let file = |text| vec![in_utc(text, "0 * * * *")];
    let mut bench = Bench::leader("2025-01-01T02:30:00Z", file("old"));
    bench.load(file("new"));
    assert_eq!(bench.pass(MINUTE * 31), ["new 03:00:00"]);
    bench.load(file("old"));
    assert_eq!(bench.pass(HOUR), ["old 04:00:00"]);
}

#[test]
fn a_job_that_was_declared_by_a_clock_far_ahead_fires_once_that_is_mended() {
    let jobs = || vec![in_utc("hourly", "0 * * * *")];
    let mut stepped = Bench::leader("2025-01-02T02:30:00Z", jobs());
    stepped.wall = stepped.wall - HOUR * 24;
    assert_eq!(stepped.pass(HOUR), ["hourly 03:00:00"]);
    let ahead = Bench::leader("2025-01-02T02:30:00Z", jobs());
    assert_eq!(
        ahead
            .succeeded_by("2025-01-01T02:30:00Z", jobs())
            .pass(HOUR),
        ["hourly 03:00:00"]
    );
}

#[test]
fn another_spelling_of_a_schedule_hides_no_missed_firing() {
    let first = Bench::leader("2025-01-01T02:30:00Z", vec![in_utc("hourly", "0 * * * *")]);
    let mut second = first.succeeded_by(
        "2025-01-01T09:30:00Z",
        vec![in_utc("hourly", "0 0-23 * * *")],
    );
    let declared = second.store.room("hourly").declaration.as_ref().unwrap();
    assert_eq!(declared.since(), at("2025-01-01T02:30:00Z"));
}
