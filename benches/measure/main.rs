//! Measurements on real servers, beside the peers. `docs/performance.md` has the figures.
//!
//!     tests/with-servers.sh -- cargo bench --bench measure -- [speed | crowd | endurance | faults]

// A link to `tests/support`.
mod support;

mod crowd;
mod endurance;
mod faults;
mod peers;
mod speed;

fn main() {
    match std::env::args()
        .skip(1)
        .find(|word| !word.starts_with('-'))
        .as_deref()
    {
        None | Some("speed") => speed::run(),
        Some("crowd") => crowd::run(),
        Some("endurance") => endurance::run(),
        Some("faults") => faults::run(),
        Some(other) => panic!("no measurement is called {other}"),
    }
}
