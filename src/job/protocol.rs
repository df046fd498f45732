//! What the candidate and its warden tell each other.

use super::on_stop::OnStopNews;
use super::program::Win;
use crate::core::job::{Deadline, Progress, StopReason};
use crate::core::signal::Signal;
use crate::sys::pid::Pid;
use crate::sys::socket::{Incoming, Socket, Unsent};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};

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
    /// The main process, whose id is also its group's.
    Started(Pid),
    Suspended(Signal),
    OnStop(OnStopNews),
    Progress(Progress),
}

/// A socket that carries messages of these types.
pub struct Channel<Out, In> {
    socket: Socket,
    messages: PhantomData<(Out, In)>,
}

pub type ToWarden = Channel<Order, Notice>;
pub type ToCandidate = Channel<Notice, Order>;

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub fn over(socket: Socket) -> Self {
        let messages = PhantomData;
        Self { socket, messages }
    }

    pub fn send(&self, message: &Out) -> Result<(), Unsent> {
        let bytes = serde_json::to_vec(message).expect("messages are plain data");
        self.socket.send(&bytes)
    }

    pub fn receive(&self) -> Incoming<In> {
        match self.socket.receive(&mut [0; 4096]) {
            Incoming::Message(bytes) => {
                serde_json::from_slice(bytes).map_or(Incoming::Closed, Incoming::Message)
            }
            Incoming::Nothing => Incoming::Nothing,
            Incoming::Closed => Incoming::Closed,
        }
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
