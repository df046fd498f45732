//! A pair of sockets that carry typed messages between two of our processes, and never block.

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, recv, send, socketpair};
use serde::{Serialize, de::DeserializeOwned};
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

pub enum Incoming<Message> {
    Message(Message),
    Nothing,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SendError {
    /// The peer has not read what it was sent, or the kernel is short of memory.
    NoRoom,
    Closed,
}

/// One end, which sends `Out` and receives `In`.
pub struct Channel<Out, In>(OwnedFd, PhantomData<(Out, In)>);

impl<Out, In> Channel<Out, In> {
    pub fn pair() -> io::Result<(Self, Channel<In, Out>)> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let (one, other) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?;
        Ok((Self(one, PhantomData), Channel(other, PhantomData)))
    }
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub fn send(&self, message: &Out) -> Result<(), SendError> {
        let bytes = serde_json::to_vec(message).expect("messages are plain data");
        match send(self.0.as_raw_fd(), &bytes, MsgFlags::MSG_NOSIGNAL) {
            Ok(_) => Ok(()),
            Err(Errno::EPIPE | Errno::ECONNRESET) => Err(SendError::Closed),
            Err(_) => Err(SendError::NoRoom),
        }
    }

    pub fn receive(&self) -> Incoming<In> {
        let mut buffer = [0; 4096];
        match recv(self.0.as_raw_fd(), &mut buffer, MsgFlags::empty()) {
            Ok(0) => Incoming::Closed,
            Ok(length) => serde_json::from_slice(&buffer[..length])
                .map_or(Incoming::Closed, Incoming::Message),
            Err(Errno::EAGAIN) => Incoming::Nothing,
            // A peer that exits with unread messages causes one reset, ahead of its last message.
            Err(Errno::ECONNRESET | Errno::EINTR) => self.receive(),
            Err(_) => Incoming::Closed,
        }
    }
}

/// For an end that was inherited.
impl<Out, In> From<OwnedFd> for Channel<Out, In> {
    fn from(end: OwnedFd) -> Self {
        Self(end, PhantomData)
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
