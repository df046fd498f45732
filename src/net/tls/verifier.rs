//! Judges a server's certificate. The system's roots are read only when one is first shown.

use super::{Check, Settings};
use crate::core::text::excerpt;
use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use std::sync::OnceLock;

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    roots
}

#[derive(Debug)]
pub struct Verifier {
    check: Check,
    /// The name to look for, if it is not the host's.
    name: Option<ServerName<'static>>,
    roots: OnceLock<RootCertStore>,
    /// The contents of the CA file.
    given: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(settings: &Settings, algorithms: WebPkiSupportedAlgorithms) -> Result<Self> {
        let mut verifier = Self {
            check: settings.check,
            name: None,
            roots: OnceLock::new(),
            given: vec![],
            algorithms,
        };
        if let Some(name) = &settings.server_name {
            let parsed = ServerName::try_from(name.clone())
                .with_context(|| format!("the TLS server name {:?} is wrong", excerpt(name)))?;
            verifier.name = Some(parsed);
        }
        if let Some(ca) = &settings.ca {
            verifier.given = ca.certificates()?;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(verifier.given.iter().cloned());
            ensure!(!roots.is_empty(), "{ca} holds no usable certificate");
            verifier.roots = roots.into();
        }
        Ok(verifier)
    }

    /// rustls cannot read an X.509 v1 certificate, so not its key either. That matters only if we
    /// are to know whom we talk to.
    fn excuse(
        &self,
        certificate: &CertificateDer<'_>,
        verdict: Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        let is_excused =
            self.check == Check::Nothing && ParsedCertificate::try_from(certificate).is_err();
        if is_excused {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            verdict
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check == Check::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(certificate)?;

        let roots = self.roots.get_or_init(system_roots);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            roots,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // `openssl req -x509` makes a server's certificate its own CA. If the user gave us that
            // very certificate, it is trusted. Its dates have been checked by this point.
            Err(error)
                if self.given.contains(certificate)
                    && format!("{error:?}").contains("CaUsedAsEndEntity") => {}
            verdict => verdict?,
        }
        if self.check == Check::Full {
            verify_server_name(&parsed, self.name.as_ref().unwrap_or(name))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.excuse(
            certificate,
            crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms),
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.excuse(
            certificate,
            crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms),
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
