//! Which cluster and namespace an endpoint means.

use super::access::{Access, Login};
use super::kubeconfig;
use crate::net::Token;
use crate::net::tls::Pem;
use crate::store::names;
use crate::store::url::decoded;
use crate::store::url::web::{address_from, web_address};
use crate::sys::input::{self, variable};
use anyhow::{Context, Result, ensure};
use reqwest::Url;
use std::path::Path;

const FORM: &str = "write it as kubernetes://NAMESPACE or kubernetes://NAMESPACE?context=NAME";
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(Clone, Debug)]
pub struct Address {
    pub api: Url,
    pub namespace: String,
    /// The kubeconfig's context, if the address comes from there.
    pub context: Option<String>,
    pub(super) access: Access,
}

impl Address {
    /// The default namespace of the API server at `api`.
    pub fn at(api: Url) -> Self {
        Self {
            api,
            namespace: "default".to_owned(),
            context: None,
            access: Access::default(),
        }
    }

    /// `rest` is what follows `kubernetes://`.
    pub fn parse(rest: &str) -> Result<Self> {
        let (namespace, query) = rest.split_once('?').unwrap_or((rest, ""));
        let namespace = namespace.trim_end_matches('/').to_lowercase();
        let namespace = (!namespace.is_empty()).then_some(namespace);
        ensure!(namespace.as_deref().is_none_or(names::is_dns_label), FORM);
        let context = context_in(query)?;
        let mut address = if let Some(api) = address_from("LEAD_EXEC_KUBERNETES_API")? {
            ensure!(
                context.is_none(),
                "LEAD_EXEC_KUBERNETES_API names a cluster too; unset it, or leave out ?context="
            );
            Self::at(api)
        } else if let Some(host) = variable("KUBERNETES_SERVICE_HOST")?
            && context.is_none()
            && variable("KUBECONFIG")?.is_none()
        {
            Self::of_pod(&host, namespace.is_none())?
        } else {
            Self::of_kubeconfig(context.as_deref())?
        };
        if let Some(namespace) = namespace {
            address.namespace = namespace;
        }
        ensure!(
            names::is_dns_label(&address.namespace),
            "'{}' is not a namespace's name; give kubernetes://NAMESPACE",
            address.namespace
        );
        Ok(address)
    }

    /// The pod's own credentials go only to the pod's own cluster.
    fn of_pod(host: &str, needs_namespace: bool) -> Result<Self> {
        let port = variable("KUBERNETES_SERVICE_PORT")?.unwrap_or("443".to_owned());
        let mut address = Self::at(web_address(&if host.contains(':') {
            format!("https://[{host}]:{port}")
        } else {
            format!("https://{host}:{port}")
        })?);
        let file = |name| Path::new(SERVICE_ACCOUNT).join(name);
        address.access.tls.ca = Some(Pem::File(file("ca.crt")));
        address.access.login = Login::Token(Token::File(file("token")));
        if needs_namespace {
            address.namespace = input::read_file(&file("namespace"), 1024)?;
        }
        Ok(address)
    }

    fn of_kubeconfig(context: Option<&str>) -> Result<Self> {
        let context = kubeconfig::Context::load(context)?;
        Ok(Self {
            api: context.server,
            namespace: context.namespace.unwrap_or("default".to_owned()),
            context: Some(context.name),
            access: context.access,
        })
    }
}

fn context_in(query: &str) -> Result<Option<String>> {
    if query.is_empty() {
        return Ok(None);
    }
    let name = query.strip_prefix("context=");
    // An empty one, as from an unset variable, must not mean the current context.
    let name = name.filter(|name| !name.is_empty() && !name.contains('&'));
    Ok(Some(decoded(name.context(FORM)?)))
}
