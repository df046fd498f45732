//! The ways to secure a connection, and the order in which they are tried.
//!
//! libpq also uses files in `~/.postgresql` that nobody has named. So do we, but a fleet that works
//! without them must go on: where one of them is in the way, the next attempt leaves it out.

use super::endpoint::{Mode, Ssl};
use crate::net::socket::Transport;
use crate::net::tls::{self, Check, Fault, Identity, Pem, Rules};
use crate::sys::input::{self, variable};
use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;

pub struct Encryption {
    ssl: Ssl,
    /// What the user has asked for by name.
    named: tls::Settings,
    /// Made of `named` alone.
    usual: MakeRustlsConnect,
    found_ca: Option<PathBuf>,
    found_identity: Option<Identity>,
}

/// How one attempt secures its connection.
#[derive(Clone, Copy)]
pub struct TlsChoice {
    pub mode: SslMode,
    uses_found_ca: bool,
    uses_found_identity: bool,
}

/// How an attempt has failed, as far as another way might help.
#[derive(Clone, Copy, PartialEq)]
pub enum Setback {
    Untrusted,
    Handshake,
    /// By `pg_hba.conf`, or for our certificate.
    Refused,
}

impl Setback {
    pub fn of(fault: Fault) -> Self {
        match fault {
            Fault::Untrusted | Fault::OutOfDate => Self::Untrusted,
            Fault::IdentityRefused => Self::Refused,
            Fault::NotTls | Fault::NothingInCommon => Self::Handshake,
        }
    }
}

/// A plain file of libpq's, in its usual place.
pub fn in_home(name: &str) -> Option<PathBuf> {
    let path = input::home()?.join(".postgresql").join(name);
    path.is_file().then_some(path)
}

fn of_libpq(name: &str, file: &str) -> Option<PathBuf> {
    let named = variable(name).ok().flatten();
    named.map(PathBuf::from).or_else(|| in_home(file))
}

impl Encryption {
    /// The `options` come before the endpoint's parameters.
    pub fn new(ssl: &Ssl, options: tls::Files) -> Result<Self> {
        let mut files = options.or(&ssl.files);
        let wants_ca = files.ca.is_none() && !ssl.uses_system_roots;
        let mut found_ca = in_home("root.crt").filter(|_| wants_ca);
        if ssl.mode == Mode::VerifyCa {
            files.ca = files.ca.or(found_ca.take());
            ensure!(
                files.ca.is_some(),
                "sslmode=verify-ca needs --ca-file or sslrootcert, as anyone can get a \
                 certificate from a public CA"
            );
        }
        let found_identity = complete_identity(&mut files).filter(|_| ssl.shows_certificate);
        let check = match ssl.mode {
            Mode::VerifyFull => Check::Full,
            _ if files.ca.is_some() => Check::Issuer,
            _ => Check::Nothing,
        };
        let mut named = files.settings(check)?;
        named.identity.take_if(|_| !ssl.shows_certificate);
        Ok(Self {
            usual: connector(ssl, &named)?,
            ssl: ssl.clone(),
            named,
            found_ca,
            found_identity,
        })
    }

    pub fn negotiation(&self) -> SslNegotiation {
        if self.ssl.is_direct {
            SslNegotiation::Direct
        } else {
            SslNegotiation::Postgres
        }
    }

    pub fn first_choice(&self, is_local: bool) -> TlsChoice {
        let mode = match self.ssl.mode {
            _ if is_local => SslMode::Disable,
            Mode::Disable | Mode::Allow => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        };
        TlsChoice {
            mode,
            uses_found_ca: self.found_ca.is_some(),
            uses_found_identity: self.found_identity.is_some(),
        }
    }

