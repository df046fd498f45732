//! Properties of the crontab's parser. `CRONTAB_CASES=1000000 CRONTAB_SEED=N` fuzzes it for longer.

use super::{joined, noise};
use anyhow::Result;
use lead_exec::cli::cron::file::{Surroundings, parse};
use lead_exec::core::time::WallTime;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::time::Duration;

const FIELDS: &[&str] = &[
    "*",
    "*",
    "*",
    "*",
    "*",
    "*",
    "1",
    "2",
    "5",
    "0",
    "7",
    "31",
    "60",
    "*/2",
    "*/0",
    "1-5",
    "5-1",
    "1,2",
    "1-9/3",
    "2/3",
    "mon",
    "JAN",
    "L",
    "5L",
    "1W",
    "2#3",
    "?",
    "-",
    ",",
    "/",
    "+1",
    "99999999999999999999",
    "٣",
];
const SHELL: &[&str] = &[
    "a", "cd", "root", "/bin/x", " ", " ", "\t", "&&", ";", "|", "(", "$(", "`", "'", "\"", "=",
    "#", "ä", "\\", "\\%", "%", "\r", "\u{a0}",
];

struct Plain;

impl Surroundings for Plain {
    fn room(&self) -> &str {
        "shop"
    }

    fn is_system(&self) -> bool {
        false
    }

    fn options(&self, words: &[String]) -> Result<(Option<String>, Option<Duration>)> {
        Ok((words.last().cloned(), None))
    }

    fn require_user(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn agrees_with(&self, _: &str, _: &str) -> bool {
        false
    }
}

#[track_caller]
fn fuzz<Inputs: Strategy>(inputs: Inputs, check: impl Fn(Inputs::Value)) {
    let number =
        |name, usual| std::env::var(name).map_or(usual, |value| value.parse().expect(name));
    let mut runner = TestRunner::new(Config {
        cases: number("CRONTAB_CASES", 1000),
        rng_seed: RngSeed::Fixed(number("CRONTAB_SEED", 1).into()),
        failure_persistence: None,
        ..Config::default()
    });
    let verdict = runner.run(&inputs, |input| {
        check(input);
        Ok(())
    });
    verdict.unwrap_or_else(|failure| panic!("{failure}"));
}

fn line() -> impl Strategy<Value = String> {
    let starts = [
        "@daily ",
        "@",
        "A=",
        "CRON_TZ=",
        "MAILTO=",
        "# lead-exec: ",
        "#",
    ];
    prop_oneof![
        4 => (vec(select(FIELDS), 5..=7), joined(SHELL, 6)).prop_map(|(fields, rest)| format!("{} {rest}", fields.join(" "))),
        4 => (select(starts.to_vec()), joined(SHELL, 8)).prop_map(|(start, rest)| format!("{start}{rest}")),
        1 => noise(),
    ]
}

#[test]
fn any_file_gives_sound_jobs_or_names_one_of_its_lines() {
    fuzz(vec(line(), 1..3), |lines| {
        let text = lines.join("\n");
        let count = text.split(['\n', '\r']).count();
        match parse(&text, &Plain) {
            Ok(jobs) => {
                for job in jobs {
                    assert!((1..=count).contains(&job.line));
                    assert!(
                        !job.task.command.trim().is_empty()
                            && !job.task.command.contains(['\0', '\n'])
                    );
                    assert!(job.room.len() <= 200 && !job.room.contains(char::is_control));
                    let now = WallTime(1_800_000_000_000);
                    assert!(
                        job.schedule
                            .firing_of(now)
                            .is_some_and(|firing| firing.includes(now))
                    );
                }
            }
            Err(error) if error.to_string().contains("has no jobs") => {}
            Err(error) => {
                let said = error.to_string();
                let number = said
                    .strip_prefix("line ")
                    .unwrap()
                    .split(':')
                    .next()
                    .unwrap();
                assert!((1..=count).contains(&number.parse().unwrap()), "{said}");
            }
        }
    });
}

#[test]
fn an_escaped_command_comes_back_as_it_was_and_its_room_shows_no_value() {
    fuzz(joined(SHELL, 12), |words| {
        let command = format!("PASSWORD='secret secret' x{}x", words.replace('\r', ""));
        let escaped = command.replace('\\', "\\\\").replace('%', "\\%");
        let jobs = parse(&format!(" 1\t2  3 * *\t{escaped} \r\n"), &Plain).unwrap();
        assert_eq!(jobs[0].task.command, command);
        assert!(!jobs[0].room.contains("secret"));
    });
}
