//! Writes a command's result to standard output, and its errors to standard error.

use crate::core::exit::{Exit, Fatal};
use crate::core::signal::Signal;
use crate::core::text::printable;
use crate::sys::signals;
use std::io::Write;

pub fn complain(message: &str) {
    let _ = std::io::stderr().write_all(format!("lead-exec: {}\n", printable(message)).as_bytes());
}

pub fn print(text: &str) -> Result<(), Fatal> {
    print_bytes(text.as_bytes())
}

pub fn print_bytes(bytes: &[u8]) -> Result<(), Fatal> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // A filter dies of SIGPIPE when its reader has had enough.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
            signals::exit(Exit::Signal(Signal::PIPE))
        }
        written => {
            written.map_err(|error| Fatal::internal(format!("cannot write the output: {error}")))
        }
    }
}
