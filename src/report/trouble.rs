//! How a writer's thread tells the reporter that its file can no longer be written.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};

pub fn channel() -> (Troubles, Receiver<String>) {
    let (sender, receiver) = mpsc::channel();
    (
        Troubles {
            sender,
            is_failing: false,
        },
        receiver,
    )
}

#[derive(Clone)]
pub struct Troubles {
    sender: Sender<String>,
    is_failing: bool,
}

impl Troubles {
    /// A run of failures is told once.
    pub fn note<T>(&mut self, option: &str, path: &Path, written: std::io::Result<T>) -> Option<T> {
        let was_failing = std::mem::replace(&mut self.is_failing, written.is_err());
        if let (Err(error), false) = (&written, was_failing) {
            let path = path.display();
            let _ = self.sender.send(format!(
                "cannot write {option} {path} any more: {error}; check its folder and its disk"
            ));
        }
        written.ok()
    }
}
