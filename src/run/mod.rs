//! The drivers: they perform what the core decides, and bring it the results.

mod driver;
mod historian;
mod on_finish;
mod requests;

pub use driver::Driver;
