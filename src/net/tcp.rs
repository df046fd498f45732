//! TCP connections to a host that may have several addresses.

use super::resolver::resolve;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::io;
use std::time::Duration;
use tokio::net::TcpStream;

/// An address that stays silent this long gets the next one as a rival.
const HEAD_START: Duration = Duration::from_millis(300);

/// Connects to the first address that answers, with Nagle's delay off.
pub async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut untried = resolve(host, port).await?.into_iter();
    let mut attempts = FuturesUnordered::new();
    loop {
        attempts.extend(untried.next().map(TcpStream::connect));
        let is_last = untried.as_slice().is_empty();
        let timeout = if is_last { Duration::MAX } else { HEAD_START };
        match tokio::time::timeout(timeout, attempts.next()).await {
            Ok(Some(Ok(stream))) => {
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
            Ok(Some(Err(error))) if is_last && attempts.is_empty() => return Err(error),
            _ => {}
        }
    }
}
