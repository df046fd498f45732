//! TLS settings. The system's roots are read only when a server first shows a certificate.

use crate::text;
use anyhow::{Context, Result, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

const LARGEST_FILE: u64 = 4 * 1024 * 1024;

#[derive(Clone, Debug, Default)]
pub struct Files {
    /// Replaces the system's roots.
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// How much of the server's certificate must be right. Only libpq's `sslmode` asks for less than all.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub enum Check {
    Nothing,
    Issuer,
    Full,
}

pub fn config(files: &Files, check: Check) -> Result<ClientConfig> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is far smaller and quicker to build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let mut verifier = Verifier {
        check,
        roots: OnceLock::new(),
        given: vec![],
        algorithms: provider.signature_verification_algorithms,
    };
    if let Some(path) = &files.ca {
        verifier.given = certificates(path)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(verifier.given.iter().cloned());
        ensure!(!roots.is_empty(), "{} holds no usable certificate", path.display());
        verifier.roots = roots.into();
    }
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    match (&files.cert, &files.key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (None, Some(_)) => bail!("--key-file needs --cert-file"),
        (Some(cert), key) => {
            let path = key.as_ref().unwrap_or(cert);
            let key =
                PrivateKeyDer::from_pem_slice(text::read_file(path, LARGEST_FILE)?.as_bytes())
                    .ok()
                    .with_context(|| {
                        format!(
                            "{} holds no unencrypted PEM key; give one with --key-file",
                            path.display()
                        )
                    })?;
            builder
                .with_client_auth_cert(certificates(cert)?, key)
                .context("--cert-file and --key-file do not make a usable pair")
        }
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = text::read_file(path, LARGEST_FILE)?;
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    parsed
        .ok()
        .filter(|found| !found.is_empty())
        .with_context(|| format!("{} is not a PEM file of certificates", path.display()))
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    roots
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    roots: OnceLock<RootCertStore>,
    /// The contents of the CA file.
    given: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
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
        let parsed = ParsedCertificate::try_from(certificate)?;
        if self.check >= Check::Issuer {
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
        }
        if self.check == Check::Full {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
