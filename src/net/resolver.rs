//! Name look-ups that a shortage of threads or descriptors, or a dead name server, cannot stop.
//!
//! tokio's own look-up aborts the program when it cannot start a thread, so nothing may use it:
//! give libraries an address or a connected socket, never a name.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::oneshot;

/// After this long the last good addresses serve, and the look-up goes on for the next caller.
const TIMEOUT: Duration = Duration::from_millis(250);

type Found = Result<Vec<IpAddr>, String>;

#[derive(Default)]
struct Name {
    last_good: Vec<IpAddr>,
    /// Not empty while a look-up is queued or runs. Callers share it, which spares threads.
    callers: Vec<oneshot::Sender<Found>>,
}

struct State {
    names: BTreeMap<String, Name>,
    queue: VecDeque<String>,
    threads: usize,
    /// The threads that are in a look-up.
    busy: usize,
}

static STATE: Mutex<State> = Mutex::new(State {
    names: BTreeMap::new(),
    queue: VecDeque::new(),
    threads: 0,
    busy: 0,
});
static QUEUED: Condvar = Condvar::new();

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives at least one address. `host` is a name or an address, with or without brackets.
pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let host = host.trim_matches(['[', ']']);
    if let Ok(address) = host.parse::<IpAddr>() {
        return Ok(vec![(address, port).into()]);
    }
    // An address with a zone, as in `fe80::1%eth0`, needs no name server.
    if host.contains(':') {
        return Ok((host, port).to_socket_addrs()?.collect());
    }
    let addresses = addresses_of(host).await.map_err(io::Error::other)?;
    Ok(addresses.into_iter().map(|ip| (ip, port).into()).collect())
}

async fn addresses_of(host: &str) -> Found {
    let (caller, answer) = oneshot::channel();
    let last_good = enqueue(host, caller);
    if last_good.is_empty() {
        return answer.await.map_err(|error| error.to_string())?;
    }
    match tokio::time::timeout(TIMEOUT, answer).await {
        Ok(Ok(Ok(fresh))) => Ok(fresh),
        _ => Ok(last_good),
    }
}

/// Gives the last good addresses.
fn enqueue(host: &str, caller: oneshot::Sender<Found>) -> Vec<IpAddr> {
    let mut state = state();
    let name = state.names.entry(host.to_owned()).or_default();
    let last_good = name.last_good.clone();
    let is_under_way = !name.callers.is_empty();
    name.callers.retain(|caller| !caller.is_closed());
    name.callers.push(caller);
    if is_under_way {
        return last_good;
    }
    let needs_thread = state.threads <= state.busy + state.queue.len();
    if needs_thread && std::thread::Builder::new().spawn(serve).is_ok() {
        state.threads += 1;
    }
    if state.threads > 0 {
        state.queue.push_back(host.to_owned());
        QUEUED.notify_one();
    } else if last_good.is_empty() {
        // We have never had a thread, and there is no other way to this server.
        drop(state);
        let found = look_up(host);
        self::state().settle(host, &found);
    } else {
        state.settle(host, &Ok(last_good.clone()));
    }
    last_good
}

/// The last thread stays, as the job may since have used up the limit on processes.
fn serve() {
    let mut state = state();
    loop {
        if let Some(host) = state.queue.pop_front() {
            state.busy += 1;
            drop(state);
            let found = look_up(&host);
            state = self::state();
            state.busy -= 1;
            state.settle(&host, &found);
        } else if state.threads > 1 {
            state.threads -= 1;
            return;
        } else {
            state = QUEUED.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

fn look_up(host: &str) -> Found {
    let found = (host, 0).to_socket_addrs();
    let found = found.map_err(|error| error.to_string())?;
    let addresses: Vec<_> = found.map(|address| address.ip()).collect();
    if addresses.is_empty() {
        return Err("the name has no address".to_owned());
    }
    Ok(addresses)
}

impl State {
    fn settle(&mut self, host: &str, found: &Found) {
        let name = self.names.entry(host.to_owned()).or_default();
        if let Ok(addresses) = found {
            name.last_good.clone_from(addresses);
        }
        for caller in name.callers.drain(..) {
            let _ = caller.send(found.clone());
        }
    }
}
