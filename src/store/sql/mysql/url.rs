//! A MySQL URL, as the common drivers and frameworks spell it.

use crate::net::socket::Address;
use crate::net::tls::{self, Check, Pem, Rules};
use crate::store::url::server::{Login, ServerUrl};
use crate::store::url::{UnknownParameter, flag, normal_name};
use anyhow::{Context, Result, bail, ensure};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use serde_json::Value;
use std::path::PathBuf;

const FORM: &str = "write it as mysql://USER@HOST:PORT/DATABASE";

/// A parameter that we do not know tunes an application's driver, unless its name begins with one
/// of these. It may then ask for a protection or a server, so it is refused.
const SENSITIVE_PREFIXES: &str = "ssl tls usessl usetls enablessl require verify cert clientcert trust \
    keystore host port dbname database sock unix";
/// These have such a prefix, and yet only tune a driver.
const TUNING: [&str; 3] = ["sockettimeout", "socketkeepalive", "databaseterm"];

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
    /// `None` if the parameter is about something else.
    fn parse(name: &str, value: &str) -> Result<Option<Self>> {
        let (if_true, if_false) = match name {
            "ssl" | "tls" | "sslmode" | "sslaccept" => (Self::VerifyIdentity, Self::Disabled),
            "usessl" => (Self::Required, Self::Disabled),
            "ssldisabled" => (Self::Disabled, Self::Preferred),
            "requiressl" => (Self::Required, Self::Preferred),
            "trustservercertificate" => (Self::Preferred, Self::Preferred),
            "verifyca" | "sslverifycert" | "verifyservercertificate" => {
                (Self::VerifyCa, Self::Preferred)
            }
            "verifyidentity" | "sslverifyidentity" | "sslcheckhostname" => {
                (Self::VerifyIdentity, Self::Preferred)
            }
            _ => return Ok(None),
        };
        if let Ok(is_on) = flag(name, value) {
            return Ok(Some(if is_on { if_true } else { if_false }));
        }
        // Node.js's driver takes its TLS options as JSON.
        if let Ok(Value::Object(options)) = serde_json::from_str(value) {
            let is_lax = options.get("rejectUnauthorized") == Some(&false.into());
            return Ok(Some(if is_lax {
                Self::Required
            } else {
                Self::VerifyIdentity
            }));
        }
        Ok(Some(match normal_name(value).as_str() {
            "disabled" | "disable" => Self::Disabled,
            "preferred" | "prefer" => Self::Preferred,
            "required" | "require" | "trust" | "skipverify" | "acceptinvalidcerts" => {
                Self::Required
            }
            "verifyca" => Self::VerifyCa,
            "verifyidentity" | "verifyfull" | "strict" => Self::VerifyIdentity,
            _ => bail!(
                "ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
            ),
        }))
    }

    fn check(self) -> Check {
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
    pub(super) accepts_loss: bool,
    files: tls::Files,
    versions: Vec<&'static SupportedProtocolVersion>,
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
        let mut accepts_loss = false;
        let mut versions = rustls::DEFAULT_VERSIONS.to_vec();
        for (name, value) in url.parameters {
            match name.as_str() {
                "socket" | "unixsocket" | "socketpath" | "localsocket" => {
                    address = Some(Address::Unix(value.into()));
                }
                "sslca" | "sslrootcert" | "serversslcert" => files.ca = Some(value.into()),
                "acceptloss" => accepts_loss = flag("accept_loss", &value)?,
                "sslcert" => files.cert = Some(value.into()),
                "sslkey" => files.key = Some(value.into()),
                "tlsversion"
                | "tlsversions"
                | "enabledtlsprotocols"
                | "enabledsslprotocolsuites" => {
                    versions = tls_versions(&value)?;
                }
                _ => match TlsMode::parse(&name, &value)? {
                    Some(asked) => mode = mode.max(Some(asked)),
                    None if only_tunes(&name) => {}
                    None => bail!(UnknownParameter {
                        name,
                        cure: "use ssl-mode, ssl-ca, ssl-cert, ssl-key or socket"
                    }),
                },
            }
        }
        ensure!(url.login.user.is_some(), "it names no user; {FORM}");
        ensure!(!url.path.is_empty(), "it names no database; {FORM}");
        Ok(Self {
            address: address.with_context(|| format!("it names no server; {FORM}"))?,
            login: url.login,
            database: url.path,
            accepts_loss,
            files,
            versions,
            mode,
        })
    }

    /// `given` is what the options name.
    pub(super) fn tls(&self, given: tls::Files) -> Result<(TlsMode, ClientConfig)> {
        let mut files = given.or(&self.files);
        // To Prisma, `sslcert` is the server's CA. A certificate with no key can be nothing else.
        let has_no_key = |cert: &mut PathBuf| Pem::File(cert.clone()).key().is_err();
        if files.key.is_none() && files.cert == self.files.cert {
            files.ca = files.ca.or(files.cert.take_if(has_no_key));
        }
        let mode = self.tls_mode(&files)?;
        let settings = files.settings(mode.check())?;
        Ok((mode, settings.config(Rules::OpenSsl, &self.versions)?))
    }

    /// Naming a CA turns on the check of the issuer.
    fn tls_mode(&self, files: &tls::Files) -> Result<TlsMode> {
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

fn only_tunes(name: &str) -> bool {
    let mut prefixes = SENSITIVE_PREFIXES.split_whitespace();
    TUNING.contains(&name) || !prefixes.any(|start| name.starts_with(start))
}

/// `list` is as in `TLSv1.2,TLSv1.3`.
fn tls_versions(list: &str) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let known = [("1.3", &TLS13), ("1.2", &TLS12)].into_iter();
    let allowed = known.filter(|(number, _)| list.contains(number));
    let versions: Vec<_> = allowed.map(|(_, version)| version).collect();
    ensure!(
        !versions.is_empty(),
        "it allows neither TLSv1.2 nor TLSv1.3; add one"
    );
    Ok(versions)
}
