//! Timers on the boot clock, so that they are due after a suspend as well.

use super::clock;
use super::readable::Readable;
use crate::core::time::Moment;
use nix::errno::Errno;
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::sys::timerfd::{self, TimerFd, TimerFlags};
use nix::time::ClockId;
use std::io;
use std::sync::{Arc, atomic::AtomicBool};
use std::time::Duration;

const ABSOLUTE: TimerSetTimeFlags = TimerSetTimeFlags::TFD_TIMER_ABSTIME;

/// Two timers that the kernel fires even while the warden is stopped.
pub struct WardenTimers {
    waker: Timer,
    backstop: Timer,
}

impl WardenTimers {
    /// Creates both timers, unset. The caller must leave SIGCONT unblocked.
    pub fn new() -> io::Result<Self> {
        // The kernel parks a periodic timer whose signal nobody handles.
        signal_hook::flag::register(libc::SIGCONT, Arc::new(AtomicBool::new(false)))?;
        let timer = |signal| {
            let event = SigEvent::new(SigevNotify::SigevSignal {
                signal,
                si_value: 0,
            });
            Timer::new(ClockId::CLOCK_BOOTTIME, event)
        };
        Ok(Self {
            waker: timer(Signal::SIGCONT)?,
            backstop: timer(Signal::SIGKILL)?,
        })
    }

    pub fn clear(&mut self) -> Result<(), Errno> {
        let never = Expiration::OneShot(Duration::ZERO.into());
        self.backstop
            .set(never, ABSOLUTE)
            .and(self.waker.set(never, ABSOLUTE))
    }

    /// Continues us at `wake_at` and again and again after it, and kills us at `backstop_at`.
    pub fn set(&mut self, wake_at: Moment, backstop_at: Moment) -> Result<(), Errno> {
        const AGAIN: Duration = Duration::from_millis(10);
        self.backstop
            .set(Expiration::OneShot(backstop_at.uptime().into()), ABSOLUTE)?;
        self.waker.set(
            Expiration::IntervalDelayed(wake_at.uptime().into(), AGAIN.into()),
            ABSOLUTE,
        )
    }
}

/// A sleep for the async side. Tokio's own timers stand still during a suspend.
pub struct Alarm(Readable<TimerFd>);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let timer = TimerFd::new(timerfd::ClockId::CLOCK_BOOTTIME, flags)?;
        Readable::new(timer).map(Self)
    }

    /// Sleeps for ever if there is no `moment`.
    pub async fn until(&self, moment: Option<Moment>) -> io::Result<()> {
        let Some(moment) = moment else {
            return std::future::pending().await;
        };
        self.0
            .source
            .set(Expiration::OneShot(moment.uptime().into()), ABSOLUTE)?;
        while clock::now() < moment {
            self.0.wait_readable().await?;
        }
        Ok(())
    }
}
