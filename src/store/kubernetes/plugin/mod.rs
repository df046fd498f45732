//! Credentials from a kubeconfig's `exec` plug-in, kept until they expire or are refused.

mod command;

pub use command::Command;

use crate::core::failure::{Answer, Failure};
use crate::core::time::{Moment, WallTime};
use crate::sys::clock;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use serde_json::Value;
use std::cell::RefCell;
use std::time::Duration;

/// A request waits this long, so that it fails with the true cause. The plug-in runs on.
const TIMEOUT: Duration = Duration::from_secs(4);

type Run = Shared<LocalBoxFuture<'static, Answer<Credential>>>;

pub struct Plugin {
    command: Command,
    cached: RefCell<Option<Credential>>,
    /// A task of its own, so that it outlives a request that is dropped.
    run: RefCell<Option<Run>>,
}

#[derive(Clone, PartialEq)]
pub struct Credential {
    pub token: Option<String>,
    /// A certificate and its key, in PEM.
    pub certificate: Option<(String, String)>,
    life: Option<Life>,
}

#[derive(Clone, Copy, PartialEq)]
struct Life {
    /// From then on the next one is fetched on the side, so that no renewal waits for it.
    replace_at: Moment,
    ends_at: Moment,
}

impl Plugin {
    pub fn new(command: Command) -> Self {
        Self {
            command,
            cached: RefCell::default(),
            run: RefCell::default(),
        }
    }

    pub async fn credential(&self) -> Answer<Credential> {
        self.collect();
        let now = clock::now();
        if let Some(cached) = self.cached.borrow().clone()
            && cached.life.is_none_or(|life| now < life.ends_at)
        {
            if cached.life.is_some_and(|life| now >= life.replace_at) {
                drop(self.running());
            }
            return Ok(cached);
        }
        let answer = tokio::time::timeout(TIMEOUT, self.running()).await;
        self.collect();
        answer.unwrap_or_else(|_| Err(self.command.too_slow(TIMEOUT)))
    }

    pub fn on_refused(&self, refused: &Credential) {
        self.cached.borrow_mut().take_if(|cached| cached == refused);
    }

    /// Takes the result of a run that has ended.
    fn collect(&self) {
        let mut run = self.run.borrow_mut();
        let Some(answer) = run.clone().and_then(FutureExt::now_or_never) else {
            return;
        };
        *run = None;
        if let Ok(credential) = answer {
            self.cached.replace(Some(credential));
        }
    }

    /// Starts a run unless there is one.
    fn running(&self) -> Run {
        let start = || {
            let command = self.command.clone();
            let task = tokio::spawn(async move {
                let answer = command.run().await?;
                Credential::parse(&answer).ok_or_else(|| malformed(&command))
            });
            let answer = async { task.await.map_err(Failure::passing)? };
            answer.boxed_local().shared()
        };
        self.run.borrow_mut().get_or_insert_with(start).clone()
    }
}

fn malformed(command: &Command) -> Failure {
    Failure::denied(format!(
        "the kubeconfig's plug-in {} printed no ExecCredential with a token or a certificate; \
         check that kubectl works",
        command.name
    ))
}

impl Credential {
    fn parse(answer: &Value) -> Option<Self> {
        let field = |name: &str| {
            let text = answer["status"][name].as_str()?.trim();
            (!text.is_empty()).then(|| text.to_owned())
        };
        let expiry = field("expirationTimestamp").and_then(|text| parse_time(&text));
        let credential = Self {
            token: field("token"),
            certificate: field("clientCertificateData").zip(field("clientKeyData")),
            life: expiry.map(Life::until),
        };
        (credential.token.is_some() || credential.certificate.is_some()).then_some(credential)
    }
}

/// RFC 3339, with any offset.
fn parse_time(text: &str) -> Option<WallTime> {
    let time: jiff::Timestamp = text.parse().ok()?;
    Some(WallTime(time.as_millisecond().try_into().unwrap_or(0)))
}

impl Life {
    fn until(expiry: WallTime) -> Self {
        let now = clock::now();
        let left = expiry.since(clock::wall());
        Self {
            replace_at: now + (left - left / 4),
            ends_at: now + left,
        }
    }
}
