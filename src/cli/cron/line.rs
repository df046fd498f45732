//! The syntax of one line of a crontab.

use crate::core::schedule::nickname;
use anyhow::{Context, Result, bail, ensure};

const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Nothing,
    /// A job that has been commented out.
    Disabled,
    /// The words of a `# lead-exec:` comment.
    Options(Vec<String>),
    Variable(&'a str, &'a str),
    /// A schedule as `--once-per` takes it, and the rest of the line.
    Job(String, &'a str),
}

/// The first word, and what follows the blanks after it.
pub fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    (word, rest.trim_start_matches([' ', '\t']))
}

pub fn parse(line: &str) -> Result<Line<'_>> {
    ensure!(
        !line.contains('\0'),
        "it holds a NUL; save the file as UTF-8"
    );
    let line = line.trim_start();
    if line.is_empty() {
        Ok(Line::Nothing)
    } else if let Some(text) = line.strip_prefix('#') {
        comment(text.trim_start_matches('#').trim())
    } else if line.starts_with(|c: char| c.is_ascii_digit() || c == '*' || c == '@') {
        job(line)
    } else {
        variable(line)
    }
}

fn comment(text: &str) -> Result<Line<'_>> {
    let (label, options) = text.split_once(':').unwrap_or_default();
    if label.trim_end().eq_ignore_ascii_case("lead-exec") {
        let words = shlex::split(options).context("a quote in its options is not closed")?;
        return Ok(Line::Options(words));
    }
    if matches!(first_word(text), ("lead-exec", rest) if rest.starts_with("--")) {
        bail!("options for a job need a colon, as in '# lead-exec: --timeout 1h'");
    }
    let times: Vec<_> = text.split_whitespace().take(3).collect();
    let is_job = (times.len() == 3 && times.iter().all(|word| is_field(word)))
        || (text.starts_with('@') && nickname(first_word(text).0).is_some());
    Ok(if is_job {
        Line::Disabled
    } else {
        Line::Nothing
    })
}

/// As in cron, nothing in a value is expanded, and `#` is part of it.
fn variable(line: &str) -> Result<Line<'_>> {
    const CURE: &str = "write a job like '0 3 * * * COMMAND', or a variable like NAME=value";
    let (name, value) = line.split_once('=').context(CURE)?;
    let name = unquoted(name)?;
    ensure!(
        !name.starts_with("export "),
        "a crontab has no 'export'; write NAME=value"
    );
    ensure!(
        !name.is_empty() && !name.contains(char::is_whitespace),
        CURE
    );
    Ok(Line::Variable(name, unquoted(value)?))
}

fn unquoted(text: &str) -> Result<&str> {
    let text = text.trim();
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        return Ok(text);
    };
    let inner = text[1..].strip_suffix(quote);
    inner.context("a quoted value must end with its quote; put a comment on a line of its own")
}

fn job(line: &str) -> Result<Line<'_>> {
    let (first, mut rest) = first_word(line);
    if first.starts_with('@') {
        ensure!(
            !first.eq_ignore_ascii_case("@reboot"),
            "@reboot could mean each host's start or the fleet's; keep this line in the host's \
             own cron, or make it a service"
        );
        ensure!(
            nickname(first).is_some(),
            "write @hourly, @daily, @weekly, @monthly or @yearly, or five fields like '*/5 * * * *'"
        );
        return Ok(Line::Job(first.to_owned(), rest));
    }
    let mut fields = vec![first];
    while fields.len() < 7 {
        let (word, later) = first_word(rest);
        if word.is_empty() || (fields.len() >= 5 && !is_field(word)) {
            break;
        }
        fields.push(word);
        rest = later;
    }
    match fields[..] {
        [_, _, _, _, _] => Ok(Line::Job(fields.join(" "), rest)),
        [ref with_seconds @ .., "*"] if fields.len() == 7 => {
            Ok(Line::Job(with_seconds.join(" "), rest))
        }
        [_, _, _, _, _, _, _] => bail!("the seventh field is the year, and must be *"),
        [_, _, _, _, _, _] => bail!(
            "a sixth field could mean seconds or the year; write five fields, or seven with \
             seconds first and * for the year"
        ),
        _ => bail!("write five fields (minute, hour, day, month, weekday) and then a command"),
    }
}

/// Whether `word` reads as a day, a weekday or a year, and so not as the start of a command.
fn is_field(word: &str) -> bool {
    let is_value = |part: &str| {
        let number = part.strip_suffix('L').unwrap_or(part);
        matches!(part, "*" | "?")
            || (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()))
            || WEEKDAYS.iter().any(|day| part.eq_ignore_ascii_case(day))
    };
    word.split([',', '-', '/', '#']).all(is_value)
}

/// The command as the shell gets it.
pub fn command(text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "the job has no command");
    let mut command = String::new();
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match c {
            '%' => bail!("cron would end the command at its %; write \\% for a percent sign"),
            '\\' => match characters.next() {
                Some(escaped @ ('%' | '\\')) => command.push(escaped),
                Some(other) => command.extend([c, other]),
                None => bail!("a crontab's line cannot be continued with \\; join the lines"),
            },
            _ => command.push(c),
        }
    }
    // Blanks that an editor adds or strips must not make another room.
    let trimmed = command.trim_end();
    Ok(if trimmed.ends_with('\\') {
        &command
    } else {
        trimmed
    }
    .to_owned())
}

/// The base name of the first program but `cd`. It is stored, so it must not be a piece of a value.
pub fn program_name(command: &str) -> String {
    let mut is_in_cd = false;
    for word in shlex::Shlex::new(command) {
        let ends_command = word.ends_with([';', '&', '|']);
        let word = word.trim_start_matches(['(', '{', '!']);
        if is_in_cd || word == "cd" {
            is_in_cd = !ends_command;
        } else if word.contains('=')
            && word
                .trim_end_matches(';')
                .contains(['`', '(', ';', '&', '|'])
        {
            break;
        } else if !word.is_empty() && !word.contains('=') {
            let program = word.split([';', '&', '|', '<', '>', ')']).next();
            let name = program
                .and_then(|path| path.rsplit('/').next())
                .unwrap_or_default();
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
            if (1..=40).contains(&name.len()) && name.chars().all(is_plain) {
                return name.to_owned();
            }
            break;
        }
    }
    "job".to_owned()
}
