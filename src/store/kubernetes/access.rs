//! Whom we trust to be the API server, and who we are to it.

use crate::net::helper::Helper;
use crate::net::tls::{self, Check, Pem};
use crate::net::{Credentials, Token};
use reqwest::Url;
use std::fmt;

#[derive(Clone, Default)]
pub struct Access {
    pub tls: tls::Settings,
    /// Our certificate and its key. They are read only when the store is opened.
    pub certificate: Option<(Pem, Pem)>,
    pub login: Login,
    pub proxy: Option<Url>,
    /// Headers for every request.
    pub impersonation: Vec<(&'static str, String)>,
}

#[derive(Clone, Default)]
pub enum Login {
    #[default]
    Nothing,
    Token(Token),
    Plugin(Helper),
    /// A way to log in, by its name in the kubeconfig. It is an error only if nothing overrides it.
    Unsupported(&'static str),
}

impl Access {
    /// Our own options come first, as kubectl's do.
    pub fn overridden_by(mut self, credentials: Credentials) -> anyhow::Result<Self> {
        let given = credentials.tls.settings(Check::Full)?;
        if given.ca.is_some() {
            self.tls.ca = given.ca;
            self.tls.check = Check::Full;
        }
        if given.identity.is_some() {
            self.tls.identity = given.identity;
            self.certificate = None;
            if !matches!(self.login, Login::Token(_)) {
                self.login = Login::Nothing;
            }
        }
        if let Some(token) = credentials.token {
            // The server would go by the certificate, and not look at the token.
            self.certificate = None;
            self.login = Login::Token(token);
        }
        Ok(self)
    }
}

/// Shows no field, as they hold secrets.
impl fmt::Debug for Access {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Access").finish_non_exhaustive()
    }
}
