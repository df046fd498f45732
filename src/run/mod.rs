//! The drivers: they perform what the core decides, and bring it the results.

pub mod cron;
pub mod doctor;
mod driver;
mod history_writer;
mod on_finish;
mod requests;
pub mod steering;
mod work;

pub use driver::Driver;
pub use work::Work;
