//! YAML as JSON values, in bounded memory.
//!
//! Every scalar but null stays a string, so that a context named `007` keeps its name.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::str::Chars;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

const DEEPEST: usize = 32;
/// Aliases of aliases can make a short text huge.
const MOST_COPIED_BYTES: usize = 16 * 1024 * 1024;

/// The first document, or `Null` if there is none. No error quotes the text, which holds secrets.
pub fn parse(text: &str) -> Result<Value> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        copied_bytes: 0,
    };
    loop {
        match reader.next()? {
            Event::StreamStart | Event::DocumentStart => {}
            Event::StreamEnd => return Ok(Value::Null),
            event => return reader.node(event, 0),
        }
    }
}

struct Reader<'a> {
    parser: Parser<Chars<'a>>,
    anchors: HashMap<usize, Value>,
    copied_bytes: usize,
}

impl Reader<'_> {
    fn next(&mut self) -> Result<Event> {
        match self.parser.next_token() {
            Ok((event, _)) => Ok(event),
            Err(error) => Err(anyhow!("line {} is not valid YAML", error.marker().line())),
        }
    }

    fn node(&mut self, first: Event, depth: usize) -> Result<Value> {
        ensure!(depth < DEEPEST, "it is nested over {DEEPEST} deep");
        let (value, anchor) = match first {
            Event::Scalar(text, style, anchor, _) => (scalar(text, style), anchor),
            Event::SequenceStart(anchor, _) => (self.sequence(depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth)?, anchor),
            Event::Alias(anchor) => return self.alias(anchor, depth),
            _ => bail!("it is not valid YAML"),
        };
        // Zero stands for no anchor.
        if anchor != 0 {
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value> {
        let value = self.anchors.get(&anchor);
        let value = value.context("an alias is inside its own anchor")?;
        ensure!(
            depth + depth_of(value) < DEEPEST,
            "it is nested over {DEEPEST} deep"
        );
        self.copied_bytes += size_of_tree(value);
        ensure!(
            self.copied_bytes <= MOST_COPIED_BYTES,
            "its aliases expand to over {} MiB",
            MOST_COPIED_BYTES >> 20
        );
        Ok(value.clone())
    }

    fn sequence(&mut self, depth: usize) -> Result<Value> {
        let mut items = vec![];
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value> {
        let mut fields = Map::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(fields.into()),
                event => self.node(event, depth + 1)?,
            };
            let first = self.next()?;
            let value = self.node(first, depth + 1)?;
            match key.as_str() {
                Some("<<") => merge(&mut fields, value),
                Some(key) => _ = fields.insert(key.to_owned(), value),
                None => {}
            }
        }
    }
}

fn scalar(text: String, style: TScalarStyle) -> Value {
    let spells_null = matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL");
    if spells_null && style == TScalarStyle::Plain {
        Value::Null
    } else {
        text.into()
    }
}

/// YAML's `<<`: adds the fields that are not there yet.
fn merge(fields: &mut Map<String, Value>, defaults: Value) {
    match defaults {
        Value::Array(list) => list.into_iter().for_each(|item| merge(fields, item)),
        Value::Object(defaults) => {
            for (key, value) in defaults {
                fields.entry(key).or_insert(value);
            }
        }
        _ => {}
    }
}

fn depth_of(value: &Value) -> usize {
    let deepest_child = match value {
        Value::Array(items) => items.iter().map(depth_of).max(),
        Value::Object(fields) => fields.values().map(depth_of).max(),
        _ => None,
    };
    deepest_child.map_or(0, |depth| depth + 1)
}

fn size_of_tree(value: &Value) -> usize {
    let of_field = |(key, value): (&String, &Value)| key.len() + size_of_tree(value);
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of_tree).sum(),
        Value::Object(fields) => fields.iter().map(of_field).sum(),
        _ => 0,
    };
    size_of::<Value>() + contents
}
