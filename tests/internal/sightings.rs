//! When a candidate may win, by what it has read. Times are in seconds.

use lead_exec::core::entry::{Entry, Epoch, Expiry, Holder, Read, Version};
use lead_exec::core::lease::Term;
use lead_exec::core::note::Note;
use lead_exec::core::sightings::Sightings;
use lead_exec::core::time::{Moment, WallTime};
use std::time::Duration;

const OWN_TTL: u64 = 10;
const HOLDERS_TTL: u64 = 30;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn entry(term: u64, expiry: Option<Expiry>) -> Read {
    let holder = expiry.map(|expiry| Holder {
        token: Some("theirs".to_owned()),
        note: Note {
            ttl_ms: Some(HOLDERS_TTL * 1000),
            ..Note::default()
        },
        expiry,
    });
    let entry = Entry {
        term: Some(Term(term)),
        holder,
        ..Entry::record(Version::new(()), String::new())
    };
    Read {
        entry: Some(entry),
        ..Read::default()
    }
}

fn resigned(term: u64) -> Read {
    entry(term, None)
}

fn timed(term: u64, expires_at: i64, remaining: u64) -> Read {
    let (at_ms, remaining) = (expires_at * 1000, seconds(remaining));
    entry(term, Some(Expiry::Timed { at_ms, remaining }))
}

/// On a store that ends no lease, whose clock shows 1000.
fn watched(renewal: &str, written_at: Option<u64>) -> Read {
    let expiry = Expiry::Watched {
        ttl: seconds(HOLDERS_TTL),
        renewal: renewal.to_owned(),
        written_at: written_at.map(|at| WallTime(at * 1000)),
    };
    Read {
        at: Some(WallTime(1_000_000)),
        ..entry(7, Some(expiry))
    }
}

fn in_epoch(id: &str, age: Option<u64>, read: Read) -> Read {
    let epoch = Epoch {
        id: id.to_owned(),
        age: age.map(seconds),
        longest_ttl: Duration::ZERO,
    };
    Read {
        epoch: Some(epoch),
        ..read
    }
}

/// How long a candidate must wait after the last of `reads`, which come a second apart.
fn wait_after(stay: Option<u64>, reads: &[Read]) -> u64 {
    let mut sightings = Sightings::new(seconds(OWN_TTL), stay.map(seconds));
    let mut now = Moment::after_boot(Duration::ZERO);
    for read in reads {
        now = now + seconds(1);
        sightings.on_read(read, now);
    }
    let rival = sightings.rival("ours", now);
    rival.map_or(0, |rival| rival.remaining.as_secs())
}

#[test]
fn a_watched_lease_ends_a_ttl_after_its_last_renewal_was_first_seen() {
    let old = || watched("first", Some(0));
    assert_eq!(wait_after(None, &[old(), old(), old()]), HOLDERS_TTL - 2);
    let renewed = watched("second", Some(0));
    assert_eq!(wait_after(None, &[old(), renewed]), HOLDERS_TTL);
}

#[test]
fn only_a_candidate_that_cannot_stay_goes_by_the_stores_stamps() {
    let stamped = |at| [watched("first", at)];
    assert_eq!(wait_after(Some(0), &stamped(Some(900))), 0);
    assert_eq!(wait_after(Some(0), &stamped(Some(970))), 2);
    assert_eq!(wait_after(Some(0), &stamped(None)), HOLDERS_TTL);
    let long_stay = Some(HOLDERS_TTL * 2);
    assert_eq!(wait_after(long_stay, &stamped(Some(900))), HOLDERS_TTL);
}

#[test]
fn a_lease_that_moves_on_costs_no_wait() {
    for next in [resigned(7), resigned(8), timed(7, 100, 0), timed(8, 50, 0)] {
        assert_eq!(wait_after(None, &[timed(7, 100, 5), next]), 0);
    }
}

#[test]
fn a_lease_that_goes_back_is_waited_out_in_full() {
    for earlier in [
        Read::default(),
        resigned(6),
        timed(6, 200, 0),
        timed(7, 99, 0),
    ] {
        assert_eq!(wait_after(None, &[timed(7, 100, 5), earlier]), HOLDERS_TTL);
    }
}

#[test]
fn a_new_epoch_is_waited_out_from_when_it_was_first_seen() {
    let vacant = |id, age| in_epoch(id, age, resigned(7));
    assert_eq!(wait_after(None, &[vacant("first", None)]), 0);
    assert_eq!(wait_after(None, &[vacant("second", Some(4))]), OWN_TTL - 4);
    assert_eq!(wait_after(None, &[vacant("second", Some(OWN_TTL))]), 0);
    // The store's own record of its epochs may be gone too.
    let held = in_epoch("first", None, timed(7, 100, 5));
    assert_eq!(
        wait_after(None, &[held, vacant("second", None)]),
        HOLDERS_TTL
    );
}

#[test]
fn no_term_that_was_seen_is_given_out_again() {
    let mut sightings = Sightings::new(seconds(OWN_TTL), None);
    sightings.on_read(&resigned(70), Moment::after_boot(Duration::ZERO));
    sightings.on_read(&resigned(7), Moment::after_boot(Duration::ZERO));
    assert_eq!(sightings.next_term(None), Term(71));
    assert_eq!(sightings.next_term(Some(WallTime(900))), Term(900));
}
