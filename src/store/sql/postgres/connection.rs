//! One connection that has logged in.

use super::cancel::{Origin, cancel};
use super::encryption::Handshaker;
use super::errors::explain;
use crate::core::failure::Answer;
use crate::net::socket::Stream;
use serde_json::Value;
use std::cell::Cell;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::{Mutex, broadcast};
use tokio::task::{AbortHandle, JoinHandle};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::TlsConnect;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Error, Row};

type Messages = tokio_postgres::Connection<Stream, <Handshaker as TlsConnect<Stream>>::Stream>;

/// A listener that falls further behind than this many notifications looks at everything.
const BACKLOG: usize = 64;
const LONGEST_CANCEL: Duration = Duration::from_secs(5);

pub struct Connection {
    /// Names the server in messages.
    pub server: String,
    pub client: Arc<Client>,
    /// Held for each statement on the table, so that to cancel one hits no other.
    pub turn: Arc<Mutex<()>>,
    pub turns_taken: Cell<u64>,
    /// Whether the server lets us ask for its epoch, once we know.
    pub tells_epoch: Cell<Option<bool>>,
    /// The table has been seen not to be unlogged.
    pub is_table_logged: Cell<bool>,
    origin: Origin,
    has_skipped_a_replica: Arc<AtomicBool>,
    /// `None` once the connection is closed.
    task: Cell<Option<Task>>,
    is_closed: Cell<bool>,
    notices: broadcast::Sender<Notice>,
}

#[derive(Clone)]
pub enum Notice {
    /// With its payload.
    Notification(String),
    Closed,
}

/// Keeps the connection going until it is dropped.
struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Connection {
    pub fn start(server: String, origin: Origin, client: Client, messages: Messages) -> Self {
        let notices = broadcast::Sender::new(BACKLOG);
        let has_skipped_a_replica = Arc::default();
        let serving = serve(
            messages,
            notices.clone(),
            Arc::clone(&has_skipped_a_replica),
        );
        Self {
            server,
            client: Arc::new(client),
            turn: Arc::default(),
            turns_taken: Cell::default(),
            tells_epoch: Cell::default(),
            is_table_logged: Cell::default(),
            origin,
            has_skipped_a_replica,
            task: Cell::new(Some(Task(tokio::spawn(serving).abort_handle()))),
            is_closed: Cell::default(),
            notices,
        }
    }

    pub fn is_open(&self) -> bool {
        !self.is_closed.get() && !self.client.is_closed()
    }

    /// Whether, since the last call, a commit's wait for a synchronous replica was cancelled.
    pub fn has_skipped_a_replica(&self) -> bool {
        self.has_skipped_a_replica.swap(false, Relaxed)
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Notice> {
        self.notices.subscribe()
    }

    /// If this is dropped before it answers, the connection must be abandoned.
    pub async fn run(
        &self,
        sql: &str,
        parameters: &[impl ToSql + Sync],
    ) -> Result<Vec<Value>, Error> {
        let typed: Vec<_> = parameters
            .iter()
            .map(|text| (text as &(dyn ToSql + Sync), Type::TEXT))
            .collect();
        loop {
            match self.client.query_typed(sql, &typed).await {
                // Under a serializable default this only means that another write came first.
                Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
                rows => return Ok(rows?.iter().map(to_json).collect()),
            }
        }
    }

    /// The last row of a query, or `Null`.
    pub async fn row(&self, sql: &str, parameters: &[&str]) -> Answer<Value> {
        let rows = self.run(sql, parameters).await;
        let mut rows = rows.map_err(|error| explain(&self.server, &error))?;
        Ok(rows.pop().unwrap_or_default())
    }

    pub fn close(&self) {
        self.task.take();
        if !self.is_closed.replace(true) {
            let _ = self.notices.send(Notice::Closed);
        }
    }

    /// Closes the connection, and cancels its statement.
    pub fn abandon(&self) -> Option<JoinHandle<()>> {
        let task = self.task.take();
        self.close();
        let task = task?;
        let cancel = cancel(Arc::clone(&self.client), self.origin.clone());
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        Some(runtime.spawn(async move {
            let _ = tokio::time::timeout(LONGEST_CANCEL, cancel).await;
            // Only now, as a pooler cancels only for a client that is still there.
            drop(task);
        }))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

async fn serve(
    mut messages: Messages,
    notices: broadcast::Sender<Notice>,
    has_skipped_a_replica: Arc<AtomicBool>,
) {
    while let Some(Ok(message)) = poll_fn(|context| messages.poll_message(context)).await {
        match message {
            AsyncMessage::Notification(news) => {
                let _ = notices.send(Notice::Notification(news.payload().to_owned()));
            }
            // Its words depend on the server's language, and it has no code of its own.
            AsyncMessage::Notice(warning) if warning.routine() == Some("SyncRepWaitForLSN") => {
                has_skipped_a_replica.store(true, Relaxed);
            }
            _ => {}
        }
    }
    let _ = notices.send(Notice::Closed);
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
