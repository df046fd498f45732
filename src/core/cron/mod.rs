//! `lead-exec cron`: which job of a crontab to fire, and when.
//!
//! Each firing is an ordinary `--once-per` run in the job's own room. So a start too many is
//! harmless: that run finds the lease held or the round done, and leaves.

mod complaints;
mod job_room;
mod leader;
pub mod protocol;
mod scheduler;

pub use scheduler::Scheduler;
