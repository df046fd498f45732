//! A PostgreSQL URL, read as libpq reads it.

use crate::net::tls::Check;
use crate::net::{root_cause, tls};
use crate::store::redaction::split_query;
use crate::sys::input::variable;
use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

#[derive(Clone, Debug)]
pub struct PostgresUrl {
    /// One for each host, and never none. Their `Debug` hides the password.
    pub hosts: Vec<Config>,
    pub files: tls::Files,
    check: Check,
    /// `sslmode=allow`: TLS only if the server refuses us without.
    pub tls_on_refusal: bool,
}

impl PostgresUrl {
    /// `None` if `endpoint` names another kind of store.
    pub fn recognize(endpoint: &str) -> Result<Option<Self>> {
        let Some((scheme, rest)) = endpoint.split_once("://") else {
            return Ok(None);
        };
        match scheme.to_lowercase().as_str() {
            "postgres" | "postgresql" => Self::parse(rest).map(Some),
            _ => Ok(None),
        }
    }

    /// `rest` is what follows `postgres://`.
    fn parse(rest: &str) -> Result<Self> {
        let mut settings = settings_in(rest)?;
        let mut take = |name: &str| settings.remove(name).filter(|value| !value.is_empty());
        // Variables that name a server are the job's business, but these only make us stricter.
        let (mode, ca) = (
            take("sslmode").or(variable("PGSSLMODE")?),
            take("sslrootcert").or(variable("PGSSLROOTCERT")?),
        );
        let uses_system_roots = ca.as_deref() == Some("system");
        let mode = mode.map_or(
            if uses_system_roots {
                "verify-full"
            } else {
                "prefer"
            }
            .to_owned(),
            |mode| mode.to_lowercase(),
        );
        let (ssl_mode, check) = match mode.as_str() {
            "verify-full" => (SslMode::Require, Check::Full),
            _ if uses_system_roots => bail!("sslrootcert=system needs sslmode=verify-full"),
            "verify-ca" => (SslMode::Require, Check::Issuer),
            "require" => (SslMode::Require, Check::Nothing),
            "prefer" => (SslMode::Prefer, Check::Nothing),
            "disable" | "allow" => (SslMode::Disable, Check::Nothing),
            _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        let ca = ca.filter(|_| !uses_system_roots).map(Into::into);
        let files = tls::Files {
            ca,
            cert: take("sslcert").map(Into::into),
            key: take("sslkey").map(Into::into),
        };
        let (hosts, ports) = (
            take("host").unwrap_or_default(),
            take("port").unwrap_or_default(),
        );

        let quote = |(name, value): (&String, &String)| {
            format!(
                "{name}='{}' ",
                value.replace('\\', "\\\\").replace('\'', "\\'")
            )
        };
        let common: Config = settings
            .iter()
            .map(quote)
            .collect::<String>()
            .parse()
            .map_err(|error| anyhow!(root_cause(&error)))?;
        let (hosts, ports): (Vec<_>, Vec<_>) =
            (hosts.split(',').collect(), ports.split(',').collect());
        ensure!(
            ports.len() == 1 || ports.len() == hosts.len(),
            "give one port, or one for each host"
        );
        let names_one_server =
            matches!(hosts[..], [host] if !host.is_empty() && !host.starts_with('/'));
        ensure!(
            names_one_server || common.get_hostaddrs().is_empty(),
            "hostaddr needs exactly one host name beside it"
        );
        let configure = |(host, port): (&&str, &&str)| {
            let mut config = common.clone();
            let port = if port.is_empty() {
                5432
            } else {
                port.parse().context(
                    "a port is a number; write @, / and ? in a password as %40, %2F and %3F",
                )?
            };
            let host = if host.is_empty() {
                "/var/run/postgresql"
            } else {
                host
            };
            // A Unix socket never uses TLS.
            config
                .host(host)
                .port(port)
                .ssl_mode(if host.starts_with('/') {
                    SslMode::Disable
                } else {
                    ssl_mode
                });
            Ok(config)
        };
        let hosts = hosts
            .iter()
            .zip(ports.iter().cycle())
            .map(configure)
            .collect::<Result<_>>()?;
        Ok(Self {
            hosts,
            files,
            check,
            tls_on_refusal: mode == "allow",
        })
    }

    /// Naming a CA turns on the check of the issuer.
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

/// Every part of the URL under libpq's name for it. Parameters override the other parts.
fn settings_in(rest: &str) -> Result<BTreeMap<String, String>> {
    let (address, query) = split_query(rest);
    let (login, place) = address.rsplit_once('@').unwrap_or(("", address));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (authority, database) = place.split_once('/').unwrap_or((place, ""));
    let split_port = |host| match str::rsplit_once(host, ':') {
        Some((name, port)) if !port.ends_with(']') => (name.trim_matches(['[', ']', ' ']), port),
        _ => (host.trim_matches(['[', ']', ' ']), ""),
    };
    let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(split_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut settings = vec![
        ("application_name", "lead-exec"),
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database.trim_end_matches('/')),
    ];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        settings.push(
            pair.split_once('=')
                .filter(|(name, _)| is_name(name))
                .context("each parameter must be name=value")?,
        );
    }
    let given = settings.into_iter().filter(|(_, value)| !value.is_empty());
    Ok(given
        .map(|(name, value)| {
            (
                name.to_owned(),
                percent_decode_str(value).decode_utf8_lossy().into_owned(),
            )
        })
        .collect())
}
