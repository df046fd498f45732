//! A MySQL URL, as the common drivers and frameworks spell it.

use crate::net::tls::{self, Check};
use crate::store::server_url::{Login, ServerUrl};
use crate::store::socket::Address;
use anyhow::{Context, Result, bail, ensure};

const FORM: &str = "write it as mysql://USER@HOST:PORT/DATABASE";

/// Other parameters tune an application's driver, and mean nothing to us. One that holds any of
/// these words may ask for a protection or a server, so it is not passed over.
const WEIGHTY_WORDS: [&str; 11] = [
    "ssl", "tls", "cert", "verify", "secure", "store", "host", "port", "sock", "database", "dbname",
];

/// From the laxest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

impl TlsMode {
    fn parse(name: &str, value: &str) -> Result<Self> {
        let value = value.to_lowercase().replace(['-', '_', ' '], "");
        let is_on = matches!(value.as_str(), "true" | "1");
        Ok(match (name, value.as_str()) {
            ("usessl" | "requiressl", _) if is_on => Self::Required,
            ("verifyservercertificate" | "sslverifycert" | "verifyca", _) if is_on => {
                Self::VerifyCa
            }
            ("ssl" | "tls" | "sslverifyidentity" | "verifyidentity", _) if is_on => {
                Self::VerifyIdentity
            }
            ("usessl" | "ssl" | "tls" | "sslmode", "false" | "0" | "disabled" | "disable") => {
                Self::Disabled
            }
            (_, "false" | "0" | "preferred" | "prefer") => Self::Preferred,
            (_, "required" | "require" | "trust" | "skipverify" | "acceptinvalidcerts") => {
                Self::Required
            }
            (_, r#"{"rejectunauthorized":false}"#) => Self::Required,
            (_, "verifyca") => Self::VerifyCa,
            (_, "verifyidentity" | "verifyfull" | "strict") => Self::VerifyIdentity,
            (_, r#"{"rejectunauthorized":true}"#) => Self::VerifyIdentity,
            _ => bail!(
                "ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
            ),
        })
    }

    pub fn check(self) -> Check {
        match self {
            Self::Disabled | Self::Preferred | Self::Required => Check::Nothing,
            Self::VerifyCa => Check::Issuer,
            Self::VerifyIdentity => Check::Full,
        }
    }
}

#[derive(Clone, Debug)]
pub struct MySqlUrl {
    pub(super) address: Address,
    pub(super) login: Login,
    pub(super) database: String,
    pub(super) files: tls::Files,
    /// The strictest that any parameter asks for.
    mode: Option<TlsMode>,
}

impl MySqlUrl {
    /// `rest` is what follows `://`.
    pub fn parse(rest: &str) -> Result<Self> {
        let mut url = ServerUrl::parse(rest, 3306)?;
        ensure!(
            url.hosts.len() <= 1,
            "name one server, the primary or a router: two that both take writes would each elect \
             a leader"
        );
        let mut address = url.hosts.pop();
        let mut files = tls::Files::default();
        let mut mode = None;
        for (name, value) in url.parameters {
            match name.as_str() {
                "socket" | "unixsocket" | "socketpath" => {
                    address = Some(Address::Unix(value.into()));
                }
                "sslca" | "sslrootcert" | "serversslcert" => files.ca = Some(value.into()),
                "sslcert" => files.cert = Some(value.into()),
                "sslkey" => files.key = Some(value.into()),
                "sslmode"
                | "ssl"
                | "tls"
                | "usessl"
                | "requiressl"
                | "sslaccept"
                | "verifyca"
                | "verifyidentity"
                | "sslverifycert"
                | "sslverifyidentity"
                | "verifyservercertificate" => {
                    mode = mode.max(Some(TlsMode::parse(&name, &value)?));
                }
                "supportbignumbers" => {}
                _ => ensure!(
                    !WEIGHTY_WORDS.iter().any(|word| name.contains(word)),
                    "the parameter '{name}' is not known; use ssl-mode, ssl-ca, ssl-cert, ssl-key \
                     or socket"
                ),
            }
        }
        ensure!(url.login.user.is_some(), "it names no user; {FORM}");
        ensure!(!url.path.is_empty(), "it names no database; {FORM}");
        Ok(Self {
            address: address.with_context(|| format!("it names no server; {FORM}"))?,
            login: url.login,
            database: url.path,
            files,
            mode,
        })
    }

    /// Naming a CA turns on the check of the issuer.
    pub(super) fn tls_mode(&self, files: &tls::Files) -> Result<TlsMode> {
        let mode = self.mode.unwrap_or(TlsMode::Preferred);
        if mode == TlsMode::Disabled || matches!(self.address, Address::Unix(_)) {
            return Ok(TlsMode::Disabled);
        }
        if files.ca.is_some() {
            return Ok(mode.max(TlsMode::VerifyCa));
        }
        ensure!(
            mode != TlsMode::VerifyCa,
            "ssl-mode=VERIFY_CA needs --ca-file or ssl-ca, as anyone can get a certificate from a \
             public CA"
        );
        Ok(mode)
    }
}
