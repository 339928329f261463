//! Who may do what to an object.

use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::{CAP_IPC_OWNER, CAP_SYS_ADMIN};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(super) const READ: u32 = 0o444;
pub(super) const WRITE: u32 = 0o222;
pub(super) const EXECUTE: u32 = 0o111;
const ALL: u32 = READ | WRITE | EXECUTE;

/// A `struct ipc64_perm`.
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Permissions {
    pub key: i32,
    pub uid: u32,
    pub gid: u32,
    pub creator_uid: u32,
    pub creator_gid: u32,
    pub mode: u32,
    sequence: u16,
    unused: [u16; 11],
}

impl Permissions {
    pub(super) fn new(key: i32, mode: u32, sequence: u16, creator: &Credentials) -> Self {
        let (uid, gid, mode) = (creator.user.effective, creator.group.effective, mode & ALL);
        Self { key, uid, gid, creator_uid: uid, creator_gid: gid, mode, sequence, unused: [0; _] }
    }

    pub(super) fn is_owned_by(&self, who: &Credentials) -> bool {
        [self.uid, self.creator_uid].contains(&who.user.effective)
    }

    /// An access is wanted if `wanted` has it for any of the three classes.
    pub(super) fn check_access(&self, who: &Credentials, wanted: u32) -> Result<()> {
        let granted = match self.mode {
            mode if self.is_owned_by(who) => mode >> 6,
            mode if who.is_in_group(self.gid) || who.is_in_group(self.creator_gid) => mode >> 3,
            mode => mode,
        };
        let missing = (wanted >> 6 | wanted >> 3 | wanted) & !granted & 0o7;
        if missing == 0 || who.is_capable(CAP_IPC_OWNER) { Ok(()) } else { Err(Errno::EACCES) }
    }

    pub(super) fn check_control(&self, who: &Credentials) -> Result<()> {
        if self.is_owned_by(who) || who.is_capable(CAP_SYS_ADMIN) {
            Ok(())
        } else {
            Err(Errno::EPERM)
        }
    }

    /// As `IPC_SET`.
    pub(super) fn take_from(&mut self, wanted: &Permissions) -> Result<()> {
        if [wanted.uid, wanted.gid].contains(&u32::MAX) {
            return Err(Errno::EINVAL);
        }
        (self.uid, self.gid) = (wanted.uid, wanted.gid);
        self.mode = self.mode & !ALL | wanted.mode & ALL;
        Ok(())
    }
}
