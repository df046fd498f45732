//! Linux specifics, and every `unsafe` block of the program.
#![allow(unsafe_code)]

pub mod account;
mod arguments;
pub mod channel;
pub mod clock;
pub mod cpu;
pub mod descriptors;
pub mod files;
pub mod fork;
pub mod inherited;
pub mod input;
pub mod mechanisms;
pub mod oom;
pub mod pid;
pub mod process;
mod procfs;
pub mod readable;
pub mod signals;
pub mod spawn;
pub mod timers;
pub mod tree;
pub mod tripwire;
pub mod tty;

// Linking the unwinder statically saves loading libgcc_s at every start.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}
