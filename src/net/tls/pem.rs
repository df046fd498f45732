//! Certificates and keys in PEM, from a file or from memory.

use crate::sys::input;
use anyhow::{Context, Result};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::fmt;
use std::path::PathBuf;

const LARGEST_FILE: u64 = 4 * 1024 * 1024;

#[derive(Clone)]
pub enum Pem {
    /// Read for each use, so that it can be rotated.
    File(PathBuf),
    Text {
        /// Names it in messages.
        origin: String,
        text: String,
    },
}

impl Pem {
    pub fn read(&self) -> Result<String> {
        match self {
            Self::File(path) => input::read_file(path, LARGEST_FILE),
            Self::Text { text, .. } => Ok(text.clone()),
        }
    }

    /// Fails unless there is at least one.
    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let text = self.read()?;
        let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
        let found = parsed.ok().filter(|found| !found.is_empty());
        found.with_context(|| format!("{self} is not a PEM file of certificates"))
    }

    pub fn key(&self) -> Result<PrivateKeyDer<'static>> {
        let key = PrivateKeyDer::from_pem_slice(self.read()?.as_bytes()).ok();
        key.with_context(|| {
            format!("{self} holds no unencrypted PEM key; give one with --key-file")
        })
    }
}

impl fmt::Display for Pem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(out),
            Self::Text { origin, .. } => origin.fmt(out),
        }
    }
}

/// Never shows the text, which may be a key.
impl fmt::Debug for Pem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
