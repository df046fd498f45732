//! Every decision, and the values that decisions are made of.
//!
//! It is pure: it imports nothing else of ours, and no clock, system call, runtime or store. So the
//! simulation runs this very code.

pub mod calls;
pub mod controls;
pub mod cron;
pub mod crontab;
pub mod doubt;
pub mod election;
pub mod entry;
pub mod exit;
pub mod failed_runs;
pub mod failure;
pub mod job;
pub mod kept_output;
pub mod lease;
pub mod ledger;
pub mod missed_firings;
pub mod note;
pub mod overview;
pub mod pause;
pub mod reason;
pub mod receipts;
pub mod report;
pub mod rollback;
pub mod rounds;
pub mod schedule;
pub mod settings;
pub mod sightings;
pub mod signal;
pub mod skip;
pub mod text;
pub mod time;
pub mod timing;
pub mod warden;
