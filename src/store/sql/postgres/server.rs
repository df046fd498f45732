//! Where a server listens, and how libpq would tune the connection to it.

use crate::net::resolver::resolve;
use crate::net::socket::Address;
use socket2::{SockRef, TcpKeepalive};
use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use tokio::net::TcpStream;

const DEFAULT_FOLDER: &str = "/var/run/postgresql";

/// One of the endpoint's hosts.
#[derive(Clone, Debug)]
pub struct Server {
    /// A name, an address, or a socket's folder.
    pub host: String,
    /// `hostaddr`: it spares the look-up.
    address: Option<IpAddr>,
    pub port: u16,
}

impl Server {
    pub fn new(host: Option<String>, address: Option<IpAddr>, port: u16) -> Self {
        let host = host.or(address.map(|address| address.to_string()));
        Self {
            host: host.unwrap_or_else(|| DEFAULT_FOLDER.to_owned()),
            address,
            port,
        }
    }

    pub fn is_local(&self) -> bool {
        self.address.is_none() && self.host.starts_with(['/', '@'])
    }

    /// What the password file calls it.
    pub fn name_in_passfile(&self) -> &str {
        match self.host.as_str() {
            DEFAULT_FOLDER => "localhost",
            host => host,
        }
    }

    /// Gives at least one address.
    pub async fn addresses(&self) -> io::Result<Vec<Address>> {
        if self.is_local() {
            // An `@` stands for the abstract namespace.
            let folder = match self.host.strip_prefix('@') {
                Some(name) => format!("\0{name}"),
                None => self.host.clone(),
            };
            let path = format!("{folder}/.s.PGSQL.{}", self.port);
            return Ok(vec![Address::Unix(path.into())]);
        }
        let found = match self.address {
            Some(address) => vec![(address, self.port).into()],
            None => resolve(&self.host, self.port).await?,
        };
        let addresses = found.into_iter().map(|found| Address::Tcp {
            host: match found {
                SocketAddr::V6(v6) if v6.scope_id() != 0 => {
                    format!("{}%{}", v6.ip(), v6.scope_id())
                }
                _ => found.ip().to_string(),
            },
            port: self.port,
        });
        Ok(addresses.collect())
    }
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_local() {
            write!(out, "PostgreSQL in {}", self.host)
        } else {
            write!(out, "PostgreSQL at {}:{}", self.host, self.port)
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// For each address, from the first packet to the login.
    pub connect_timeout: Option<Duration>,
    pub user_timeout: Option<Duration>,
    pub keepalives: bool,
    pub idle: Option<Duration>,
    pub interval: Option<Duration>,
    pub count: Option<u32>,
}

impl Tuning {
    /// A value that the kernel refuses leaves its default, which is no reason to stop a job.
    pub fn apply(&self, stream: &TcpStream) {
        let socket = SockRef::from(stream);
        if self.user_timeout.is_some() {
            let _ = socket.set_tcp_user_timeout(self.user_timeout);
        }
        if !self.keepalives {
            return;
        }
        let mut keepalive = TcpKeepalive::new();
        if let Some(idle) = self.idle {
            keepalive = keepalive.with_time(idle);
        }
        if let Some(interval) = self.interval {
            keepalive = keepalive.with_interval(interval);
        }
        if let Some(count) = self.count {
            keepalive = keepalive.with_retries(count);
        }
        let _ = socket.set_tcp_keepalive(&keepalive);
    }
}
