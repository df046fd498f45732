//! What the candidate and its warden tell each other.

use super::on_stop::OnStopNews;
use super::program::Win;
use crate::core::job::{Deadline, Progress, StopReason};
use crate::core::signal::Signal;
use crate::sys::channel::Channel;
use crate::sys::pid::Pid;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub win: Win,
    pub deadline: Deadline,
    pub with_terminal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Start(Start),
    Extend(Deadline),
    SetGrace(Duration),
    Stop(StopReason),
    /// Pass on an operator's TERM.
    Terminate,
    /// The signal that follows is an operator's INT, or a terminal's hang-up.
    NoteInterrupt,
    SignalMain(Signal),
    SignalGroup(Signal),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The job has started with this main process, whose id is also its group's.
    Started(Pid),
    Suspended(Signal),
    OnStop(OnStopNews),
    Progress(Progress),
}

pub type ToWarden = Channel<Order, Notice>;
pub type ToCandidate = Channel<Notice, Order>;
