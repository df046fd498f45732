//! A room's records, straight through a store.

use lead_exec::core::entry::{Write, Written};
use lead_exec::core::failure::Answer;
use lead_exec::store::names::Part;
use lead_exec::store::{Key, Store};

pub async fn text(store: &dyn Store, room: &str, record: Part) -> Answer<String> {
    Ok(store.get(Key::new(room, record)).await?.text().to_owned())
}

/// Over whatever is there.
pub async fn set_text(store: &dyn Store, room: &str, record: Part, text: &str) -> Answer<()> {
    let key = Key::new(room, record);
    let write = Write::Text(text.to_owned());
    loop {
        let read = store.get(key).await?;
        if let Written::Done(_) = store.put(key, read.expected(), &write).await? {
            return Ok(());
        }
    }
}
