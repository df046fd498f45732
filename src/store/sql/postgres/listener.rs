//! News of a room, by LISTEN on its channel.
//!
//! Behind a pooler, a LISTEN would stay on a connection that other programs share, and they would
//! get our notifications. So there we poll.

use super::cancel;
use super::connection::{Connection, Notice};
use super::turns::{self, Turns};
use crate::core::failure::Answer;
use crate::store::feed;
use crate::store::names::{self, Part};
use crate::store::traits::{Change, Changes};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::broadcast::Receiver;
use tokio_postgres::Client;

const POLL_INTERVAL: Duration = Duration::from_millis(750);
/// A server that ends each connection at once must not keep us spinning.
const BETWEEN_CONNECTIONS: Duration = Duration::from_millis(500);

/// When its connection ends, it goes on with the next.
pub fn changes(turns: Rc<Turns>, room: &str, parts: &[Part]) -> Changes {
    let topic = (turns, names::hashed(room), parts.to_vec());
    let each_connection = stream::repeat(topic).enumerate();
    let streams = each_connection.then(async |(count, (turns, channel, parts))| {
        if count > 0 {
            tokio::time::sleep(BETWEEN_CONNECTIONS).await;
        }
        let connection = turns.connection(turns::TIMEOUT).await?;
        Answer::Ok(subscribe(connection, channel, &parts).await)
    });
    Box::pin(streams.try_flatten())
}

async fn subscribe(connection: Rc<Connection>, channel: String, parts: &[Part]) -> Changes {
    let notices = connection.subscribe();
    // A stream may go unpolled for long, and an answer that nobody collects would block the
    // connection. So this takes no turn, and runs in a task of its own.
    let listening = tokio::spawn(listen(Arc::clone(&connection.client), channel.clone()));
    drop(connection);
    match listening.await {
        Ok(Some(true)) => {
            let news = stream::unfold((notices, channel), next_change);
            feed::opened(news.map(Ok))
        }
        Ok(Some(false)) => feed::polling(POLL_INTERVAL, parts),
        Ok(None) | Err(_) => feed::opened(stream::empty()),
    }
}

/// `false` behind a pooler, which makes up the process id that a client is given at its login.
async fn listen(client: Arc<Client>, channel: String) -> Option<bool> {
    let rows = client
        .query_typed("SELECT pg_backend_pid()", &[])
        .await
        .ok()?;
    let backend: i32 = rows.first()?.try_get(0).ok()?;
    if cancel::process_id(&client).await != Some(backend) {
        return Some(false);
    }
    let listened = client.batch_execute(&format!("LISTEN \"{channel}\"")).await;
    listened.ok().map(|()| true)
}

type Subscription = (Receiver<Notice>, String);

/// `None` once the connection has ended, or some notifications were missed.
async fn next_change((mut notices, channel): Subscription) -> Option<(Change, Subscription)> {
    while let Ok(Notice::Notification(payload)) = notices.recv().await {
        // The payload begins with the name of the row that has changed.
        match payload.lines().next().and_then(names::parse) {
            Some((room, part)) if room.hashed == channel => {
                return Some((Change::Of(part), (notices, channel)));
            }
            _ => {}
        }
    }
    None
}
