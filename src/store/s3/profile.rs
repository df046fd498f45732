//! The profiles in `~/.aws/config` and `~/.aws/credentials`.

use crate::sys::input::{self, variable};
use anyhow::{Result, ensure};
use std::collections::HashMap;
use std::path::PathBuf;

const LARGEST_FILE: u64 = 4 * 1024 * 1024;

#[derive(Default)]
pub struct Profile {
    pub name: String,
    settings: HashMap<String, String>,
}

impl Profile {
    /// Only the profile `default` may be missing.
    pub fn load(name: &str) -> Result<Self> {
        let mut profile = Self {
            name: name.to_owned(),
            ..Self::default()
        };
        let config = read("AWS_CONFIG_FILE", "config")?;
        let credentials = read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let mut is_found = profile.absorb(&config, &format!("profile {name}"));
        if name == "default" {
            profile.absorb(&config, name);
            is_found = true;
        }
        is_found |= profile.absorb(&credentials, name);
        ensure!(
            is_found,
            "there is no AWS profile '{name}'; check ~/.aws/config and ~/.aws/credentials"
        );
        Ok(profile)
    }

    /// Whether the file has that section.
    fn absorb(&mut self, file: &str, section: &str) -> bool {
        let mut is_found = false;
        let mut is_inside = false;
        // A name with no value opens a block of deeper lines, which are another program's.
        let mut block_depth = None;
        for line in file.lines() {
            let depth = line.len() - line.trim_start().len();
            let line = without_comment(line).trim();
            if line.is_empty() {
                continue;
            }
            if let Some(title) = line.strip_prefix('[') {
                let title = title.trim_end_matches(']').split_whitespace();
                is_inside = title.eq(section.split_whitespace());
                is_found |= is_inside;
                block_depth = None;
            } else if let Some((name, value)) = line.split_once('=')
                && is_inside
                && block_depth.is_none_or(|block| depth <= block)
            {
                block_depth = value.is_empty().then_some(depth);
                let name = name.trim().to_lowercase();
                self.settings.insert(name, value.trim().to_owned());
            }
        }
        is_found
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let value = self.settings.get(name);
        value.filter(|value| !value.is_empty()).cloned()
    }
}

fn without_comment(line: &str) -> &str {
    let starts_word = |at: &usize| *at == 0 || line[..*at].ends_with(char::is_whitespace);
    let mut marks = line.match_indices(['#', ';']).map(|(at, _)| at);
    &line[..marks.find(starts_word).unwrap_or(line.len())]
}

/// A missing file is an empty one.
fn read(path_variable: &str, usual_name: &str) -> Result<String> {
    let in_home = |rest: &str| Some(input::home()?.join(rest));
    let path = match variable(path_variable)? {
        Some(path) => match path.strip_prefix("~/") {
            Some(rest) => in_home(rest),
            None => Some(PathBuf::from(path)),
        },
        None => in_home(&format!(".aws/{usual_name}")),
    };
    match path.filter(|path| path.exists()) {
        Some(path) => input::read_file(&path, LARGEST_FILE),
        None => Ok(String::new()),
    }
}
