//! What the network stores share.

#[cfg(feature = "redis")]
pub mod capped;
pub mod credential_cache;
pub mod helper;
pub mod http;
pub mod lines;
mod proxy;
pub mod resolver;
pub mod rotation;
mod route;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "redis"))]
pub mod socket;
pub mod tls;

use crate::core::failure::{Answer, Failure};
use crate::core::time::brief;
use crate::sys::input;
use anyhow::{Result, ensure};
use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

/// No reply, and no line of a stream, may be longer.
pub const LARGEST_REPLY: usize = 1024 * 1024;
/// The limit for one page of a listing, in place of [`LARGEST_REPLY`].
pub const LARGEST_PAGE: usize = 32 * 1024 * 1024;

pub const TLS_CURE: &str = "it must offer TLS 1.2 or 1.3 with ECDHE and AES-GCM or ChaCha20, and may \
                            want a client certificate (--cert-file)";

#[derive(Clone, Default)]
pub struct Credentials {
    pub token: Option<Token>,
    pub tls: tls::Files,
}

/// A bearer token or a password. It has no `Debug`, so that it cannot slip into a message.
#[derive(Clone)]
pub enum Token {
    Value(String),
    /// Read for each use, so that it can be rotated.
    File(PathBuf),
}

impl Token {
    pub fn load(&self) -> Result<String> {
        let (token, source) = match self {
            Self::Value(token) => (token.clone(), "the token".to_owned()),
            Self::File(path) => (
                input::read_file(path, 64 * 1024)?,
                path.display().to_string(),
            ),
        };
        ensure!(
            !token.is_empty() && !token.contains(char::is_control),
            "{source} must be one line of text: the token alone"
        );
        Ok(token)
    }

    /// While a file that was good cannot be read, its last contents serve: it is being replaced, or
    /// we are out of descriptors.
    pub fn current(&self) -> Answer<String> {
        thread_local! {
            static LAST_GOOD: RefCell<HashMap<PathBuf, String>> = RefCell::default();
        }
        let loaded = self.load().map_err(Failure::transient);
        let Self::File(path) = self else {
            return loaded;
        };
        LAST_GOOD.with_borrow_mut(|last_good| match loaded {
            Ok(token) => {
                last_good.insert(path.clone(), token.clone());
                Ok(token)
            }
            Err(failure) => last_good.get(path).cloned().ok_or(failure),
        })
    }
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// The innermost error of a chain, which is the one that says what happened.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub fn connection_failure(server: &str, error: &(dyn Error + 'static)) -> Failure {
    let cause = root_cause(error);
    match tls::Fault::behind(error) {
        Some(tls::Fault::Untrusted) => Failure::unusable(format!(
            "cannot trust {server}: {cause}; give its CA with --ca-file, and check that its \
             certificate is X.509 v3 with this host in its subjectAltName"
        )),
        Some(tls::Fault::OutOfDate) => Failure::unusable(format!(
            "cannot trust {server}: {cause}; renew its certificate, or check this host's clock"
        )),
        Some(tls::Fault::IdentityRefused) => Failure::denied(format!(
            "{server} refuses our client certificate: {cause}; check --cert-file and --key-file"
        )),
        Some(tls::Fault::NotTls) => Failure::unusable(format!(
            "{server} does not speak TLS; check the endpoint's scheme and port"
        )),
        Some(tls::Fault::NothingInCommon) => Failure::unusable(format!(
            "cannot agree on TLS with {server}: {cause}; {TLS_CURE}"
        )),
        None => Failure::transient(format!(
            "cannot reach {server}: {cause}; check the endpoint and that its server is up"
        )),
    }
}

pub async fn within<T>(limit: Duration, request: impl Future<Output = Answer<T>>) -> Answer<T> {
    let silence = |_| {
        Failure::transient(format!(
            "the store did not answer within {}; check that it is up and reachable",
            brief(limit)
        ))
    };
    tokio::time::timeout(limit, request)
        .await
        .map_err(silence)?
}
