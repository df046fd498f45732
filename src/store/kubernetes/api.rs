//! The Kubernetes API, for the Leases of one namespace.

use super::address::Address;
use super::client::Client;
use super::object::{Object, SLOT_OF};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::text::excerpt;
use crate::core::time::WallTime;
use crate::net::Credentials;
use crate::net::http::{Reply, Stream};
use crate::store::names;
use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde_json::{Value, json};
use std::cell::Cell;

const LEASES_PER_PAGE: usize = 500;

pub struct Api {
    client: Client,
    pub namespace: String,
    /// The cure for credentials that are refused.
    login_cure: String,
    /// The namespace exists, or the server will not tell us.
    namespace_is_checked: Cell<bool>,
    time: Cell<Option<WallTime>>,
}

/// The server keeps one time stamp for each writer's name, and those of the spec date a renewal.
#[derive(Clone, Copy)]
pub enum Writer {
    /// The server names this writer after our user agent.
    Candidate,
    /// Leaves the spec alone, and so must not move the holder's stamp.
    Onlooker,
}

impl Api {
    pub fn new(address: &Address, credentials: Credentials) -> Result<Self> {
        let login_cure = match &address.context {
            Some(context) if credentials.token.is_none() => {
                format!("log in again, and check that 'kubectl --context {context}' works")
            }
            _ => "check --token-file or LEAD_EXEC_TOKEN".to_owned(),
        };
        let access = address.access.clone().overridden_by(credentials)?;
        Ok(Self {
            client: Client::new(&address.api, access)?,
            namespace: address.namespace.clone(),
            login_cure,
            namespace_is_checked: Cell::default(),
            time: Cell::default(),
        })
    }

    /// The server's clock as of its last answer.
    pub fn time(&self) -> Option<WallTime> {
        self.time.get()
    }

    fn path(&self, rest: &str) -> String {
        let namespace = &self.namespace;
        format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases{rest}")
    }

    fn failure(&self, reply: &Reply, verb: &str) -> Failure {
        let status = reply.value();
        let words = status["message"].as_str();
        let says = |part| words.is_some_and(|words| words.contains(part));
        let is_terminating = status["details"]["causes"][0]["reason"] == "NamespaceTerminating";
        let (kind, cure) = match reply.status.as_u16() {
            401 => (FailureKind::Denied, &*self.login_cure),
            403 if is_terminating => (
                FailureKind::Unusable,
                "name another namespace in kubernetes://NAMESPACE",
            ),
            403 if says("cannot impersonate") => (
                FailureKind::Denied,
                "check 'as' and 'as-groups' in the kubeconfig",
            ),
            403 if says("exceeded quota") => (
                FailureKind::Denied,
                "raise the namespace's quota, or delete Leases that are not in use",
            ),
            403 if says("denied request") || says("denied the request") => {
                (FailureKind::Denied, "check the cluster's admission rules")
            }
            403 => (FailureKind::Denied, &*self.cure_for_lacking(verb)),
            404 if status["details"]["kind"] == "namespaces" => (
                FailureKind::Unusable,
                "create it, or name another in kubernetes://NAMESPACE",
            ),
            _ => return reply.failure(words),
        };
        reply.failure_as(kind, words, cure)
    }

    pub fn cure_for_lacking(&self, verb: &str) -> String {
        let namespace = &self.namespace;
        format!("grant the verb '{verb}' on leases.coordination.k8s.io in namespace {namespace}")
    }

    /// `None` if the server answers with a Status of one of these `reasons`, about a Lease.
    fn lease_unless(&self, reply: &Reply, verb: &str, reasons: &[&str]) -> Answer<Option<Object>> {
        self.time.set(reply.date());
        if reply.status.is_success() {
            let lease = Object::parse(reply.parse()?)?;
            self.namespace_is_checked.set(true);
            return Ok(Some(lease));
        }
        let status = reply.value();
        let is_expected = reply.status.is_client_error()
            && status["details"]["kind"] == "leases"
            && reasons.iter().any(|reason| status["reason"] == *reason);
        if is_expected {
            Ok(None)
        } else {
            Err(self.failure(reply, verb))
        }
    }

    /// The Lease if there is one, and the server's clock.
    async fn get(&self, name: &str) -> Answer<(Option<Object>, Option<WallTime>)> {
        let path = self.path(&format!("/{name}"));
        let reply = self.client.send(Method::GET, &path, None).await?;
        let lease = self.lease_unless(&reply, "get", &["NotFound"])?;
        Ok((lease, reply.date()))
    }

