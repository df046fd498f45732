//! Splits a stream, cut anywhere, into lines and server-sent events, in bounded memory.

use super::LARGEST_REPLY;
use crate::core::failure::{Answer, Failure};

fn too_long() -> Failure {
    Failure::unusable("the store sent an event of over 1 MiB; check the endpoint")
}

#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    /// The buffer has no line end before this.
    searched: usize,
}

impl Lines {
    /// Call `pop` until it gives `None` before pushing more.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn pop(&mut self) -> Answer<Option<String>> {
        let found = self.buffer[self.searched..]
            .iter()
            .position(|byte| *byte == b'\n');
        self.searched = found.map_or(self.buffer.len(), |offset| self.searched + offset);
        if self.searched > LARGEST_REPLY {
            return Err(too_long());
        }
        Ok(found.map(|_| {
            let line: Vec<u8> = self
                .buffer
                .drain(..=std::mem::take(&mut self.searched))
                .collect();
            String::from_utf8_lossy(&line)
                .trim_end_matches(['\r', '\n'])
                .to_owned()
        }))
    }
}

/// Gathers the lines of server-sent events.
#[derive(Default)]
pub struct Events {
    name: String,
    data: String,
}

impl Events {
    /// Gives the name and data of the event that `line` completes.
    pub fn push(&mut self, line: &str) -> Answer<Option<(String, String)>> {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => self.name = value.to_owned(),
            "data" if self.data.len() + value.len() >= LARGEST_REPLY => return Err(too_long()),
            "data" => self.data.extend([value, "\n"]),
            _ if line.is_empty() => {
                let Self { name, data } = std::mem::take(self);
                return Ok((!data.is_empty()).then_some((name, data)));
            }
            _ => {}
        }
        Ok(None)
    }
}
