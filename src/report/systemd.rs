//! The `sd_notify(3)` protocol: one datagram for each message.

use crate::core::election::protocol::Role;
use crate::core::reason::Reason;
use crate::core::settings::Mode;
use crate::core::text::printable;
use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

pub struct Systemd {
    socket: UnixDatagram,
    address: SocketAddr,
    status: String,
    mode: Mode,
    /// How often `WatchdogSec=` wants to hear from the service.
    pub watchdog_interval: Option<Duration>,
}

impl Systemd {
    pub fn from_environment(mode: Mode) -> Option<Self> {
        let name = env::var("NOTIFY_SOCKET")
            .ok()
            .filter(|name| !name.is_empty())?;
        let address = match name.strip_prefix('@') {
            Some(name) => SocketAddr::from_abstract_name(name),
            None => SocketAddr::from_pathname(name),
        };
        let socket = UnixDatagram::unbound().ok()?;
        socket.set_nonblocking(true).ok()?;
        let is_for_us =
            env::var("WATCHDOG_PID").map_or(true, |pid| pid == std::process::id().to_string());
        let micros = env::var("WATCHDOG_USEC")
            .ok()
            .and_then(|micros| micros.parse().ok());
        let watchdog_interval = micros
            .filter(|micros| is_for_us && *micros > 0)
            .map(|micros| Duration::from_micros(micros) / 3);
        Some(Self {
            socket,
            address: address.ok()?,
            status: String::new(),
            mode,
            watchdog_interval,
        })
    }

    pub fn show(&mut self, role: &Role, reason: Option<&Reason>) {
        let (mut status, job_runs) = match role {
            Role::Starting => ("campaigning".to_owned(), false),
            Role::Standby {
                leader: Some((id, _)),
            } => (format!("standby; {} leads", printable(id)), false),
            Role::Standby { leader: None } => ("standby".to_owned(), false),
            Role::Leader {
                term,
                slot: slot @ 1..,
                ..
            } => (format!("leader of slot {slot}, term {term}"), true),
            Role::Leader { term, .. } => (format!("leader, term {term}"), true),
            Role::Leaving => ("leaving the election".to_owned(), false),
        };
        if let Some(reason) = reason {
            status = format!("{status}; {}", printable(&reason.to_string()));
        }
        if status != self.status {
            // A standby is a working service: it must not time out while it waits.
            let ready = if matches!(role, Role::Standby { .. } | Role::Leader { .. }) {
                "READY=1\n"
            } else {
                ""
            };
            if self.send(&format!("{ready}STATUS={status}\n")) {
                self.status = status;
            }
        }
        // While the job runs, the watchdog is the job's to feed.
        if self.watchdog_interval.is_some() && (!job_runs || self.mode == Mode::Scheduler) {
            self.send("WATCHDOG=1\n");
        }
    }

    fn send(&self, message: &str) -> bool {
        self.socket
            .send_to_addr(message.as_bytes(), &self.address)
            .is_ok()
    }
}
