//! The failures of TLS that trying again will not mend.

use rustls::{AlertDescription as Alert, CertificateError as Flaw};
use std::error::Error;
use std::io;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// We refuse the server's certificate.
    Untrusted,
    /// The server's certificate has expired, or is not valid yet.
    OutOfDate,
    /// The server refuses ours, or wants one.
    IdentityRefused,
    NotTls,
    /// No version or cipher suits both sides.
    NothingInCommon,
}

impl Fault {
    pub fn behind(error: &(dyn Error + 'static)) -> Option<Self> {
        if let Some(error) = error.downcast_ref() {
            return Self::of(error);
        }
        // The `source` of an I/O error skips the error that it wraps.
        match error.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Self::behind(wrapped),
            None => Self::behind(error.source()?),
        }
    }

    fn of(error: &rustls::Error) -> Option<Self> {
        match error {
            rustls::Error::InvalidCertificate(
                Flaw::Expired
                | Flaw::ExpiredContext { .. }
                | Flaw::NotValidYet
                | Flaw::NotValidYetContext { .. },
            ) => Some(Self::OutOfDate),
            rustls::Error::InvalidCertificate(_) => Some(Self::Untrusted),
            rustls::Error::InvalidMessage(_) => Some(Self::NotTls),
            rustls::Error::AlertReceived(
                Alert::BadCertificate
                | Alert::CertificateExpired
                | Alert::CertificateRequired
                | Alert::CertificateRevoked
                | Alert::CertificateUnknown
                | Alert::NoCertificate
                | Alert::UnknownCA
                | Alert::UnsupportedCertificate,
            ) => Some(Self::IdentityRefused),
            rustls::Error::PeerIncompatible(_)
            | rustls::Error::AlertReceived(
                Alert::HandshakeFailure | Alert::InsufficientSecurity | Alert::ProtocolVersion,
            ) => Some(Self::NothingInCommon),
            _ => None,
        }
    }
}
