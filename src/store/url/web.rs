//! The base URL of a store that is reached over HTTP.

use crate::sys::input::variable;
use anyhow::{Context, Result, ensure};
use reqwest::Url;

pub fn web_address(text: &str) -> Result<Url> {
    let url = Url::parse(text).context("it is not a URL like https://HOST:PORT")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "it must begin with http:// or https://"
    );
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "leave credentials out of it; give --token-file or LEAD_EXEC_TOKEN"
    );
    ensure!(
        url.query().is_none() && url.fragment().is_none() && !text.contains(' '),
        "give only the server's base URL"
    );
    Ok(url)
}

pub fn address_from(name: &str) -> Result<Option<Url>> {
    variable(name)?
        .map(|address| web_address(&address).with_context(|| format!("bad {name}")))
        .transpose()
}
