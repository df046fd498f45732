//! Seeded properties of everything that we parse or map.

use fastrand::Rng;
use lead_exec::cli::{fence, values};
use lead_exec::core::lease::Term;
use lead_exec::core::receipts;
use lead_exec::core::receipts::{Receipt, Round};
use lead_exec::core::text::printable;
use lead_exec::core::time::{WallTime, brief};
use lead_exec::net::lines::{Events, Lines};
use lead_exec::report::state_file::State;
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::names;
use lead_exec::store::names::Part;
use lead_exec::store::redaction::without_password;
use std::collections::HashMap;
use std::time::Duration;

fn cases(mut check: impl FnMut(&mut Rng)) {
    (0..2000).for_each(|seed| check(&mut Rng::with_seed(seed)));
}

fn join_some(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most))
        .map(|_| pieces[random.usize(..pieces.len())])
        .collect()
}

fn noise(random: &mut Rng) -> String {
    let pieces = [
        "a",
        "Z",
        "9",
        "0",
        "-",
        "_",
        ".",
        "/",
        ":",
        "@",
        "?",
        "&",
        "=",
        "%",
        "%2",
        ",",
        "[",
        "]",
        "#",
        " ",
        "\n",
        "\0",
        "\u{1b}",
        "\u{9b}",
        "ä",
        "İ",
        "🦀",
        "\u{202e}",
        "\"",
        "\\",
        "lxh-",
        "18446744073709551615",
    ];
    join_some(random, &pieces, 12)
}

#[test]
fn any_endpoint_is_read_or_refused_without_showing_its_password() {
    let schemes = [
        "postgres://",
        "POSTGRESQL://",
        "postgress://",
        "postgres:/",
        "http://",
        "https://",
        "etcd://",
        "etcds://",
        "d1://",
        "kubernetes://",
        "",
    ];
    cases(|random| {
        let scheme = schemes[random.usize(..schemes.len())];
        let (before, after) = (noise(random), noise(random));
        let _ = Endpoint::parse(&format!("{scheme}{before}{after}"));
        let _ = Endpoint::parse(&format!("sqlite:{before}"));
        let secret = format!(
            "{}SECRET{}",
            before.replace('&', ""),
            after.replace('&', "")
        );
        for text in [
            format!("{scheme}user:{secret}@host/db"),
            format!("{scheme}host/db?password={secret}&sslmode=disable"),
        ] {
            assert!(!without_password(&text).contains("SECRET"), "{text:?}");
            if let Err(error) = Endpoint::parse(&text) {
                assert!(
                    !format!("{error:#}").contains("SECRET"),
                    "{text:?}: {error:#}"
                );
            }
        }
    });
}

#[test]
fn a_mistyped_endpoint_shows_no_password() {
    let mistyped = [
        "postgres://u:SECRET/db",
        "etcd://root:SECRET",
        "postgres://u:SECRET%40host:x/db",
        "postgress://u:SECRET?retx=SECRET@h/db",
        // With no host beside it, this would pass for a Unix socket, and so go without TLS.
        "postgres://u:SECRET@/db?hostaddr=127.0.0.1&sslmode=verify-full",
    ];
    for text in mistyped {
        let error = format!("{:#}", Endpoint::parse(text).unwrap_err());
        assert!(!error.contains("SECRET"), "{error}");
    }
    assert_eq!(
        without_password("postgres://h:1/db?user=me@corp"),
        "postgres://h:1/db?user=me@corp"
    );
}

#[test]
fn endpoints_work_as_people_type_them() {
    let same = [
        ("http://host:1", "\u{feff} HTTP://Host:1/\r\n"),
        ("etcd://a:2379,b:2379", "etcd://a, etcd://b/"),
        ("etcds://u@[::1]:2379", "ETCDS://u@[::1]"),
        ("d1://abc/d-e", "D1://ABC/D-E/"),
        ("sqlite:/tmp/x.db", "sqlite:///tmp/x.db"),
        ("local", "Local "),
        #[cfg(feature = "postgres")]
        (
            "postgres://u@h/db?sslmode=require",
            "PostgreSQL://u@h/db/?sslmode=REQUIRE",
        ),
    ];
    for (plain, typed) in same {
        assert_eq!(
            format!("{:?}", Endpoint::parse(plain).unwrap()),
            format!("{:?}", Endpoint::parse(typed).unwrap())
        );
    }
}

#[test]
fn risky_endpoints_draw_a_warning() {
    let warnings = |endpoint, room| Endpoint::parse(endpoint).unwrap().warnings(room).concat();
    assert!(warnings("https://api.octostore.io", "backup").contains("new-room"));
    assert!(warnings("http://store.example", "backup").contains("cleartext"));
    assert!(warnings("etcd://user@store.example", "backup").contains("cleartext"));
    for quiet in [
        "https://store.example",
        "http://localhost:1",
        "http://[::1]",
        "http://127.9.9.9",
    ] {
        assert_eq!(warnings(quiet, "backup"), "");
    }
    assert_eq!(
        warnings("https://api.octostore.io", "twenty-characters-20"),
        ""
    );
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
    cases(|random| {
        let duration = Duration::from_secs(random.u64(..1 << 28));
        assert_eq!(values::duration(&brief(duration)).unwrap(), duration);
        let text = join_some(
            random,
            &[
                "1",
                "0",
                "999999999",
                "18446744073709551615",
                ".",
                " ",
                "s",
                "ns",
                "ms",
                "y",
                "µ",
                "-",
            ],
            6,
        );
        assert!(
            values::duration(&text)
                .map_or(true, |duration| duration.as_secs() <= 100 * 365 * 86_400),
            "{text}"
        );
    });
}

