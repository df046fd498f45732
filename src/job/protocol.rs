//! What the candidate and its warden tell each other.

use super::program::Win;
use crate::core::job::{Deadline, Progress, StopReason};
use crate::core::signal::Signal;
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, recv, send, socketpair};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Start {
        win: Win,
        deadline: Deadline,
        with_terminal: bool,
    },
    Extend(Deadline),
    Stop(StopReason),
    SignalMain(Signal),
    SignalGroup(Signal),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    Started { pid: i32 },
    Suspended(Signal),
    Progress(Progress),
}

/// One end of a socket pair that keeps messages whole and never blocks.
pub struct Channel<Out, In> {
    socket: OwnedFd,
    messages: PhantomData<(Out, In)>,
}

pub enum Incoming<Message> {
    Message(Message),
    Nothing,
    Closed,
}

pub type ToWarden = Channel<Order, Notice>;
pub type ToCandidate = Channel<Notice, Order>;

pub fn channel<Out, In>() -> std::io::Result<(Channel<Out, In>, Channel<In, Out>)> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let (one, other) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?;
    Ok((
        Channel {
            socket: one,
            messages: PhantomData,
        },
        Channel {
            socket: other,
            messages: PhantomData,
        },
    ))
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    /// Says whether it was sent. A dropped message is safe: the last deadline still stands.
    pub fn send(&self, message: &Out) -> bool {
        serde_json::to_vec(message).is_ok_and(|bytes| {
            send(self.socket.as_raw_fd(), &bytes, MsgFlags::MSG_NOSIGNAL).is_ok()
        })
    }

    pub fn receive(&self) -> Incoming<In> {
        let mut bytes = [0; 4096];
        match recv(self.socket.as_raw_fd(), &mut bytes, MsgFlags::empty()) {
            Ok(length) => {
                serde_json::from_slice(&bytes[..length]).map_or(Incoming::Closed, Incoming::Message)
            }
            Err(Errno::EAGAIN) => Incoming::Nothing,
            // A peer that exits with unread messages causes one reset, ahead of its last words.
            Err(Errno::ECONNRESET | Errno::EINTR) => self.receive(),
            Err(_) => Incoming::Closed,
        }
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
