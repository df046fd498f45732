//! The replies to a roll call, as `standbys` prints them.

use super::table::{Style, Table, Tone};
use crate::core::calls::{MOST_REPLIES, Reply};
use crate::core::text::json_line;
use serde_json::json;

pub fn table(replies: &[Reply], style: Style) -> String {
    let mut table = Table::new(&["STANDBY", "VERSION", "CANNOT TAKE OVER"]);
    for reply in sorted(replies) {
        let tone = if reply.obstacle.is_some() {
            Tone::Notable
        } else {
            Tone::Plain
        };
        let obstacle = reply.obstacle.clone().unwrap_or_default();
        table.add(
            tone,
            &[reply.candidate.clone(), reply.version.clone(), obstacle],
        );
    }
    let mut text = table.render(style);
    if replies.len() >= MOST_REPLIES {
        text += &format!("These are the first {MOST_REPLIES} that answered; there may be more.\n");
    }
    text
}

/// One object for each standby. The fields are a public contract.
pub fn json(replies: &[Reply]) -> String {
    let line = |reply: &Reply| {
        json_line(&json!({
            "candidate": reply.candidate,
            "version": reply.version,
            "slots": reply.slots,
            "obstacle": reply.obstacle,
        }))
    };
    sorted(replies).into_iter().map(line).collect()
}

fn sorted(replies: &[Reply]) -> Vec<&Reply> {
    let mut sorted: Vec<_> = replies.iter().collect();
    sorted.sort_by_key(|reply| &reply.candidate);
    sorted
}
