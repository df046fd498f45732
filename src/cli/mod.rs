//! Parses the command line and runs the command that it names.

pub mod commands;
pub mod config_file;
pub mod cron;
mod doctor;
pub mod fence;
mod job_options;
mod leader_options;
pub mod options;
mod output;
mod rooms;
mod round_options;
mod run;
mod settings;
mod status;
mod steer;
mod store_client;
mod usage;
pub mod values;

use crate::core::exit::{Exit, Fatal};
use crate::net::within;
use crate::report::state_file;
use crate::sys::{account, signals};
use commands::Command;
use options::{Check, Connection};
use output::{complain, print};
use store_client::{StoreClient, TIMEOUT};
use usage::Parsed;

/// Runs the command line, and ends the process.
pub fn main() -> ! {
    account::limit_lookups();
    let exit = dispatch().unwrap_or_else(|fatal| {
        complain(&fatal.message);
        fatal.exit
    });
    signals::exit(exit)
}

fn dispatch() -> Result<Exit, Fatal> {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|word| word == cron::firing::COMMAND)
    {
        return cron::firing::run();
    }
    let (cli, words) = match usage::parse(std::env::args_os().collect()).map_err(Fatal::usage)? {
        Parsed::Command(cli, words) => (cli, words),
        Parsed::Help(text) => return print(&text).map(|()| Exit::SUCCESS),
    };
    match cli.command {
        None => run::run(cli.run),
        Some(Command::Cron(options)) => cron::run(*options, words[2..].to_vec()),
        Some(Command::Status(options)) => status::run(options),
        Some(Command::NewRoom(options)) => new_room(&options),
        Some(Command::List(options)) => rooms::list(&options),
        Some(Command::History(options)) => rooms::history(&options),
        Some(Command::Logs(options)) => rooms::logs(&options),
        Some(Command::Trigger(options)) => steer::trigger(&options),
        Some(Command::Forget(options)) => rooms::forget(&options),
        Some(Command::Pause(options)) => steer::pause(options),
        Some(Command::Resume(options)) => steer::resume(&options),
        Some(Command::Standbys(options)) => steer::standbys(&options),
        Some(Command::StepDown(options)) => steer::step_down(options),
        Some(Command::Doctor(options)) => doctor::run(&options),
        Some(Command::Check(options)) => check(&options),
        Some(Command::Fence(options)) => fence::run(options),
    }
}

fn new_room(options: &Connection) -> Result<Exit, Fatal> {
    let client = StoreClient::open(options)?;
    client.run(async {
        let name = within(TIMEOUT, client.store.new_room()).await?;
        print(&format!("{name}\n"))?;
        Ok(Exit::SUCCESS)
    })
}

fn check(Check { state_file, leader }: &Check) -> Result<Exit, Fatal> {
    match state_file::check(state_file, *leader) {
        Ok(()) => Ok(Exit::SUCCESS),
        Err(cause) => Err(Fatal::new(
            Exit::NO,
            cause.context(state_file.display().to_string()),
        )),
    }
}
