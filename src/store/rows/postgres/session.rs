//! One connection that has logged in.

use super::cancel::cancel;
use super::encryption::Handshaker;
use super::errors::explain;
use super::socket::{Address, Stream, Tuning};
use crate::core::failure::Answer;
use crate::core::time::Moment;
use crate::store::names;
use crate::sys::clock;
use futures_util::FutureExt;
use serde_json::Value;
use std::cell::Cell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::{Mutex, broadcast};
use tokio::task::{AbortHandle, JoinHandle};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::TlsConnect;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Error, Row};

type Connection = tokio_postgres::Connection<Stream, <Handshaker as TlsConnect<Stream>>::Stream>;

/// A waiter that falls further behind than this many notifications looks at everything.
const BACKLOG: usize = 64;
const LONGEST_CANCEL: Duration = Duration::from_secs(5);

pub struct Session {
    /// Names it in messages.
    pub server: String,
    pub origin: Origin,
    pub wire: Arc<Wire>,
    /// Held for each statement on the table, so that to cancel one hits no other.
    pub turn: Arc<Mutex<()>>,
    pub turns_taken: Cell<u64>,
    /// How many waiters need the channel that all rooms share.
    pub old_listeners: Cell<usize>,
    pub chances_to_probe: Cell<u64>,
    /// `None` once it is closed.
    task: Cell<Option<Task>>,
    is_closed: Cell<bool>,
    notices: broadcast::Sender<Notice>,
}

/// How the server was reached.
#[derive(Clone)]
pub struct Origin {
    pub address: Address,
    /// Our end, over TCP.
    pub local: Option<SocketAddr>,
    pub tuning: Tuning,
    pub handshaker: Handshaker,
}

/// What a session shares with the tasks that serve it.
pub struct Wire {
    pub client: Client,
    /// The payload of a test notification.
    pub probe: String,
    /// Behind a pooler in transaction mode, LISTEN succeeds and nothing arrives.
    pub is_known_to_hear: AtomicBool,
    /// A commit was reported although its wait for a synchronous replica had been cancelled.
    pub is_unreplicated: AtomicBool,
    unanswered: AtomicUsize,
}

#[derive(Clone)]
pub enum Notice {
    Notification { payload: String, heard_at: Moment },
    Closed,
}

/// Keeps the connection going until it is dropped.
struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Session {
    pub fn start(server: String, origin: Origin, client: Client, connection: Connection) -> Self {
        let wire = Arc::new(Wire {
            client,
            probe: names::random_token(),
            is_known_to_hear: AtomicBool::default(),
            is_unreplicated: AtomicBool::default(),
            unanswered: AtomicUsize::default(),
        });
        let notices = broadcast::Sender::new(BACKLOG);
        let task = tokio::spawn(serve(connection, Arc::clone(&wire), notices.clone()));
        Self {
            server,
            origin,
            wire,
            turn: Arc::default(),
            turns_taken: Cell::default(),
            old_listeners: Cell::default(),
            chances_to_probe: Cell::default(),
            task: Cell::new(Some(Task(task.abort_handle()))),
            is_closed: Cell::default(),
            notices,
        }
    }

    pub fn is_open(&self) -> bool {
        !self.is_closed.get() && !self.wire.client.is_closed()
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Notice> {
        self.notices.subscribe()
    }

    /// The last row of a query, or `Null`.
    pub async fn row(&self, sql: &str, parameters: &[&str]) -> Answer<Value> {
        let rows = self.wire.run(sql, parameters).await;
        let mut rows = rows.map_err(|error| explain(&self.server, &error))?;
        Ok(rows.pop().unwrap_or_default())
    }

    pub fn close(&self) {
        self.task.take();
        if !self.is_closed.replace(true) {
            let _ = self.notices.send(Notice::Closed);
        }
    }

    /// Closes it, and cancels its statement.
    pub fn abandon(&self) -> Option<JoinHandle<()>> {
        let task = self.task.take();
        self.close();
        let task = task?;
        let cancel = cancel(Arc::clone(&self.wire), self.origin.clone());
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        Some(runtime.spawn(async move {
            let _ = tokio::time::timeout(LONGEST_CANCEL, cancel).await;
            // Only now, as a pooler cancels only for a client that is still there.
            drop(task);
        }))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

async fn serve(mut connection: Connection, wire: Arc<Wire>, notices: broadcast::Sender<Notice>) {
    while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
        match message {
            AsyncMessage::Notification(news) => {
                // A pooler lets the odd notification through while a statement of ours runs.
                if news.payload() == wire.probe && wire.unanswered.load(Relaxed) == 0 {
                    wire.is_known_to_hear.store(true, Relaxed);
                }
                let _ = notices.send(Notice::Notification {
                    payload: news.payload().to_owned(),
                    heard_at: clock::now(),
                });
            }
            // Its words depend on the server's language, and it has no code of its own.
            AsyncMessage::Notice(warning) if warning.routine() == Some("SyncRepWaitForLSN") => {
                wire.is_unreplicated.store(true, Relaxed);
            }
            _ => {}
        }
    }
    let _ = notices.send(Notice::Closed);
}

impl Wire {
    /// If this is dropped before it answers, the session must be abandoned.
    pub async fn run(&self, sql: &str, parameters: &[&str]) -> Result<Vec<Value>, Error> {
        let typed: Vec<_> = parameters
            .iter()
            .map(|text| (text as &(dyn ToSql + Sync), Type::TEXT))
            .collect();
        loop {
            self.unanswered.fetch_add(1, Relaxed);
            let answer = self.client.query_typed(sql, &typed).await;
            self.unanswered.fetch_sub(1, Relaxed);
            match answer {
                // Under a serializable default this only means that another write came first.
                Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
                rows => return Ok(rows?.iter().map(to_json).collect()),
            }
        }
    }

    /// Queues it at once, and so ahead of any later statement.
    pub fn send_and_forget(&self, sql: &str) {
        let _ = self.client.batch_execute(sql).now_or_never();
    }
}

fn to_json(row: &Row) -> Value {
    let value = |index| {
        row.try_get::<_, i64>(index)
            .map(Value::from)
            .or_else(|_| row.try_get::<_, &str>(index).map(Value::from))
            .or_else(|_| row.try_get::<_, bool>(index).map(Value::from))
    };
    let columns = row.columns().iter().enumerate();
    columns
        .map(|(index, column)| (column.name(), value(index).unwrap_or_default()))
        .collect()
}
