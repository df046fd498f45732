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
use std::time::Duration;

const CHUNK: usize = 64 * 1024;
/// No pipe holds more, unless root has raised the limit.
const LARGEST_PIPE: usize = 1 << 20;

pub struct OutputTail {
    streams: Streams,
    state: Arc<Mutex<State>>,
    /// A byte wakes a copier, and closing its pipe tells it to finish.
    bells: Vec<PipeWriter>,
    copiers: Vec<JoinHandle<io::Result<()>>>,
}

#[derive(Default)]
struct State {
    tail: Vec<u8>,
    sources: Vec<Source>,
}

struct Source {
    /// `None` once the pipe has ended, or its output has nowhere to go.
    pipe: Option<Arc<PipeReader>>,
    /// What has been read, and has yet to be passed on.
    pending: Vec<u8>,
}

impl State {
    /// Reads up to about `most` bytes from a source without waiting, and says whether it had any.
    fn read(&mut self, index: usize, most: usize) -> bool {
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
        let new = &source.pending[before..];
        self.tail
            .extend(&new[new.len().saturating_sub(KEPT_BYTES)..]);
        self.tail
            .drain(..self.tail.len().saturating_sub(KEPT_BYTES));
        !new.is_empty()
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
            bells: vec![],
            copiers: vec![],
        })
    }

    /// Where our own messages go, which are no output of the job.
    pub fn real_stderr(&self) -> io::Result<File> {
        self.streams.real_stderr()
    }

    /// Starts the copying. Call it once our signals are blocked, which threads inherit.
    pub fn start(&mut self) -> io::Result<()> {
        for (index, pipe) in std::mem::take(&mut self.streams.pipes)
            .into_iter()
            .enumerate()
        {
            lock(&self.state).sources.push(Source {
                pipe: Some(pipe.into()),
                pending: vec![],
            });
            let (heard, bell) = io::pipe()?;
            let sink = self.streams.real[index].try_clone()?;
            let state = Arc::clone(&self.state);
            let copier = std::thread::Builder::new().spawn(move || {
                let result = copy(&state, index, heard, sink);
                // The job learns of a failed write as it would of a reader that has gone.
                lock(&state).sources[index].pipe = None;
                result
            })?;
            self.bells.push(bell);
            self.copiers.push(copier);
        }
        Ok(())
    }

    /// The last bytes of the run that has just ended, even if its reader has yet to get them.
    pub fn take(&mut self) -> Vec<u8> {
        let mut state = lock(&self.state);
        for (index, bell) in self.bells.iter_mut().enumerate() {
            // Under a reader that has stalled for good, run after run must not fill our memory.
            if state.sources[index].pending.len() < CHUNK * 4 && state.read(index, LARGEST_PIPE) {
                let _ = bell.write(&[0]);
            }
        }
        std::mem::take(&mut state.tail)
    }

    /// Has the copiers pass on what is left, and says whether they are done.
    pub fn is_drained(&mut self) -> bool {
        self.bells.clear();
        self.copiers.iter().all(JoinHandle::is_finished)
    }

    /// Puts our streams back. Fails if output was lost, but for a reader that has had enough.
    pub fn finish(self) -> io::Result<()> {
        let ended = self.copiers.into_iter().filter(JoinHandle::is_finished);
        let mut errors = ended.filter_map(|copier| copier.join().ok()?.err());
        errors
            .find(|error| error.kind() != ErrorKind::BrokenPipe)
            .map_or(Ok(()), Err)
    }
}

fn copy(
    state: &Mutex<State>,
    index: usize,
    mut bell: PipeReader,
    mut sink: File,
) -> io::Result<()> {
    loop {
        let pipe = lock(state).sources[index].pipe.clone();
        if let Some(pipe) = &pipe {
            wait_for_input(&[pipe.as_fd(), bell.as_fd()], None);
        }
        let has_rung = wait_for_input(&[bell.as_fd()], Some(Duration::ZERO));
        let is_last = pipe.is_none() || (has_rung && bell.read(&mut [0; 64])? == 0);
        let bytes = {
            let mut state = lock(state);
            state.read(index, if is_last { LARGEST_PIPE } else { CHUNK });
            std::mem::take(&mut state.sources[index].pending)
        };
        write_all(&mut sink, &bytes)?;
        if is_last {
            return Ok(());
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
