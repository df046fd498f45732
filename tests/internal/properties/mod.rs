//! Properties of everything that we parse or map.

mod crontabs;
mod endpoints;
mod files;
mod streams;

use lead_exec::cli::values;
use lead_exec::core::lease::Term;
use lead_exec::core::receipts::{self, Receipt, Round};
use lead_exec::core::text::{json_line, printable};
use lead_exec::core::time::{WallTime, brief};
use lead_exec::store::names::{self, Part};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

#[track_caller]
fn for_all<Inputs: Strategy>(inputs: Inputs, check: impl Fn(Inputs::Value)) {
    for_some(2000, inputs, check);
}

/// Every run tries the same cases, so a failure needs no file to be repeated. It is shrunk.
#[track_caller]
fn for_some<Inputs: Strategy>(cases: u32, inputs: Inputs, check: impl Fn(Inputs::Value)) {
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let verdict = runner.run(&inputs, |input| {
        check(input);
        Ok(())
    });
    if let Err(failure) = verdict {
        panic!("{failure}");
    }
}

fn joined(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}

/// Text that is made of what parsers trip over.
fn noise() -> impl Strategy<Value = String> {
    let characters: Vec<_> = "aZ90-_./:@?&=%,[]# \n\0\u{1b}\u{9b}äİ🦀\u{202e}\"\\"
        .chars()
        .collect();
    let piece = prop_oneof![
        10 => select(characters).prop_map(String::from),
        1 => select(&["%2", "lxh-", "18446744073709551615"]).prop_map(String::from),
    ];
    vec(piece, 0..=12).prop_map(|pieces| pieces.concat())
}

#[test]
fn durations_mean_what_they_say() {
    for (text, ms) in [
        ("90", 90_000),
        (" 1.5 ", 1500),
        (".5", 500),
        ("500MS", 500),
        ("1H 30m", 5_400_000),
        ("2 Days\r", 172_800_000),
        ("0", 0),
    ] {
        assert_eq!(
            values::duration(text).unwrap(),
            Duration::from_millis(ms),
            "{text}"
        );
    }
    for text in [
        "",
        "-1",
        "5M",
        "1e3",
        "1,5",
        "NaN",
        "soon",
        "101years",
        "18446744073709551615s 1s",
    ] {
        assert!(values::duration(text).is_err(), "{text}");
    }
    for_all((0..1_u64 << 28).prop_map(Duration::from_secs), |duration| {
        assert_eq!(values::duration(&brief(duration)).unwrap(), duration);
    });
}

#[test]
fn no_duration_is_over_a_century() {
    const HUGE: &str = "18446744073709551615";
    let pieces = &[
        "1",
        "0",
        "999999999",
        HUGE,
        ".",
        " ",
        "s",
        "ns",
        "ms",
        "y",
        "µ",
        "-",
    ];
    for_all(joined(pieces, 6), |text| {
        let duration = values::duration(&text).unwrap_or_default();
        assert!(duration.as_secs() <= 100 * 365 * 86_400);
    });
}

#[test]
fn the_parts_of_rooms_get_names_that_are_valid_and_their_own() {
    let room = noise().prop_filter_map("a room", |text| values::name("--room", &text).ok());
    let owners = RefCell::new(HashMap::new());
    for_some(
        500,
        (room, 1..64_u8, 0..1_u64 << 48),
        |(room, slot, bucket)| {
            let parts = [
                Part::Slot(0),
                Part::Slot(slot),
                Part::Probe,
                Part::Ledger,
                Part::Controls,
            ];
            // A room that is named after another's part must not become that part.
            let impostors = parts.map(|part| names::for_octostore(&room, part));
            for room in impostors.into_iter().chain([room]) {
                for part in parts.into_iter().chain([Part::Receipt(bucket)]) {
                    for name in valid_names(&room, part) {
                        let owner = (room.clone(), part);
                        let mut owners = owners.borrow_mut();
                        assert_eq!(*owners.entry(name).or_insert(owner.clone()), owner);
                    }
                }
            }
        },
    );
}

fn valid_names(room: &str, part: Part) -> [String; 4] {
    let octostore = names::for_octostore(room, part);
    assert!(names::is_octostore_id(&octostore));
    let etcd = names::for_etcd(room, part);
    assert!(!etcd.contains('/'));
    let kubernetes = names::for_kubernetes(room, part);
    assert!(kubernetes.len() <= 253 && kubernetes.split('.').all(names::is_dns_label));
    [octostore, etcd, kubernetes, names::for_rows(room, part)]
}

#[test]
fn receipts_are_bounded_and_keep_the_last_success() {
    let status = prop_oneof![1 => Just(0_u8), 40 => Just(1)];
    for_some(10, vec((status, noise()), 0..100), |runs| {
        let mut stored = String::new();
        let mut last_success = None;
        for (run, (status, candidate)) in (0..).zip(runs) {
            let receipt = Receipt {
                tick: WallTime(run),
                term: Term(run),
                candidate,
                status,
                started: WallTime(run),
                duration_ms: 1,
                job: None,
            };
            stored = receipts::appended(receipts::parse(&stored).unwrap(), &receipt);
            if status == 0 {
                last_success = Some(receipt.clone());
            }
            let kept = receipts::parse(&stored).unwrap();
            assert!(((run as usize + 1).min(32)..=33).contains(&kept.len()));
            assert_eq!(kept.last(), Some(&receipt));
            let kept_success = kept.iter().rfind(|kept| kept.status == 0);
            assert_eq!(kept_success, last_success.as_ref());
        }
    });
    assert!(receipts::parse("[{\"tick\":").is_err());
}

#[test]
fn a_round_is_ticks_under_half_a_period_apart() {
    let round = Round {
        tick: WallTime(100_000),
        period: Duration::from_secs(60),
    };
    assert_eq!(
        [70_000, 70_001, 129_999, 130_000].map(|tick| round.includes(WallTime(tick))),
        [false, true, true, false]
    );
}

#[test]
fn printed_text_has_no_controls_and_json_stays_json() {
    for_all(noise(), |text| {
        assert!(!printable(&text).contains(|c: char| c.is_control() || c == '\u{202e}'));
        let read: String = serde_json::from_str(&json_line(&text)).unwrap();
        assert_eq!(read, text);
    });
}
