//! LISTEN on a room's channel, and the proof that it works.
//!
//! A stream of changes may go unpolled for long. So these statements take no turn, and run in tasks
//! of their own: an answer that nobody collects would block the connection.

use super::line::{Line, TIMEOUT};
use super::session::{Notice, Session, Wire};
use super::table::OLD_CHANNEL;
use crate::core::failure::Answer;
use serde_json::Value;
use std::net::{IpAddr, SocketAddr};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::broadcast;

/// How long we wait for a test notification. One that comes later still counts.
const PROBE: Duration = Duration::from_millis(300);

const SURROUNDINGS: &str = "SELECT host(inet_client_addr()) AS address, \
    CAST(inet_client_port() AS BIGINT) AS port, \
    CAST(CAST(to_regclass($1) AS oid) AS TEXT) AS table";

pub struct Listener {
    session: Weak<Session>,
    pub wire: Arc<Wire>,
    notices: broadcast::Receiver<Notice>,
    channel: String,
    hears_old_channel: bool,
    /// The server took our LISTEN.
    is_accepted: bool,
}

impl Listener {
    pub async fn start(line: &Rc<Line>, channel: String, hears_old_channel: bool) -> Answer<Self> {
        let session = line.session(TIMEOUT).await?;
        let listeners = &session.old_listeners;
        listeners.update(|count| count + usize::from(hears_old_channel));
        let mut listener = Self {
            session: Rc::downgrade(&session),
            wire: Arc::clone(&session.wire),
            notices: session.subscribe(),
            channel,
            hears_old_channel,
            is_accepted: false,
        };
        drop(session);
        let listen = format!("LISTEN \"{}\"", listener.channel);
        listener.is_accepted = listener.run(listen, None).await.is_some();
        if hears_old_channel {
            listener.run(format!("LISTEN {OLD_CHANNEL}"), None).await;
        }
        Ok(listener)
    }

    async fn run(&self, sql: String, parameter: Option<String>) -> Option<Vec<Value>> {
        let wire = Arc::clone(&self.wire);
        let task = async move { wire.run(&sql, parameter.as_deref().as_slice()).await };
        tokio::spawn(task).await.ok()?.ok()
    }

    pub fn is_open(&self) -> bool {
        self.session
            .upgrade()
            .is_some_and(|session| session.is_open())
    }

    pub fn is_known_to_hear(&self) -> bool {
        self.is_accepted && self.wire.is_known_to_hear.load(Relaxed)
    }

    /// Gives the OID of `table`. Also spares the probe if the server sees our own socket, for then
    /// there is no pooler between us.
    pub async fn survey(&self, table: String) -> Option<String> {
        let row = self
            .run(SURROUNDINGS.to_owned(), Some(table))
            .await?
            .pop()?;
        let ours = self.session.upgrade()?.origin.local;
        if ours.is_some() && ours == client_address(&row) {
            self.wire.is_known_to_hear.store(true, Relaxed);
        }
        row["table"].as_str().map(str::to_owned)
    }

    /// Notifies from a second connection, if it is not yet known whether we would hear.
    pub async fn probe(&self, line: &Line) {
        let Some(session) = self.session.upgrade() else {
            return;
        };
        // A test is void if a statement of ours runs as it arrives, which on a busy server is
        // common. So it is repeated, ever more rarely.
        session.chances_to_probe.update(|chances| chances + 1);
        let is_due = session.chances_to_probe.get().is_power_of_two();
        if self.is_known_to_hear() || !self.is_accepted || !is_due {
            return;
        }
        let mut notices = session.subscribe();
        drop(session);
        // A server with no connection to spare is no reason to give up the one that we have.
        let Ok(second) = line.connector.connect().await else {
            return;
        };
        let parameters = [self.channel.as_str(), &self.wire.probe];
        let notified = second.row("SELECT pg_notify($1, $2) IS NULL", &parameters);
        if notified.await.is_ok() {
            let arrival =
                async { while !self.is_known_to_hear() && notices.recv().await.is_ok() {} };
            let _ = tokio::time::timeout(PROBE, arrival).await;
        }
    }

    /// `Closed` also if some were missed. Dropping this loses none.
    pub async fn next(&mut self) -> Notice {
        self.notices.recv().await.unwrap_or(Notice::Closed)
    }
}

fn client_address(row: &Value) -> Option<SocketAddr> {
    let address: IpAddr = row["address"].as_str()?.parse().ok()?;
    let port = u16::try_from(row["port"].as_u64()?).ok()?;
    Some((address, port).into())
}

impl Drop for Listener {
    fn drop(&mut self) {
        let Some(session) = self.session.upgrade().filter(|_| self.hears_old_channel) else {
            return;
        };
        session.old_listeners.update(|count| count - 1);
        if session.old_listeners.get() == 0 {
            self.wire
                .send_and_forget(&format!("UNLISTEN {OLD_CHANNEL}"));
        }
    }
}
