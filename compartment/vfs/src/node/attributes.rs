//! Changing a node's mode, owner, times and size.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::{CAP_CHOWN, CAP_FSETID, S_ISGID, S_ISUID, S_IXGRP};

use super::extras::Extra;
use super::{Body, Node, Use, keeps_set_group_id};
use crate::{Access, Caller, Changes, Location, Mode, NewTime, spill};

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

    /// Those that a change by `who` takes away.
    fn set_id_bits(&self, who: &Credentials) -> u32 {
        let keeps_group = self.mode() & S_IXGRP == 0 && keeps_set_group_id(who, self.owner().gid);
        if keeps_group { S_ISUID } else { S_ISUID | S_ISGID }
    }

    fn drop_set_ids(&self, who: &Credentials) {
        self.mode.fetch_and(!self.set_id_bits(who), Relaxed);
    }

    pub fn mode_without_set_ids(&self, who: &Credentials) -> u32 {
        self.mode() & !self.set_id_bits(who)
    }

    /// Returns whether the set-ID bits must go.
    fn check_new_owner(
        &self,
        who: &Credentials,
        uid: Option<u32>,
        gid: Option<u32>,
    ) -> Result<bool> {
        let old = self.owner();
        let owns = who.user.filesystem == old.uid;
        let allowed = uid.is_none_or(|uid| owns && uid == old.uid)
            && gid.is_none_or(|gid| owns && (gid == old.gid || who.is_in_group(gid)));
        if !allowed && !who.is_capable(CAP_CHOWN) && !self.is_judged_by_server() {
            return Err(Errno::EPERM);
        }
        let is_privileged = !self.is_directory() && self.mode() & (S_ISUID | S_ISGID) != 0;
        if is_privileged { self.check_owner(who).and(Ok(true)) } else { Ok(false) }
    }

    fn change_owner(&self, who: &Credentials, uid: Option<u32>, gid: Option<u32>) -> Result<()> {
        let (mut xattrs, old) = (self.xattrs.lock(), self.owner());
        if self.check_new_owner(who, uid, gid)? {
            self.drop_set_ids(who);
        }
        if !self.is_directory() {
            xattrs.iter_mut().for_each(|list| self.drop_capabilities(list));
        }
        self.uid.store(uid.unwrap_or(old.uid), Relaxed);
        self.gid.store(gid.unwrap_or(old.gid), Relaxed);
        self.times.note_change();
        Ok(())
    }

    /// What is left of those permissions when `who` sets them.
    fn check_new_mode(&self, who: &Credentials, mode: Mode) -> Result<u32> {
        self.check_owner(who)?;
        let refused = if keeps_set_group_id(who, self.owner().gid) { 0 } else { S_ISGID };
        Ok(mode.permissions() & !refused)
    }

    fn change_mode(&self, who: &Credentials, mode: Mode) -> Result<()> {
        let mut xattrs = self.xattrs.lock();
        let permissions = self.check_new_mode(who, mode)?;
        self.mode.update(Relaxed, Relaxed, |old| old & !0o7777 | permissions);
        xattrs.iter_mut().for_each(|list| self.fit_acl_to_mode(list));
        self.times.note_change();
        Ok(())
    }
}

impl Location {
    /// `handle` is that of a served file, if it is open.
    pub(crate) fn resize(&self, caller: &Caller, size: u64, handle: Option<u64>) -> Result<()> {
        let node = self.node();
        if size > node.size() {
            caller.check_file_size(size)?;
        }
        match &node.body {
            Body::Regular(contents) => {
                match self.spilling_node() {
                    Some(_) => spill::with_room(|| contents.resize(size))?,
                    None => contents.resize(size)?,
                }
                node.note_write(&caller.credentials);
            }
            Body::Served => node.resize_served(&caller.credentials, size, handle)?,
            _ => return Err(Errno::EINVAL),
        }
        self.dentry.report(Changes::MODIFY);
        Ok(())
    }

    pub fn set_mode(&self, who: &Credentials, mode: Mode) -> Result<()> {
        let node = self.changeable_node()?;
        match node.served() {
            _ if node.is_symlink() => return Err(Errno::EOPNOTSUPP),
            Some(_) => node.set_served_mode(node.check_new_mode(who, mode)?)?,
            None => node.change_mode(who, mode)?,
        }
        self.dentry.report(Changes::ATTRIB);
        Ok(())
    }

    pub fn set_owner(&self, who: &Credentials, uid: Option<u32>, gid: Option<u32>) -> Result<()> {
        let node = self.changeable_node()?;
        if node.served().is_none() {
            node.change_owner(who, uid, gid)?;
        } else if node.check_new_owner(who, uid, gid)? {
            node.set_served_owner(uid, gid, node.mode_without_set_ids(who))?;
        } else {
            node.set_served_owner(uid, gid, node.mode())?;
        }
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
        match node.served() {
            Some(_) => node.set_served_times(accessed, modified)?,
            None => node.times.set(accessed, modified),
        }
        self.dentry.report(match (accessed, modified) {
            (NewTime::Unchanged, _) => Changes::MODIFY,
            (_, NewTime::Unchanged) => Changes::ACCESS,
            _ => Changes::ATTRIB,
        });
        Ok(())
    }

    pub fn truncate(&self, caller: &Caller, size: u64) -> Result<()> {
        let node = self.node();
        if !node.is_regular() {
            return Err(if node.is_directory() { Errno::EISDIR } else { Errno::EINVAL });
        }
        self.check_access(&caller.credentials, Access::WRITE)?;
        node.begin_use(caller, Use::Writing, true)?;
        let result = self.resize(caller, size, None);
        node.uses.end(Use::Writing);
        result
    }

    /// A synthetic node is made anew by each lookup, so a change to it would be lost.
    fn changeable_node(&self) -> Result<&Node> {
        self.check_writable()?;
        self.node().refresh_permissions()?;
        if self.mount.file_system.is_synthetic() { Err(Errno::EPERM) } else { Ok(self.node()) }
    }
}
