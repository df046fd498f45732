//! Rooms and their runs, as `status`, `list` and `history` print them.

pub mod crontab;
pub mod history;
pub mod json;
pub mod list;
pub mod logs;
pub mod prometheus;
pub mod standbys;
pub mod status;
mod table;
mod words;

pub use table::Style;
