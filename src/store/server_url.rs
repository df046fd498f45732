//! The parts of `USER:PASSWORD@HOST:PORT,HOST:PORT/PATH?NAME=VALUE`, as applications write them.

use super::redaction::split_query;
use super::socket::Address;
use crate::net::Token;
use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use std::fmt;

const ESCAPING: &str = "write @, /, # and ? in a password as %40, %2F, %23 and %3F";

#[derive(Clone, Default)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<Token>,
}

impl fmt::Debug for Login {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.user.fmt(out)
    }
}

pub struct ServerUrl {
    pub login: Login,
    pub hosts: Vec<Address>,
    /// Without the slashes around it.
    pub path: String,
    /// All but `user` and `password`. Names are in lower case, without `-` and `_`.
    pub parameters: Vec<(String, String)>,
}

impl ServerUrl {
    /// `rest` is what follows `://`.
    pub fn parse(rest: &str, default_port: u16) -> Result<Self> {
        let (address, query) = split_query(rest);
        let (login, place) = address.rsplit_once('@').unwrap_or(("", address));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, path) = place.split_once('/').unwrap_or((place, ""));
        let hosts = hosts.split(',').map(str::trim);
        let hosts = hosts.filter(|host| !host.is_empty());
        let mut url = Self {
            login: Login {
                user: given(decoded(user)),
                password: given(decoded(password)).map(Token::Value),
            },
            hosts: hosts
                .map(|host| tcp_address(host, default_port))
                .collect::<Result<_>>()?,
            path: decoded(path.trim_end_matches('/')),
            parameters: vec![],
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = parameter(pair)?;
            match name.as_str() {
                "user" | "username" => url.login.user = given(value),
                "password" => url.login.password = given(value).map(Token::Value),
                _ => url.parameters.push((name, value)),
            }
        }
        Ok(url)
    }
}

fn given(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn is_plain(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && text.chars().all(is_allowed)
}

fn parameter(pair: &str) -> Result<(String, String)> {
    let (name, value) = pair
        .split_once('=')
        .filter(|(name, _)| is_plain(name, "-_."))
        .with_context(|| format!("each parameter must be name=value; {ESCAPING}"))?;
    Ok((name.to_lowercase().replace(['-', '_'], ""), decoded(value)))
}

fn tcp_address(text: &str, default_port: u16) -> Result<Address> {
    // Go's MySQL driver has it so.
    let text = text
        .strip_prefix("tcp(")
        .map_or(text, |inner| inner.trim_end_matches(')'));
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(default_port)),
    };
    let port = port.with_context(|| format!("a port is a number up to 65535; {ESCAPING}"))?;
    let (host, punctuation) = match host.strip_prefix('[') {
        Some(ipv6) => (ipv6.trim_end_matches(']'), ":."),
        None => (host, "-_."),
    };
    ensure!(
        is_plain(host, punctuation),
        "write a server as HOST:PORT, and an IPv6 address in brackets"
    );
    Ok(Address::Tcp {
        host: host.to_lowercase(),
        port,
    })
}
