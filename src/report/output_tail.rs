//! `--keep-output`: passes the job's output on unchanged, and remembers its last bytes.
//!
//! A thread for each stream does the copying, so a slow reader slows only the job.

use super::job_output::Streams;
use crate::core::kept_output::KEPT_BYTES;
use crate::sys::descriptors::replace_stream;
use crate::sys::process::wait_for_input;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const CHUNK: usize = 64 * 1024;
/// No pipe holds more, unless root has raised the limit.
const LARGEST_PIPE: usize = 1 << 20;
/// Under a reader that has stalled, we read no further ahead than this.
const LARGEST_BACKLOG: usize = 4 * CHUNK;
/// How long the end of a run waits to learn whether its output could be written.
const LAST_WRITE: Duration = Duration::from_millis(100);
const STDOUT: usize = 0;

pub struct OutputTail {
    streams: Streams,
    state: Arc<Mutex<State>>,
    copiers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    tail: Vec<u8>,
    sources: Vec<Source>,
    /// A write has failed, and its bytes are lost.
    error: Option<io::Error>,
}

struct Source {
    /// `None` once the pipe has ended, or its reader has gone.
    pipe: Option<Arc<PipeReader>>,
    /// What has been read, and has yet to be passed on.
    pending: Vec<u8>,
    is_writing: bool,
    /// A byte wakes the copier, and closing this tells it to finish.
    bell: Option<PipeWriter>,
}

impl State {
    /// Reads up to about `most` bytes from a source without waiting.
    fn read(&mut self, index: usize, most: usize) {
        let source = &mut self.sources[index];
        let before = source.pending.len();
        let mut chunk = [0; CHUNK];
        while source.pending.len() - before < most
            && let Some(pipe) = &source.pipe
            && wait_for_input(&[pipe.as_fd()], Some(Duration::ZERO))
        {
            match (&**pipe).read(&mut chunk) {
                Ok(0) | Err(_) => source.pipe = None,
                Ok(count) => source.pending.extend(&chunk[..count]),
            }
        }
        // Output that was printed before an error must not push that out of the tail.
        if index != STDOUT && source.pending.len() > before {
            self.read_ahead(STDOUT);
        }
        let new = &self.sources[index].pending[before..];
        self.tail
            .extend(&new[new.len().saturating_sub(KEPT_BYTES)..]);
        self.tail
            .drain(..self.tail.len().saturating_sub(KEPT_BYTES));
    }

    /// Reads all that a source holds, in place of its copier.
    fn read_ahead(&mut self, index: usize) {
        let before = self.sources[index].pending.len();
        if before < LARGEST_BACKLOG {
            self.read(index, LARGEST_PIPE);
        }
        let Source { pending, bell, .. } = &mut self.sources[index];
        if let Some(bell) = bell.as_mut().filter(|_| before == 0 && !pending.is_empty()) {
            let _ = bell.write(&[0]);
        }
    }

    fn read_all_ahead(&mut self) {
        (0..self.sources.len()).for_each(|index| self.read_ahead(index));
    }

    fn is_written(&self) -> bool {
        let is_idle = |source: &Source| source.pending.is_empty() && !source.is_writing;
        self.sources.iter().all(is_idle)
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl OutputTail {
    /// Replaces our standard output and error with pipes. Call it before the warden is forked.
    pub fn divert() -> io::Result<Self> {
        let streams = Streams::divert()?;
        let [out, err] = [streams.real[0].metadata()?, streams.real[1].metadata()?];
        // After `2>&1` the two must keep their order, so they share a pipe.
        if (out.dev(), out.ino()) == (err.dev(), err.ino()) {
            replace_stream(io::stderr(), io::stdout())?;
        }
        Ok(Self {
            streams,
            state: Arc::default(),
            copiers: vec![],
        })
    }

    /// Where our own messages go, which are no output of the job.
    pub fn real_stderr(&self) -> io::Result<File> {
        self.streams.real_stderr()
    }

    /// Starts the copying. Call it once our signals are blocked, which threads inherit.
    pub fn start(&mut self) -> io::Result<()> {
        let pipes = std::mem::take(&mut self.streams.pipes);
        for (index, pipe) in pipes.into_iter().enumerate() {
            let (heard, bell) = io::pipe()?;
            lock(&self.state).sources.push(Source {
                pipe: Some(pipe.into()),
                pending: vec![],
                is_writing: false,
                bell: Some(bell),
            });
            let sink = self.streams.real[index].try_clone()?;
            let state = Arc::clone(&self.state);
            let copier =
                std::thread::Builder::new().spawn(move || copy(&state, index, heard, sink));
            self.copiers.push(copier?);
        }
        Ok(())
    }

    /// Forgets what a hook has printed since the last run, which is no part of the next.
    pub fn begin_run(&mut self) {
        self.take();
        lock(&self.state).error = None;
    }

    /// Why the run's output was lost, if it was. Call it when the job is gone.
    pub fn take_error(&mut self) -> Option<io::Error> {
        lock(&self.state).read_all_ahead();
        let until = Instant::now() + LAST_WRITE;
        while !lock(&self.state).is_written() && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(1));
        }
        lock(&self.state).error.take()
    }

    /// The last bytes of the run that has just ended, even if its reader has yet to get them.
    pub fn take(&mut self) -> Vec<u8> {
        let mut state = lock(&self.state);
        state.read_all_ahead();
        std::mem::take(&mut state.tail)
    }

    /// Has the copiers pass on what is left, and says whether they are done.
    pub fn is_drained(&mut self) -> bool {
        for source in &mut lock(&self.state).sources {
            source.bell = None;
        }
        self.copiers.iter().all(JoinHandle::is_finished)
    }

    /// Puts our streams back. Says why output was lost, if it was.
    pub fn finish(mut self) -> Option<io::Error> {
        let is_drained = self.is_drained();
        let error = lock(&self.state).error.take();
        error.or((!is_drained).then(|| io::Error::other("nobody has read its end")))
    }
}

fn copy(state: &Mutex<State>, index: usize, mut bell: PipeReader, mut sink: File) {
    loop {
        let pipe = lock(state).sources[index].pipe.clone();
        if let Some(pipe) = &pipe {
            wait_for_input(&[pipe.as_fd(), bell.as_fd()], None);
        }
        let has_rung = wait_for_input(&[bell.as_fd()], Some(Duration::ZERO));
        let is_last = pipe.is_none() || (has_rung && matches!(bell.read(&mut [0; 64]), Ok(0)));
        let bytes = {
            let mut state = lock(state);
            state.read(index, if is_last { LARGEST_PIPE } else { CHUNK });
            state.sources[index].is_writing = true;
            std::mem::take(&mut state.sources[index].pending)
        };
        let written = write_all(&mut sink, &bytes);
        let mut state = lock(state);
        state.sources[index].is_writing = false;
        match written {
            Ok(()) => {}
            // The job learns that its reader has gone, as it would without us.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => state.sources[index].pipe = None,
            // We cannot pass on such an error, and a full disk may be freed.
            Err(error) => state.error = Some(error),
        }
        if is_last {
            return;
        }
    }
}

/// Our caller may have left the stream in non-blocking mode.
fn write_all(sink: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match sink.write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                std::thread::sleep(Duration::from_millis(2))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
