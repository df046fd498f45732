//! A limit on replies, for a client library that has none.

use super::LARGEST_PAGE;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A stream that fails once it has received over [`LARGEST_PAGE`] bytes since it last sent any.
/// It reads nothing before its first request, so that a server's early refusal answers that.
pub struct Capped<S> {
    stream: S,
    received: Option<usize>,
}

impl<S> Capped<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            received: None,
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Capped<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        // One task reads and writes, and its first write wakes it.
        let Some(received) = self.received else {
            return Poll::Pending;
        };
        if received > LARGEST_PAGE {
            let words = format!("it sent a reply of over {} MiB", LARGEST_PAGE >> 20);
            return Poll::Ready(Err(io::Error::other(words)));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.received = Some(received + buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Capped<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.received.replace(0).is_none() {
            context.waker().wake_by_ref();
        }
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
