//! Reads the command line, and explains the mistakes that people make in it.

use super::commands::Cli;
use super::values::{boolean, sentence, stray_word};
use crate::store::redaction::redacted;
use clap::error::ErrorKind;
use clap::{Arg, CommandFactory, Parser};
use std::ffi::OsString;

/// What `-h` prints. It must fit a screen of 80 by 24.
const SHORT_HELP: &str = "\
Run a program only while it is the elected leader.

  lead-exec cron -r shop /etc/shop/crontab             a whole crontab, once
  lead-exec -r worker --rejoin -- ./worker             one host works
  lead-exec -r backup --once-per @daily -- ./backup    one run for each firing
  lead-exec -r migrate --wait 15m -- ./migrate         one at a time

  -r, --room ROOM          the name that the candidates share
  -e, --endpoint URL       the store: local, postgres://, redis://, etcd://, ...
  -c, --command LINE       run a shell line, with its pipes, && and >
  -n, --no-wait            exit 75 at once if another leads
  -w, --wait DURATION      or after this long
      --once-per SCHEDULE  share one run for each firing of a cron schedule
      --rejoin             after a lost lease, stand by again
      --timeout DURATION   stop the job after this long
      --ttl DURATION       the length of the lease (30s)

  status, list, history, logs, standbys    see rooms and their runs
  pause, resume, step-down, trigger        steer a room
  doctor                                   check the settings and the store

The job sees its fencing term in LEASE_TERM.
For all options and commands: lead-exec --help, or man lead-exec
";

pub enum Parsed {
    /// With the words that it was read from, of which a subcommand is the second.
    Command(Box<Cli>, Vec<OsString>),
    Help(String),
}

pub fn parse(mut words: Vec<OsString>) -> Result<Parsed, String> {
    // `lead-exec help pause` is `lead-exec pause --help`.
    if words.get(1).is_some_and(|word| word == "help") && words.len() <= 3 {
        words.remove(1);
        words.push("--help".into());
    }
    let ours: Vec<_> = words
        .iter()
        .skip(1)
        .take_while(|word| *word != "--")
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    require_room_value(&words)?;
    let parsed = match Cli::try_parse_from(&words) {
        Ok(cli) => Ok((cli, words)),
        Err(error) => with_subcommand_first(&words).ok_or(error),
    };
    match parsed {
        Ok((cli, words)) => Ok(Parsed::Command(cli.into(), words)),
        Err(error) if error.use_stderr() => Err(explain(&error, &ours)),
        Err(help)
            if help.kind() == ErrorKind::DisplayHelp
                && ours[0].starts_with('-')
                && !ours.contains(&"--help".to_owned()) =>
        {
            Ok(Parsed::Help(SHORT_HELP.to_owned()))
        }
        Err(help) => Ok(Parsed::Help(help.to_string())),
    }
}

/// Reads `lead-exec -e URL list` as `lead-exec list -e URL`.
fn with_subcommand_first(words: &[OsString]) -> Option<(Cli, Vec<OsString>)> {
    let cli = Cli::command();
    let end = words
        .iter()
        .position(|word| word == "--")
        .unwrap_or(words.len());
    let subcommands = (2..end).filter(|at| cli.find_subcommand(&words[*at]).is_some());
    // In `--room pause ./job`, the word is a value.
    let is_value = |at: usize| {
        let takes_value =
            |option: &Arg| option.get_action().takes_values() && is_spelled(option, &words[at - 1]);
        cli.get_arguments().any(takes_value)
    };
    subcommands.filter(|at| !is_value(*at)).find_map(|at| {
        let mut moved = words.to_vec();
        moved[1..=at].rotate_right(1);
        Some((Cli::try_parse_from(&moved).ok()?, moved))
    })
}

/// Whether `word` is the option's name, or short options that end in it.
fn is_spelled(option: &Arg, word: &OsString) -> bool {
    let word = word.to_string_lossy();
    match word.strip_prefix("--") {
        Some(long) => option.get_long() == Some(long),
        None => {
            word.starts_with('-')
                && option
                    .get_short()
                    .is_some_and(|short| word.ends_with(short))
        }
    }
}

