//! What an endpoint says of TLS.

use super::parameters::{Parameters, choose};
use crate::net::tls::Files;
use crate::sys::input::variable;
use anyhow::{Result, ensure};
use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};
use std::path::PathBuf;

/// libpq's `sslmode`, from the weakest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Mode {
    Disable,
    /// TLS only if the server refuses us without.
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];
const VERSIONS: [(&str, u8); 4] = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];

#[derive(Clone, Debug)]
pub struct Ssl {
    pub mode: Mode,
    pub files: Files,
    /// `sslrootcert=system`.
    pub uses_system_roots: bool,
    pub shows_certificate: bool,
    pub sends_name: bool,
    /// The handshake comes first, without asking the server.
    pub is_direct: bool,
    /// Never empty.
    pub versions: Vec<&'static SupportedProtocolVersion>,
}

impl Ssl {
    pub fn take_from(given: &mut Parameters) -> Result<Self> {
        // Variables that name a server are the job's business, but these only make us stricter.
        let mode = given.take("sslmode").or(variable("PGSSLMODE")?);
        let ca = given.take("sslrootcert").or(variable("PGSSLROOTCERT")?);
        let uses_system_roots = ca.as_deref() == Some("system");
        let mode = match mode {
            Some(mode) => choose("sslmode", &mode, &MODES)?,
            None if uses_system_roots => Mode::VerifyFull,
            None => Mode::Prefer,
        };
        ensure!(
            mode == Mode::VerifyFull || !uses_system_roots,
            "sslrootcert=system needs sslmode=verify-full"
        );
        let negotiations = [("postgres", false), ("direct", true)];
        let is_direct = given.take_choice("sslnegotiation", &negotiations)? == Some(true);
        ensure!(
            mode >= Mode::Require || mode == Mode::Disable || !is_direct,
            "sslnegotiation=direct needs sslmode=require, or a stricter one"
        );
        let certificate_modes = [("allow", true), ("disable", false)];
        Ok(Self {
            mode,
            files: Files {
                ca: ca.filter(|_| !uses_system_roots).map(PathBuf::from),
                cert: given.take("sslcert").map(PathBuf::from),
                key: given.take("sslkey").map(PathBuf::from),
            },
            uses_system_roots,
            shows_certificate: given.take_choice("sslcertmode", &certificate_modes)? != Some(false),
            sends_name: given.take("sslsni").is_none_or(|flag| flag == "1"),
            is_direct,
            versions: versions(given)?,
        })
    }
}

fn versions(given: &mut Parameters) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let lowest = given.take_choice("ssl_min_protocol_version", &VERSIONS)?;
    let highest = given.take_choice("ssl_max_protocol_version", &VERSIONS)?;
    let allowed = lowest.unwrap_or(0)..=highest.unwrap_or(3);
    let mut versions = vec![];
    for (minor, version) in [(3, &TLS13), (2, &TLS12)] {
        if allowed.contains(&minor) {
            versions.push(version);
        }
    }
    ensure!(
        !versions.is_empty(),
        "ssl_max_protocol_version leaves neither TLSv1.2 nor TLSv1.3; raise it"
    );
    Ok(versions)
}
