//! Requests to the API server, with our credentials.

use super::access::{Access, Login};
use super::plugin::{self, Credential};
use crate::core::failure::{Answer, Failure};
use crate::net::credential_cache::CredentialCache;
use crate::net::http::{Http, Reply, Stream};
use crate::net::tls::{self, Identity, Pem};
use crate::net::{LARGEST_PAGE, LARGEST_REPLY, Token};
use anyhow::{Result, bail};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;
use std::cell::RefCell;
use std::rc::Rc;

pub struct Client {
    url: Url,
    tls: tls::Settings,
    proxy: Option<Url>,
    impersonation: Vec<(&'static str, String)>,
    token: Option<Token>,
    plugin: Option<CredentialCache<Credential>>,
    http: RefCell<Rc<Http>>,
    /// The plug-in's certificate and key that `http` shows.
    shown: RefCell<Option<(String, String)>>,
}

/// A request, and the connections that it must go over.
struct Prepared {
    http: Rc<Http>,
    request: RequestBuilder,
    credential: Option<Credential>,
}

impl Client {
    pub fn new(url: &Url, access: Access) -> Result<Self> {
        let mut tls = access.tls;
        if let Some((certificate, key)) = access.certificate {
            tls.identity = Some(Identity::new(certificate, key)?);
        }
        let (token, plugin) = match access.login {
            Login::Nothing => (None, None),
            Login::Token(token) => (Some(token), None),
            Login::Plugin(command) => (None, Some(plugin::cache(command))),
            Login::Unsupported(way) => bail!(
                "the kubeconfig's user logs in by {way}, which is not supported; \
                 use an exec plug-in, or give --token-file"
            ),
        };
        token.as_ref().map(Token::load).transpose()?;
        let http = Http::with(url, &tls, access.proxy.as_ref())?;
        Ok(Self {
            url: url.clone(),
            tls,
            proxy: access.proxy,
            impersonation: access.impersonation,
            token,
            plugin,
            http: Rc::new(http).into(),
            shown: RefCell::default(),
        })
    }

    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Answer<Reply> {
        self.exchange(method, path, body, LARGEST_REPLY).await
    }

    pub async fn get_page(&self, path: &str) -> Answer<Reply> {
        self.exchange(Method::GET, path, None, LARGEST_PAGE).await
    }

    pub async fn open(&self, path: &str) -> Answer<Stream> {
        let Prepared { http, request, .. } = self.prepare(Method::GET, path, None).await?;
        http.open(request).await
    }

    /// After a refusal there is one more try, with a plug-in's next credential, or on a new
    /// connection, which shows the certificate that is now on disk.
    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        limit: usize,
    ) -> Answer<Reply> {
        let first = self.prepare(method.clone(), path, body).await?;
        let reply = first.http.send_limited(first.request, limit).await?;
        if reply.status != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        match self.plugin.as_ref().zip(first.credential) {
            Some((plugin, credential)) => plugin.on_refused(&credential),
            None if self.tls.identity.is_some() => {
                self.reconnect(&self.tls).map_err(Failure::transient)?
            }
            None => return Ok(reply),
        }
        let second = self.prepare(method, path, body).await?;
        second.http.send_limited(second.request, limit).await
    }

    fn reconnect(&self, tls: &tls::Settings) -> Result<()> {
        let http = Http::with(&self.url, tls, self.proxy.as_ref())?;
        self.http.replace(http.into());
        Ok(())
    }

    async fn prepare(&self, method: Method, path: &str, body: Option<&Value>) -> Answer<Prepared> {
        let mut token = self.token.as_ref().map(Token::current).transpose()?;
        let mut credential = None;
        if let Some(plugin) = &self.plugin {
            let current = credential.insert(plugin.current().await?);
            self.show(&current.certificate).map_err(Failure::denied)?;
            token = current.token.clone();
        }
        let http = Rc::clone(&self.http.borrow());
        let bearer = token.map(|token| format!("Bearer {token}"));
        let mut request = http.request(method, path, body, bearer)?;
        for (name, value) in &self.impersonation {
            request = request.header(*name, value);
        }
        Ok(Prepared {
            http,
            request,
            credential,
        })
    }

    /// An open connection keeps the certificate that it began with, so a change needs a new one.
    fn show(&self, certificate: &Option<(String, String)>) -> Result<()> {
        if *self.shown.borrow() == *certificate {
            return Ok(());
        }
        let mut tls = self.tls.clone();
        if let Some((certificate, key)) = certificate {
            let pem = |field: &str, text: &str| Pem::Text {
                origin: format!("the plug-in's {field}"),
                text: text.to_owned(),
            };
            let certificate = pem("clientCertificateData", certificate);
            tls.identity = Some(Identity::new(certificate, pem("clientKeyData", key))?);
        }
        self.reconnect(&tls)?;
        self.shown.replace(certificate.clone());
        Ok(())
    }
}
