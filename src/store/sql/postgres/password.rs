//! Where the password comes from if the endpoint has none.

use super::server::Server;
use crate::core::failure::Answer;
use crate::net::Token;
use crate::sys::input::{self, variable};
use anyhow::{Result, ensure};
use std::cell::RefCell;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tokio_postgres::Config;

const LARGEST_FILE: u64 = 1024 * 1024;

pub enum Password {
    InEndpoint,
    Token(Token),
    File(Passfile),
    Nowhere,
}

impl Password {
    pub fn locate(login: &Config, token: Option<Token>, passfile: Option<PathBuf>) -> Result<Self> {
        if login.get_password().is_some() {
            return Ok(Self::InEndpoint);
        }
        // It is not tidied, as a password may end in a space.
        let of_libpq = std::env::var("PGPASSWORD").ok();
        let of_libpq = of_libpq.filter(|password| !password.is_empty());
        if let Some(token) = token.or(of_libpq.map(Token::Value)) {
            return Ok(Self::Token(token));
        }
        let named = passfile.or(variable("PGPASSFILE")?.map(PathBuf::from));
        let path = named.or_else(|| Some(input::home()?.join(".pgpass")));
        Ok(path.map_or(Self::Nowhere, |path| {
            Self::File(Passfile {
                path,
                last_good: RefCell::default(),
            })
        }))
    }

    pub fn fill_in(&self, login: &mut Config, server: &Server) -> Answer<()> {
        let password = match self {
            Self::InEndpoint | Self::Nowhere => None,
            Self::Token(token) => Some(token.current()?),
            Self::File(file) => file.find(login, server),
        };
        if let Some(password) = password {
            login.password(password);
        }
        Ok(())
    }

    /// For a server that wants a password when we have none.
    pub fn cure(&self) -> String {
        let cure = "give --token-file, LEAD_EXEC_TOKEN or PGPASSWORD";
        let Self::File(Passfile { path, .. }) = self else {
            return cure.to_owned();
        };
        match read_private(path) {
            Err(error) if path.exists() => format!("{error:#}"),
            _ => format!("{cure}, or add a line to {}", path.display()),
        }
    }
}

/// libpq's `HOST:PORT:DATABASE:USER:PASSWORD` lines. It is read for each connection.
pub struct Passfile {
    path: PathBuf,
    /// Serves while the file is being replaced.
    last_good: RefCell<String>,
}

impl Passfile {
    fn find(&self, login: &Config, server: &Server) -> Option<String> {
        if let Ok(text) = read_private(&self.path) {
            self.last_good.replace(text);
        }
        let user = login.get_user()?;
        let port = server.port.to_string();
        let database = login.get_dbname().unwrap_or(user);
        let wanted = [server.name_in_passfile(), &port, database, user];
        let text = self.last_good.borrow();
        let mut lines = text.split(['\n', '\r']);
        let password = lines.find_map(|line| password_in(line, wanted));
        password.filter(|password| !password.is_empty())
    }
}

/// libpq ignores any other file.
fn read_private(path: &Path) -> Result<String> {
    let metadata = path.metadata()?;
    let name = path.display();
    ensure!(
        metadata.is_file(),
        "{name} is ignored, as it is no plain file"
    );
    ensure!(
        metadata.permissions().mode() & 0o077 == 0,
        "{name} is ignored, as others have access to it; chmod 600 it"
    );
    input::read_file(path, LARGEST_FILE)
}

fn password_in(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for wanted in wanted {
        line = match (line.strip_prefix("*:"), split_field(line)) {
            (Some(rest), _) => rest,
            (None, (field, rest)) if field == wanted => rest?,
            _ => return None,
        };
    }
    Some(split_field(line).0)
}

/// The first field, and what follows its colon if it has one.
fn split_field(line: &str) -> (String, Option<&str>) {
    let mut characters = line.chars();
    let mut field = String::new();
    loop {
        match characters.next() {
            None => return (field, None),
            Some(':') => return (field, Some(characters.as_str())),
            Some('\\') => field.push(characters.next().unwrap_or('\\')),
            Some(c) => field.push(c),
        }
    }
}
