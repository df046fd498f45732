//! Reads all that there is to know of a room, or of every room.

use crate::core::ledger::StoredSchedule;
use crate::core::rounds::schedule::Schedule;
use crate::sys::clock;
use anyhow::Result;

pub fn load_schedule(stored: &StoredSchedule) -> Result<Schedule> {
    let zone = match &stored.zone {
        Some(name) => clock::zone(name)?,
        None => clock::host_zone()?,
    };
    Schedule::parse(&stored.expression, zone)
}
