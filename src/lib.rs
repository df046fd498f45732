//! The inside of `lead-exec`, which runs a program only while it is the elected leader.
//!
//! **This library has no stable Rust interface.** It exists so that the tests can reach the
//! program's parts, and any release may change any item. The contract is the command line.
//! `docs/architecture.md` maps the code.
#![deny(unsafe_code)]

pub mod cli;
pub mod core;
pub mod job;
pub mod net;
pub mod report;
pub mod run;
pub mod store;
pub mod sys;
