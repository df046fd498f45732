//! A connection to a server that does not speak HTTP.

use super::resolver::resolve;
use super::tls::Fault;
use super::{TLS_CURE, connection_failure, is_loopback};
use crate::core::failure::{Answer, Failure};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

/// When an IP address stays silent this long, the next one is tried beside it.
const HEAD_START: Duration = Duration::from_millis(300);

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl Address {
    pub async fn dial(&self, tune: impl Fn(&TcpStream)) -> io::Result<Stream> {
        Ok(match self {
            Self::Tcp { host, port } => Box::new(connect_tcp(host, *port).await.inspect(tune)?),
            Self::Unix(path) => Box::new(UnixStream::connect(path).await?),
        })
    }

    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp { host, .. } => is_loopback(host),
            Self::Unix(_) => true,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(out, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(out, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(out),
        }
    }
}

pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub type Stream = Box<dyn Transport>;

pub struct Socket {
    pub stream: BufReader<Stream>,
}

impl Socket {
    fn over(stream: Stream) -> Self {
        Self {
            stream: BufReader::new(stream),
        }
    }

    /// `server` names it in messages.
    pub async fn connect(server: &str, address: &Address) -> Answer<Self> {
        let socket = address.dial(|_| {}).await.map(Self::over);
        socket.map_err(|error| connection_failure(server, &error))
    }

    /// Whatever came before the handshake and was not read is dropped, as nobody vouches for it.
    pub async fn secure(self, server: &str, host: &str, tls: &Arc<ClientConfig>) -> Answer<Self> {
        let name = ServerName::try_from(host.to_owned()).map_err(Failure::unusable)?;
        let connector = TlsConnector::from(Arc::clone(tls));
        match connector.connect(name, self.stream.into_inner()).await {
            Ok(stream) => Ok(Self::over(Box::new(stream))),
            Err(error) if Fault::behind(&error).is_some() => {
                Err(connection_failure(server, &error))
            }
            Err(error) => Err(Failure::transient(format!(
                "{server} broke off the TLS handshake: {error}; {TLS_CURE}"
            ))),
        }
    }

    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    /// Between requests, a server speaks only to say goodbye.
    pub fn is_usable(&mut self) -> bool {
        self.stream.fill_buf().now_or_never().is_none()
    }
}

/// Connects to the first address that answers, with Nagle's delay off.
async fn connect_tcp(host: &str, port: u16) -> io::Result<TcpStream> {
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
