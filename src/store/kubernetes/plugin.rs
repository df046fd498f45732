//! Credentials from a kubeconfig's `exec` plug-in.

use crate::core::failure::{Answer, Failure};
use crate::core::time::WallTime;
use crate::net::credential_cache::{CredentialCache, Issued};
use crate::net::helper::{Helper, parse_time};
use crate::sys::clock;

#[derive(Clone, PartialEq)]
pub struct Credential {
    pub token: Option<String>,
    /// A certificate and its key, in PEM.
    pub certificate: Option<(String, String)>,
}

pub fn cache(plugin: Helper) -> CredentialCache<Credential> {
    CredentialCache::new(&plugin.name.clone(), move || ask(plugin.clone()))
}

async fn ask(plugin: Helper) -> Answer<Issued<Credential>> {
    let answer = plugin.run().await?;
    let field = |name: &str| {
        let text = answer["status"][name].as_str()?.trim();
        (!text.is_empty()).then(|| text.to_owned())
    };
    let credential = Credential {
        token: field("token"),
        certificate: field("clientCertificateData").zip(field("clientKeyData")),
    };
    if credential.token.is_none() && credential.certificate.is_none() {
        return Err(Failure::denied(format!(
            "{} printed no ExecCredential with a token or a certificate; check that kubectl works",
            plugin.name
        )));
    }
    let end = field("expirationTimestamp").and_then(|text| parse_time(&text));
    let lifetime = end.map(|end| WallTime::from(end).since(clock::wall()));
    Ok(Issued::new(credential, lifetime))
}
