//! The attributes that chattr(1) sets. See ioctl_iflags(2).

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::{FS_APPEND_FL, FS_IMMUTABLE_FL, FS_NOATIME_FL, FS_NODUMP_FL};

use super::Body;
use crate::Location;

// GAP: a new file does not inherit them from its directory, and they are not saved with it.
impl Location {
    pub fn inode_flags(&self) -> Result<u32> {
        match self.node().body {
            _ if self.node().served().is_some() => Err(Errno::ENOTTY),
            Body::Regular(_) | Body::Directory(_) => Ok(self.node().flags.load(Relaxed).into()),
            _ => Err(Errno::ENOTTY),
        }
    }

    /// Has those of tmpfs. Two of them need `CAP_LINUX_IMMUTABLE`, which no compartment has.
    pub fn set_inode_flags(&self, who: &Credentials, flags: u32) -> Result<()> {
        self.inode_flags().and(self.check_writable()).and(self.node().check_owner(who))?;
        if flags & (FS_IMMUTABLE_FL | FS_APPEND_FL) != 0 {
            return Err(Errno::EPERM);
        }
        if flags & !(FS_NODUMP_FL | FS_NOATIME_FL) != 0 {
            return Err(Errno::EOPNOTSUPP);
        }
        self.node().flags.store(flags as u8, Relaxed);
        self.node().times.note_change();
        Ok(())
    }

    #[inline]
    pub fn note_access(&self) {
        let node = self.node();
        if node.times.is_access_due()
            && u32::from(node.flags.load(Relaxed)) & FS_NOATIME_FL == 0
            && self.check_writable().is_ok()
            && node.served().is_none()
        {
            node.times.note_access();
        }
    }
}
