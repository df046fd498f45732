//! JSON over HTTP, with the caution that every store needs.

use super::lines::Lines;
use super::proxy::Proxy;
use super::route::{Alias, Resolver, Route};
use super::{LARGEST_REPLY, tls};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::text::excerpt;
use crate::core::time::WallTime;
use crate::sys::clock;
use anyhow::Result;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::ops::Deref;
use std::time::Duration;

/// A server's `Retry-After` is obeyed up to this.
pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

pub struct Http {
    /// Keeps one connection, so that a second try never draws a second one that has gone silent.
    calls: Client,
    /// Carries watches, which leaves the connection of `calls` free, and warm for the hand-over.
    streams: Client,
    route: Route,
    alias: Option<Alias>,
}

impl Http {
    pub fn new(base: &Url, files: &tls::Files) -> Result<Self> {
        Self::with(base, &files.settings(tls::Check::Full)?, None)
    }

    /// A `proxy` is used whatever the environment says.
    pub fn with(base: &Url, tls: &tls::Settings, proxy: Option<&Url>) -> Result<Self> {
        let proxy = match proxy {
            Some(url) => Some(Proxy::new(url.clone(), None)?),
            None => Proxy::from_environment(base)?,
        };
        Self::through(base, tls, proxy)
    }

    /// Uses no proxy, whatever the environment says.
    pub fn direct(base: &Url, files: &tls::Files) -> Result<Self> {
        Self::through(base, &files.settings(tls::Check::Full)?, None)
    }

    fn through(base: &Url, tls: &tls::Settings, proxy: Option<Proxy>) -> Result<Self> {
        let alias = tls.server_name.as_deref().filter(|_| proxy.is_none());
        let alias = alias.and_then(|name| Alias::new(base, name));
        let resolver = Resolver {
            always: alias.as_ref().map(|alias| alias.host.clone()),
        };
        let tls = tls.config(tls::Rules::Web, rustls::DEFAULT_VERSIONS)?;
        let client = |idle_connections| {
            let builder = Client::builder()
                .tls_backend_preconfigured(tls.clone())
                .dns_resolver(resolver.clone())
                .user_agent(concat!("lead-exec/", env!("CARGO_PKG_VERSION")))
                // A redirect would carry our tokens to wherever it points.
                .redirect(redirect::Policy::none())
                .pool_max_idle_per_host(idle_connections)
                .pool_idle_timeout(None);
            match &proxy {
                Some(proxy) => builder.proxy(reqwest::Proxy::all(proxy.url.clone())?),
                None => builder.no_proxy(),
            }
            .build()
        };
        Ok(Self {
            calls: client(1)?,
            streams: client(0)?,
            alias,
            route: Route {
                base: base.as_str().trim_end_matches('/').to_owned(),
                proxy,
            },
        })
    }

    pub fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        authorization: Option<String>,
    ) -> Answer<RequestBuilder> {
        let mut request = match &self.alias {
            None => self.calls.request(method, self.route.base.clone() + path),
            Some(alias) => {
                let request = self.calls.request(method, alias.base.clone() + path);
                request.header(HOST, &alias.authority)
            }
        };
        if let Some(body) = body {
            request = request
                .header(CONTENT_TYPE, "application/json")
                .body(body.to_string());
        }
        if let Some(authorization) = authorization {
            let header = HeaderValue::try_from(authorization)
                .map_err(|_| Failure::denied("the token cannot be sent in a header; check it"))?;
            request = request.header(AUTHORIZATION, header);
        }
        Ok(request)
    }

    pub async fn open(&self, request: RequestBuilder) -> Answer<Stream> {
        self.execute(&self.streams, request).await
    }

    pub async fn send(&self, request: RequestBuilder) -> Answer<Reply> {
        self.send_limited(request, LARGEST_REPLY).await
    }

    /// The reply may have up to `limit` bytes.
    pub async fn send_limited(&self, request: RequestBuilder, limit: usize) -> Answer<Reply> {
        let stream = self.execute(&self.calls, request).await?;
        stream.read_up_to(limit).await
    }

    async fn execute(&self, client: &Client, request: RequestBuilder) -> Answer<Stream> {
        let response = async { client.execute(request.build()?).await }.await;
        let response = response.map_err(|error| self.route.failure(&error))?;
        Ok(Stream {
            server: self.route.clone(),
            response,
            lines: Lines::default(),
        })
    }
}

