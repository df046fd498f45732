//! A connection to a server that does not speak HTTP.

use crate::net::{is_loopback, tcp, tls};
use futures_util::FutureExt;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio_rustls::TlsConnector;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl Address {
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

pub trait Transport: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Transport for T {}

pub struct Socket {
    pub stream: BufReader<Box<dyn Transport>>,
}

impl Socket {
    fn over(transport: impl Transport + 'static) -> Self {
        Self {
            stream: BufReader::new(Box::new(transport)),
        }
    }

    pub async fn connect(address: &Address) -> io::Result<Self> {
        match address {
            Address::Tcp { host, port } => tcp::connect(host, *port).await.map(Self::over),
            Address::Unix(path) => UnixStream::connect(path).await.map(Self::over),
        }
    }

    /// Whatever came before the handshake and was not read is dropped, as nobody vouches for it.
    pub async fn secure(self, host: &str, config: &Arc<ClientConfig>) -> io::Result<Self> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connector = TlsConnector::from(Arc::clone(config));
        let stream = connector.connect(name, self.stream.into_inner()).await?;
        Ok(Self::over(stream))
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

/// The options come before what the endpoint names.
pub fn tls_files(given: tls::Files, of_url: &tls::Files) -> tls::Files {
    let mut files = of_url.clone();
    files.ca = given.ca.or(files.ca);
    files.cert = given.cert.or(files.cert);
    files.key = given.key.or(files.key);
    files
}
