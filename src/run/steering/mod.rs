//! The commands that steer a room.
//!
//! Each makes one change to the controls, and then only watches. So it can be interrupted or
//! repeated at any point, and never frees a room itself.

mod calls;
mod pause;
mod step_down;
mod trigger;
mod waiting;

pub use calls::roll_call;
pub use pause::{PauseRequest, await_pause, is_crontab, resume, stays_paused, store_pause};
pub use step_down::{StepDownRequest, step_down};
pub use trigger::{await_run, trigger};
pub use waiting::Summary;
