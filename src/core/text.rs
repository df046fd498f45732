//! Text that comes from people and servers.

/// The JSON fields that a later release has stored, and that we must write back.
pub type Unknown = serde_json::Map<String, serde_json::Value>;

/// For a stored field that is left out when it says nothing.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Drops what editors and shells leave around a value: a byte-order mark, spaces, line ends.
pub fn tidy(value: &str) -> &str {
    value.trim_start_matches('\u{feff}').trim()
}

/// Escapes whatever could move a terminal's cursor, end a log line or reorder its text.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// As [`printable`], for a line of a job's output, whose tabs are harmless.
pub fn printable_with_tabs(line: &str) -> String {
    let cells: Vec<_> = line.split('\t').map(printable).collect();
    cells.join("\t")
}

/// The start of a server's words, short enough for a one-line message.
pub fn excerpt(text: &str) -> String {
    excerpt_of(text, 300)
}

/// The first `longest` characters of `text`, with dots for the rest.
pub fn excerpt_of(text: &str, longest: usize) -> String {
    match text.char_indices().nth(longest) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.to_owned(),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One line of JSON that is safe on a terminal. JSON allows some control characters unescaped, and
/// the escapes of `printable` are valid in it.
pub fn json_line(value: &impl serde::Serialize) -> String {
    printable(&serde_json::to_string(value).expect("our own types are plain data")) + "\n"
}
