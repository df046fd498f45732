//! The drivers: they perform what the core decides, and bring it the results.

pub mod doctor;
mod driver;
mod history_writer;
mod on_finish;
mod requests;
pub mod steering;

pub use driver::Driver;

use crate::core::lease::Term;
use crate::core::settings::Settings;

/// What a user's command learns of the lease that it runs for.
fn lease_variables(settings: &Settings, term: Term, slot: u8) -> Vec<(&'static str, String)> {
    let mut variables = vec![("LEASE_TERM", term.to_string())];
    if settings.slots.is_some() {
        variables.push(("LEASE_SLOT", slot.to_string()));
    }
    variables
}
