//! Carries aws-config's requests for credentials over our own HTTP client, and judges the replies.
//!
//! Its errors quote what an issuer said, and that can quote our token. So we word our own.

use super::signature::ServiceClock;
use super::xml::error_code;
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::net::http::{Http, Reply};
use crate::net::{tls, within};
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use reqwest::Url;
use reqwest::header::CONTENT_LENGTH;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
/// STS's answers that AWS says to retry. The last two also come while a token's file is replaced.
const TRANSIENT_CODES: [&str; 5] = [
    "Throttling",
    "RequestLimitExceeded",
    "IDPCommunicationError",
    "InvalidIdentityToken",
    "ExpiredTokenException",
];

/// What became of one search for credentials.
#[derive(Debug, Default)]
pub struct SearchLog {
    /// How the last request failed, if it did.
    pub failure: Option<Failure>,
    pub was_answered: bool,
    pub was_clock_off: bool,
}

#[derive(Clone, Debug)]
pub struct Issuers {
    files: tls::Files,
    clock: ServiceClock,
    timeout: Duration,
    log: Arc<Mutex<SearchLog>>,
}

impl Issuers {
    pub fn new(files: &tls::Files, clock: &ServiceClock) -> Self {
        Self {
            files: files.clone(),
            clock: clock.clone(),
            timeout: TIMEOUT,
            log: Arc::default(),
        }
    }

    pub fn log(&self) -> MutexGuard<'_, SearchLog> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn send(&self, request: HttpRequest) -> Answer<Reply> {
        let url = Url::parse(request.uri()).map_err(Failure::unusable)?;
        // Messages show only the origin, as on ECS the path is a secret.
        let origin = url.origin().ascii_serialization();
        let origin = Url::parse(&origin).map_err(Failure::unusable)?;
        // The services of an instance or a container cannot be reached through a proxy.
        let host = url.host_str().unwrap_or_default();
        let http = match host.starts_with("169.254.") || host.starts_with("[fd00:ec2:") {
            true => Http::direct(&origin, &self.files),
            false => Http::new(&origin, &self.files),
        };
        let http = http.map_err(Failure::unusable)?;
        let method = request.method().parse().map_err(Failure::unusable)?;
        let query = url.query().map(|query| format!("?{query}"));
        let path = format!("{}{}", url.path(), query.unwrap_or_default());
        let mut builder = http.request(method, &path, None, None)?;
        for (name, value) in request.headers() {
            builder = builder.header(name, value);
        }
        if request.method() != "GET" {
            builder = builder.body(request.body().bytes().unwrap_or_default().to_vec());
        }
        within(self.timeout, http.send(builder)).await
    }

    async fn exchange(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let answer = self.send(request).await;
        let mut log = self.log();
        let reply = answer.map_err(|failure| {
            let error = ConnectorError::io(failure.message.clone().into());
            log.failure = Some(failure);
            error
        })?;
        log.was_answered = true;
        log.was_clock_off |= self.clock.follow(&reply);
        log.failure = refusal(&reply);
        // MinIO names no ARN for a role, and aws-config would refuse the keys for that.
        let body = String::from_utf8_lossy(&reply.body).replace("<Arn></Arn>", "<Arn>::::</Arn>");
        let mut response = HttpResponse::new(reply.status.into(), body.into());
        for (name, value) in reply
            .headers
            .iter()
            .filter(|(name, _)| *name != CONTENT_LENGTH)
        {
            let value = value.to_str().unwrap_or_default().to_owned();
            response.headers_mut().append(name.to_string(), value);
        }
        Ok(response)
    }
}

fn refusal(reply: &Reply) -> Option<Failure> {
    let code = error_code(reply);
    let kind = match reply.status.as_u16() {
        200..300 => return None,
        408 | 429 | 500.. => FailureKind::Transient,
        _ if TRANSIENT_CODES.contains(&code.as_deref().unwrap_or_default()) => {
            FailureKind::Transient
        }
        _ => FailureKind::Denied,
    };
    let cure = "check the role and its trust policy, or for SSO run 'aws sso login'";
    Some(reply.failure_as(kind, code.as_deref(), cure))
}

impl HttpClient for Issuers {
    fn http_connector(
        &self,
        settings: &HttpConnectorSettings,
        _: &RuntimeComponents,
    ) -> SharedHttpConnector {
        let asked = settings.connect_timeout().zip(settings.read_timeout());
        SharedHttpConnector::new(Self {
            timeout: asked.map_or(TIMEOUT, |(connect, read)| connect + read),
            ..self.clone()
        })
    }
}

impl HttpConnector for Issuers {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().exchange(request))
    }
}
