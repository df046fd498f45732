//! One connection to a server or a Sentinel: the `redis` crate's, over our own socket.

use super::url::NO_CLUSTER;
use crate::core::failure::{Answer, Failure};
use crate::core::text::excerpt;
use crate::net::capped::Capped;
use crate::net::socket::{Address, Socket, Transport};
use crate::net::tls::Fault;
use crate::net::{Token, connection_failure, root_cause};
use crate::store::url::server::Login;
use futures_util::future::{Fuse, FusedFuture, LocalBoxFuture};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use redis::aio::{MultiplexedConnection, PubSub};
use redis::{
    AsyncConnectionConfig, ErrorKind, FromRedisValue, RedisConnectionInfo, RedisError, RedisResult,
};
use rustls::ClientConfig;
use std::error::Error;
use std::sync::Arc;

/// As `ACL SETUSER` takes them.
pub const RIGHTS: &str = "~lead-exec:* &lead-exec:* +eval +time +info +hmget +hset +scan \
                          +publish +subscribe +select +wait";

/// How to reach any server of one kind.
#[derive(Clone)]
pub struct Dialer {
    /// "Redis" or "Sentinel", for messages.
    pub kind: &'static str,
    pub tls: Option<Arc<ClientConfig>>,
    pub login: Login,
}

impl Dialer {
    async fn open(
        &self,
        server: &str,
        address: &Address,
    ) -> Answer<impl Transport + 'static + use<>> {
        let mut socket = Socket::connect(server, address).await?;
        if let (Some(tls), Address::Tcp { host, .. }) = (&self.tls, address) {
            socket = socket.secure(server, host, tls).await?;
        }
        Ok(Capped::new(socket.stream))
    }

    fn login(&self) -> Answer<RedisConnectionInfo> {
        let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
        if let Some(user) = &self.login.user {
            // A user that has no password must still log in.
            login = login.set_username(user).set_password("");
        }
        if let Some(password) = self.login.password.as_ref().map(Token::current) {
            login = login.set_password(password?);
        }
        Ok(login)
    }

    pub async fn connect(&self, address: &Address) -> Answer<Connection> {
        let server = format!("{} at {address}", self.kind);
        let stream = self.open(&server, address).await?;
        // The election sets the time limits.
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let opened = MultiplexedConnection::new_with_config(&self.login()?, stream, config).await;
        let (commands, driver) = opened.map_err(|error| failure(&server, &error))?;
        Ok(Connection {
            commands,
            driver: driver.boxed_local().fuse(),
            server,
        })
    }

    /// The channel's messages, which end with a failure.
    pub async fn subscribe(
        &self,
        address: &Address,
        channel: &str,
    ) -> Answer<impl Stream<Item = Answer<String>> + use<>> {
        let server = format!("{} at {address}", self.kind);
        let failed = |error| failure(&server, &error);
        let stream = self.open(&server, address).await?;
        let mut subscriber = PubSub::new(&self.login()?, stream).await.map_err(failed)?;
        subscriber.subscribe(channel).await.map_err(failed)?;
        let messages = subscriber.into_on_message();
        let texts = messages.map(|message| Ok(message.get_payload().unwrap_or_default()));
        Ok(texts.chain(stream::iter([Err(closed(
            &server,
            "it sends no more news",
        ))])))
    }
}

pub struct Connection {
    commands: MultiplexedConnection,
    /// Moves the bytes. It is no task of its own, so that to drop the connection closes it at once.
    driver: Fuse<LocalBoxFuture<'static, ()>>,
    /// For messages.
    pub server: String,
}

impl Connection {
    /// `None` if the server has closed it meanwhile.
    pub fn if_usable(mut self) -> Option<Self> {
        (&mut self.driver).now_or_never();
        (!self.driver.is_terminated()).then_some(self)
    }

    pub async fn call<T: FromRedisValue>(&mut self, command: &[&str]) -> Answer<T> {
        let mut request = redis::cmd(command[0]);
        request.arg(&command[1..]);
        self.drive(request.query_async(&mut self.commands.clone()))
            .await
    }

