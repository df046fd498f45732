//! The ways to write a PostgreSQL endpoint.

use crate::store::url::key_values::{is_key_values, split_key_values};
use crate::store::url::{Parts, decoded, split_port};
use anyhow::{Context, Result};

/// A later one overrides an earlier one.
pub type Pairs = Vec<(String, String)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// libpq's URL, to which many drivers add parameters.
    Url,
    /// `postgresql+DRIVER://`
    SqlAlchemy,
    Jdbc,
    KeyValues,
}

/// The settings under libpq's names, and a URL's parameters, which may be a driver's. `None` if
/// `text` names another kind of store.
pub fn recognize(text: &str) -> Result<Option<(Syntax, Pairs, Pairs)>> {
    if is_key_values(text) && text.starts_with(|c: char| c.is_ascii_lowercase()) {
        return Ok(Some((Syntax::KeyValues, key_values(text)?, vec![])));
    }
    let Some((scheme, rest)) = text.split_once("://") else {
        return Ok(None);
    };
    let scheme = scheme.to_lowercase();
    let syntax = match scheme.split_once('+') {
        Some(("postgres" | "postgresql", _driver)) => Syntax::SqlAlchemy,
        None if ["postgres", "postgresql", "postgis"].contains(&&*scheme) => Syntax::Url,
        None if scheme == "jdbc:postgresql" => Syntax::Jdbc,
        _ => return Ok(None),
    };
    let parts = Parts::of(rest);
    Ok(Some((
        syntax,
        address_of(&parts),
        parameters(syntax, &parts)?,
    )))
}

fn key_values(text: &str) -> Result<Pairs> {
    let settings = split_key_values(text)
        .context("write each setting as name=value, and a value with spaces in single quotes")?;
    let pairs = settings
        .into_iter()
        .map(|setting| (setting.name.to_owned(), setting.value));
    Ok(pairs.collect())
}

fn address_of(parts: &Parts) -> Pairs {
    let (user, password) = parts.user_and_password();
    let (hosts, ports) = split_ports(parts.hosts.split(','));
    let pairs = [
        ("user", user),
        ("password", password),
        ("host", decoded(&hosts)),
        ("port", decoded(&ports)),
        ("dbname", parts.decoded_path()),
    ];
    Vec::from(pairs.map(|(name, value)| (name.to_owned(), value)))
}

/// From `HOST:PORT` items to a list of hosts and a list of ports.
pub fn split_ports<'a>(servers: impl Iterator<Item = &'a str>) -> (String, String) {
    let mut hosts = vec![];
    let mut ports = vec![];
    for server in servers {
        let (host, port) = split_port(server);
        hosts.push(host.trim_matches(['[', ']', ' ']));
        ports.push(port);
    }
    (hosts.join(","), ports.join(","))
}

fn parameters(syntax: Syntax, parts: &Parts) -> Result<Pairs> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut pairs = vec![];
    for pair in parts.pairs() {
        let (name, value) = match pair.split_once('=') {
            Some((name, value)) if is_name(name) => (name, value),
            None if syntax == Syntax::Jdbc && pair == "ssl" => (pair, "true"),
            _ => anyhow::bail!("each parameter must be name=value"),
        };
        let value = match syntax {
            Syntax::Jdbc | Syntax::SqlAlchemy => decoded(&value.replace('+', " ")),
            Syntax::Url | Syntax::KeyValues => decoded(value),
        };
        pairs.push((name.to_owned(), value));
    }
    Ok(pairs)
}
