//! The Kubernetes API, for the Leases of one namespace.

use super::object::{Object, SLOT_OF};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::text::excerpt;
use crate::core::time::WallTime;
use crate::net::http::{Http, Reply, Stream};
use crate::net::{Credentials, Token};
use crate::store::names;
use crate::sys::input;
use anyhow::{Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Url};
use serde_json::{Value, json};
use std::cell::Cell;
use std::path::Path;

const LEASES_PER_PAGE: usize = 500;
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Api {
    http: Http,
    token: Option<Token>,
    namespace: String,
    time: Cell<Option<WallTime>>,
}

impl Api {
    /// The pod's own credentials go only to the pod's own cluster.
    pub fn new(
        url: &Url,
        in_cluster: bool,
        namespace: Option<&str>,
        mut credentials: Credentials,
    ) -> Result<Self> {
        let of_pod = |name| Path::new(SERVICE_ACCOUNT).join(name);
        if in_cluster {
            credentials.tls.ca.get_or_insert(of_pod("ca.crt"));
            credentials
                .token
                .get_or_insert(Token::File(of_pod("token")))
                .load()?;
        }
        let namespace = match namespace {
            Some(namespace) => namespace.to_owned(),
            None if in_cluster => input::read_file(&of_pod("namespace"), 1024)?,
            None => "default".to_owned(),
        };
        ensure!(
            names::is_dns_label(&namespace),
            "'{namespace}' is not a namespace's name; give kubernetes://NAMESPACE"
        );
        Ok(Self {
            http: Http::new(url, &credentials.tls)?,
            token: credentials.token,
            namespace,
            time: Cell::default(),
        })
    }

    /// The server's clock as of its last answer.
    pub fn time(&self) -> Option<WallTime> {
        self.time.get()
    }

    fn request(&self, method: Method, rest: &str, body: Option<&Value>) -> Answer<RequestBuilder> {
        let path = format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases{rest}",
            self.namespace
        );
        let token = self.token.as_ref().map(Token::current).transpose()?;
        self.http.request(
            method,
            &path,
            body,
            token.map(|token| format!("Bearer {token}")),
        )
    }

    fn failure(&self, reply: &Reply, verb: &str) -> Failure {
        let status = reply.value();
        let words = status["message"].as_str();
        match reply.status.as_u16() {
            403 => {
                let cure = format!(
                    "grant the verb '{verb}' on leases.coordination.k8s.io in namespace {}",
                    self.namespace
                );
                reply.failure_as(FailureKind::Denied, words, &cure)
            }
            404 if status["details"]["kind"] == "namespaces" => reply.failure_as(
                FailureKind::Unusable,
                words,
                "create it, or name another in kubernetes://NAMESPACE",
            ),
            _ => reply.failure(words),
        }
    }

    /// `None` if the server answers with a Status of one of these `reasons`, about a Lease.
    fn lease_unless(&self, reply: &Reply, verb: &str, reasons: &[&str]) -> Answer<Option<Object>> {
        self.time.set(reply.date());
        let status = reply.value();
        if reply.status.is_success() {
            Object::parse(reply.parse()?).map(Some)
        } else if reply.status.is_client_error()
            && status["details"]["kind"] == "leases"
            && reasons.iter().any(|reason| status["reason"] == *reason)
        {
            Ok(None)
        } else {
            Err(self.failure(reply, verb))
        }
    }

    /// The Lease if there is one, and the server's clock.
    pub async fn get(&self, name: &str) -> Answer<(Option<Object>, Option<WallTime>)> {
        let reply = self
            .http
            .send(self.request(Method::GET, &format!("/{name}"), None)?)
            .await?;
        Ok((
            self.lease_unless(&reply, "get", &["NotFound"])?,
            reply.date(),
        ))
    }

    /// Creates a Lease that nobody holds. `None` if someone else just did.
    ///
    /// With an empty spec it would get no `managedFields`, then or ever, and so no time stamps.
    pub async fn create(&self, name: &str, labels: Value) -> Answer<Option<Object>> {
        let body = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name, "labels": labels}, "spec": {"leaseDurationSeconds": 1}});
        self.lease_unless(
            &self
                .http
                .send(self.request(Method::POST, "", Some(&body))?)
                .await?,
            "create",
            &["AlreadyExists"],
        )
    }

    /// `None` if it has changed since it was read. The uid in it keeps a deleted one from being recreated.
    pub async fn update(&self, name: &str, lease: &Object) -> Answer<Option<Object>> {
        let request = self.request(Method::PUT, &format!("/{name}"), Some(&lease.0))?;
        self.lease_unless(
            &self.http.send(request).await?,
            "update",
            &["Conflict", "NotFound"],
        )
    }

    /// Some Leases, and the token for the next page if there is one.
    pub async fn list(&self, after: Option<&str>) -> Answer<(Vec<Object>, Option<String>)> {
        let token = utf8_percent_encode(after.unwrap_or_default(), NON_ALPHANUMERIC);
        let request = self.request(
            Method::GET,
            &format!("?limit={LEASES_PER_PAGE}&continue={token}"),
            None,
        )?;
        let reply = self.http.send_for_page(request).await?;
        if !reply.status.is_success() {
            return Err(self.failure(&reply, "list"));
        }
        self.time.set(reply.date());
        let mut list: Value = reply.parse()?;
        let Value::Array(items) = list["items"].take() else {
            return Err(reply.nonsense());
        };
        let next = list["metadata"]["continue"]
            .as_str()
            .filter(|token| !token.is_empty());
        Ok((
            items.into_iter().map(Object).collect(),
            next.map(str::to_owned),
        ))
    }

    /// Version 0 opens with the current state, so it cannot be too old, even after a restart.
    pub async fn watch(&self, name: &str) -> Answer<Watch> {
        self.watch_all(&format!("fieldSelector=metadata.name%3D{name}"))
            .await
    }

    /// The Leases of a room's slots, but for slot 0.
    pub async fn watch_slots(&self, room: &str) -> Answer<Watch> {
        self.watch_all(&format!(
            "labelSelector={SLOT_OF}%3D{}",
            names::hashed(room)
        ))
        .await
    }

    async fn watch_all(&self, selector: &str) -> Answer<Watch> {
        let query = format!("?watch=1&resourceVersion=0&{selector}");
        let stream = self
            .http
            .open(self.request(Method::GET, &query, None)?)
            .await?;
        if stream.is_ok() {
            Ok(Watch(stream))
        } else {
            Err(self.failure(&stream.into_reply().await?, "watch"))
        }
    }
}

pub struct Watch(Stream);

impl Watch {
    /// The Lease as it now is, or `None` if it was deleted.
    pub async fn next(&mut self) -> Answer<Option<Object>> {
        loop {
            let mut event: Value =
                serde_json::from_str(&self.0.next_line().await?).unwrap_or_default();
            match event["type"].as_str() {
                Some("ADDED" | "MODIFIED") => {
                    return Object::parse(event["object"].take()).map(Some);
                }
                Some("DELETED") => return Ok(None),
                Some("BOOKMARK") => {}
                _ => {
                    let words = event["object"]["message"]
                        .as_str()
                        .unwrap_or("a malformed event");
                    return Err(Failure::passing(format!(
                        "the Kubernetes API ended the watch: {}",
                        excerpt(words)
                    )));
                }
            }
        }
    }
}
