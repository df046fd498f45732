//! Logging in, and knowing when to do it again.

use super::errors::{Error, check};
use crate::core::failure::Answer;
use crate::core::time::Moment;
use crate::net::Token;
use crate::net::http::Http;
use crate::sys::clock;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::time::Duration;

/// A token names a Raft index, and etcd holds its requests until it has reached that index. After a
/// restore from a snapshot that may be never, so a token that meets this much silence is dropped.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

pub struct Authenticator {
    user: String,
    password: Token,
    login: RefCell<Option<Login>>,
    /// When the first request since the last answer was sent.
    silent_since: Cell<Option<Moment>>,
}

#[derive(Clone)]
enum Login {
    Token(String),
    AuthenticationIsOff,
}

impl Authenticator {
    pub fn new(user: &str, password: Token) -> Self {
        Self {
            user: user.to_owned(),
            password,
            login: RefCell::default(),
            silent_since: Cell::default(),
        }
    }

    /// Drops a token that has met only silence. This is not done between one member and the next: a
    /// login is costly, and when one member falls silent the whole fleet would ask for one at once.
    pub fn before_call(&self) {
        let is_too_long = |since| clock::now() - since >= LONGEST_SILENCE;
        if self.silent_since.get().is_some_and(is_too_long) {
            self.forget();
        }
    }

    /// The token for a request that is about to be sent. Call `on_answer` when that is answered.
    pub async fn token(&self, member: &Http) -> Answer<Option<String>> {
        let known = self.login.borrow().clone();
        let login = match known {
            Some(login) => login,
            None => self.log_in(member).await?,
        };
        self.login.replace(Some(login.clone()));
        self.silent_since
            .update(|since| since.or(Some(clock::now())));
        Ok(match login {
            Login::Token(token) => Some(token),
            Login::AuthenticationIsOff => None,
        })
    }

    pub fn on_answer(&self) {
        self.silent_since.take();
    }

    pub fn forget(&self) {
        self.login.take();
        self.silent_since.take();
    }

    async fn log_in(&self, member: &Http) -> Answer<Login> {
        #[derive(Deserialize)]
        struct LoggedIn {
            token: String,
        }
        let body = json!({"name": self.user, "password": self.password.current()?});
        let request = request(member, "auth/authenticate", &body, None)?;
        let reply = member.send(request).await?;
        if Error::in_reply(&reply).is_some_and(|error| error.is_authentication_off()) {
            return Ok(Login::AuthenticationIsOff);
        }
        let LoggedIn { token } = check(reply, &Value::Null)?.parse()?;
        Ok(Login::Token(token))
    }
}

/// The token goes without `Bearer`, which most versions refuse.
pub fn request(
    member: &Http,
    path: &str,
    body: &Value,
    token: Option<String>,
) -> Answer<RequestBuilder> {
    let request = member.request(Method::POST, &format!("/v3/{path}"), Some(body), token)?;
    // A member that has no leader then fails at once, instead of hanging.
    Ok(request.header("Grpc-Metadata-Hasleader", "true"))
}
