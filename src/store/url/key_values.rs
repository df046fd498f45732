//! The endpoint that is no URL: libpq's `host=db user=app`.

/// One setting of a string such as `host=db password='a b'`.
pub struct KeyValue<'a> {
    pub name: &'a str,
    pub value: String,
    /// As it was typed.
    pub text: &'a str,
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Whether it begins like libpq's `host=db user=app`.
pub fn is_key_values(text: &str) -> bool {
    let rest = text.trim_start_matches(is_name_character);
    rest.len() < text.len() && rest.trim_start().starts_with('=')
}

/// Reads such a string as libpq does. `None` if it is malformed.
pub fn split_key_values(text: &str) -> Option<Vec<KeyValue<'_>>> {
    let mut settings = vec![];
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let (name, after_name) = rest.split_once('=').filter(|_| is_key_values(rest))?;
        let (value, after_value) = split_value(after_name.trim_ascii_start())?;
        settings.push(KeyValue {
            name: name.trim_end(),
            value,
            text: &rest[..rest.len() - after_value.len()],
        });
        rest = after_value.trim_ascii_start();
    }
    Some(settings)
}

/// The value at the start of `text`, and what follows it.
fn split_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let mut characters = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        let rest = characters.as_str();
        match characters.next() {
            None => return quoted.is_none().then_some((value, "")),
            Some('\\') => value.extend(characters.next()),
            Some('\'') if quoted.is_some() => return Some((value, characters.as_str())),
            Some(c) if c.is_ascii_whitespace() && quoted.is_none() => return Some((value, rest)),
            Some(c) => value.push(c),
        }
    }
}
