//! The certificates that plain `openssl` commands make, which OpenSSL accepts and rustls does not:
//! X.509 v1, a server's that is marked as a CA, and one whose only name is its CN.

use rustls::CertificateError as Flaw;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use std::net::IpAddr;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{TbsCertificate, Version};

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

/// Bounds the search among the certificates that a server sends.
const MOST_INTERMEDIATES: usize = 6;
const UNDERSTOOD: [ObjectIdentifier; 4] = [
    BasicConstraints::OID,
    ExtendedKeyUsage::OID,
    KeyUsage::OID,
    SubjectAltName::OID,
];

#[derive(PartialEq)]
pub struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &CertificateDer<'_>) -> Option<Self> {
        x509_cert::Certificate::from_der(der).ok().map(Self)
    }

    pub fn parse_all(list: &[CertificateDer<'_>]) -> Vec<Self> {
        list.iter().filter_map(Self::parse).collect()
    }

    fn body(&self) -> &TbsCertificate {
        &self.0.tbs_certificate
    }

    fn extensions(&self) -> impl Iterator<Item = &Extension> {
        self.body().extensions.iter().flatten()
    }

    fn extension<'a, T: Decode<'a> + AssociatedOid>(&'a self) -> Result<Option<T>, Flaw> {
        let found = self.body().get().map_err(|_| Flaw::BadEncoding)?;
        Ok(found.map(|(_is_critical, value)| value))
    }

    pub fn is_version_1(&self) -> bool {
        self.body().version == Version::V1
    }

    pub fn is_ca(&self) -> bool {
        matches!(
            self.extension(),
            Ok(Some(BasicConstraints { ca: true, .. }))
        )
    }

    /// Name constraints are not checked here, so no certificate under them may pass.
    pub fn limits_names(&self) -> bool {
        self.extensions()
            .any(|extension| extension.extn_id == NameConstraints::OID)
    }

    /// As a DER `SubjectPublicKeyInfo`.
    pub fn public_key(&self) -> Option<Vec<u8>> {
        self.body().subject_public_key_info.to_der().ok()
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8], algorithms: Algorithms) -> bool {
        let key = &self.body().subject_public_key_info;
        let bits = key.subject_public_key.raw_bytes();
        algorithms
            .iter()
            .filter(|algorithm| is_named(&key.algorithm, &algorithm.public_key_alg_id()))
            .any(|algorithm| algorithm.verify_signature(bits, message, signature).is_ok())
    }

    fn has_issued(&self, other: &Self, algorithms: Algorithms) -> bool {
        let Ok(signed) = other.body().to_der() else {
            return false;
        };
        let used = &other.0.signature_algorithm;
        let mut fitting = algorithms.to_vec();
        fitting.retain(|algorithm| is_named(used, &algorithm.signature_alg_id()));
        self.body().subject == other.body().issuer
            && self.has_signed(&signed, other.0.signature.raw_bytes(), &fitting)
    }

    /// Whether it may be in a server's chain at all.
    pub fn check_usable(&self, now: UnixTime) -> Result<(), Flaw> {
        let validity = &self.body().validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(Flaw::NotValidYet);
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(Flaw::Expired);
        }
        let is_unknown = |found: &Extension| found.critical && !UNDERSTOOD.contains(&found.extn_id);
        if self.extensions().any(is_unknown) {
            return Err(Flaw::UnhandledCriticalExtension);
        }
        match self.extension()? {
            Some(ExtendedKeyUsage(uses)) if !uses.contains(&rfc5280::ID_KP_SERVER_AUTH) => {
                Err(Flaw::InvalidPurpose)
            }
            _ => Ok(()),
        }
    }

    /// Whether it may sign a chain that has `below` intermediates above the server's certificate.
    fn may_issue(&self, below: usize, now: UnixTime) -> bool {
        let (Ok(constraints), Ok(usage)) = (
            self.extension::<BasicConstraints>(),
            self.extension::<KeyUsage>(),
        ) else {
            return false;
        };
        let longest_path = constraints.and_then(|limits| limits.path_len_constraint);
        longest_path.is_none_or(|longest| below <= longest.into())
            && usage.is_none_or(|usage| usage.key_cert_sign())
            && !self.limits_names()
            && self.check_usable(now).is_ok()
    }

    /// Follows its issuers, through those that the server `sent`, to one of the `roots`.
    pub fn check_chain(
        &self,
        sent: &[Self],
        roots: &[Self],
        now: UnixTime,
        algorithms: Algorithms,
    ) -> Result<(), Flaw> {
        self.check_usable(now)?;
        let mut link = self;
        for below in 0..=MOST_INTERMEDIATES {
            let is_issuer = |issuer: &&Self| {
                issuer.may_issue(below, now) && issuer.has_issued(link, algorithms)
            };
            if roots.iter().any(|root| is_issuer(&root)) {
                return Ok(());
            }
            let intermediates = sent.iter().take(MOST_INTERMEDIATES);
            let issuer = intermediates.filter(|found| found.is_ca()).find(is_issuer);
            link = issuer.ok_or(Flaw::UnknownIssuer)?;
        }
        Err(Flaw::UnknownIssuer)
    }

    /// By libpq's rules: the CN counts unless there is an alternative name of the host's kind.
    pub fn bears(&self, host: &ServerName<'_>) -> bool {
        let Ok(alternatives) = self.extension::<SubjectAltName>() else {
            return false;
        };
        let host = host.to_str();
        let address = host.parse::<IpAddr>().ok();
        let mut cn_counts = true;
        for name in alternatives.iter().flat_map(|names| &names.0) {
            let fits = match (name, address) {
                (GeneralName::DnsName(pattern), _) => {
                    cn_counts &= address.is_some();
                    covers(pattern.as_bytes(), &host)
                }
                (GeneralName::IpAddress(bytes), Some(address)) => {
                    cn_counts = false;
                    bytes.as_bytes() == octets(address)
                }
                _ => false,
            };
            if fits {
                return true;
            }
        }
        cn_counts && self.common_name().is_some_and(|name| covers(name, &host))
    }

    fn common_name(&self) -> Option<&[u8]> {
        let parts = self.body().subject.0.iter();
        let mut attributes = parts.flat_map(|part| part.0.iter());
        let found = attributes.find(|attribute| attribute.oid == rfc4519::CN)?;
        Some(found.value.value())
    }
}

/// rustls names an algorithm by the contents of its DER, without the header.
fn is_named(algorithm: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    let der = algorithm.to_der().unwrap_or_default();
    der.get(2..) == Some(contents)
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

/// A `*` stands for the first label.
fn covers(pattern: &[u8], host: &str) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest.as_bytes()),
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}