    /// As `get`, but it fails if the namespace does not exist.
    pub async fn look(&self, name: &str) -> Answer<(Option<Object>, Option<WallTime>)> {
        let found = self.get(name).await?;
        self.check_namespace().await?;
        Ok(found)
    }

    /// To a read, a namespace that does not exist looks like an empty one.
    async fn check_namespace(&self) -> Answer<()> {
        if self.namespace_is_checked.get() {
            return Ok(());
        }
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        let mut reply = self.client.send(Method::GET, &path, None).await?;
        if reply.status == 403 {
            // A dry run stores nothing, and needs no right on namespaces.
            let lease = Object::vacant(&names::hashed(""), json!({}));
            let path = self.path("?dryRun=All");
            reply = self
                .client
                .send(Method::POST, &path, Some(&lease.0))
                .await?;
        }
        if reply.status == 404 && reply.value()["details"]["kind"] == "namespaces" {
            return Err(self.failure(&reply, "get"));
        }
        self.namespace_is_checked.set(true);
        Ok(())
    }

    /// Creates a Lease that nobody holds. `None` if someone else just did.
    pub async fn create(&self, name: &str, labels: Value) -> Answer<Option<Object>> {
        let lease = Object::vacant(name, labels);
        let path = self.path("");
        let reply = self
            .client
            .send(Method::POST, &path, Some(&lease.0))
            .await?;
        self.lease_unless(&reply, "create", &["AlreadyExists"])
    }

    /// `None` if it has changed since it was read. Its uid keeps a deleted one from coming back.
    pub async fn update(
        &self,
        name: &str,
        lease: &Object,
        writer: Writer,
    ) -> Answer<Option<Object>> {
        let path = self.path(&match writer {
            Writer::Candidate => format!("/{name}"),
            Writer::Onlooker => format!("/{name}?fieldManager=lead-exec-records"),
        });
        let reply = self.client.send(Method::PUT, &path, Some(&lease.0)).await?;
        self.lease_unless(&reply, "update", &["Conflict", "NotFound"])
    }

    /// Some Leases, and the token for the next page if there is one.
    pub async fn list(&self, after: Option<&str>) -> Answer<(Vec<Object>, Option<String>)> {
        let token = utf8_percent_encode(after.unwrap_or_default(), NON_ALPHANUMERIC);
        let without = utf8_percent_encode(super::object::OUTPUT, NON_ALPHANUMERIC);
        let path = self.path(&format!(
            "?limit={LEASES_PER_PAGE}&labelSelector=%21{without}&continue={token}"
        ));
        let reply = self.client.get_page(&path).await?;
        if !reply.status.is_success() {
            return Err(self.failure(&reply, "list"));
        }
        self.time.set(reply.date());
        let mut list: Value = reply.parse()?;
        let Value::Array(items) = list["items"].take() else {
            return Err(reply.unrecognized());
        };
        if items.is_empty() {
            self.check_namespace().await?;
        }
        let next = list["metadata"]["continue"].as_str();
        let next = next.filter(|token| !token.is_empty()).map(str::to_owned);
        Ok((items.into_iter().map(Object).collect(), next))
    }

    /// Whether we may use `verb` on the Lease `name`, or on all. `None` if the server will not say.
    pub async fn allows(&self, verb: &str, name: Option<&str>) -> Answer<Option<bool>> {
        let review = json!({"spec": {"resourceAttributes": {
            "group": "coordination.k8s.io",
            "resource": "leases",
            "namespace": self.namespace,
            "verb": verb,
            "name": name,
        }}});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let reply = self.client.send(Method::POST, path, Some(&review)).await?;
        Ok(reply.value()["status"]["allowed"].as_bool())
    }

    /// Version 0 opens with the current state, so it cannot be too old, even after a restart.
    pub async fn watch(&self, name: &str) -> Answer<Watch> {
        let selector = format!("fieldSelector=metadata.name%3D{name}");
        self.watch_all(&selector).await
    }

    /// The Leases of a room's slots, but for slot 0.
    pub async fn watch_slots(&self, room: &str) -> Answer<Watch> {
        let selector = format!("labelSelector={SLOT_OF}%3D{}", names::hashed(room));
        self.watch_all(&selector).await
    }

    async fn watch_all(&self, selector: &str) -> Answer<Watch> {
        let path = self.path(&format!("?watch=1&resourceVersion=0&{selector}"));
        let stream = self.client.open(&path).await?;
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
                    return Err(Failure::transient(format!(
                        "the Kubernetes API ended the watch: {}",
                        excerpt(words)
                    )));
                }
            }
        }
    }
}
