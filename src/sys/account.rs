//! The users that a system crontab's jobs run as.

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::unistd::{User, geteuid, getgrouplist};
use serde::Serialize;
use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Account {
    pub home: PathBuf,
    /// `None` if we run as this user already.
    pub ids: Option<Ids>,
}

#[derive(Clone, Serialize)]
pub struct Ids {
    user: libc::uid_t,
    group: libc::gid_t,
    groups: Vec<libc::gid_t>,
}

/// Keeps a static binary to `/etc/passwd` and `/etc/group`. For a name that is not there, glibc
/// would load the host's other modules, such as systemd's, and crash in them.
pub fn limit_lookups() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    for database in [c"passwd", c"group", c"initgroups"] {
        use libc::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both are C strings that live for ever.
        unsafe { __nss_configure_lookup(database.as_ptr(), c"files".as_ptr()) };
    }
}

pub fn exists(name: &str) -> bool {
    matches!(User::from_name(name), Ok(Some(_)))
}

/// Whoever can write a system crontab that root runs can be root.
pub fn require_only_root_can_write(path: &Path) -> Result<()> {
    let file = path.metadata()?;
    let is_roots = file.uid() == 0 && file.mode() & 0o022 == 0;
    ensure!(
        is_roots || !geteuid().is_root(),
        "others than root can write {}; run 'chown root' and 'chmod go-w' on it",
        path.display()
    );
    Ok(())
}

impl Account {
    pub fn named(name: &str) -> Result<Self> {
        let user = User::from_name(name).ok().flatten();
        let user = user.with_context(|| format!("this host has no user '{name}'"))?;
        let ids = (user.uid != geteuid()).then(|| Ids::of(&user));
        Ok(Self {
            ids: ids.transpose()?,
            home: user.dir,
        })
    }

    /// Fails if we may not start a program as this user.
    pub fn require_right(&self) -> Result<()> {
        ensure!(
            self.ids.is_none() || geteuid().is_root(),
            "only root can run a job as another user"
        );
        Ok(())
    }
}

impl Ids {
    fn of(user: &User) -> Result<Self> {
        let groups = getgrouplist(&CString::new(user.name.as_str())?, user.gid)?;
        Ok(Self {
            user: user.uid.as_raw(),
            group: user.gid.as_raw(),
            groups: groups.iter().map(|group| group.as_raw()).collect(),
        })
    }

    /// Makes the calling process this user for good, without allocating.
    pub(super) fn assume(&self) -> Result<(), Errno> {
        // SAFETY: the pointer is to a live list of the length that is passed.
        unsafe {
            Errno::result(libc::setgroups(self.groups.len(), self.groups.as_ptr()))?;
            Errno::result(libc::setgid(self.group))?;
            Errno::result(libc::setuid(self.user)).map(drop)
        }
    }
}
