//! Measurements on real servers, beside the peers. `docs/performance.md` has the figures.
//!
//!     tests/with-servers.sh -- cargo bench --bench measure -- WHAT
//!
//! WHAT is `speed`, `crowd [STORE [STANDBYS]]`, `roll-call [STORE [STANDBYS]]`,
//! `hand-overs [ROOMS]`, `held [ROOMS [SECONDS]]`, `list [STORE]`, `crontab [start|crowd|idle]`,
//! `endurance` or `faults`.

// A link to `tests/support`.
mod support;

mod crontab;
mod crowd;
mod endurance;
mod faults;
mod list;
mod peers;
mod roll_call;
mod rooms;
mod speed;

use std::time::Duration;

fn main() {
    let mut words: Vec<_> = std::env::args().skip(1).collect();
    words.retain(|word| !word.starts_with('-'));
    let word = |index: usize| words.get(index).map(String::as_str);
    let number = |index| word(index).map(|word| word.parse::<usize>().expect("a number"));
    match word(0) {
        None | Some("speed") => speed::run(),
        Some("crowd") => match number(2) {
            Some(standbys) => crowd::run(word(1), &[standbys]),
            None => crowd::run(word(1), &[10, 100, 500]),
        },
        Some("roll-call") => roll_call::run(word(1), number(2).unwrap_or(500)),
        Some("hand-overs") => rooms::hand_over(number(1).unwrap_or(200)),
        Some("held") => {
            let span = Duration::from_secs(number(2).unwrap_or(300) as u64);
            rooms::hold(number(1).unwrap_or(1000), span);
        }
        Some("list") => list::run(word(1)),
        Some("crontab") => crontab::run(word(1)),
        Some("endurance") => endurance::run(),
        Some("faults") => faults::run(),
        Some(other) => panic!("no measurement is called {other}"),
    }
}