    /// For TCP only. A certificate that the user's CA refuses never leads to cleartext.
    pub fn next_choice(
        &self,
        mut choice: TlsChoice,
        setback: Setback,
        began_tls: bool,
    ) -> Option<TlsChoice> {
        match setback {
            Setback::Untrusted if choice.uses_found_ca => choice.uses_found_ca = false,
            Setback::Untrusted if self.named.check != Check::Nothing => return None,
            _ if began_tls && choice.uses_found_identity => choice.uses_found_identity = false,
            _ if began_tls && choice.mode == SslMode::Prefer => choice.mode = SslMode::Disable,
            Setback::Refused if choice.mode == SslMode::Disable && self.ssl.mode == Mode::Allow => {
                choice.mode = SslMode::Require;
            }
            _ => return None,
        }
        Some(choice)
    }

    /// The CA that psql would hold the server to, and `choice` does not.
    pub fn ignored_ca(&self, choice: TlsChoice) -> Option<&PathBuf> {
        self.found_ca.as_ref().filter(|_| !choice.uses_found_ca)
    }

    /// Fails only for a CA that was found and is unusable.
    pub fn handshaker(&self, choice: TlsChoice, host: &str) -> Result<Handshaker> {
        let mut settings = self.named.clone();
        if choice.uses_found_identity {
            settings.identity = self.found_identity.clone();
        }
        if choice.uses_found_ca {
            settings.ca = self.found_ca.clone().map(Pem::File);
            if settings.check == Check::Nothing {
                settings.check = Check::Issuer;
            }
        }
        let is_usual = !choice.uses_found_ca && !choice.uses_found_identity;
        Ok(Handshaker {
            maker: if is_usual || choice.mode == SslMode::Disable {
                self.usual.clone()
            } else {
                connector(&self.ssl, &settings)?
            },
            host: host.to_owned(),
            succeeded: Arc::default(),
        })
    }
}

/// Gives a named certificate its key. If none is named, gives the one that libpq would show.
fn complete_identity(files: &mut tls::Files) -> Option<Identity> {
    let found_key = || of_libpq("PGSSLKEY", "postgresql.key");
    if let Some(cert) = &files.cert {
        let holds_key = || Identity::new(Pem::File(cert.clone()), Pem::File(cert.clone())).is_ok();
        if files.key.is_none() && !holds_key() {
            files.key = found_key();
        }
        return None;
    }
    let cert = of_libpq("PGSSLCERT", "postgresql.crt")?;
    let key = files.key.take().or_else(found_key)?;
    // A pipe is the job's to read.
    if !cert.is_file() || !key.is_file() {
        return None;
    }
    Identity::new(Pem::File(cert), Pem::File(key)).ok()
}

fn connector(ssl: &Ssl, settings: &tls::Settings) -> Result<MakeRustlsConnect> {
    let mut config = settings.config(Rules::OpenSsl, &ssl.versions)?;
    config.enable_sni = ssl.sends_name;
    if ssl.is_direct {
        config.alpn_protocols = vec![b"postgresql".to_vec()];
    }
    Ok(MakeRustlsConnect::new(config))
}

/// Shakes hands, and tells how that went, which tokio-postgres's errors do not.
#[derive(Clone)]
pub struct Handshaker {
    maker: MakeRustlsConnect,
    host: String,
    succeeded: Arc<OnceLock<bool>>,
}

impl Handshaker {
    /// `None` if there was no handshake.
    pub fn succeeded(&self) -> Option<bool> {
        self.succeeded.get().copied()
    }
}

impl<S: Transport + 'static> TlsConnect<S> for Handshaker {
    type Stream = <MakeRustlsConnect as MakeTlsConnect<S>>::Stream;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Stream>>;

    fn connect(mut self, stream: S) -> Self::Future {
        Box::pin(async move {
            let made = MakeTlsConnect::<S>::make_tls_connect(&mut self.maker, &self.host);
            let secured = made.map_err(io::Error::other)?.connect(stream).await;
            let _ = self.succeeded.set(secured.is_ok());
            secured
        })
    }
}
