//! How HTTP requests find their server.

use super::proxy::Proxy;
use super::{connection_failure, resolver, root_cause, tls};
use crate::core::failure::Failure;
use reqwest::{Url, dns};
use std::fmt;

/// The way to a server, as messages name it.
#[derive(Clone)]
pub struct Route {
    /// Has no trailing slash.
    pub base: String,
    pub proxy: Option<Proxy>,
}

impl Route {
    pub fn failure(&self, error: &reqwest::Error) -> Failure {
        match &self.proxy {
            Some(proxy) if tls::Fault::behind(error).is_none() => {
                let cause = root_cause(error);
                Failure::transient(format!("cannot reach {self}: {cause}; {}", proxy.cure()))
            }
            _ => connection_failure(&self.to_string(), error),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.proxy {
            Some(proxy) => write!(out, "{} through {proxy}", self.base),
            None => out.write_str(&self.base),
        }
    }
}

/// reqwest takes the TLS server name (SNI) from the URL. To send another, as gateways that route by
/// it need, we put that name into the URL, and the true host everywhere else.
pub struct Alias {
    /// Has no trailing slash.
    pub base: String,
    pub host: String,
    pub authority: String,
}

impl Alias {
    pub fn new(base: &Url, name: &str) -> Option<Self> {
        let mut renamed = base.clone();
        renamed.set_host(Some(name)).ok()?;
        // An address is never sent as a server name, and would bypass the resolver.
        renamed.domain()?;
        Some(Self {
            base: renamed.as_str().trim_end_matches('/').to_owned(),
            host: base.host_str()?.to_owned(),
            authority: base.authority().to_owned(),
        })
    }
}

#[derive(Clone)]
pub struct Resolver {
    /// The host that every name stands for.
    pub always: Option<String>,
}

impl dns::Resolve for Resolver {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        let host = self.always.as_deref().unwrap_or(name.as_str()).to_owned();
        Box::pin(async move {
            let addresses = resolver::resolve(&host, 0).await?;
            Ok(Box::new(addresses.into_iter()) as dns::Addrs)
        })
    }
}
