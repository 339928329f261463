//! The host's files, as reached through descriptors.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use cap_fs_ext::OpenOptionsFollowExt;
use cap_primitives::fs::{FollowSymlinks, OpenOptions, OpenOptionsExt};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, StatxFlags};
use rustix::io::{Errno, Result};

use crate::message::Name;

pub const SET_ID: u32 = libc::S_ISUID | libc::S_ISGID;
pub const PERMISSIONS: u32 = 0o7777;

/// Seconds and nanoseconds.
pub type Time = (i64, u32);

/// It names one file for as long as a descriptor holds that file. Afterwards it may be reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub device: u64,
    pub number: u64,
}

/// The truth about a file.
#[derive(Clone, Copy)]
pub struct Status {
    pub identity: Identity,
    /// Tells apart the files that have had one identity. Zero if the file system does not say.
    pub born: Time,
    pub kind: FileType,
    pub permissions: u32,
    pub uid: u32,
    pub gid: u32,
    /// As Linux encodes a device in 32 bits.
    pub device: u32,
    pub links: u32,
    pub size: u64,
    pub sectors: u64,
    pub block_size: u32,
    pub accessed: Time,
    pub modified: Time,
    pub changed: Time,
}

impl Status {
    pub fn of(file: &File) -> Result<Self> {
        Self::at(file, Path::new(""))
    }

    pub fn of_child(directory: &File, name: Name) -> Result<Self> {
        Self::at(directory, name.path())
    }

    pub fn of_ancestor(directory: &File, steps: usize) -> Result<Self> {
        Self::at(directory, Path::new(&"../".repeat(steps)))
    }

    fn at(start: &File, path: &Path) -> Result<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        let found = fs::statx(start, path, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let time = |time: fs::StatxTimestamp| (time.tv_sec, time.tv_nsec);
        let device = fs::makedev(found.stx_dev_major, found.stx_dev_minor);
        let has_birth = found.stx_mask & StatxFlags::BTIME.bits() != 0;
        Ok(Self {
            identity: Identity { device, number: found.stx_ino },
            born: if has_birth { time(found.stx_btime) } else { (0, 0) },
            kind: FileType::from_raw_mode(found.stx_mode.into()),
            permissions: u32::from(found.stx_mode) & PERMISSIONS,
            uid: found.stx_uid,
            gid: found.stx_gid,
            device: fs::makedev(found.stx_rdev_major, found.stx_rdev_minor) as u32,
            links: found.stx_nlink,
            size: found.stx_size,
            sectors: found.stx_blocks,
            block_size: found.stx_blksize,
            accessed: time(found.stx_atime),
            modified: time(found.stx_mtime),
            changed: time(found.stx_ctime),
        })
    }

    pub fn is_file_or_directory(&self) -> bool {
        matches!(self.kind, FileType::RegularFile | FileType::Directory)
    }

    /// Whether it is a device, a FIFO or a socket, which are only listed and described.
    pub fn is_special(&self) -> bool {
        !self.is_file_or_directory() && self.kind != FileType::Symlink
    }

    pub fn is_set_id(&self) -> bool {
        self.kind == FileType::RegularFile && self.permissions & SET_ID != 0
    }
}

pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::ACCESS)
}

/// Takes hold of what has this name, without opening it. A link is held itself.
pub fn find(directory: &File, name: Name) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).follow(FollowSymlinks::No).custom_flags(libc::O_PATH);
    cap_primitives::fs::open(directory, name.path(), &options).map_err(errno)
}

/// A path that leads to exactly this file and no further, even if the file is a link. It serves the
/// calls that refuse a descriptor made with `O_PATH`.
pub fn path_to(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// The caller has seen that it is a regular file or a directory.
pub fn reopen(file: &File, access: OFlags) -> Result<File> {
    // The files of /proc would be the daemon's own, its memory among them.
    if fs::fstatfs(file)?.f_type == fs::PROC_SUPER_MAGIC {
        return Err(Errno::PERM);
    }
    // Without `NONBLOCK`, a lease would hold the call up.
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    fs::open(path_to(file), flags, Mode::empty()).map(File::from)
}

pub fn set_permissions(file: &File, permissions: u32) -> Result<()> {
    fs::chmod(path_to(file), Mode::from_raw_mode(permissions))
}

/// Comes before each change of a file, because Linux lets root's changes keep the set-ID bits.
pub fn clear_set_id(file: &File) -> Result<()> {
    let status = Status::of(file)?;
    if !status.is_set_id() {
        return Ok(());
    }
    match set_permissions(file, status.permissions & !SET_ID) {
        // It is another user's file, and Linux will clear them.
        Err(Errno::PERM) if !rustix::process::geteuid().is_root() => Ok(()),
        result => result,
    }
}
