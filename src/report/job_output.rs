//! Passes on the output of a crontab's job, each line marked with its room, and keeps it for mail.
//!
//! All runs write to the scheduler's streams. A pipe takes a write of up to 4,096 bytes whole, so
//! no write is longer, and the lines of two jobs never mix.

use crate::core::settings::{Format, Settings};
use crate::core::text::{json_line, printable, printable_with_tabs};
use crate::sys::clock;
use crate::sys::descriptors::replace_stream;
use serde_json::json;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const LONGEST_WRITE: usize = 4096;
/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 3000;
/// A reader that takes nothing for this long has stalled, and loses lines until it reads again.
const STALL: Duration = Duration::from_secs(2);
const LONGEST_MAIL: usize = 1 << 20;

pub struct JobOutput {
    streams: Streams,
    shared: Arc<Shared>,
    /// Closed when every stream has ended and been passed on.
    ended: Receiver<()>,
}

struct Shared {
    room: String,
    format: Format,
    /// The start of the output, if it is to be mailed.
    mail: Option<Mutex<String>>,
    passed_lines: AtomicU64,
    lost_lines: AtomicU64,
}

/// Our standard output and error, replaced by pipes for the job to inherit. Dropping it puts them back.
pub struct Streams {
    pub(super) real: [File; 2],
    pub(super) pipes: Vec<PipeReader>,
}

impl Streams {
    pub fn divert() -> io::Result<Self> {
        let (out, to_out) = io::pipe()?;
        let (err, to_err) = io::pipe()?;
        let real = [
            replace_stream(io::stdout(), to_out)?,
            replace_stream(io::stderr(), to_err)?,
        ];
        Ok(Self {
            real: real.map(File::from),
            pipes: vec![out, err],
        })
    }

    pub fn real_stderr(&self) -> io::Result<File> {
        self.real[1].try_clone()
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        let _ = replace_stream(io::stdout(), &self.real[0]);
        let _ = replace_stream(io::stderr(), &self.real[1]);
    }
}

impl JobOutput {
    pub fn start(streams: Streams, settings: &Settings, is_mailed: bool) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            room: settings.room.clone(),
            format: settings.output.format,
            mail: is_mailed.then(Mutex::default),
            passed_lines: 0.into(),
            lost_lines: 0.into(),
        });
        let (is_open, ended) = mpsc::channel();
        for (index, name) in ["stdout", "stderr"].into_iter().enumerate() {
            let source = streams.pipes[index].try_clone()?;
            let writer = Writer::start(streams.real[index].try_clone()?)?;
            let (shared, is_open) = (Arc::clone(&shared), is_open.clone());
            std::thread::Builder::new().spawn(move || {
                shared.copy(name, source, writer);
                drop(is_open);
            })?;
        }
        Ok(Self {
            streams,
            shared,
            ended,
        })
    }

    /// Waits for the streams to end. Gives what is to be mailed, and how many lines were lost.
    pub fn finish(self) -> (String, u64) {
        let ended = self.ended;
        drop(self.streams);
        // A process that is out of our reach may keep a stream open for ever.
        for _ in 0..30 {
            let before = self.shared.passed_lines.load(Relaxed);
            let has_ended = ended.recv_timeout(STALL * 2) != Err(mpsc::RecvTimeoutError::Timeout);
            if has_ended || self.shared.passed_lines.load(Relaxed) == before {
                break;
            }
        }
        let take = |mail: &Mutex<String>| {
            std::mem::take(&mut *mail.lock().unwrap_or_else(PoisonError::into_inner))
        };
        let mail = self.shared.mail.as_ref().map(take).unwrap_or_default();
        (mail, self.shared.lost_lines.load(Relaxed))
    }
}

impl Shared {
    fn copy(&self, stream: &str, source: PipeReader, mut writer: Writer) {
        let mut source = BufReader::new(source);
        let mut batch = String::new();
        let mut bytes = vec![];
        while let Some(line) = next_line(&mut source, &mut bytes) {
            self.keep_for_mail(&line);
            for record in self.records(stream, &line) {
                if batch.len() + record.len() > LONGEST_WRITE {
                    self.write(&mut writer, &mut batch);
                }
                batch += &record;
            }
            // The next read may wait.
            if !source.buffer().contains(&b'\n') {
                self.write(&mut writer, &mut batch);
            }
        }
    }

    fn write(&self, writer: &mut Writer, batch: &mut String) {
        let lines = batch.lines().count() as u64;
        let counter = match writer.write(std::mem::take(batch)) {
            true => &self.passed_lines,
            false => &self.lost_lines,
        };
        counter.fetch_add(lines, Relaxed);
    }

    /// The marked form of `line`, in several parts if its escapes make it too long for one write.
    fn records(&self, stream: &str, line: &str) -> Vec<String> {
        let record = match self.format {
            Format::Text => format!(
                "[{}] {}\n",
                printable(&self.room),
                printable_with_tabs(line)
            ),
            Format::Json => json_line(&json!({
                "time": clock::wall().to_string(),
                "event": "output",
                "room": self.room,
                "stream": stream,
                "message": line,
            })),
        };
        if record.len() <= LONGEST_WRITE {
            return vec![record];
        }
        let (head, tail) = line.split_at(line.ceil_char_boundary(line.len() / 2));
        [self.records(stream, head), self.records(stream, tail)].concat()
    }

    fn keep_for_mail(&self, line: &str) {
        let Some(mail) = &self.mail else { return };
        let mut mail = mail.lock().unwrap_or_else(PoisonError::into_inner);
        if mail.len() < LONGEST_MAIL {
            *mail += &(printable_with_tabs(line) + "\n");
            if mail.len() >= LONGEST_MAIL {
                *mail += "[lead-exec: the output is cut here, at 1 MiB; the log has the rest]\n";
            }
        }
    }
}

/// The next line or piece of one, without its end. `bytes` carries over half a character.
fn next_line(source: &mut impl BufRead, bytes: &mut Vec<u8>) -> Option<String> {
    let mut piece = source.take(LONGEST_LINE as u64);
    let length = piece.read_until(b'\n', bytes).ok()?;
    let is_cut = length == LONGEST_LINE;
    let half = bytes.utf8_chunks().last()?.invalid().len();
    let rest = bytes.split_off(bytes.len() - if is_cut { half } else { 0 });
    let line = std::mem::replace(bytes, rest);
    let line = String::from_utf8_lossy(&line);
    Some(line.trim_end_matches(['\n', '\r']).to_owned())
}

/// Writes on a thread of its own, so that a write can be given up on.
struct Writer {
    texts: Sender<String>,
    results: Receiver<bool>,
    is_stalled: bool,
}

impl Writer {
    fn start(mut sink: File) -> io::Result<Self> {
        let (texts, to_write) = mpsc::channel::<String>();
        let (tell, results) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            for text in to_write {
                let _ = tell.send(sink.write_all(text.as_bytes()).is_ok());
            }
        })?;
        Ok(Self {
            texts,
            results,
            is_stalled: false,
        })
    }

    /// Whether `text` was written. A slow reader slows the job, as it would without us.
    fn write(&mut self, text: String) -> bool {
        if self.is_stalled && self.results.try_recv().is_err() {
            return false;
        }
        let _ = self.texts.send(text);
        let result = self.results.recv_timeout(STALL);
        self.is_stalled = result.is_err();
        result.unwrap_or(false)
    }
}
