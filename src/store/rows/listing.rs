//! Every row of the table, as the pieces of rooms.

use super::{Rows, sql};
use crate::core::failure::Answer;
use crate::core::lease::Term;
use crate::core::time::WallTime;
use crate::store::backend::{Item, Page};
use crate::store::names::{self, Part};
use crate::store::note::Note;
use serde::Deserialize;
use std::time::Duration;

const ROWS_PER_PAGE: usize = 500;

#[derive(Deserialize)]
struct Row {
    room: String,
    term: Term,
    holder: String,
    receipts: String,
    remaining_ms: i64,
    wall_ms: WallTime,
}

pub async fn page(rows: &Rows, after: Option<&str>) -> Answer<Page> {
    let parameters = [after.unwrap_or_default(), &ROWS_PER_PAGE.to_string()];
    let found: Vec<Row> = rows.query(&sql::LIST, &parameters).await?;
    let mut page = Page {
        items: vec![],
        at: found.last().map(|row| row.wall_ms),
        next: found.get(ROWS_PER_PAGE - 1).map(|row| row.room.clone()),
    };
    for row in found {
        let Some((room, part)) = names::parse(&row.room) else {
            continue;
        };
        let item = match part {
            Part::Ledger => Item::Ledger(row.receipts),
            Part::Controls => Item::Controls(row.receipts),
            Part::Slot(slot) => {
                if slot == 0 {
                    page.items
                        .push((room.clone(), Item::Receipts(row.receipts)));
                }
                let remaining = Duration::from_millis(row.remaining_ms.try_into().unwrap_or(0));
                let leader =
                    Note::parse_or(&row.holder, &row.holder).leader(Some(row.term), remaining);
                Item::Slot(slot, (!remaining.is_zero()).then_some(leader))
            }
            Part::Probe | Part::Receipt(_) => continue,
        };
        page.items.push((room, item));
    }
    Ok(page)
}
