//! Our own certificate and its key.

use super::plain::Certificate;
use super::{Pem, provider};
use anyhow::{Context, Result, ensure};
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Clones share one pair. The default has none until `replace` gives it one.
#[derive(Clone, Debug, Default)]
pub struct Identity(Arc<Mutex<Option<Pair>>>);

#[derive(Debug)]
struct Pair {
    cert: Pem,
    key: Pem,
    /// Serves while the files cannot be read, as in the middle of their rotation.
    last_good: Arc<CertifiedKey>,
}

impl Identity {
    pub fn new(cert: Pem, key: Pem) -> Result<Self> {
        let identity = Self::default();
        identity.replace(cert, key)?;
        Ok(identity)
    }

    /// Connections made from now on show this pair. A bad one changes nothing.
    pub fn replace(&self, cert: Pem, key: Pem) -> Result<()> {
        let last_good = load(&cert, &key)?;
        *self.pair() = Some(Pair {
            cert,
            key,
            last_good,
        });
        Ok(())
    }

    fn pair(&self) -> MutexGuard<'_, Option<Pair>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
        let mut pair = self.pair();
        let pair = pair.as_mut()?;
        if let Ok(fresh) = load(&pair.cert, &pair.key) {
            pair.last_good = fresh;
        }
        Some(pair.last_good.clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}
