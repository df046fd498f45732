//! A pair of sockets that keep messages whole, and never block.

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, recv, send, socketpair};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

pub enum Incoming<Message> {
    Message(Message),
    Nothing,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unsent {
    /// The peer has not read what it was sent, or the kernel is short of memory.
    NoRoom,
    Closed,
}

pub struct Socket(OwnedFd);

impl Socket {
    pub fn pair() -> io::Result<(Self, Self)> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let (one, other) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?;
        Ok((Self(one), Self(other)))
    }

    pub fn send(&self, message: &[u8]) -> Result<(), Unsent> {
        match send(self.0.as_raw_fd(), message, MsgFlags::MSG_NOSIGNAL) {
            Ok(_) => Ok(()),
            Err(Errno::EPIPE | Errno::ECONNRESET) => Err(Unsent::Closed),
            Err(_) => Err(Unsent::NoRoom),
        }
    }

    pub fn receive<'a>(&self, buffer: &'a mut [u8]) -> Incoming<&'a [u8]> {
        match recv(self.0.as_raw_fd(), buffer, MsgFlags::empty()) {
            Ok(0) => Incoming::Closed,
            Ok(length) => Incoming::Message(&buffer[..length]),
            Err(Errno::EAGAIN) => Incoming::Nothing,
            // A peer that exits with unread messages causes one reset, ahead of its last words.
            Err(Errno::ECONNRESET | Errno::EINTR) => self.receive(buffer),
            Err(_) => Incoming::Closed,
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
