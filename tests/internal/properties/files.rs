//! Fence and state files, however they are damaged.

use super::{for_all, noise};
use lead_exec::cli::fence;
use lead_exec::core::lease::Term;
use lead_exec::report::state_file::State;
use proptest::prelude::*;
use serde_json::Value;

/// A leader's. It is fresh for a while after its lease has ended.
const STATE: &str = include_str!("../../fixtures/v1/state.json").trim_ascii();
const LEASE_ENDS_AT: i64 = 129_450;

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
    for_all(noise(), |text| {
        let term = text.trim().parse().ok().map(Term);
        assert_eq!(fence::read_term(text.as_bytes()).ok(), term);
    });
}

fn leads(text: &str, now_ms: i64) -> bool {
    State::parse(text).is_ok_and(|state| state.judge(now_ms, true).is_ok())
}

#[test]
fn a_leaders_state_file_that_is_cut_short_or_lacks_a_limit_does_not_pass() {
    assert!(leads(STATE, 0));
    for cut in 0..STATE.len() {
        assert!(!leads(&STATE[..cut], 0), "{cut}");
    }
    for field in [
        "version",
        "role",
        "fresh_until_boot_ms",
        "lease_until_boot_ms",
    ] {
        let mut state: Value = serde_json::from_str(STATE).unwrap();
        state[field] = Value::Null;
        assert!(!leads(&state.to_string(), 0), "{field} is null");
        state.as_object_mut().unwrap().remove(field);
        assert!(!leads(&state.to_string(), 0), "{field} is missing");
    }
}

#[test]
fn no_damage_revives_a_leader_whose_lease_has_ended() {
    assert!(leads(STATE, LEASE_ENDS_AT - 1) && !leads(STATE, LEASE_ENDS_AT));
    // Other digits would make a sound file that names another time.
    let garbage = noise().prop_map(|text| text.replace(|c: char| c.is_ascii_digit(), ""));
    for_all(
        (0..STATE.len(), 0..40_usize, garbage),
        |(start, length, garbage)| {
            let mut damaged = STATE.to_owned();
            damaged.replace_range(start..STATE.len().min(start + length), &garbage);
            assert!(!leads(&damaged, LEASE_ENDS_AT), "{damaged}");
        },
    );
}
