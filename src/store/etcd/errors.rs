//! What etcd's errors mean.

use super::layout;
use crate::core::failure::{Answer, FailureKind};
use crate::net::http::Reply;
use serde_json::Value;

// gRPC status codes. Unlike the HTTP statuses, they are the same in every version.
const INVALID_ARGUMENT: u64 = 3;
const NOT_FOUND: u64 = 5;
const PERMISSION_DENIED: u64 = 7;
const RESOURCE_EXHAUSTED: u64 = 8;
const FAILED_PRECONDITION: u64 = 9;
const OUT_OF_RANGE: u64 = 11;
const UNAUTHENTICATED: u64 = 16;

pub const CURE_FOR_FULL: &str =
    "etcd is full, so compact and defragment it, then run 'etcdctl alarm disarm'";

pub struct Error {
    code: u64,
    pub words: String,
}

impl Error {
    /// An error comes at the top of a reply or under `error`, and on streams even with status 200.
    pub fn in_body(body: &Value) -> Option<Self> {
        let error = match &body["error"] {
            nested @ Value::Object(_) => nested,
            _ => body,
        };
        let code = error["grpc_code"].as_u64().or(error["code"].as_u64())?;
        let words = error["message"].as_str().or(error["error"].as_str());
        Some(Self {
            code,
            words: words.unwrap_or_default().to_owned(),
        })
    }

    pub fn in_reply(reply: &Reply) -> Option<Self> {
        // A page can be megabytes long, and is not worth parsing for an error that it cannot be.
        if reply.body.starts_with(b"{\"header\"") {
            return None;
        }
        Self::in_body(&reply.value())
    }

    pub fn is_stale_token(&self) -> bool {
        self.code == UNAUTHENTICATED
            || self.words.contains("revision of auth store is old")
            || self.words.contains("user name is empty")
    }

    /// Only an answer to a login can mean this.
    pub fn is_authentication_off(&self) -> bool {
        self.code == FAILED_PRECONDITION
    }

    pub fn is_lease_gone(&self) -> bool {
        self.code == NOT_FOUND && self.words.contains("lease")
    }

    pub fn is_full(&self) -> bool {
        self.code == RESOURCE_EXHAUSTED && self.words.contains("space exceeded")
    }

    pub fn is_compacted(&self) -> bool {
        self.code == OUT_OF_RANGE && self.words.contains("compacted")
    }

    fn is_bad_login(&self) -> bool {
        let is_about_login =
            self.words.contains("authentication failed") || self.words.contains("user name");
        self.code == UNAUTHENTICATED || (self.code == INVALID_ARGUMENT && is_about_login)
    }

    fn kind_and_cure(&self, request: &Value) -> (FailureKind, String) {
        if self.code == PERMISSION_DENIED {
            let cure = match layout::prefix_named_in(request) {
                Some(prefix) => format!("the user needs readwrite on the prefix '{prefix}'"),
                None => "the user needs readwrite on the room's prefix".to_owned(),
            };
            (FailureKind::Denied, cure)
        } else if self.is_bad_login() {
            let cure =
                "give etcd://USER@HOST:PORT, and the password in --token-file or LEAD_EXEC_TOKEN";
            (FailureKind::Denied, cure.to_owned())
        } else if self.is_full() {
            (FailureKind::Transient, CURE_FOR_FULL.to_owned())
        } else {
            (
                FailureKind::Transient,
                "check the cluster's health".to_owned(),
            )
        }
    }
}

/// The reply to `request`, unless it is an error.
pub fn check(reply: Reply, request: &Value) -> Answer<Reply> {
    match Error::in_reply(&reply) {
        Some(error) => {
            let (kind, cure) = error.kind_and_cure(request);
            Err(reply.failure_as(kind, Some(&error.words), &cure))
        }
        None if reply.status.is_success() => Ok(reply),
        None if reply.body.starts_with(b"CommonName") => Err(reply.failure_as(
            FailureKind::Denied,
            Some("the client certificate has a CN"),
            "the gateway needs one without a CN, and a user and password",
        )),
        None if reply.status == 404 => Err(reply.failure_as(
            FailureKind::NotFound,
            Some("no v3 JSON gateway"),
            "check the endpoint, and etcd's enable-grpc-gateway",
        )),
        None => Err(reply.failure(None)),
    }
}
