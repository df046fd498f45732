//! The completions, the man page's options and the docs' lists must match the code.
//! `UPDATE_MANUAL=1 cargo test manual` rewrites what is generated.

use crate::support::repository;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use lead_exec::cli::commands::Cli;
use lead_exec::store::sql::statements::CREATE_TABLE;
use std::fs;

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap_or_default()
}

fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(repository(path), expected).unwrap();
    }
    assert!(
        read(path) == expected,
        "{path} is stale; run UPDATE_MANUAL=1 cargo test manual"
    );
}

#[test]
fn the_completions_are_current() {
    for (shell, file) in [
        (Shell::Bash, "lead-exec.bash"),
        (Shell::Zsh, "_lead-exec"),
        (Shell::Fish, "lead-exec.fish"),
    ] {
        let mut script = vec![];
        clap_complete::generate(shell, &mut Cli::command(), "lead-exec", &mut script);
        assert_current(
            &format!("completions/{file}"),
            &String::from_utf8(script).unwrap(),
        );
    }
}

/// Those of `command` that `parent` does not share.
fn options_as_roff(command: &Command, parent: Option<&Command>) -> String {
    let is_shared = |name| {
        parent.is_some_and(|parent| {
            parent
                .get_arguments()
                .any(|option| option.get_long() == Some(name))
        })
    };
    let mut roff = String::new();
    for option in command.get_arguments() {
        let Some(long) = option.get_long().filter(|long| !is_shared(*long)) else {
            continue;
        };
        let short = option
            .get_short()
            .map(|short| format!("-{short}, "))
            .unwrap_or_default();
        let value = option
            .get_value_names()
            .filter(|_| option.get_action().takes_values())
            .map(|names| match option.is_require_equals_set() {
                true => format!("[=\\fI{}\\fR]", names[0]),
                false => format!(" \\fI{}\\fR", names[0]),
            });
        let default = option
            .get_default_values()
            .first()
            .filter(|_| value.is_some())
            .map(|value| format!(" [default: {}]", value.display()));
        roff += &format!(
            ".TP\n\\fB{short}--{long}\\fR{}\n{}{}\n",
            value.unwrap_or_default(),
            option.get_help().unwrap(),
            default.unwrap_or_default()
        );
    }
    roff.replace('-', "\\-")
}

#[test]
fn the_man_page_is_current() {
    const BEGIN: &str = ".\\\" Generated from src/cli/options.rs\n";
    const END: &str = ".\\\" End of the generated part\n";
    let mut cli = Cli::command();
    cli.build();
    let mut options = options_as_roff(&cli, None);
    for subcommand in cli.get_subcommands() {
        let own = options_as_roff(subcommand, Some(&cli));
        if !own.is_empty() {
            options += &format!(".SS Options of {}\n{own}", subcommand.get_name());
        }
    }
    let page = read("man/lead-exec.1");
    let (before, after) = (
        page.split_once(BEGIN).unwrap().0,
        page.split_once(END).unwrap().1,
    );
    assert_current(
        "man/lead-exec.1",
        &[before, BEGIN, &options, END, after].concat(),
    );
    assert!(before.contains(concat!("\"lead-exec ", env!("CARGO_PKG_VERSION"))));
}

#[test]
fn the_docs_name_every_option_and_event_and_show_the_real_table() {
    let reference = read("docs/reference.md");
    let mut cli = Cli::command();
    cli.build();
    let options = cli
        .get_subcommands()
        .chain([&cli])
        .flat_map(Command::get_arguments)
        .filter_map(|option| option.get_long())
        .filter(|long| !["help", "version"].contains(long));
    options.for_each(|long| {
        assert!(
            reference.contains(&format!("--{long}")),
            "--{long} is not in docs/reference.md"
        )
    });

    let source = read("src/core/report.rs");
    let names = source
        .split_once("fn name(")
        .unwrap()
        .1
        .split_once("\n    }")
        .unwrap()
        .0;
    let events: Vec<_> = names.split('"').skip(1).step_by(2).collect();
    assert!(events.contains(&"elected"));
    events.iter().for_each(|event| {
        assert!(
            reference.contains(&format!("| `{event}` |")),
            "{event} is not in docs/reference.md"
        )
    });
    assert!(read("docs/stores/postgresql.md").contains(CREATE_TABLE));
}
