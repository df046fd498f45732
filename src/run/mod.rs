//! The drivers: they perform what the core decides, and bring it the results.

pub mod driver;
