//! The parts of a URL, as typed. The stores and the redaction split it in the same places.

pub mod key_values;
#[cfg(any(feature = "mysql", feature = "redis"))]
pub mod server;
pub mod web;

use crate::core::text::excerpt;
use anyhow::{Result, bail};
use percent_encoding::percent_decode_str;
use std::fmt;
use std::net::Ipv6Addr;

/// `LOGIN@HOST:PORT,HOST:PORT/PATH?QUERY`, where any part may be missing.
pub struct Parts<'a> {
    pub login: Option<&'a str>,
    pub hosts: &'a str,
    /// With its first slash.
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> Parts<'a> {
    /// `rest` is what follows `://`.
    pub fn of(rest: &'a str) -> Self {
        let mut marks = rest.match_indices('?').map(|(at, _)| at);
        match marks.find(|at| starts_query(&rest[..*at], &rest[at + 1..])) {
            Some(at) => Self::split(&rest[..at], &rest[at + 1..]),
            None => Self::split(rest, ""),
        }
    }

    /// For a URL whose path may hold an `@`. `None` if it begins with anything but a host's name.
    pub fn without_login(rest: &'a str) -> Option<Self> {
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let parts = Self::at(None, place, query);
        is_plain(parts.hosts, "-_.").then_some(parts)
    }

    fn split(address: &'a str, query: &'a str) -> Self {
        match address.rsplit_once('@') {
            Some((login, place)) => Self::at(Some(login), place, query),
            None => Self::at(None, address, query),
        }
    }

    fn at(login: Option<&'a str>, place: &'a str, query: &'a str) -> Self {
        let (hosts, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        Self {
            login,
            hosts,
            path,
            query,
        }
    }

    pub fn user_and_password(&self) -> (String, String) {
        let login = self.login.unwrap_or_default();
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        (decoded(user), decoded(password))
    }

    /// Without the slashes around it.
    pub fn decoded_path(&self) -> String {
        let path = self.path.strip_prefix('/').unwrap_or_default();
        decoded(path.trim_end_matches('/'))
    }

    /// Each `NAME=VALUE` of the query.
    pub fn pairs(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.query.split('&').filter(|pair| !pair.is_empty())
    }

    /// If not, what stands for a port may be a password whose `@` is missing.
    pub fn has_valid_hosts(&self) -> bool {
        let may_be_user = self.login.is_none() && self.hosts.ends_with(':');
        !may_be_user && self.hosts.split(',').map(str::trim).all(is_host)
    }
}

/// A `?` before an `@` may instead be part of a password, as libpq allows.
fn starts_query(address: &str, query: &str) -> bool {
    let name = query.split(['=', '&']).next().unwrap_or_default();
    let follows_server = address.contains('/') || Parts::split(address, "").has_valid_hosts();
    let is_name = name.len() > 1 && name.is_ascii() && is_plain(name, "-_.");
    !query.contains('@') || (follows_server && is_name)
}

fn is_host(server: &str) -> bool {
    let (host, port) = split_port(server);
    let is_valid = match host.strip_prefix('[') {
        Some(address) => address.trim_end_matches(']').parse::<Ipv6Addr>().is_ok(),
        None => is_plain(host, "-_.%"),
    };
    is_valid && (port.is_empty() || port.parse::<u16>().is_ok())
}

/// The host, with the brackets of an IPv6 address, and the port, which may be empty.
pub fn split_port(server: &str) -> (&str, &str) {
    // Go's MySQL driver writes `tcp(HOST:PORT)`.
    let server = server
        .strip_prefix("tcp(")
        .map_or(server, |inner| inner.trim_end_matches(')'));
    let split = server.rsplit_once(':');
    let split = split.filter(|(_, port)| !port.ends_with(']'));
    split.unwrap_or((server, ""))
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub fn is_plain(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|c| c.is_alphanumeric() || punctuation.contains(c))
}

/// One spelling for `ssl-mode`, `ssl_mode` and `sslMode`.
pub fn normal_name(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

pub fn flag(name: &str, value: &str) -> Result<bool> {
    match value.trim().to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => bail!("{name} must be true or false"),
    }
}

/// `list` holds names with spaces between them.
pub fn is_listed(list: &str, name: &str) -> bool {
    let mut names = list.split_whitespace();
    names.any(|listed| listed.eq_ignore_ascii_case(name))
}

/// The error for a parameter that no store knows. It is a type, so that the name can be left out
/// where it may be the rest of a password.
#[derive(Debug)]
pub struct UnknownParameter {
    pub name: String,
    pub cure: &'static str,
}

impl fmt::Display for UnknownParameter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = excerpt(&self.name);
        write!(out, "the parameter '{name}' is not known; {}", self.cure)
    }
}
