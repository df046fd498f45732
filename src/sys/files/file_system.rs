//! The kind and the size of the file system that holds a path.

use nix::sys::statfs::statfs;
use std::path::Path;

/// The name of the file system at `path`, if other machines may share it.
pub fn network_file_system(path: &Path) -> Option<&'static str> {
    // The numbers are those of `statfs(2)`. FUSE hides what is behind it, so it counts too.
    match statfs(path).ok()?.filesystem_type().0 as u32 {
        0x6969 => Some("NFS"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        0x0102_1997 => Some("9P"),
        0x00c3_6400 => Some("Ceph"),
        0x5346_414f | 0x6b41_4653 => Some("AFS"),
        0x0116_1970 => Some("GFS2"),
        0x7461_636f => Some("OCFS2"),
        0x0bd0_0bd0 => Some("Lustre"),
        0x4750_4653 => Some("GPFS"),
        0x6573_5546 => Some("FUSE"),
        _ => None,
    }
}

/// Whether the file system at `path` is tmpfs or ramfs, which a reboot empties.
pub fn is_in_memory(path: &Path) -> bool {
    statfs(path)
        .is_ok_and(|system| matches!(system.filesystem_type().0 as u32, 0x0102_1994 | 0x8584_58f6))
}

/// The bytes that an ordinary user can still write on the file system at `path`.
pub fn free_space(path: &Path) -> Option<u64> {
    let system = statfs(path).ok()?;
    Some(
        system
            .blocks_available()
            .saturating_mul(system.block_size() as u64),
    )
}
