//! Lets the async side wait for a descriptor that tokio has no type for.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use tokio::io::{Interest, unix::AsyncFd};

pub struct Readable<T> {
    registration: AsyncFd<OwnedFd>,
    pub source: T,
}

impl<T: AsFd> Readable<T> {
    pub fn new(source: T) -> io::Result<Self> {
        let duplicate = source.as_fd().try_clone_to_owned()?;
        // SAFETY: an `OwnedFd` keeps its one descriptor open until it is dropped.
        let registration =
            unsafe { AsyncFd::register_with_interest(duplicate, Interest::READABLE) }?;
        Ok(Self {
            registration,
            source,
        })
    }

    /// Waits for new input. Only input that arrives later ends the next wait, so read it all first.
    pub async fn wait_readable(&self) -> io::Result<()> {
        self.registration
            .readable()
            .await
            .map(|mut ready| ready.clear_ready())
    }
}
