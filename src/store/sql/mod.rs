//! The stores that speak SQL. A lease is a row of one table, and so is a record.

pub mod d1;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod sqlite;
pub mod statements;
mod table;
