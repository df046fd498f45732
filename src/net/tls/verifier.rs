//! Judges a server's certificate. The system's roots are read only when one is first shown.

use super::pem::Pem;
use super::plain::Certificate;
use crate::core::text::excerpt;
use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use std::sync::LazyLock;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(system_roots);

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    roots
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is far smaller and quicker to build"
)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// How much of the server's certificate must be right.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Check {
    Nothing,
    Issuer,
    /// The issuer and the name.
    #[default]
    Full,
}

/// Whose idea of a good certificate counts, under a CA that the user has named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rules {
    /// Browsers', and Go's: X.509 v3, with the host in `subjectAltName`.
    Web,
    /// Also X.509 v1, and the host in the CN.
    OpenSsl,
}

#[derive(Debug)]
pub struct Verifier {
    check: Check,
    rules: Rules,
    /// The name to look for, if it is not the host's.
    name: Option<ServerName<'static>>,
    /// `None` for the system's.
    roots: Option<RootCertStore>,
    /// The contents of the CA file.
    given: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(check: Check, rules: Rules, name: Option<&str>, ca: Option<&Pem>) -> Result<Self> {
        let mut verifier = Self {
            check,
            rules,
            name: None,
            roots: None,
            given: vec![],
            algorithms: provider().signature_verification_algorithms,
        };
        if let Some(name) = name {
            let parsed = ServerName::try_from(name.to_owned())
                .with_context(|| format!("the TLS server name {:?} is wrong", excerpt(name)))?;
            verifier.name = Some(parsed);
        }
        if let Some(ca) = ca {
            verifier.given = ca.certificates()?;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(verifier.given.iter().cloned());
            ensure!(!roots.is_empty(), "{ca} holds no usable certificate");
            verifier.roots = Some(roots);
        }
        Ok(verifier)
    }

    fn check_strictly(&self, chain: &Chain<'_>) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(chain.certificate)?;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            self.roots.as_ref().unwrap_or_else(|| &SYSTEM_ROOTS),
            chain.intermediates,
            chain.now,
            self.algorithms.all,
        )
    }

    fn check_issuer(&self, chain: &Chain<'_>) -> Result<(), Error> {
        let Err(error) = self.check_strictly(chain) else {
            return Ok(());
        };
        let Some(leaf) = Certificate::parse(chain.certificate) else {
            return Err(error);
        };
        let is_plain = leaf.is_ca() || (leaf.is_version_1() && self.is_lenient());
        // `openssl req -x509` makes a server's certificate its own CA.
        if is_plain && self.given.contains(chain.certificate) {
            return Ok(leaf.check_usable(chain.now)?);
        }
        if is_plain && self.is_lenient() {
            let sent = Certificate::parse_all(chain.intermediates);
            let roots = Certificate::parse_all(&self.given);
            return Ok(leaf.check_chain(&sent, &roots, chain.now, self.algorithms.all)?);
        }
        Err(error)
    }

    fn check_name(&self, chain: &Chain<'_>, name: &ServerName<'_>) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(chain.certificate);
        let verdict = parsed.and_then(|parsed| verify_server_name(&parsed, name));
        if verdict.is_ok() || !self.is_lenient() {
            return verdict;
        }
        let issuers = Certificate::parse_all(&[chain.intermediates, &self.given].concat());
        match Certificate::parse(chain.certificate) {
            _ if issuers.iter().any(Certificate::limits_names) => verdict,
            Some(leaf) if leaf.bears(name) => Ok(()),
            Some(leaf) if leaf.is_version_1() => Err(CertificateError::NotValidForName.into()),
            _ => verdict,
        }
    }

    /// OpenSSL's laxer rules count only under a named CA, as no public CA's certificate needs them.
    fn is_lenient(&self) -> bool {
        self.rules == Rules::OpenSsl && !self.given.is_empty()
    }

    /// rustls cannot read an X.509 v1 certificate, so not its key either.
    fn check_signature_again(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
        error: Error,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return Err(error);
        }
        let mut schemes = self.algorithms.mapping.iter();
        let scheme = schemes.find(|(scheme, _)| *scheme == signed.scheme);
        let is_good = match (Certificate::parse(certificate), scheme) {
            (Some(leaf), Some((_, fitting))) => {
                leaf.has_signed(message, signed.signature(), fitting)
            }
            // Whose key it is matters only if we are to know whom we talk to.
            _ => self.check == Check::Nothing,
        };
        if is_good {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }
}

/// What a server has sent to prove who it is.
struct Chain<'a> {
    certificate: &'a CertificateDer<'a>,
    intermediates: &'a [CertificateDer<'a>],
    now: UnixTime,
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
        let chain = Chain {
            certificate,
            intermediates,
            now,
        };
        if self.check != Check::Nothing {
            self.check_issuer(&chain)?;
        }
        if self.check == Check::Full {
            self.check_name(&chain, self.name.as_ref().unwrap_or(name))?;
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
            .or_else(|error| self.check_signature_again(message, certificate, signature, error))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
            .or_else(|error| self.check_signature_again(message, certificate, signature, error))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
