//! The controlling terminal.

use super::pid::Group;
use nix::unistd::{Pid, tcgetpgrp, tcsetpgrp};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;

pub struct Tty(File);

impl Tty {
    pub fn controlling() -> Option<Self> {
        let opened = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/tty");
        // A root without `/dev` can still have a terminal on its input.
        let file = opened.or_else(|_| {
            std::io::stdin()
                .as_fd()
                .try_clone_to_owned()
                .map(File::from)
        });
        Some(Self(file.ok()?)).filter(|tty| !tty.has_hung_up())
    }

    pub fn has_hung_up(&self) -> bool {
        self.foreground().is_none()
    }

    pub fn foreground(&self) -> Option<Group> {
        tcgetpgrp(&self.0).ok().map(|group| Group(group.as_raw()))
    }

    pub fn is_ours(&self) -> bool {
        self.foreground() == Some(Group::ours())
    }

    /// Puts `group` in the foreground. We block SIGTTOU, so this works from the background too.
    pub fn give_to(&self, group: Group) {
        let _ = tcsetpgrp(&self.0, Pid::from_raw(group.0));
    }

    pub fn columns(&self) -> Option<usize> {
        let mut size = libc::winsize {
            ws_row: 0,
            ws_col: 0,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // SAFETY: this request fills in one `winsize`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::TIOCGWINSZ, &mut size) };
        (size.ws_col > 0).then_some(size.ws_col.into())
    }
}
