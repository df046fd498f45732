//! Mails a job's output through `sendmail`, as cron does.

use crate::core::exit::Exit;
use crate::core::text::excerpt;
use crate::sys::process::{self, describe};
use crate::sys::spawn::{Failure, Invocation, Setup, spawn};
use crate::sys::tripwire::Tripwire;
use crate::sys::{files, input};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_ADDRESSES: usize = 900;

/// Who a job's mail is for and from.
pub struct Envelope {
    to: Vec<String>,
    from: Option<String>,
}

/// The addresses in a `MAILTO` or `MAILFROM`. None of them can pass for an option, a file, a
/// program or a second header.
pub fn addresses(text: &str) -> Result<Vec<String>> {
    let is_plain = |address: &&str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "@._+-=%'".contains(c);
        !address.starts_with('-') && address.chars().all(is_allowed)
    };
    let all = text.split([',', ' ', '\t']).filter(|one| !one.is_empty());
    ensure!(
        text.len() <= LONGEST_ADDRESSES && all.clone().all(|one| is_plain(&one)),
        "write plain addresses with commas between them, like ops@example.com,root, \
         in at most {LONGEST_ADDRESSES} bytes"
    );
    Ok(all.map(str::to_owned).collect())
}

/// The first `sendmail` on our own `PATH` or in its usual places.
pub fn sendmail() -> Result<PathBuf> {
    let path = std::env::var("PATH").unwrap_or_default() + ":/usr/sbin:/usr/lib";
    files::find_program("sendmail", &path)
        .context("there is no sendmail; install one, or remove MAILTO")
}

impl Envelope {
    /// `None` if a job with these variables gets no mail.
    pub fn of(variables: &BTreeMap<String, String>) -> Option<Self> {
        let listed = |name| addresses(variables.get(name)?).ok();
        Some(Self {
            to: listed("MAILTO").filter(|to| !to.is_empty())?,
            from: listed("MAILFROM").and_then(|from| from.into_iter().next()),
        })
    }

    pub fn send(&self, user: Option<&str>, room: &str, body: &str) -> Result<()> {
        let message = files::in_memory(self.message(user, room, body).as_bytes())?;
        // Without -i, a line with one dot would end the mail.
        let mut words: Vec<OsString> = vec![sendmail()?.into(), "-i".into()];
        words.extend(self.from.iter().flat_map(|from| ["-f".into(), from.into()]));
        words.extend(self.to.iter().map(OsString::from));
        let environment = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME");
        let mut said = files::in_memory(b"")?;
        let tripwire = Tripwire::new()?;
        let setup = Setup {
            variables: &[],
            tripwire: &tripwire,
            terminal: None,
            oom_score: None,
            streams: [&message, &said, &said].map(|file| Some(file.as_fd())),
        };
        let (pid, failure) = spawn(&Invocation::new(&words, environment, &[]), &setup)?;
        if let Some(Failure::Setup(error) | Failure::Exec(error)) = failure {
            bail!("cannot run sendmail: {}", describe(&error));
        }
        let (tell, ended) = mpsc::channel();
        std::thread::Builder::new().spawn(move || tell.send(process::wait_for(pid)))?;
        let exit = ended.recv_timeout(TIME_LIMIT);
        let exit = exit
            .ok()
            .flatten()
            .context("sendmail did not end within a minute")?;
        // It may have left a process that delivers the mail.
        tripwire.disarm()?;
        said.rewind()?;
        let said = excerpt(io::read_to_string(said).unwrap_or_default().trim());
        ensure!(
            exit == Exit::SUCCESS,
            "sendmail exited with status {}: {said}",
            exit.code()
        );
        Ok(())
    }

    fn message(&self, user: Option<&str>, room: &str, body: &str) -> String {
        let user = user.map(str::to_owned).or_else(input::user_name);
        let user = user.unwrap_or("cron".to_owned());
        let headers = [
            format!("From: {}", self.from.as_ref().unwrap_or(&user)),
            format!("To: {}", self.to.join(", ")),
            format!("Subject: Cron <{user}@{}> {room}", input::host_name()),
            "MIME-Version: 1.0".to_owned(),
            "Content-Type: text/plain; charset=UTF-8".to_owned(),
            "Content-Transfer-Encoding: 8bit".to_owned(),
            "Auto-Submitted: auto-generated".to_owned(),
        ];
        let in_ascii = |header: String| header.replace(|c| !matches!(c, ' '..='~'), "?");
        format!("{}\n\n{body}", headers.map(in_ascii).join("\n"))
    }
}
