//! Tests of the warden's times that are too long, or too fine, for a test of the binary.

use super::*;

const GRACE: u64 = 7500;
const LEFTOVERS: Output = Output::Tell(Progress::Stopping(StopReason::Leftovers));

fn at(millis: u64) -> Moment {
    Moment::after_boot(Duration::from_millis(millis))
}

fn deadline(stop_at: u64) -> Deadline {
    Deadline {
        stop_at: at(stop_at),
        kill_at: at(stop_at + GRACE),
        backstop_at: at(stop_at + GRACE + 275),
    }
}

fn warden(stop_at: u64, linger: Duration) -> WardenCore {
    let limits = Limits {
        grace: Duration::from_millis(GRACE),
        timeout: None,
        linger,
    };
    WardenCore::begin(at(0), deadline(stop_at), limits).unwrap()
}

/// A warden whose job has been draining since 500 ms.
fn draining(stop_at: u64, linger: Duration) -> WardenCore {
    let mut warden = warden(stop_at, linger);
    warden.handle(at(0), Input::Terminated);
    warden.handle(at(0), Input::MainEnded(Exit::Signal(Signal::TERM)));
    assert_eq!(warden.handle(at(500), Input::Timer), [Output::Stop]);
    warden
}

fn tree_of(processes: u32, walk_ms: u64) -> Input {
    let walk = Duration::from_millis(walk_ms);
    Input::Scanned(TreeCost {
        processes,
        walk,
        is_complete: true,
    })
}

#[test]
fn a_drain_lasts_a_minute_or_a_longer_linger() {
    let long = draining(900_000, Duration::from_secs(120));
    assert_eq!(long.wake_at(), at(120_500));

    let mut warden = draining(900_000, DEFAULT_LINGER);
    assert_eq!(warden.wake_at(), at(60_500));
    assert!(warden.handle(at(60_500), Input::Timer).contains(&LEFTOVERS));
    assert_eq!(warden.handle(at(60_500), Input::Timer), [Output::Kill]);
}

#[test]
fn a_second_term_cuts_a_drain_to_the_grace() {
    let mut warden = draining(900_000, DEFAULT_LINGER);
    let outputs = warden.handle(at(1000), Input::Terminated);
    assert!(!outputs.contains(&Output::Stop));
    assert_eq!(warden.wake_at(), at(1000 + GRACE));
}

#[test]
fn neither_a_drain_nor_a_linger_outlasts_the_lease() {
    let mut lingering = warden(20_000, Duration::MAX);
    lingering.handle(at(0), Input::MainEnded(Exit::SUCCESS));
    for mut warden in [lingering, draining(20_000, DEFAULT_LINGER)] {
        assert_eq!(warden.wake_at(), at(20_000));
        warden.handle(at(20_000), Input::Timer);
        warden.handle(at(20_001), Input::Extend(deadline(50_000)));
        assert_eq!(warden.wake_at(), at(20_000 + GRACE));
    }
}

#[test]
fn only_a_costly_tree_is_killed_early() {
    let mut warden = warden(20_000, DEFAULT_LINGER);
    warden.handle(at(200), tree_of(10, 1));
    warden.handle(at(20_000), Input::Timer);
    assert_eq!(warden.wake_at(), at(20_000 + GRACE));
    warden.handle(at(20_200), tree_of(4000, 150));
    assert_eq!(warden.wake_at(), at(20_000 + GRACE - 1000));
}

#[test]
fn no_tree_takes_much_of_the_time_for_renewing() {
    let mut warden = warden(20_000, DEFAULT_LINGER);
    warden.handle(at(200), tree_of(1_000_000, 60_000));
    assert_eq!(warden.wake_at(), at(17_500));
    assert_eq!(warden.handle(at(17_500), Input::Timer)[0], Output::Kill);
}
