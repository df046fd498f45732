//! News of a room, over a connection that subscribes to its channel.

use super::Redis;
use super::connection::{Connection, texts_of};
use super::script;
use crate::core::failure::Answer;
use crate::store::backend::{Change, Changes};
use crate::store::names::Part;
use futures_util::{StreamExt, TryStreamExt, stream};
use std::rc::Rc;

pub fn changes(redis: Rc<Redis>, room: &str, slots: u8) -> Changes {
    let channel = script::channel(room);
    let opening = async move {
        let mut connection = redis.primary.dial().await?;
        connection.call(&["SUBSCRIBE", &channel]).await?;
        let news = stream::try_unfold(connection, move |mut connection| async move {
            let change = next_change(&mut connection, slots).await?;
            Ok(Some((change, connection)))
        });
        Ok(stream::iter([Ok(Change::Unknown)]).chain(news))
    };
    Box::pin(stream::once(opening).try_flatten())
}

async fn next_change(connection: &mut Connection, slots: u8) -> Answer<Change> {
    loop {
        let message = texts_of(&connection.receive().await?);
        match message.last().and_then(|key| script::parse_key(key)) {
            Some((_, Part::Slot(slot))) if slot < slots => return Ok(Change::Slot(slot)),
            Some((_, Part::Controls)) => return Ok(Change::Controls),
            // The lease that `doctor` tries out is no slot.
            Some((_, Part::Probe)) if slots > 0 => return Ok(Change::Unknown),
            _ => {}
        }
    }
}
