//! Changing a node's mode, owner, times and size.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::{CAP_CHOWN, CAP_FSETID, S_ISGID, S_ISUID, S_IXGRP};

use super::extras::Extra;
use super::{Node, Use, keeps_set_group_id};
use crate::{Access, Caller, Changes, Location, Mode, NewTime};

impl Node {
    /// Follows every change to a regular file's contents.
    #[inline]
    pub fn note_write(&self, who: &Credentials) {
        self.times.note_modification();
        if self.mode.load(Relaxed) & (S_ISUID | S_ISGID | Extra::Capabilities as u32) != 0 {
            self.drop_privileges(who);
        }
    }

    #[cold]
    fn drop_privileges(&self, who: &Credentials) {
        self.xattrs.lock().iter_mut().for_each(|list| self.drop_capabilities(list));
        if !who.is_capable(CAP_FSETID) {
            self.drop_set_ids(who);
        }
    }

    fn drop_set_ids(&self, who: &Credentials) {
        let keeps_group = self.mode() & S_IXGRP == 0 && keeps_set_group_id(who, self.owner().gid);
        self.mode.fetch_and(if keeps_group { !S_ISUID } else { !(S_ISUID | S_ISGID) }, Relaxed);
    }
}

impl Location {
    pub(crate) fn resize(&self, caller: &Caller, size: u64) -> Result<()> {
        let contents = self.node().contents().ok_or(Errno::EINVAL)?;
        if size > contents.size() {
            caller.check_file_size(size)?;
        }
        contents.resize(size)?;
        self.node().note_write(&caller.credentials);
        self.dentry.report(Changes::MODIFY);
        Ok(())
    }

    pub fn set_mode(&self, who: &Credentials, mode: Mode) -> Result<()> {
        let node = self.changeable_node()?;
        if node.is_symlink() {
            return Err(Errno::EOPNOTSUPP);
        }
        let mut xattrs = node.xattrs.lock();
        node.check_owner(who)?;
        let refused = if keeps_set_group_id(who, node.owner().gid) { 0 } else { S_ISGID };
        node.mode.update(Relaxed, Relaxed, |old| old & !0o7777 | mode.permissions() & !refused);
        xattrs.iter_mut().for_each(|list| node.fit_acl_to_mode(list));
        drop(xattrs);
        node.times.note_change();
        self.dentry.report(Changes::ATTRIB);
        Ok(())
    }

    pub fn set_owner(&self, who: &Credentials, uid: Option<u32>, gid: Option<u32>) -> Result<()> {
        let node = self.changeable_node()?;
        let mut xattrs = node.xattrs.lock();
        let old = node.owner();
        let owns = who.user.filesystem == old.uid;
        let allowed = uid.is_none_or(|uid| owns && uid == old.uid)
            && gid.is_none_or(|gid| owns && (gid == old.gid || who.is_in_group(gid)));
        if !allowed && !who.is_capable(CAP_CHOWN) {
            return Err(Errno::EPERM);
        }
        if !node.is_directory() && node.mode() & (S_ISUID | S_ISGID) != 0 {
            node.check_owner(who)?;
            node.drop_set_ids(who);
        }
        if !node.is_directory() {
            xattrs.iter_mut().for_each(|list| node.drop_capabilities(list));
        }
        node.uid.store(uid.unwrap_or(old.uid), Relaxed);
        node.gid.store(gid.unwrap_or(old.gid), Relaxed);
        drop(xattrs);
        node.times.note_change();
        if uid.is_some() || gid.is_some() {
            self.dentry.report(Changes::ATTRIB);
        }
        Ok(())
    }

    pub fn set_times(&self, who: &Credentials, accessed: NewTime, modified: NewTime) -> Result<()> {
        let node = self.changeable_node()?;
        match node.check_owner(who) {
            Err(_) if (accessed, modified) == (NewTime::Now, NewTime::Now) => {
                node.check_access(who, Access::WRITE)?
            }
            owned => owned?,
        }
        node.times.set(accessed, modified);
        self.dentry.report(match (accessed, modified) {
            (NewTime::Unchanged, _) => Changes::MODIFY,
            (_, NewTime::Unchanged) => Changes::ACCESS,
            _ => Changes::ATTRIB,
        });
        Ok(())
    }

    pub fn truncate(&self, caller: &Caller, size: u64) -> Result<()> {
        let node = self.node();
        if node.contents().is_none() {
            return Err(if node.is_directory() { Errno::EISDIR } else { Errno::EINVAL });
        }
        self.check_access(&caller.credentials, Access::WRITE)?;
        node.begin_use(caller, Use::Writing, true)?;
        let result = self.resize(caller, size);
        node.uses.end(Use::Writing);
        result
    }

    /// A synthetic node is made anew by each lookup, so a change to it would be lost.
    fn changeable_node(&self) -> Result<&Node> {
        self.check_writable()?;
        if self.mount.file_system.is_synthetic() { Err(Errno::EPERM) } else { Ok(self.node()) }
    }
}
