//! Extended attributes. See xattr(7).

use alloc::borrow::Cow;
use alloc::vec::Vec;

use bulkhead_base::{Credentials, Errno, Result};
use bulkhead_image::Inode;
use linux_raw_sys::general::{CAP_SETFCAP, CAP_SYS_ADMIN, S_ISVTX, XATTR_LIST_MAX};

use super::Node;
use super::extras::Extra;
use crate::{Access, Changes, Location, XattrFlags};

/// In the order of the names.
pub(super) type List = Vec<Xattr>;

/// Bounds the time to add one, which is linear.
const MAX_COUNT: usize = 4096;

pub(super) struct Xattr {
    pub name: Cow<'static, [u8]>,
    pub value: Cow<'static, [u8]>,
}

enum Namespace {
    User,
    Trusted,
    Security,
    Acl(Extra),
}

impl Namespace {
    fn of(name: &[u8]) -> Result<Self> {
        let dot = name.iter().position(|&byte| byte == b'.').ok_or(Errno::EOPNOTSUPP)?;
        let namespace = match &name[..dot] {
            b"user" => Self::User,
            b"trusted" => Self::Trusted,
            b"security" => Self::Security,
            _ => Self::Acl(Extra::named(name).ok_or(Errno::EOPNOTSUPP)?),
        };
        if dot + 1 == name.len() { Err(Errno::EINVAL) } else { Ok(namespace) }
    }
}

pub(super) fn position(list: &List, name: &[u8]) -> Option<usize> {
    list.binary_search_by(|xattr| (*xattr.name).cmp(name)).ok()
}

/// For a name that is not there yet.
pub(super) fn insert(list: &mut List, new: Xattr) -> Result<()> {
    list.try_reserve(1)?;
    list.insert(list.partition_point(|xattr| xattr.name < new.name), new);
    Ok(())
}

pub(super) fn try_copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

impl Node {
    #[cold]
    pub(super) fn load_xattrs(&self, inode: Inode<'static>) -> Result<()> {
        let mut list = List::new();
        for xattr in inode.xattrs().take(MAX_COUNT) {
            insert(&mut list, Xattr { name: xattr.name.into(), value: xattr.value.into() })?;
        }
        self.note_extras(&list);
        *self.xattrs.lock() = Some(list);
        Ok(())
    }
}

impl Location {
    pub fn xattr(&self, who: &Credentials, name: &[u8]) -> Result<Vec<u8>> {
        self.check_xattr_access(who, name, Access::READ)?;
        if let Some(served) = self.node().served() {
            return served.xattr(name);
        }
        self.with_xattrs(|list| try_copy(&list[position(list, name).ok_or(Errno::ENODATA)?].value))
    }

    /// The names that `who` may see, each followed by a NUL.
    pub fn xattr_names(&self, who: &Credentials) -> Result<Vec<u8>> {
        let is_visible = |name: &[u8]| match Namespace::of(name) {
            Ok(Namespace::Trusted) => who.is_capable(CAP_SYS_ADMIN),
            other => other.is_ok(),
        };
        if let Some(served) = self.node().served() {
            let names = served.xattr_names()?;
            let is_ours = |name: &&[u8]| is_visible(name) && !name.starts_with(b"system.");
            return Ok(names
                .split_inclusive(|&byte| byte == 0)
                .filter(is_ours)
                .flatten()
                .copied()
                .collect());
        }
        self.with_xattrs(|list| {
            let mut names = Vec::new();
            for xattr in list.iter().filter(|xattr| is_visible(&xattr.name)) {
                names.try_reserve(xattr.name.len() + 1)?;
                names.extend_from_slice(&xattr.name);
                names.push(0);
            }
            Ok(names)
        })
    }

    pub fn set_xattr(
        &self,
        who: &Credentials,
        name: &[u8],
        value: Vec<u8>,
        flags: XattrFlags,
    ) -> Result<()> {
        if let Some(served) = self.node().served() {
            return self.change_by(who, name, || served.set_xattr(name, &value, flags));
        }
        self.change_xattr(who, name, |list| {
            if let Namespace::Acl(which) = Namespace::of(name)? {
                return self.node().set_acl(who, list, which, value);
            }
            match position(list, name) {
                Some(_) if flags.contains(XattrFlags::CREATE) => return Err(Errno::EEXIST),
                None if flags.contains(XattrFlags::REPLACE) => return Err(Errno::ENODATA),
                Some(index) => list[index].value = value.into(),
                None => {
                    let listed: usize = list.iter().map(|xattr| xattr.name.len() + 1).sum();
                    if list.len() == MAX_COUNT || listed + name.len() >= XATTR_LIST_MAX as usize {
                        return Err(Errno::ENOSPC);
                    }
                    insert(list, Xattr { name: try_copy(name)?.into(), value: value.into() })?;
                }
            }
            Ok(())
        })
    }

    pub fn remove_xattr(&self, who: &Credentials, name: &[u8]) -> Result<()> {
        if let Some(served) = self.node().served() {
            return self.change_by(who, name, || served.remove_xattr(name));
        }
        self.change_xattr(who, name, |list| {
            if let Namespace::Acl(which) = Namespace::of(name)? {
                return self.node().set_acl(who, list, which, Vec::new());
            }
            list.remove(position(list, name).ok_or(Errno::ENODATA)?);
            Ok(())
        })
    }

    fn change_xattr(
        &self,
        who: &Credentials,
        name: &[u8],
        change: impl FnOnce(&mut List) -> Result<()>,
    ) -> Result<()> {
        self.change_by(who, name, || {
            self.with_xattrs(|list| change(list).map(|()| self.node().note_extras(list)))?;
            self.node().times.note_change();
            Ok(())
        })
    }

    fn change_by(
        &self,
        who: &Credentials,
        name: &[u8],
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.check_writable()?;
        self.check_xattr_access(who, name, Access::WRITE)?;
        change()?;
        self.dentry.report(Changes::ATTRIB);
        Ok(())
    }

    fn with_xattrs<T>(&self, act: impl FnOnce(&mut List) -> Result<T>) -> Result<T> {
        act(self.node().xattrs.lock().get_or_insert_default())
    }

    fn check_xattr_access(&self, who: &Credentials, name: &[u8], access: Access) -> Result<()> {
        if self.mount.file_system.is_synthetic() {
            return Err(Errno::EOPNOTSUPP);
        }
        let (node, writes) = (self.node(), access == Access::WRITE);
        let allowed = match Namespace::of(name)? {
            Namespace::Acl(_) if node.is_symlink() || node.served().is_some() => {
                return Err(Errno::EOPNOTSUPP);
            }
            Namespace::Acl(_) => true,
            Namespace::Trusted => who.is_capable(CAP_SYS_ADMIN),
            Namespace::Security if !writes => true,
            Namespace::Security if name == b"security.capability" => who.is_capable(CAP_SETFCAP),
            Namespace::Security => who.is_capable(CAP_SYS_ADMIN),
            Namespace::User if node.is_directory() || node.is_regular() => {
                if writes && node.is_directory() && node.mode() & S_ISVTX != 0 {
                    node.check_owner(who)?;
                }
                return node.check_access(who, access);
            }
            Namespace::User => false,
        };
        allowed.then_some(()).ok_or(if writes { Errno::EPERM } else { Errno::ENODATA })
    }
}
