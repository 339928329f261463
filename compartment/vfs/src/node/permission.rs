//! Who may do what to a node. See path_resolution(7) and inode(7).

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::{
    CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_FOWNER, CAP_FSETID, S_IFDIR, S_IFMT, S_ISGID,
    S_ISUID, S_ISVTX, S_IXGRP,
};

use super::Node;
use super::extras::Extra;
use crate::Access;

const ANY_EXECUTE: u32 = 0o111;

impl Node {
    #[inline]
    pub fn check_access(&self, who: &Credentials, wanted: Access) -> Result<()> {
        // One load, since the bit says what the group's permissions mean.
        let (mode, owner) = (self.mode.load(Relaxed), self.owner());
        let class = if who.user.filesystem == owner.uid {
            mode >> 6
        } else if mode & Extra::AccessAcl as u32 != 0 {
            self.class_by_acl(who, wanted)
        } else if who.is_in_group(owner.gid) {
            mode >> 3
        } else {
            mode
        };
        if wanted.bits() & !class == 0 || self.is_overridden(who, wanted) {
            return Ok(());
        }
        Err(Errno::EACCES)
    }

    fn is_overridden(&self, who: &Credentials, wanted: Access) -> bool {
        let (is_directory, is_program) = (self.is_directory(), self.mode() & ANY_EXECUTE != 0);
        let looking = if is_directory { Access::READ | Access::EXECUTE } else { Access::READ };
        let can_be_granted = is_directory || is_program || !wanted.contains(Access::EXECUTE);
        who.is_capable(CAP_DAC_OVERRIDE) && can_be_granted
            || who.is_capable(CAP_DAC_READ_SEARCH) && looking.contains(wanted)
            || can_be_granted && self.is_judged_by_server()
    }

    /// That this is a directory, and that names may be looked up in it.
    #[inline]
    pub fn check_search(&self, who: &Credentials) -> Result<()> {
        let deciding = S_IFMT | ANY_EXECUTE | Extra::AccessAcl as u32;
        if self.mode.load(Relaxed) & deciding == S_IFDIR | ANY_EXECUTE {
            return Ok(());
        }
        self.check_restricted_search(who)
    }

    #[cold]
    fn check_restricted_search(&self, who: &Credentials) -> Result<()> {
        if !self.is_directory() {
            return Err(Errno::ENOTDIR);
        }
        self.refresh_permissions()?;
        self.check_access(who, Access::EXECUTE)
    }

    pub fn check_owner(&self, who: &Credentials) -> Result<()> {
        let owns = who.user.filesystem == self.owner().uid || who.is_capable(CAP_FOWNER);
        (owns || self.is_judged_by_server()).then_some(()).ok_or(Errno::EPERM)
    }

    /// That the file may be given another name, with `fs.protected_hardlinks` on. See proc(5).
    pub fn check_linking(&self, who: &Credentials) -> Result<()> {
        let is_privileged =
            self.mode() & S_ISUID != 0 || self.mode() & (S_ISGID | S_IXGRP) == S_ISGID | S_IXGRP;
        let is_harmless = self.is_regular()
            && !is_privileged
            && self.check_access(who, Access::READ | Access::WRITE).is_ok();
        if is_harmless { Ok(()) } else { self.check_owner(who) }
    }

    /// That a name may be added to this directory.
    pub fn check_insertion(&self, who: &Credentials) -> Result<()> {
        if self.links() == 0 {
            return Err(Errno::ENOENT);
        }
        self.check_access(who, Access::WRITE | Access::EXECUTE)
    }

    /// That a name of `child` may be taken out of this directory.
    pub fn check_removal(&self, who: &Credentials, child: &Node) -> Result<()> {
        self.check_access(who, Access::WRITE | Access::EXECUTE)?;
        if self.mode() & S_ISVTX == 0 {
            return Ok(());
        }
        child.check_owner(who).or_else(|_| self.check_owner(who))
    }
}

/// Whether a file of this group keeps its set-group-ID bit when `who` sets it or changes the file.
pub(crate) fn keeps_set_group_id(who: &Credentials, gid: u32) -> bool {
    who.is_in_group(gid) || who.is_capable(CAP_FSETID)
}
