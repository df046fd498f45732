//! TLS settings.

mod fault;
mod identity;
mod pem;
mod plain;
mod verifier;

pub use fault::Fault;
pub use identity::Identity;
pub use pem::Pem;
pub use verifier::{Check, Rules};

use anyhow::{Result, bail};
use rustls::client::Resumption;
use rustls::{ClientConfig, SupportedProtocolVersion};
use std::path::PathBuf;
use std::sync::Arc;
use verifier::{Verifier, provider};

/// What `--ca-file`, `--cert-file` and `--key-file` name.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// Replaces the system's roots.
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Files {
    /// The options come before what the endpoint names.
    pub fn or(self, of_endpoint: &Self) -> Self {
        Self {
            ca: self.ca.or(of_endpoint.ca.clone()),
            cert: self.cert.or(of_endpoint.cert.clone()),
            key: self.key.or(of_endpoint.key.clone()),
        }
    }

    pub fn settings(&self, check: Check) -> Result<Settings> {
        let identity = match (&self.cert, &self.key) {
            (None, None) => None,
            (None, Some(_)) => bail!("--key-file needs --cert-file"),
            (Some(cert), key) => {
                let key = key.as_ref().unwrap_or(cert);
                let identity = Identity::new(Pem::File(cert.clone()), Pem::File(key.clone()))?;
                Some(identity)
            }
        };
        Ok(Settings {
            ca: self.ca.clone().map(Pem::File),
            identity,
            check,
            server_name: None,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Replaces the system's roots.
    pub ca: Option<Pem>,
    pub identity: Option<Identity>,
    pub check: Check,
    /// The name that the certificate must bear, if it is not the host's.
    pub server_name: Option<String>,
}

impl Settings {
    pub fn config(
        &self,
        rules: Rules,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Result<ClientConfig> {
        let name = self.server_name.as_deref();
        let verifier = Verifier::new(self.check, rules, name, self.ca.as_ref())?;
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_protocol_versions(versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some(identity) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let mut config = builder.with_client_cert_resolver(Arc::new(identity.clone()));
        // A resumed session would go on under a certificate that has since been replaced.
        config.resumption = Resumption::disabled();
        Ok(config)
    }
}
