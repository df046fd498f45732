//! A TCP relay that a test can break in several ways.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Pass,
    /// Everything vanishes.
    BlackHole,
    /// Connections are closed at once.
    Reset,
    /// Each request is answered with a proxy's 503.
    Unavailable,
    SlowReplies(Duration),
}

#[derive(Default)]
struct State {
    target: u16,
    mode: Mode,
    sockets: Vec<TcpStream>,
    accepted: usize,
    /// Connections with a lower number have gone silent.
    silent_below: usize,
    lose_reply_to: Option<&'static str>,
    sent: Vec<u8>,
    received: usize,
    closed: bool,
}

pub struct Link {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Link {
    pub fn to(target: u16) -> Self {
        let (listener, port) = super::listen();
        let state = Arc::<Mutex<State>>::default();
        state.lock().unwrap().target = target;
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                if state.closed {
                    return;
                }
                state.accepted += 1;
                let (number, refuse) = (state.accepted, state.mode == Mode::Reset);
                let Some(server) = (!refuse)
                    .then(|| TcpStream::connect(("127.0.0.1", state.target)).ok())
                    .flatten()
                else {
                    continue;
                };
                let doomed = Arc::new(Mutex::new(false));
                for (from, to, is_reply) in [(&client, &server, false), (&server, &client, true)] {
                    from.set_nodelay(true).unwrap();
                    state.sockets.push(from.try_clone().unwrap());
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let pump = Pump {
                        state: shared.clone(),
                        number,
                        is_reply,
                        doomed: doomed.clone(),
                    };
                    thread::spawn(move || pump.run(from, to));
                }
                // Keeps a long-lived link within the limit on descriptors.
                let excess = state.sockets.len().saturating_sub(64);
                state.sockets.drain(..excess);
            }
        });
        Self { port, state }
    }

    pub fn set(&self, mode: Mode) {
        let mut state = self.state.lock().unwrap();
        state.mode = mode;
        if mode == Mode::Reset {
            state
                .sockets
                .drain(..)
                .for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        }
    }

    /// As a name that is moved to another server. Open connections stay with the old one.
    pub fn redirect(&self, target: u16) {
        self.state.lock().unwrap().target = target;
    }

    /// As a firewall that forgets them. New connections work.
    pub fn silence_open_connections(&self) {
        let mut state = self.state.lock().unwrap();
        state.silent_below = state.accepted + 1;
    }

    /// The next request that holds `words` arrives, but its connection breaks before the reply.
    pub fn lose_reply_to(&self, words: &'static str) {
        self.state.lock().unwrap().lose_reply_to = Some(words);
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().accepted
    }

    pub fn sent(&self) -> String {
        String::from_utf8_lossy(&self.state.lock().unwrap().sent).into_owned()
    }

    /// How many bytes clients have received.
    pub fn received(&self) -> usize {
        self.state.lock().unwrap().received
    }

    /// How often clients have sent `words`.
    pub fn count(&self, words: &str) -> usize {
        self.sent().matches(words).count()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.set(Mode::Reset);
        self.state.lock().unwrap().closed = true;
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

struct Pump {
    state: Arc<Mutex<State>>,
    number: usize,
    is_reply: bool,
    doomed: Arc<Mutex<bool>>,
}

impl Pump {
    fn mode(&self) -> Mode {
        let state = self.state.lock().unwrap();
        if self.number < state.silent_below {
            Mode::BlackHole
        } else {
            state.mode
        }
    }

    fn run(self, mut from: TcpStream, mut to: TcpStream) {
        let mut buffer = [0; 16384];
        // After a gap the rest of a stream would be garbage, so it stays silent.
        let mut has_gap = false;
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let data = &buffer[..length];
            if self.is_reply {
                self.state.lock().unwrap().received += length;
            } else {
                let mut state = self.state.lock().unwrap();
                state.sent.extend(data);
                if state
                    .lose_reply_to
                    .take_if(|words| String::from_utf8_lossy(data).contains(*words))
                    .is_some()
                {
                    *self.doomed.lock().unwrap() = true;
                }
            }
            match self.mode() {
                _ if has_gap => continue,
                _ if self.is_reply && *self.doomed.lock().unwrap() => break,
                Mode::BlackHole => {
                    has_gap = true;
                    continue;
                }
                Mode::Reset => break,
                Mode::Unavailable => {
                    let _ = from.write_all(
                        b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\
                          Content-Length: 6\r\n\r\n<html>",
                    );
                    break;
                }
                Mode::SlowReplies(delay) if self.is_reply => thread::sleep(delay),
                Mode::SlowReplies(_) | Mode::Pass => {}
            }
            if to.write_all(data).is_err() {
                break;
            }
        }
        if self.mode() != Mode::BlackHole {
            let _ = to.shutdown(Shutdown::Both);
        }
    }
}

/// The port of a proxy that changes what clients send to `target`, so that a real server can stand in
/// for one that we cannot run.
pub fn rewriting(target: u16, rewrite: fn(&[u8]) -> Vec<u8>) -> u16 {
    let (listener, port) = super::listen();
    let pump = |from: &TcpStream, to: &TcpStream, change: fn(&[u8]) -> Vec<u8>| {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut bytes) {
                let _ = to.write_all(&change(&bytes[..length]));
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", target)).unwrap();
            pump(&client, &server, rewrite);
            pump(&server, &client, <[u8]>::to_vec);
        }
    });
    port
}
