//! The end of the output of a room's newest run, and of its newest failure. A stored format.

use super::ledger::Run;
use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// How many of a run's last bytes are kept.
pub const KEPT_BYTES: usize = 8 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct KeptOutput {
    version: u32,
    pub newest: Option<RunOutput>,
    pub failure: Option<RunOutput>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunOutput {
    pub run: Run,
    /// Output need not be text, and no store takes every byte.
    base64: String,
}

impl RunOutput {
    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.base64).unwrap_or_default()
    }
}

impl KeptOutput {
    pub fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        let kept: Self = serde_json::from_str(text).context("the kept output is damaged")?;
        ensure!(
            kept.version == VERSION,
            "the kept output has format {}; upgrade lead-exec",
            kept.version
        );
        Ok(kept)
    }

    /// Adds a run's last bytes. A short run may be written down after its successor.
    pub fn add(&mut self, run: &Run, bytes: &[u8]) {
        let new = RunOutput {
            run: run.clone(),
            base64: BASE64_STANDARD.encode(bytes),
        };
        let is_later = |old: &RunOutput| old.run.is_later_than(run);
        if run.is_failure() && !self.failure.as_ref().is_some_and(is_later) {
            self.failure = Some(new.clone());
        }
        if !self.newest.as_ref().is_some_and(is_later) {
            self.newest = Some(new);
        }
    }

    pub fn into_text(self) -> String {
        serde_json::json!(Self {
            version: VERSION,
            ..self
        })
        .to_string()
    }
}
