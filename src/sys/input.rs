//! What we are told from outside: files and variables as people save and set them, and our names.

use crate::core::text::tidy;
use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};
use std::io::Read;
use std::path::{Path, PathBuf};

/// Reads a tidied text of at most `limit` bytes: UTF-8, or UTF-16 as PowerShell saves it.
pub fn read(source: impl Read, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is over {limit} bytes");
    let utf16 = |units: &[u8], decode: fn([u8; 2]) -> u16| {
        let (pairs, rest) = units.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(decode).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    Ok(tidy(&text.context("it is not text")?).to_owned())
}

pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    let opened = std::fs::File::open(path).map_err(Into::into);
    opened
        .and_then(|file| read(file, limit))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// A tidied environment variable. An empty one counts as unset.
pub fn variable(name: &str) -> Result<Option<String>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = tidy(
        value
            .to_str()
            .with_context(|| format!("{name} is not UTF-8; set it again"))?,
    );
    Ok((!value.is_empty()).then(|| value.to_owned()))
}

pub fn host_name() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// `HOME`, else the folder in the user's account.
pub fn home() -> Option<PathBuf> {
    let from_variable = std::env::var_os("HOME").map(PathBuf::from);
    from_variable
        .filter(|home| home.is_absolute())
        .or_else(|| Some(account()?.dir))
}

/// `None` for a UID that has no account, as in many containers.
pub fn user_name() -> Option<String> {
    Some(account()?.name)
}

fn account() -> Option<User> {
    User::from_uid(geteuid()).ok()?
}
