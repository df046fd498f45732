//! The little that we read of AWS's XML.

use crate::net::http::Reply;
use roxmltree::Document;

pub struct Xml<'a>(Document<'a>);

impl<'a> Xml<'a> {
    pub fn of(reply: &'a Reply) -> Option<Self> {
        let text = str::from_utf8(&reply.body).ok()?;
        Document::parse(text).ok().map(Self)
    }

    /// The text of each element with this name.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let nodes = self.0.descendants();
        let named = nodes.filter(move |node| node.tag_name().name() == name);
        named.map(|node| node.text().unwrap_or_default().trim())
    }

    pub fn first(&self, name: &str) -> Option<String> {
        self.all(name).next().map(str::to_owned)
    }
}

/// An error's name. The rest of an error is never shown, since it can quote our credentials.
pub fn error_code(reply: &Reply) -> Option<String> {
    let is_name = |code: &String| {
        code.len() < 64 && code.chars().all(|c| c.is_ascii_alphanumeric() || c == '.')
    };
    Xml::of(reply)?.first("Code").filter(is_name)
}