#[test]
fn rooms_get_names_that_are_valid_and_their_own() {
    let mut owners = HashMap::new();
    cases(|random| {
        let Ok(room) = values::name("--room", &noise(random)) else {
            return;
        };
        // A room named after another's hash must not become that room.
        for room in [names::for_octostore(&room, Part::Slot(0)), room] {
            let mapped = [
                names::for_rows(&room, Part::Slot(0)),
                names::for_octostore(&room, Part::Slot(0)),
                names::for_etcd(&room, Part::Slot(0)),
                names::for_kubernetes(&room, Part::Slot(0)),
            ];
            assert!(
                names::is_octostore_id(&mapped[1]) && !mapped[2].contains('/'),
                "{room}"
            );
            assert!(
                mapped[3].len() <= 253 && mapped[3].split('.').all(names::is_dns_label),
                "{room}"
            );
            assert!(names::is_octostore_id(&names::for_octostore(
                &room,
                Part::Receipt(random.u64(..) >> 16)
            )));
            for name in mapped {
                assert_eq!(*owners.entry(name).or_insert(room.clone()), room);
            }
        }
    });
}

fn events_in<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Option<Vec<(String, String)>> {
    let (mut lines, mut events, mut found) = (Lines::default(), Events::default(), vec![]);
    for chunk in chunks {
        lines.push(chunk);
        while let Some(line) = lines.pop().ok()? {
            found.extend(events.push(&line).ok()?);
        }
    }
    Some(found)
}

#[test]
fn an_event_stream_can_be_cut_at_any_byte() {
    let stream = ": keepalive\n\nevent: state\r\nretry:1000\r\ndata: {\"ä\":\r\ndata:1}\r\n\r\ndata: 🦀\n\nevent: cut\ndata: short".as_bytes();
    let expected = vec![
        ("state".to_owned(), "{\"ä\":\n1}\n".to_owned()),
        (String::new(), "🦀\n".to_owned()),
    ];
    for cut in 0..=stream.len() {
        assert_eq!(
            events_in([&stream[..cut], &stream[cut..]]).unwrap(),
            expected
        );
        assert!(expected.starts_with(&events_in([&stream[..cut]]).unwrap()));
    }
    cases(|random| {
        let stream = join_some(
            random,
            &["data:", "event:", "\n", "\n\n", "\r\n", " ", ":", "ä"],
            30,
        );
        assert_eq!(
            events_in(stream.as_bytes().chunks(random.usize(1..9))),
            events_in([stream.as_bytes()])
        );
    });
}

#[test]
fn an_endless_line_or_event_is_refused() {
    for piece in ["x".repeat(4096), format!("data: {}\n", "x".repeat(4096))] {
        assert_eq!(events_in(std::iter::repeat_n(piece.as_bytes(), 300)), None);
    }
}

#[test]
fn a_fence_file_gives_its_term_or_an_error() {
    let utf16: Vec<u8> = "\u{feff}1843\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in ["1843\n".as_bytes(), "\u{feff} 1843 \r\n".as_bytes(), &utf16] {
        assert_eq!(fence::read_term(saved).unwrap(), Term(1843));
    }
    assert!(fence::read_term(std::io::repeat(b'0')).is_err());
    cases(|random| {
        let text = noise(random);
        assert_eq!(
            fence::read_term(text.as_bytes()).ok(),
            text.trim().parse().ok().map(Term),
            "{text:?}"
        );
    });
}

#[test]
fn a_damaged_state_file_never_passes_for_a_leader() {
    let whole = include_str!("../fixtures/v1/state.json").trim();
    assert!((0..whole.len()).all(|cut| State::parse(&whole[..cut]).is_err()));
    let standby = whole.replace(
        "\"lease_until_boot_ms\":129450",
        "\"lease_until_boot_ms\":null",
    );
    cases(|random| {
        let mut damaged = standby.clone();
        damaged.insert_str(random.usize(..standby.len()), &noise(random));
        assert!(
            State::parse(&damaged)
                .and_then(|state| state.judge(0, true))
                .is_err(),
            "{damaged}"
        );
    });
}

#[test]
fn receipts_are_bounded_and_keep_the_last_success() {
    let (mut random, mut stored, mut last_success) = (Rng::with_seed(1), String::new(), None);
    for run in 0..400 {
        let status = u8::from(random.u8(..50) > 0);
        let receipt = Receipt {
            tick: WallTime(run),
            term: Term(run),
            candidate: noise(&mut random),
            status,
            started: WallTime(run),
            duration_ms: 1,
        };
        stored = receipts::appended(receipts::parse(&stored).unwrap(), &receipt);
        last_success = (status == 0).then(|| receipt.clone()).or(last_success);
        let kept = receipts::parse(&stored).unwrap();
        assert!(
            ((run as usize + 1).min(32)..=33).contains(&kept.len())
                && kept.last() == Some(&receipt)
        );
        assert_eq!(
            kept.iter().rfind(|kept| kept.status == 0),
            last_success.as_ref()
        );
    }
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
    cases(|random| {
        let text = noise(random);
        assert!(!printable(&text).contains(|c: char| c.is_control() || c == '\u{202e}'));
        assert_eq!(
            serde_json::from_str::<String>(&lead_exec::core::text::json_line(&text)).unwrap(),
            text
        );
    });
}
