//! Linux specifics, and every `unsafe` block of the program.
#![allow(unsafe_code)]

pub mod clock;
pub mod files;
pub mod inherited;
pub mod input;
pub mod process;
pub mod readable;
pub mod signals;
pub mod spawn;
pub mod timers;
pub mod tree;
pub mod tripwire;
pub mod tty;
