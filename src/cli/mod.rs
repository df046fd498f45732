//! Parses the command line and runs the command that it names.

pub mod config_file;
mod doctor;
pub mod fence;
mod job_options;
pub mod options;
mod rooms;
mod round_options;
mod run;
mod session;
mod settings;
mod status;
mod steer;
mod steering_options;
mod usage;
pub mod values;

use crate::core::exit::{Exit, Fatal};
use crate::core::signal::Signal;
use crate::core::text::printable;
use crate::net::within;
use crate::report::state_file;
use crate::sys::signals;
use options::{Check, Command, Connection};
use session::{Session, TIMEOUT};
use std::io::Write;
use usage::Parsed;

/// Runs the command line, and ends the process.
pub fn main() -> ! {
    let exit = dispatch().unwrap_or_else(|fatal| {
        complain(&fatal.message);
        fatal.exit
    });
    signals::exit(exit)
}

fn dispatch() -> Result<Exit, Fatal> {
    let cli = match usage::parse(std::env::args_os().collect()).map_err(Fatal::usage)? {
        Parsed::Command(cli) => cli,
        Parsed::Help(text) => return print(&text).map(|()| Exit::SUCCESS),
    };
    match cli.command {
        None => run::run(cli.run),
        Some(Command::Status(options)) => status::run(options),
        Some(Command::NewRoom(options)) => new_room(&options),
        Some(Command::List(options)) => rooms::list(&options),
        Some(Command::History(options)) => rooms::history(&options),
        Some(Command::Forget(options)) => rooms::forget(&options),
        Some(Command::Pause(options)) => steer::pause(options),
        Some(Command::Resume(options)) => steer::resume(&options),
        Some(Command::StepDown(options)) => steer::step_down(options),
        Some(Command::Doctor(options)) => doctor::run(&options),
        Some(Command::Check(options)) => check(&options),
        Some(Command::Fence(options)) => fence::run(options),
    }
}

fn complain(message: &str) {
    let _ = std::io::stderr().write_all(format!("lead-exec: {}\n", printable(message)).as_bytes());
}

fn print(text: &str) -> Result<(), Fatal> {
    let mut stdout = std::io::stdout();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        // As any filter does when its reader has had enough.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
            signals::exit(Exit::Signal(Signal::PIPE))
        }
        written => {
            written.map_err(|error| Fatal::internal(format!("cannot write the output: {error}")))
        }
    }
}

fn block_on(command: impl Future<Output = Result<Exit, Fatal>>) -> Result<Exit, Fatal> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Fatal::internal)?;
    let result = runtime.block_on(command);
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

fn new_room(options: &Connection) -> Result<Exit, Fatal> {
    let session = Session::open(options)?;
    session.run(async {
        let name = within(TIMEOUT, session.backend.new_room()).await?;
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
