//! One connection to a server or a Sentinel.

use crate::core::failure::{Answer, Failure};
use crate::core::text::excerpt;
use crate::net::{LARGEST_PAGE, connection_failure};
use crate::store::server_url::Login;
use crate::store::socket::{Address, Socket};
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::encode::encode;
use redis_protocol::resp2::types::{OwnedFrame as Frame, Resp2Frame};
use rustls::ClientConfig;
use std::sync::Arc;
use tokio::io::AsyncReadExt;

/// How to reach any server of one kind.
#[derive(Clone)]
pub struct Dialer {
    /// For messages.
    pub kind: &'static str,
    pub tls: Option<Arc<ClientConfig>>,
    pub login: Login,
}

impl Dialer {
    pub async fn connect(&self, address: &Address) -> Answer<Connection> {
        let server = format!("{} at {address}", self.kind);
        let broken = |error| connection_failure(&server, &error);
        let mut socket = Socket::connect(address).await.map_err(broken)?;
        if let (Some(tls), Address::Tcp { host, .. }) = (&self.tls, address) {
            socket = socket.secure(host, tls).await.map_err(broken)?;
        }
        let mut connection = Connection {
            socket,
            server,
            received: vec![],
        };
        connection.log_in(&self.login).await?;
        Ok(connection)
    }
}

/// After a failure it is out of step, and must be dropped.
pub struct Connection {
    socket: Socket,
    /// For messages.
    pub server: String,
    received: Vec<u8>,
}

impl Connection {
    async fn log_in(&mut self, login: &Login) -> Answer<()> {
        let password = login.password.as_ref().map(|token| token.current());
        let password = password.transpose()?;
        let mut command = vec!["AUTH"];
        command.extend(login.user.as_deref());
        if command.len() == 1 && password.is_none() {
            return Ok(());
        }
        command.push(password.as_deref().unwrap_or_default());
        self.send(&[&command]).await?;
        match self.receive_any().await? {
            // The words are left out, since a server that lacks AUTH quotes its arguments.
            Frame::Error(words) if !words.contains("max number of clients") => {
                Err(Failure::denied(format!(
                    "{} refuses the login; check the user, and the password in the endpoint, \
                     --token-file or LEAD_EXEC_TOKEN",
                    self.server
                )))
            }
            Frame::Error(_) => Err(self.refusal("ERR max number of clients reached")),
            _ => Ok(()),
        }
    }

    pub fn if_usable(mut self) -> Option<Self> {
        (self.received.is_empty() && self.socket.is_usable()).then_some(self)
    }

    /// Sends them together. Each then has a reply to receive.
    pub async fn send(&mut self, commands: &[&[&str]]) -> Answer<()> {
        let mut bytes = vec![];
        for command in commands {
            let word = |word: &&str| Frame::BulkString(word.as_bytes().to_vec());
            let frame = Frame::Array(command.iter().map(word).collect());
            let start = bytes.len();
            bytes.resize(start + frame.encode_len(false), 0);
            encode(&mut bytes[start..], &frame, false).map_err(Failure::unusable)?;
        }
        let sent = self.socket.send(&bytes).await;
        sent.map_err(|error| connection_failure(&self.server, &error))
    }

    /// Dropping this loses nothing.
    async fn receive_any(&mut self) -> Answer<Frame> {
        while self.received.len() <= LARGEST_PAGE {
            if !self.received.is_empty()
                && let Some((frame, length)) =
                    decode(&self.received).map_err(|_| self.nonsense())?
            {
                self.received = self.received.split_off(length);
                return Ok(frame);
            }
            self.received.reserve(4096);
            match self.socket.stream.read_buf(&mut self.received).await {
                Ok(1..) => {}
                Ok(0) => {
                    return Err(Failure::passing(format!(
                        "{} closed the connection; check that it is up, and if it wants TLS, use \
                         rediss://",
                        self.server
                    )));
                }
                Err(error) => return Err(connection_failure(&self.server, &error)),
            }
        }
        Err(self.nonsense())
    }

    pub async fn receive(&mut self) -> Answer<Frame> {
        match self.receive_any().await? {
            Frame::Error(words) => Err(self.refusal(&words)),
            frame => Ok(frame),
        }
    }

    pub async fn receive_text(&mut self) -> Answer<String> {
        let frame = self.receive().await?;
        text_of(&frame).ok_or_else(|| self.nonsense())
    }

    pub async fn call(&mut self, command: &[&str]) -> Answer<Frame> {
        self.send(&[command]).await?;
        self.receive().await
    }

    pub fn nonsense(&self) -> Failure {
        let server = &self.server;
        Failure::unusable(format!("{server} does not speak Redis; check the endpoint"))
    }

    fn refusal(&self, words: &str) -> Failure {
        // What follows is a script's hash, or a command's arguments.
        let cuts = [" script: ", ", with args"];
        let end = cuts.iter().filter_map(|cut| words.find(cut)).min();
        let words = &words[..end.unwrap_or(words.len())];
        let said = format!("{} answered: {}", self.server, excerpt(words));
        let lacks_right = ["can't run", "can't access", "no permissions", "ACL failure"];
        match words.split(' ').next().unwrap_or_default() {
            "NOAUTH" | "WRONGPASS" | "DENIED" => Failure::denied(format!(
                "{said}; give the password with --token-file or LEAD_EXEC_TOKEN"
            )),
            code if code == "NOPERM" || lacks_right.iter().any(|sign| words.contains(sign)) => {
                Failure::denied(format!("{said}; the user needs {}", super::RIGHTS))
            }
            "READONLY" | "MASTERDOWN" => Failure::passing(format!(
                "{} is a replica; name the primary, or use redis+sentinel://",
                self.server
            )),
            "MOVED" | "ASK" | "CROSSSLOT" | "CLUSTERDOWN" => {
                Failure::unusable(format!("{said}; {}", super::url::NO_CLUSTER))
            }
            "WRONGTYPE" => Failure::unusable(format!(
                "{said}; keys that begin with lead-exec: must be left to lead-exec"
            )),
            "ERR" if !words.contains("max number of clients") => {
                Failure::unusable(format!("{said}; check the endpoint"))
            }
            _ => Failure::passing(said),
        }
    }
}

pub fn text_of(frame: &Frame) -> Option<String> {
    match frame {
        Frame::BulkString(bytes) | Frame::SimpleString(bytes) => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
        _ => None,
    }
}

pub fn texts_of(frame: &Frame) -> Vec<String> {
    match frame {
        Frame::Array(items) => items.iter().filter_map(text_of).collect(),
        _ => vec![],
    }
}
