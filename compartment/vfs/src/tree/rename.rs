//! Moving names. A directory carries its part of the image with it, so it moves in constant time.

use alloc::sync::Arc;

use bulkhead_base::{Credentials, Errno, Result};

use super::walk::Last;
use super::{Dentry, Location, LockedDirectory};
use crate::bytes::Bytes;
use crate::node::Node;
use crate::notify::new_cookie;
use crate::{Access, Caller, Changes, DirFd, RenameFlags};

/// The directories that a name leaves and enters, locked.
struct Parents<'a> {
    old: LockedDirectory<'a>,
    /// `None` if they are the same.
    new: Option<LockedDirectory<'a>>,
    /// If one lies under the other: the upper one's child on the way there.
    between: Option<Arc<Dentry>>,
}

impl<'a> Parents<'a> {
    fn lock(old: &'a Location, new: &'a Location) -> Result<Self> {
        if old == new {
            return Ok(Self { old: old.lock_directory()?, new: None, between: None });
        }
        if let between @ Some(_) = new.dentry.child_towards(&old.dentry) {
            let new = Some(new.lock_directory()?);
            return Ok(Self { old: old.lock_directory()?, new, between });
        }
        let between = old.dentry.child_towards(&new.dentry);
        Ok(Self { old: old.lock_directory()?, new: Some(new.lock_directory()?), between })
    }

    fn destination(&mut self) -> &mut LockedDirectory<'a> {
        self.new.as_mut().unwrap_or(&mut self.old)
    }

    fn lies_between(&self, dentry: &Arc<Dentry>) -> bool {
        self.between.as_ref().is_some_and(|between| Arc::ptr_eq(between, dentry))
    }

    fn check_permissions(
        &mut self,
        who: &Credentials,
        moved: &Dentry,
        target: Option<&Dentry>,
        exchange: bool,
    ) -> Result<()> {
        self.old.node().check_removal(who, &moved.node)?;
        let destination = self.destination().node();
        match target {
            None => destination.check_insertion(who)?,
            Some(target) => {
                destination.check_removal(who, &target.node)?;
                match (moved.node.is_directory(), target.node.is_directory()) {
                    (true, false) if !exchange => return Err(Errno::ENOTDIR),
                    (false, true) if !exchange => return Err(Errno::EISDIR),
                    _ => {}
                }
            }
        }
        for dentry in [Some(moved), target.filter(|_| exchange)].into_iter().flatten() {
            // Its `..` changes.
            if dentry.node.is_directory() && self.new.is_some() {
                dentry.node.check_access(who, Access::WRITE)?;
            }
            if dentry.is_mounted_on() {
                return Err(Errno::EBUSY);
            }
        }
        Ok(())
    }

    fn move_name(
        &mut self,
        (old, moved): (&[u8], &Arc<Dentry>),
        (new, target): (&[u8], Option<&Arc<Dentry>>),
        exchange: bool,
    ) -> Result<()> {
        self.destination().table.reserve()?;
        match target {
            Some(target) if exchange => {
                arrive(&mut self.old, old, target);
                leave(self.destination(), target);
            }
            Some(target) => self.destination().retire(target)?,
            None => {}
        }
        leave(&self.old, moved);
        arrive(self.destination(), new, moved);
        if !exchange {
            self.old.table.remove(old);
        }
        Ok(())
    }
}

impl Caller {
    pub fn rename(
        &self,
        (old_from, old_path): (DirFd, &[u8]),
        (new_from, new_path): (DirFd, &[u8]),
        flags: RenameFlags,
    ) -> Result<()> {
        let (old_parent, old) = self.resolve_parent(old_from, old_path)?;
        let (new_parent, new) = self.resolve_parent(new_from, new_path)?;
        if !old_parent.shares_mount_with(&new_parent) {
            return Err(Errno::EXDEV);
        }
        if !old.is_plain() {
            return Err(Errno::EBUSY);
        }
        if !new.is_plain() {
            return Err(if flags == RenameFlags::NOREPLACE { Errno::EEXIST } else { Errno::EBUSY });
        }
        old_parent.check_writable()?;
        let _renaming = old_parent.mount.file_system.renames.lock();
        rename(&self.credentials, Parents::lock(&old_parent, &new_parent)?, old, new, flags)
    }
}

fn rename(
    who: &Credentials,
    mut parents: Parents,
    old: Last,
    new: Last,
    flags: RenameFlags,
) -> Result<()> {
    let exchange = flags == RenameFlags::EXCHANGE;
    let moved = parents.old.lookup(old.name)?.ok_or(Errno::ENOENT)?;
    let target = parents.destination().lookup(new.name)?;
    let named_by_new = match &target {
        Some(_) if flags == RenameFlags::NOREPLACE => return Err(Errno::EEXIST),
        None if exchange => return Err(Errno::ENOENT),
        Some(target) if exchange => target,
        _ => &moved,
    };
    if old.has_slash && !moved.node.is_directory()
        || new.has_slash && !named_by_new.node.is_directory()
    {
        return Err(Errno::ENOTDIR);
    }
    match &target {
        _ if parents.lies_between(&moved) => return Err(Errno::EINVAL),
        Some(target) if parents.lies_between(target) => {
            return Err(if exchange { Errno::EINVAL } else { Errno::ENOTEMPTY });
        }
        Some(target) if Arc::ptr_eq(&target.node, &moved.node) => return Ok(()),
        _ => parents.check_permissions(who, &moved, target.as_deref(), exchange)?,
    }
    if moved.node.served().is_some() {
        let (from, to) = (parents.old.location, parents.destination().location);
        moved.rename_served(
            (&from.dentry, old.name),
            (&to.dentry, new.name),
            target.as_ref(),
            flags,
        )?;
    } else {
        parents.move_name((old.name, &moved), (new.name, target.as_ref()), exchange)?;
    }
    let (from, to) = (parents.old.location.node(), parents.destination().location.node());
    let replaced = target.as_deref().filter(|_| !exchange);
    report((from, old.name), (to, new.name), &moved, replaced);
    if let Some(target) = target.as_deref().filter(|_| exchange) {
        report((to, new.name), (from, old.name), target, None);
    }
    // Freeing the target can take long, so it happens after this.
    drop(parents);
    Ok(())
}

fn report(from: (&Node, &[u8]), to: (&Node, &[u8]), moved: &Dentry, replaced: Option<&Dentry>) {
    let cookie = new_cookie();
    from.0.report_name(Changes::MOVED_FROM, from.1, &moved.node, cookie);
    to.0.report_name(Changes::MOVED_TO, to.1, &moved.node, cookie);
    replaced.inspect(|replaced| replaced.node.report(Changes::ATTRIB));
    moved.node.report(Changes::MOVE_SELF);
}

fn leave(directory: &LockedDirectory, dentry: &Dentry) {
    if dentry.node.is_directory() {
        directory.count_subdirectories(-1);
    }
    directory.node().times.note_modification();
}

fn arrive(directory: &mut LockedDirectory, name: &[u8], dentry: &Arc<Dentry>) {
    let name = Bytes::copy(name);
    dentry.move_to(&directory.location.dentry, name.clone());
    directory.table.set(name, dentry.clone());
    if dentry.node.is_directory() {
        directory.count_subdirectories(1);
    }
    dentry.node.times.note_change();
    directory.node().times.note_modification();
}
