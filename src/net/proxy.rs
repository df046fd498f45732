//! Which proxy the environment names for a URL, by curl's rules.

use super::is_loopback;
use crate::sys::input::variable;
use anyhow::{Result, bail};
use ipnet::IpNet;
use reqwest::Url;
use std::fmt;
use std::net::IpAddr;

#[derive(Clone)]
pub struct Proxy {
    /// May hold a password.
    pub url: Url,
    /// The variable that names it, if one does.
    variable: Option<&'static str>,
}

impl Proxy {
    pub fn new(url: Url, variable: Option<&'static str>) -> Result<Self> {
        let proxy = Self { url, variable };
        if !matches!(proxy.url.scheme(), "http" | "https") {
            bail!("{proxy} is not an HTTP proxy; {}", proxy.cure());
        }
        Ok(proxy)
    }

    pub fn from_environment(target: &Url) -> Result<Option<Self>> {
        let host = target.host_str().unwrap_or_default();
        let exceptions = first_set(&["no_proxy", "NO_PROXY"]);
        if is_loopback(host) || exceptions.is_some_and(|(_, list)| is_listed(host, &list)) {
            return Ok(None);
        }
        let names: &[_] = match target.scheme() {
            "https" => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
            // Under CGI, a client's `Proxy:` header becomes HTTP_PROXY.
            _ if first_set(&["REQUEST_METHOD"]).is_some() => {
                &["http_proxy", "all_proxy", "ALL_PROXY"]
            }
            _ => &["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"],
        };
        let Some((name, mut text)) = first_set(names) else {
            return Ok(None);
        };
        if !text.contains("://") {
            text.insert_str(0, "http://");
        }
        // A value that is no URL has always meant no proxy.
        let url = Url::parse(&text).ok();
        url.map(|url| Self::new(url, Some(name))).transpose()
    }

    pub fn cure(&self) -> String {
        match self.variable {
            Some(name) => format!("check {name}, or add the store's host to no_proxy"),
            None => "check the proxy".to_owned(),
        }
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the proxy {}", self.url.host_str().unwrap_or_default())?;
        match self.url.port() {
            Some(port) => write!(out, ":{port}"),
            None => Ok(()),
        }
    }
}

fn first_set(names: &[&'static str]) -> Option<(&'static str, String)> {
    names
        .iter()
        .find_map(|name| Some((*name, variable(name).ok()??)))
}

fn is_listed(host: &str, list: &str) -> bool {
    if list == "*" {
        return true;
    }
    let mut entries = list.split([',', ' ', '\t']);
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => entries.any(|entry| covers_address(entry, address)),
        Err(_) => entries.any(|entry| covers_name(entry, host)),
    }
}

fn covers_address(entry: &str, address: IpAddr) -> bool {
    match entry.parse::<IpNet>() {
        Ok(network) => network.contains(&address),
        Err(_) => entry.trim_matches(['[', ']']).parse() == Ok(address),
    }
}

fn covers_name(entry: &str, host: &str) -> bool {
    let domain = entry.trim_matches('.').to_ascii_lowercase();
    let host = host.trim_end_matches('.');
    entry == "*" || host == domain || host.ends_with(&format!(".{domain}"))
}