    /// Sends them together. `T` is a tuple of their replies.
    pub async fn call_all<T: FromRedisValue>(&mut self, commands: &[&[&str]]) -> Answer<T> {
        let mut pipeline = redis::pipe();
        for command in commands {
            pipeline.cmd(command[0]).arg(&command[1..]);
        }
        self.drive(pipeline.query_async(&mut self.commands.clone()))
            .await
    }

    async fn drive<T>(&mut self, request: impl Future<Output = RedisResult<T>>) -> Answer<T> {
        let mut request = std::pin::pin!(request);
        let result = tokio::select! {
            result = &mut request => result,
            // The driver has then handed over the reply, or its last error.
            () = &mut self.driver => request.await,
        };
        result.map_err(|error| failure(&self.server, &error))
    }
}

fn closed(server: &str, cause: &str) -> Failure {
    Failure::transient(format!(
        "the connection to {server} ended: {cause}; check that it is up, and if it wants TLS, use \
         rediss://"
    ))
}

fn failure(server: &str, error: &RedisError) -> Failure {
    if let Some([(_, first), ..]) = error.clone().into_server_errors().as_deref() {
        return refusal(server, first.code(), first.details().unwrap_or_default());
    }
    let words = error.detail().unwrap_or_default();
    // The crate wraps the socket's error so that `source` would skip it.
    let wrapped: Option<&Arc<dyn Error + Send + Sync>> =
        error.source().and_then(|source| source.downcast_ref());
    match (error.kind(), wrapped) {
        (ErrorKind::AuthenticationFailed, _) if is_full(words) => refusal(server, "ERR", words),
        // The words are left out, since a server that lacks AUTH quotes its arguments.
        (ErrorKind::AuthenticationFailed, _) => Failure::denied(format!(
            "{server} refuses the login; check the user, and the password in the endpoint, \
             --token-file or LEAD_EXEC_TOKEN. A user alone is written redis://USER:@HOST"
        )),
        (ErrorKind::Io, Some(cause)) if Fault::behind(&**cause).is_some() => {
            connection_failure(server, &**cause)
        }
        (ErrorKind::Io, _) => closed(server, &root_cause(error)),
        _ => Failure::unusable(format!("{server} does not speak Redis; check the endpoint")),
    }
}

fn is_full(words: &str) -> bool {
    words.contains("max number of clients")
}

fn refusal(server: &str, code: &str, words: &str) -> Failure {
    // What follows is a script's hash, or a command's arguments.
    let cuts = [" script: ", ", with args"];
    let end = cuts.iter().filter_map(|cut| words.find(cut)).min();
    let words = &words[..end.unwrap_or(words.len())];
    let said = format!("{server} answered: {}", excerpt(&format!("{code} {words}")));
    let lacks_right = ["can't run", "can't access", "no permissions", "ACL failure"];
    match code {
        "NOAUTH" | "WRONGPASS" | "DENIED" => Failure::denied(format!(
            "{said}; give the password with --token-file or LEAD_EXEC_TOKEN"
        )),
        _ if code == "NOPERM" || lacks_right.iter().any(|sign| words.contains(sign)) => {
            Failure::denied(format!("{said}; the user needs {RIGHTS}"))
        }
        // Our script's own code. INFO from outside the script would be a proxy's, of any server.
        "NOINFO" => Failure::unusable(format!(
            "{server} forbids INFO in scripts, as Redis Cloud, Redis Software and Azure Managed \
             Redis do, so a failover that forgets a lease could not be seen; use another store"
        )),
        "READONLY" | "MASTERDOWN" => Failure::transient(format!(
            "{server} is a replica; name the primary, or use redis+sentinel://"
        )),
        "MOVED" | "ASK" | "CROSSSLOT" | "CLUSTERDOWN" => {
            Failure::unusable(format!("{said}; {NO_CLUSTER}"))
        }
        "WRONGTYPE" => Failure::unusable(format!(
            "{said}; keys that begin with lead-exec: must be left to lead-exec"
        )),
        "ERR" if !is_full(words) => Failure::unusable(format!("{said}; check the endpoint")),
        _ => Failure::transient(said),
    }
}
