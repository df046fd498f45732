//! TLS settings. The system's roots are read only when a server first shows a certificate.

use crate::sys::input;
use anyhow::{Context, Result, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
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
#[derive(Clone, Copy, Debug, PartialEq)]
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
        ensure!(
            !roots.is_empty(),
            "{} holds no usable certificate",
            path.display()
        );
        verifier.roots = roots.into();
    }
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    match (&files.cert, &files.key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (None, Some(_)) => bail!("--key-file needs --cert-file"),
        (Some(cert), key) => {
            let identity = Identity {
                cert: cert.clone(),
                key: key.as_ref().unwrap_or(cert).clone(),
                provider,
            };
            identity.load()?;
            Ok(builder.with_client_cert_resolver(Arc::new(identity)))
        }
    }
}

/// Our own certificate. It is read for each connection, so that it can be rotated.
#[derive(Debug)]
struct Identity {
    cert: PathBuf,
    key: PathBuf,
    provider: Arc<CryptoProvider>,
}

impl Identity {
    fn load(&self) -> Result<CertifiedKey> {
        let key =
            PrivateKeyDer::from_pem_slice(input::read_file(&self.key, LARGEST_FILE)?.as_bytes())
                .ok()
                .with_context(|| {
                    format!(
                        "{} holds no unencrypted PEM key; give one with --key-file",
                        self.key.display()
                    )
                })?;
        CertifiedKey::from_der(certificates(&self.cert)?, key, &self.provider)
            .context("--cert-file and --key-file do not make a usable pair")
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(
        &self,
        _issuers: &[&[u8]],
        _schemes: &[SignatureScheme],
    ) -> Option<Arc<CertifiedKey>> {
        self.load().ok().map(Arc::new)
    }

    fn has_certs(&self) -> bool {
        true
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = input::read_file(path, LARGEST_FILE)?;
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

impl Verifier {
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
