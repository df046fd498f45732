//! Our own certificate and its key.

use super::pem::Pem;
use super::plain::Certificate;
use super::verifier::provider;
use anyhow::{Context, Result, ensure};
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone, Debug)]
pub struct Identity {
    cert: Pem,
    key: Pem,
    /// Serves while the files cannot be read, as in the middle of their rotation.
    last_good: Arc<Mutex<Arc<CertifiedKey>>>,
}

impl Identity {
    pub fn new(cert: Pem, key: Pem) -> Result<Self> {
        Ok(Self {
            last_good: Mutex::new(load(&cert, &key)?).into(),
            cert,
            key,
        })
    }
}

fn load(cert: &Pem, key: &Pem) -> Result<Arc<CertifiedKey>> {
    let unusable = || format!("{cert} and {key} do not make a usable pair");
    let private = provider().key_provider.load_private_key(key.key()?);
    let pair = CertifiedKey::new(cert.certificates()?, private.with_context(unusable)?);
    // rustls's own comparison cannot read X.509 v1.
    let certified = Certificate::parse(&pair.cert[0]).and_then(|leaf| leaf.public_key());
    let is_pair = pair.keys_match().is_ok()
        || certified.is_some_and(|key| Some(&*key) == pair.key.public_key().as_deref());
    ensure!(is_pair, unusable());
    Ok(Arc::new(pair))
}

impl ResolvesClientCert for Identity {
    fn resolve(
        &self,
        _issuers: &[&[u8]],
        _schemes: &[SignatureScheme],
    ) -> Option<Arc<CertifiedKey>> {
        let mut last_good = self
            .last_good
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Ok(fresh) = load(&self.cert, &self.key) {
            *last_good = fresh;
        }
        Some(last_good.clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}
