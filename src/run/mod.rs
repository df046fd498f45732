//! The drivers: they perform what the core decides, and bring it the results.

pub mod doctor;
mod driver;
mod history_writer;
mod on_finish;
mod requests;
pub mod steering;

pub use driver::Driver;
