//! A PostgreSQL URL, with the TLS parameters that tokio-postgres leaves to its caller.

use crate::store::net::tls::{self, Check};
use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

#[derive(Clone, Debug)]
pub struct PostgresUrl {
    /// Its `Debug` hides the password.
    pub config: Config,
    pub files: tls::Files,
    check: Check,
    /// `sslmode=allow`: TLS only if the server refuses us without.
    pub tls_on_refusal: bool,
}

impl PostgresUrl {
    /// `rest` is what follows `postgres://`.
    pub fn parse(rest: &str) -> Result<Self> {
        let query_at = rest.rfind('@').map_or(0, |at| {
            if rest[..at].contains('?') && rest[..at].contains('/') { 0 } else { at }
        });
        let (address, query) =
            rest.split_at(rest[query_at..].find('?').map_or(rest.len(), |at| query_at + at));
        let (mut files, mut mode, mut others) = (tls::Files::default(), None, vec![]);
        for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').context("each parameter must be NAME=VALUE")?;
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match key {
                "sslmode" => mode = Some(value.to_lowercase()),
                "sslrootcert" if value == "system" => {
                    _ = mode.get_or_insert("verify-full".to_owned())
                }
                "sslrootcert" => files.ca = Some(value.into()),
                "sslcert" => files.cert = Some(value.into()),
                "sslkey" => files.key = Some(value.into()),
                _ => others.push(pair),
            }
        }
        let (ssl_mode, check) = match mode.as_deref().unwrap_or("prefer") {
            "disable" | "allow" => (SslMode::Disable, Check::Nothing),
            "prefer" => (SslMode::Prefer, Check::Nothing),
            "require" => (SslMode::Require, Check::Nothing),
            "verify-ca" => (SslMode::Require, Check::Issuer),
            "verify-full" => (SslMode::Require, Check::Full),
            _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        // An `@` after the path's `/` would be taken for the end of the user's name.
        let url = format!(
            "postgres://{}?{}",
            address.trim_end_matches('/'),
            others.join("&").replace('@', "%40")
        );
        let mut config: Config =
            url.parse().map_err(|error| anyhow!(crate::store::net::root_cause(&error)))?;
        let is_plain = |host: &Host| !matches!(host, Host::Tcp(name) if name.contains('@'));
        ensure!(
            config.get_hosts().iter().all(is_plain)
                && !config.get_dbname().is_some_and(|name| name.contains('@')),
            "write an @ in a password or name as %40"
        );
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host_path("/var/run/postgresql").host_path("/tmp");
        }
        // As in libpq, a Unix socket never uses TLS.
        let is_local = config.get_hostaddrs().is_empty()
            && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
        config.ssl_mode(if is_local { SslMode::Disable } else { ssl_mode });
        if config.get_application_name().is_none() {
            config.application_name("lead-exec");
        }
        Ok(Self { config, files, check, tls_on_refusal: mode.as_deref() == Some("allow") })
    }

    /// As in libpq, naming a CA turns on the check of the issuer.
    pub fn check(&self, files: &tls::Files) -> Result<Check> {
        ensure!(
            files.ca.is_some() || self.check != Check::Issuer,
            "sslmode=verify-ca needs --ca-file or sslrootcert, as anyone can get a certificate from a public CA"
        );
        Ok(if files.ca.is_some() && self.check == Check::Nothing {
            Check::Issuer
        } else {
            self.check
        })
    }
}
