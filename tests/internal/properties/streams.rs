//! Streams, however they are cut.

use super::{for_all, joined};
use lead_exec::net::lines::{Events, Lines};

fn events_in<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Option<Vec<(String, String)>> {
    let (mut lines, mut events, mut found) = (Lines::default(), Events::default(), vec![]);
    for chunk in chunks {
        lines.push(chunk);
        while let Some(line) = lines.pop().ok()? {
            found.extend(events.push(&line).ok()?);
        }
    }
    Some(found)
}

#[test]
fn an_event_stream_can_be_cut_at_any_byte() {
    let stream = ": keepalive\n\nevent: state\r\nretry:1000\r\ndata: {\"ä\":\r\ndata:1}\r\n\r\n\
        data: 🦀\n\nevent: cut\ndata: short"
        .as_bytes();
    let expected = vec![
        ("state".to_owned(), "{\"ä\":\n1}\n".to_owned()),
        (String::new(), "🦀\n".to_owned()),
    ];
    for cut in 0..=stream.len() {
        assert_eq!(
            events_in([&stream[..cut], &stream[cut..]]).unwrap(),
            expected
        );
        assert!(expected.starts_with(&events_in([&stream[..cut]]).unwrap()));
    }
    let pieces = &["data:", "event:", "\n", "\n\n", "\r\n", " ", ":", "ä"];
    for_all((joined(pieces, 30), 1..9_usize), |(stream, size)| {
        let bytes = stream.as_bytes();
        assert_eq!(events_in(bytes.chunks(size)), events_in([bytes]));
    });
}

#[test]
fn an_endless_line_or_event_is_refused() {
    for piece in ["x".repeat(4096), format!("data: {}\n", "x".repeat(4096))] {
        assert_eq!(events_in(std::iter::repeat_n(piece.as_bytes(), 300)), None);
    }
}