/// A response whose body has not been read.
pub struct Stream {
    server: Route,
    response: Response,
    lines: Lines,
}

impl Stream {
    pub fn is_ok(&self) -> bool {
        self.response.status() == StatusCode::OK
    }

    async fn next_chunk(&mut self) -> Answer<Option<impl Deref<Target = [u8]> + use<>>> {
        let chunk = self.response.chunk().await;
        chunk.map_err(|error| self.server.failure(&error))
    }

    pub async fn next_line(&mut self) -> Answer<String> {
        loop {
            if let Some(line) = self.lines.pop()? {
                return Ok(line);
            }
            let chunk = self.next_chunk().await?;
            let ended = || Failure::transient(format!("{} ended the stream", self.server));
            self.lines.push(&chunk.ok_or_else(ended)?);
        }
    }

    pub async fn into_reply(self) -> Answer<Reply> {
        self.read_up_to(LARGEST_REPLY).await
    }

    async fn read_up_to(mut self, limit: usize) -> Answer<Reply> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next_chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Failure::unusable(format!(
                    "{} sent a reply of over {} MiB; check the endpoint",
                    self.server,
                    limit >> 20
                )));
            }
            body.extend_from_slice(&chunk);
        }
        let headers = std::mem::take(self.response.headers_mut());
        Ok(Reply {
            server: self.server,
            status: self.response.status(),
            headers,
            body,
        })
    }
}

pub struct Reply {
    server: Route,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The server's clock, in whole seconds.
    pub fn date(&self) -> Option<WallTime> {
        self.time_in("date")
    }

    pub fn time_in(&self, header: &str) -> Option<WallTime> {
        let time = httpdate::parse_http_date(self.header(header)?).ok()?;
        Some(time.into())
    }

    /// The body as JSON, or `Null`: for reading error replies, which can be anything.
    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The body of a successful reply. The error never quotes it, as it may hold a secret.
    pub fn parse<T: DeserializeOwned>(&self) -> Answer<T> {
        if !self.status.is_success() {
            return Err(self.failure(self.value()["message"].as_str()));
        }
        serde_json::from_slice(&self.body).map_err(|_| self.unrecognized())
    }

    pub fn unrecognized(&self) -> Failure {
        let what = if self.body.trim_ascii_start().starts_with(b"<") {
            "a web page"
        } else {
            "a reply"
        };
        Failure::unusable(format!(
            "{} sent {what} that is not this store's API; check the endpoint",
            self.server
        ))
    }

    /// The failure that the HTTP status stands for, with the server's own `words`.
    pub fn failure(&self, words: Option<&str>) -> Failure {
        let (kind, cure) = match self.status.as_u16() {
            401 | 403 | 407 => (FailureKind::Denied, "check --token-file or LEAD_EXEC_TOKEN"),
            404 => (FailureKind::NotFound, "check the endpoint"),
            429 => (FailureKind::Transient, "too many requests come from here"),
            408 | 409 | 425 | 500.. => (FailureKind::Transient, "check the server's health"),
            300..=399 => (
                FailureKind::Unusable,
                "redirects are not followed, so give the final URL",
            ),
            _ => (FailureKind::Unusable, "check the endpoint"),
        };
        self.failure_as(kind, words, cure)
    }

    pub fn failure_as(&self, kind: FailureKind, words: Option<&str>, cure: &str) -> Failure {
        let words = words
            .map(|words| format!(" ({})", excerpt(words)))
            .unwrap_or_default();
        let cure = match (&self.server.proxy, self.status.as_u16()) {
            // These come from the proxy itself.
            (Some(proxy), 407 | 502 | 504) => &proxy.cure(),
            _ => cure,
        };
        let message = format!("{} answered {}{words}; {cure}", self.server, self.status);
        Failure {
            kind,
            message,
            retry_after: self.retry_after(),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        let seconds = self.header("retry-after")?.trim().parse().ok();
        let until_date = || {
            self.time_in("retry-after")
                .filter(|date| *date > clock::wall())
        };
        let pause = match seconds {
            Some(seconds) => Duration::from_secs(seconds),
            None => until_date()?.since(clock::wall()),
        };
        Some(pause.min(LONGEST_RETRY_AFTER))
    }
}