/// A room's name may begin with `-`, so `--room $UNSET --rejoin` would lead the room `--rejoin`.
fn require_room_value(words: &[OsString]) -> Result<(), String> {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let ours = words.windows(2).take_while(|pair| pair[0] != "--");
    for pair in ours.filter(|pair| takes_room(&pair[0])) {
        let next = &pair[1];
        if next == "--" || (next.starts_with('-') && is_option(next)) {
            let next = redacted(next.split('=').next().unwrap_or_default());
            return Err(format!(
                "--room has no value before '{next}'; is a variable unset? \
                 A room that is really called so is written --room={next}"
            ));
        }
    }
    Ok(())
}

fn takes_room(word: &str) -> bool {
    let shorts = word
        .strip_prefix('-')
        .and_then(|shorts| shorts.strip_suffix('r'));
    word == "--room" || shorts.is_some_and(|flags| flags.chars().all(|flag| "nqv".contains(flag)))
}

fn is_option(word: &str) -> bool {
    let mut cli = Cli::command();
    cli.build();
    let commands = cli.get_subcommands().chain([&cli]);
    let options: Vec<_> = commands.flat_map(clap::Command::get_arguments).collect();
    if let Some(long) = word.strip_prefix("--") {
        let name = long.split('=').next();
        return options.iter().any(|option| option.get_long() == name);
    }
    // `-nq` and `-w30` are options, but a random name that happens to begin like one is not.
    let letters = word[1..].trim_end_matches(|c: char| c.is_ascii_digit());
    !letters.is_empty()
        && letters.chars().all(|letter| {
            options
                .iter()
                .any(|option| option.get_short() == Some(letter))
        })
}

/// clap's error as one line.
fn explain(error: &clap::Error, ours: &[String]) -> String {
    let Some(word) = stray_word(error) else {
        return format!("{}; see 'lead-exec --help'", sentence(error));
    };
    let lacks_equals_sign =
        |pair: &&[String]| needs_equals_sign(&pair[0]) && boolean(&pair[1]).is_ok();
    if let Some([option, value]) = ours.windows(2).find(lacks_equals_sign) {
        format!("write {option}={value}")
    } else if ours.iter().any(|ours| ours == "-c" || ours == "--command") {
        "-c takes the whole shell line in one pair of quotes, as in -c 'a && b', and no other command".to_owned()
    } else if ours[0] == "cron" {
        "cron takes one file; join several into one, or run a scheduler for each".to_owned()
    } else {
        explain_word(&redacted(&word), ours[0] == word)
    }
}

fn needs_equals_sign(word: &str) -> bool {
    let cli = Cli::command();
    let mut options = cli.get_arguments();
    options.any(|option| option.is_require_equals_set() && is_spelled(option, &word.into()))
}

fn explain_word(word: &str, is_first: bool) -> String {
    let cli = Cli::command();
    let mut names = cli.get_subcommands().map(clap::Command::get_name);
    match names.find(|name| is_typo_of(&word.to_lowercase(), name)) {
        Some(name) if is_first => format!("there is no command '{word}'; did you mean '{name}'?"),
        _ => format!(
            "unexpected '{word}'; put -- before the command, as in \
             'lead-exec --room NAME -- {word}', or a subcommand before its options"
        ),
    }
}

/// Whether the two words differ in at most two letters that stand together, as in a swap or a slip.
fn is_typo_of(word: &str, name: &str) -> bool {
    let same = |(one, other): &(u8, u8)| one == other;
    let prefix = word.bytes().zip(name.bytes()).take_while(same).count();
    let suffix = word
        .bytes()
        .rev()
        .zip(name.bytes().rev())
        .take_while(same)
        .count();
    let longer = word.len().max(name.len());
    longer.abs_diff(word.len().min(name.len())) <= 1 && longer.saturating_sub(prefix + suffix) <= 2
}
