//! Which cluster and namespace an endpoint means.

use crate::store::names;
use crate::store::web_address::{address_from, web_address};
use crate::sys::input::variable;
use anyhow::{Context, Result, ensure};
use reqwest::Url;

#[derive(Clone, Debug)]
pub struct Address {
    pub api: Url,
    pub in_cluster: bool,
    pub namespace: Option<String>,
}

impl Address {
    /// The default namespace of the API server at `api`.
    pub fn at(api: Url) -> Self {
        Self {
            api,
            in_cluster: false,
            namespace: None,
        }
    }

    /// `rest` is what follows `kubernetes://`.
    pub fn parse(rest: &str) -> Result<Self> {
        let namespace = rest.trim_end_matches('/');
        let namespace = (!namespace.is_empty()).then(|| namespace.to_lowercase());
        ensure!(
            namespace.as_deref().is_none_or(names::is_dns_label),
            "write it as kubernetes://NAMESPACE"
        );
        if let Some(api) = address_from("LEAD_EXEC_KUBERNETES_API")? {
            return Ok(Self {
                api,
                in_cluster: false,
                namespace,
            });
        }
        let host = variable("KUBERNETES_SERVICE_HOST")?
            .context("this is not a pod; set LEAD_EXEC_KUBERNETES_API to the API server's URL")?;
        let host = if host.contains(':') {
            format!("[{host}]")
        } else {
            host
        };
        let port = variable("KUBERNETES_SERVICE_PORT")?.unwrap_or("443".to_owned());
        Ok(Self {
            api: web_address(&format!("https://{host}:{port}"))?,
            in_cluster: true,
            namespace,
        })
    }
}
