//! `pause`, `resume` and `step-down`.
//!
//! Each makes one change to the controls, and then only watches. So it can be interrupted or
//! repeated at any point, and never frees a room itself.

mod pause;
mod step_down;
mod waiting;

pub use pause::{PauseRequest, pause, resume};
pub use step_down::{StepDownRequest, step_down};
pub use waiting::Summary;
