//! The parts of `USER:PASSWORD@HOST:PORT,HOST:PORT/PATH?NAME=VALUE`, as applications write them.

use super::{Parts, decoded, is_plain, normal_name, split_port};
use crate::net::Token;
use crate::net::socket::Address;
use anyhow::{Context, Result, ensure};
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
    /// The user is a word that stood before the `@` with no colon.
    pub is_user_bare: bool,
    pub hosts: Vec<Address>,
    /// Without the slashes around it.
    pub path: String,
    /// All but `user` and `password`. Names are in lower case, without `-` and `_`.
    pub parameters: Vec<(String, String)>,
}

impl ServerUrl {
    /// `rest` is what follows `://`.
    pub fn parse(rest: &str, default_port: u16) -> Result<Self> {
        let parts = Parts::of(rest);
        let (user, password) = parts.user_and_password();
        let hosts = parts.hosts.split(',').map(str::trim);
        let hosts = hosts.filter(|host| !host.is_empty());
        let mut url = Self {
            login: Login {
                user: given(user),
                password: given(password).map(Token::Value),
            },
            is_user_bare: parts.login.is_some_and(|login| !login.contains(':')),
            hosts: hosts
                .map(|host| tcp_address(host, default_port))
                .collect::<Result<_>>()?,
            path: parts.decoded_path(),
            parameters: vec![],
        };
        for pair in parts.pairs() {
            let (name, value) = parameter(pair)?;
            match name.as_str() {
                "user" | "username" => {
                    url.login.user = given(value);
                    url.is_user_bare = false;
                }
                "password" | "passwd" | "pwd" => {
                    url.login.password = given(value).map(Token::Value)
                }
                _ => url.parameters.push((name, value)),
            }
        }
        Ok(url)
    }
}

fn given(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

fn parameter(pair: &str) -> Result<(String, String)> {
    let (name, value) = pair
        .split_once('=')
        .filter(|(name, _)| is_plain(name, "-_."))
        .with_context(|| format!("each parameter must be name=value; {ESCAPING}"))?;
    Ok((normal_name(name), decoded(value)))
}

fn tcp_address(text: &str, default_port: u16) -> Result<Address> {
    let (host, port) = match split_port(text) {
        (host, "") => (host, Some(default_port)),
        (host, port) => (host, port.parse().ok()),
    };
    let port = port.with_context(|| format!("a port is a number up to 65535; {ESCAPING}"))?;
    let (host, punctuation) = match host.strip_prefix('[') {
        Some(ipv6) => (ipv6.trim_end_matches(']'), ":."),
        None => (host, "-_."),
    };
    ensure!(
        !host.is_empty() && is_plain(host, punctuation),
        "write a server as HOST:PORT, and an IPv6 address in brackets"
    );
    Ok(Address::Tcp {
        host: host.to_lowercase(),
        port,
    })
}
