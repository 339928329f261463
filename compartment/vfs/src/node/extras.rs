//! The extended attributes that change how a node behaves: its access control lists, and a program's
//! capabilities. Each has a bit above the mode, so that a node without them pays for nothing.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::{S_IRWXG, S_IRWXO, S_IRWXU, S_ISGID};

use super::acl::Acl;
use super::xattr::{List, Xattr, insert, position, try_copy};
use super::{Node, keeps_set_group_id};
use crate::Access;

const ALL_CLASSES: u32 = S_IRWXU | S_IRWXG | S_IRWXO;

/// The value of each is its bit. A node that has any has its list of attributes loaded.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extra {
    AccessAcl = 1 << 16,
    DefaultAcl = 1 << 17,
    Capabilities = 1 << 18,
}

impl Extra {
    const ALL: [Extra; 3] = [Extra::AccessAcl, Extra::DefaultAcl, Extra::Capabilities];

    pub fn name(self) -> &'static [u8] {
        match self {
            Extra::AccessAcl => b"system.posix_acl_access",
            Extra::DefaultAcl => b"system.posix_acl_default",
            Extra::Capabilities => b"security.capability",
        }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|extra| extra.name() == name)
    }

    fn acl_in(self, list: &List) -> Option<Acl<'_>> {
        Some(Acl(&list[position(list, self.name())?].value))
    }

    fn remove_from(self, list: &mut List) {
        list.retain(|xattr| *xattr.name != *self.name());
    }

    fn add_to(self, list: &mut List, value: Vec<u8>) -> Result<()> {
        list.try_reserve(1)?;
        self.remove_from(list);
        insert(list, Xattr { name: self.name().into(), value: value.into() })
    }
}

impl Node {
    #[inline]
    pub(super) fn has(&self, extra: Extra) -> bool {
        self.mode.load(Relaxed) & extra as u32 != 0
    }

    /// Follows every change to the list.
    pub(super) fn note_extras(&self, list: &List) {
        for extra in Extra::ALL {
            match position(list, extra.name()) {
                Some(_) => self.mode.fetch_or(extra as u32, Relaxed),
                None => self.mode.fetch_and(!(extra as u32), Relaxed),
            };
        }
    }

    fn copy_default_acl(&self) -> Option<Result<Vec<u8>>> {
        Some(try_copy(Extra::DefaultAcl.acl_in(self.xattrs.lock().as_ref()?)?.0))
    }

    /// The permissions of any but the owner, in the low three bits. The list may have gone since
    /// the caller looked, so the mode is read again under its lock.
    #[cold]
    pub(super) fn class_by_acl(&self, who: &Credentials, wanted: Access) -> u32 {
        let xattrs = self.xattrs.lock();
        let (mode, gid) = (self.mode(), self.owner().gid);
        match xattrs.as_ref().and_then(|list| Extra::AccessAcl.acl_in(list)) {
            Some(acl) if mode & S_IRWXG != 0 => match acl.grants(who, gid, wanted) {
                true => wanted.bits(),
                false => 0,
            },
            _ if who.is_in_group(gid) => mode >> 3,
            _ => mode,
        }
    }

    /// An empty value removes it.
    pub(super) fn set_acl(
        &self,
        who: &Credentials,
        list: &mut List,
        which: Extra,
        value: Vec<u8>,
    ) -> Result<()> {
        let (acl, is_access) = (Acl(&value), which == Extra::AccessAcl);
        let has_entries = acl.check()?;
        if has_entries && !is_access && !self.is_directory() {
            return Err(Errno::EACCES);
        }
        self.check_owner(who)?;
        let classes = acl.mode();
        match has_entries && (acl.is_extended() || !is_access) {
            // The bit comes before the mode, or the mask would for a moment be the group's rights.
            true => which.add_to(list, value).map(|()| self.note_extras(list))?,
            false => which.remove_from(list),
        }
        if has_entries && is_access {
            let refused = if keeps_set_group_id(who, self.owner().gid) { 0 } else { S_ISGID };
            self.mode.update(Relaxed, Relaxed, |mode| mode & !(ALL_CLASSES | refused) | classes);
        }
        Ok(())
    }

    pub(super) fn fit_acl_to_mode(&self, list: &mut List) {
        if let Some(index) = position(list, Extra::AccessAcl.name()) {
            Acl::set_mode(list[index].value.to_mut(), self.mode());
        }
    }

    pub(super) fn drop_capabilities(&self, list: &mut List) {
        Extra::Capabilities.remove_from(list);
        self.note_extras(list);
    }

    /// If so, that takes the place of the umask for what is made in this directory.
    #[inline]
    pub fn has_default_acl(&self) -> bool {
        self.has(Extra::DefaultAcl)
    }

    /// For a new node.
    #[cold]
    pub fn inherit_acl(&self, parent: &Node) -> Result<()> {
        let Some(value) = parent.copy_default_acl().transpose()? else {
            return Ok(());
        };
        let mut list = List::new();
        self.mode.fetch_and(!ALL_CLASSES | Acl(&value).mode(), Relaxed);
        if self.is_directory() {
            Extra::DefaultAcl.add_to(&mut list, try_copy(&value)?)?;
        }
        if Acl(&value).is_extended() {
            Extra::AccessAcl.add_to(&mut list, value)?;
        }
        self.fit_acl_to_mode(&mut list);
        self.note_extras(&list);
        *self.xattrs.lock() = Some(list);
        Ok(())
    }
}
