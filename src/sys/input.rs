//! What we are told from outside: files and variables as people save and set them, and our names.

use crate::core::text::tidy;
use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::unistd::{User, geteuid};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// How long a pipe, as from `<(command)`, is waited for if `--wait` does not say.
const PIPE_TIMEOUT: Duration = Duration::from_secs(120);

static FILES_DEADLINE: OnceLock<Instant> = OnceLock::new();
static CONFIGURED: OnceLock<BTreeMap<String, String>> = OnceLock::new();

/// Reads a tidied text of at most `limit` bytes: UTF-8, or UTF-16 as PowerShell saves it.
pub fn read(source: impl Read, limit: u64) -> Result<String> {
    Ok(tidy(&decode(source, limit)?).to_owned())
}

fn decode(source: impl Read, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is over {limit} bytes");
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let good = text.split(char::REPLACEMENT_CHARACTER).next();
        let line = good.unwrap_or_default().split('\n').count();
        bail!("line {line}: save the file as UTF-8");
    }
    Ok(text.into_owned())
}

pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    Ok(tidy(&read_lines(path, limit)?).to_owned())
}

/// Reads a file without tidying it, so that its lines keep their numbers.
pub fn read_lines(path: &Path, limit: u64) -> Result<String> {
    read_any_file(path, limit).with_context(|| format!("cannot read {}", path.display()))
}

fn read_any_file(path: &Path, limit: u64) -> Result<String> {
    // What a pipe gave is kept, since it can be read only once.
    static PIPES: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
    let pipes = || PIPES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(text) = pipes().get(path) {
        return Ok(text.clone());
    }
    // A named pipe would otherwise wait here for a writer.
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let kind = file.metadata()?.file_type();
    ensure!(!kind.is_dir(), "it is a folder; name a file");
    if kind.is_file() {
        return decode(file, limit);
    }
    let give_up_at = *FILES_DEADLINE
        .get()
        .unwrap_or(&(Instant::now() + PIPE_TIMEOUT));
    let text = decode(Pipe { file, give_up_at }, limit)?;
    pipes().insert(path.to_owned(), text.clone());
    Ok(text)
}

/// From now on, no pipe or terminal is waited for beyond `timeout` from now.
pub fn give_up_on_files_after(timeout: Duration) {
    FILES_DEADLINE.get_or_init(|| Instant::now() + timeout);
}

struct Pipe {
    file: File,
    give_up_at: Instant,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.give_up_at.saturating_duration_since(Instant::now());
        let mut sources = [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut sources, Some(left.into()), None)? == 0 {
            return Err(io::Error::other(
                "it is a pipe or a terminal, and nothing came in time; name a plain file",
            ));
        }
        self.file.read(buffer)
    }
}

/// A tidied environment variable. An empty one counts as unset.
pub fn environment_variable(name: &str) -> Result<Option<String>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = value
        .to_str()
        .with_context(|| format!("{name} is not UTF-8; set it again"))?;
    let value = tidy(value);
    Ok((!value.is_empty()).then(|| value.to_owned()))
}

/// A setting from the environment, else from the config file.
pub fn variable(name: &str) -> Result<Option<String>> {
    let configured = || CONFIGURED.get()?.get(name).cloned();
    Ok(environment_variable(name)?.or_else(configured))
}

/// Makes the config file's values known to [`variable`]. They stay out of the environment,
/// which the job inherits.
pub fn configure(values: BTreeMap<String, String>) {
    CONFIGURED.get_or_init(|| values);
}

pub fn host_name() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// The user's home folder: `HOME`, else the one in their account.
pub fn home() -> Option<PathBuf> {
    let from_variable = std::env::var_os("HOME").map(PathBuf::from);
    from_variable
        .filter(|home| home.is_absolute())
        .or_else(|| Some(account()?.dir))
}

/// systemd, cron and Docker do not expand a tilde. `None` if there is no home folder for it.
pub fn expand_home(path: &str) -> Option<PathBuf> {
    match path.strip_prefix("~/") {
        Some(rest) => Some(home()?.join(rest)),
        None => Some(path.into()),
    }
}

/// Our user's name, or `None` for a UID that has no account, as in many containers.
pub fn user_name() -> Option<String> {
    Some(account()?.name)
}

fn account() -> Option<User> {
    User::from_uid(geteuid()).ok()?
}
