//! The job and the user's other commands: starting them, passing signals on, and stopping them.
//!
//! [`Job`] is the candidate's side. It forks the [`warden`], which is the job's parent.

mod backlog;
mod children;
mod handle;
mod hooks;
pub mod mail;
mod on_stop;
pub mod program;
mod protocol;
mod reaper;
mod relay;
mod runner;
mod runs;
mod stand_in;
mod terminal;
mod tether;
mod tree_scan;
mod tripwires;
pub mod warden;
mod warden_handle;

pub use handle::{Job, News};
pub use runs::Runs;
pub use tether::Tether;
