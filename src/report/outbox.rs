//! Writes on a thread of their own, so that a full pipe or a hung disk never delays a renewal.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Instant;

/// Messages beyond this many are dropped while the writer is stuck.
const BACKLOG: usize = 256;

type Writer = Box<dyn FnMut(&str) + Send>;

enum Message {
    Text(String),
    /// The writer drops this when it has written everything before it.
    Marker(#[expect(dead_code, reason = "only its drop matters")] mpsc::Sender<()>),
}

pub struct Outbox {
    queue: SyncSender<Message>,
    /// The thread starts with the first message, which a quiet run never has.
    unstarted: Option<(Receiver<Message>, Writer)>,
    unflushed: bool,
}

impl Outbox {
    pub fn new(write: impl FnMut(&str) + Send + 'static) -> Self {
        let (queue, messages) = mpsc::sync_channel(BACKLOG);
        Self {
            queue,
            unstarted: Some((messages, Box::new(write))),
            unflushed: false,
        }
    }

    pub fn send(&mut self, text: String) {
        self.unflushed = true;
        let _ = self.queue.try_send(Message::Text(text));
        self.start();
    }

    /// Starts the thread. At the process limit that fails, and the messages wait for the next try.
    fn start(&mut self) {
        if let Some(work) = self.unstarted.take() {
            let (hand_over, take_over) = mpsc::channel::<(Receiver<Message>, Writer)>();
            let spawned = std::thread::Builder::new().spawn(move || {
                if let Ok((messages, mut write)) = take_over.recv() {
                    messages
                        .iter()
                        .for_each(|message| deliver(message, &mut write));
                }
            });
            match spawned {
                Ok(_) => _ = hand_over.send(work),
                Err(_) => self.unstarted = Some(work),
            }
        }
    }

    /// Waits for what was sent to be written, but no longer than `until`.
    pub fn flush(&mut self, until: Instant) {
        if self.unflushed {
            self.start();
        }
        let (marker, dropped) = mpsc::channel();
        if self.unstarted.is_none()
            && std::mem::take(&mut self.unflushed)
            && self.queue.try_send(Message::Marker(marker)).is_ok()
        {
            let _ = dropped.recv_timeout(until.saturating_duration_since(Instant::now()));
        }
    }
}

/// If no thread could be started, the messages are written here, as they may say why.
impl Drop for Outbox {
    fn drop(&mut self) {
        if let Some((messages, write)) = &mut self.unstarted {
            messages
                .try_iter()
                .for_each(|message| deliver(message, write));
        }
    }
}

fn deliver(message: Message, write: &mut Writer) {
    if let Message::Text(text) = message {
        write(&text);
    }
}

/// Lets a writer's thread tell the reporter that its file can no longer be written.
#[derive(Clone)]
pub struct WriteErrors {
    sender: mpsc::Sender<String>,
    is_failing: bool,
}

impl WriteErrors {
    pub fn channel() -> (Self, Receiver<String>) {
        let (sender, receiver) = mpsc::channel();
        let is_failing = false;
        (Self { sender, is_failing }, receiver)
    }

    /// Reports a failed write, unless the one before it failed too.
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
