//! News of a room, over a connection that subscribes to its channel.

use super::connection::{Connection, texts_of};
use super::script;
use crate::core::failure::Answer;
use crate::store::traits::{Change, Changes};
use futures_util::{StreamExt, TryStreamExt, stream};

pub fn changes(
    dial: impl Future<Output = Answer<Connection>> + 'static,
    channel: String,
) -> Changes {
    let opening = async move {
        let mut connection = dial.await?;
        connection.call(&["SUBSCRIBE", &channel]).await?;
        let news = stream::try_unfold(connection, move |mut connection| async move {
            let change = next_change(&mut connection).await?;
            Ok(Some((change, connection)))
        });
        Ok(stream::iter([Ok(Change::Unknown)]).chain(news))
    };
    Box::pin(stream::once(opening).try_flatten())
}

async fn next_change(connection: &mut Connection) -> Answer<Change> {
    loop {
        let message = texts_of(&connection.receive().await?);
        if let Some((_, part)) = message.last().and_then(|key| script::parse_key(key)) {
            return Ok(Change::Of(part));
        }
    }
}
