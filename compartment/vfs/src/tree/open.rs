//! From a path to an open file. See open(2).

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};

use super::walk::Walk;
use super::{Confinement, Dentry, Location, NewNode};
use crate::bytes::Bytes;
use crate::node::{Body, Use};
use crate::served::Handle;
use crate::{
    Access, AtFlags, Caller, Changes, DirFd, Mode, MountFlags, OpenFile, OpenFlags, ResolveFlags,
};

enum Found {
    Existing(Arc<Dentry>),
    /// A server opens a file as it makes it.
    New(Arc<Dentry>, Option<Box<Handle>>),
}

impl Caller {
    /// Unknown flags are ignored, as Linux ignores them.
    #[inline]
    pub fn open(
        &self,
        from: DirFd,
        path: &[u8],
        flags: OpenFlags,
        mode: Mode,
    ) -> Result<Arc<OpenFile>> {
        let flags = effective(flags)?;
        match self.open_by(Walk::start(self, from, path)?, path, flags, mode) {
            // Another client of a server has removed, replaced or made the file since the lookup.
            Err(Errno::ESTALE) => self.open_again((from, path), flags, mode),
            result => result,
        }
    }

    #[cold]
    fn open_again(
        &self,
        (from, path): (DirFd, &[u8]),
        flags: OpenFlags,
        mode: Mode,
    ) -> Result<Arc<OpenFile>> {
        const ATTEMPTS: usize = 8;
        let attempts =
            (0..ATTEMPTS).map(|_| self.open_by(Walk::start(self, from, path)?, path, flags, mode));
        { attempts }
            .find(|result| !matches!(result, Err(Errno::ESTALE)))
            .unwrap_or(Err(Errno::ESTALE))
    }

    pub fn open_confined(
        &self,
        (from, path): (DirFd, &[u8]),
        flags: OpenFlags,
        mode: Mode,
        rules: ResolveFlags,
    ) -> Result<Arc<OpenFile>> {
        let (flags, confinement) = (effective(flags)?, Confinement::new(self, from, path, rules)?);
        self.open_by(Walk::confined(self, &confinement), path, flags, mode)
    }

    fn open_by(
        &self,
        walk: Walk,
        path: &[u8],
        flags: OpenFlags,
        mode: Mode,
    ) -> Result<Arc<OpenFile>> {
        if flags.contains(OpenFlags::CREAT) {
            return self.open_or_create(walk, path, flags, mode);
        }
        let found = walk.finish(path, !flags.contains(OpenFlags::NOFOLLOW))?;
        if flags.contains(OpenFlags::UNNAMED) {
            return self.open_unnamed(found, flags, mode);
        }
        self.open_existing(found, flags)
    }

    /// Opens a program for reading, which takes only the permission to execute it. Until the file is
    /// closed, nobody can write it.
    pub fn open_executable(
        &self,
        from: DirFd,
        path: &[u8],
        flags: AtFlags,
    ) -> Result<Arc<OpenFile>> {
        let flags = flags.only(AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW)?;
        let location = self.resolve(from, path, flags)?;
        let node = location.node();
        if !node.is_regular() {
            return Err(if node.is_symlink() { Errno::ELOOP } else { Errno::EACCES });
        }
        location.check_access(&self.credentials, Access::EXECUTE)?;
        OpenFile::open_regular(self, location, OpenFlags::LARGEFILE, Use::Running)
    }

    fn open_existing(&self, location: Location, flags: OpenFlags) -> Result<Arc<OpenFile>> {
        let node = location.node();
        if flags.contains(OpenFlags::DIRECTORY) && !node.is_directory() {
            return Err(Errno::ENOTDIR);
        }
        if flags.contains(OpenFlags::PATH) {
            return OpenFile::open(self, location, flags);
        }
        // The fourth access mode asks for both permissions, and grants neither.
        let mut needed = Access::empty();
        needed.set(Access::READ, flags & OpenFlags::ACCMODE != OpenFlags::WRONLY);
        needed.set(Access::WRITE, flags.intersects(OpenFlags::ACCMODE | OpenFlags::TRUNC));
        let writes = needed.contains(Access::WRITE);
        if node.is_symlink() {
            return Err(Errno::ELOOP);
        }
        if node.is_directory() && (writes || flags.contains(OpenFlags::CREAT)) {
            return Err(Errno::EISDIR);
        }
        if writes && matches!(node.body, Body::Text(_)) {
            return Err(Errno::EACCES);
        }
        if matches!(node.body, Body::Device(_))
            && location.mount_flags().contains(MountFlags::NODEV)
        {
            return Err(Errno::EACCES);
        }
        let truncates = flags.contains(OpenFlags::TRUNC) && node.is_regular();
        if truncates {
            location.check_writable()?;
        }
        location.check_access(&self.credentials, needed)?;
        if flags.contains(OpenFlags::NOATIME) {
            node.check_owner(&self.credentials)?;
        }
        let file = OpenFile::open(self, location, flags)?;
        if truncates {
            match file.is_writable() {
                true => file.truncate(self, 0)?,
                false => file.location().truncate(self, 0)?,
            }
        }
        Ok(file)
    }

    #[inline(never)]
    fn open_or_create(
        &self,
        mut walk: Walk,
        path: &[u8],
        flags: OpenFlags,
        mode: Mode,
    ) -> Result<Arc<OpenFile>> {
        let is_exclusive = flags.contains(OpenFlags::EXCL);
        // A link at the end may dangle, and then its target is what is made.
        let mut link_target: Option<Bytes> = None;
        loop {
            let last = walk.enter_parent(link_target.as_deref().unwrap_or(path))?;
            if !last.is_plain() {
                return Err(if is_exclusive { Errno::EEXIST } else { Errno::EISDIR });
            }
            if last.has_slash {
                return Err(Errno::EISDIR);
            }
            let child = match self.find_or_create(&walk.at, last.name, flags, mode)? {
                Found::Existing(child) => child,
                Found::New(child, handle) => {
                    walk.at.dentry = child;
                    let Some(handle) = handle else { return OpenFile::open(self, walk.at, flags) };
                    return OpenFile::open_served(self, walk.at, flags, Use::of(flags), *handle);
                }
            };
            if is_exclusive {
                return Err(Errno::EEXIST);
            }
            link_target = walk.enter(child, !flags.contains(OpenFlags::NOFOLLOW))?;
            if link_target.is_none() {
                return self.open_existing(walk.at, flags);
            }
        }
    }

    fn find_or_create(
        &self,
        parent: &Location,
        name: &[u8],
        flags: OpenFlags,
        mode: Mode,
    ) -> Result<Found> {
        if parent.mount.file_system.is_synthetic() {
            return Ok(Found::Existing(parent.child(self, name)?));
        }
        let mut directory = parent.lock_directory()?;
        if let Some(child) = directory.lookup(name)? {
            return Ok(Found::Existing(child));
        }
        if parent.node().served().is_none() {
            return Ok(Found::New(
                self.create_in(&mut directory, name, NewNode::Regular, mode)?,
                None,
            ));
        }
        let draft = self.new_node(parent, NewNode::Regular, mode)?;
        let (child, handle) = match parent.dentry.create_served(name, &draft, flags) {
            Err(Errno::EEXIST) if !flags.contains(OpenFlags::EXCL) => return Err(Errno::ESTALE),
            created => created?,
        };
        parent.node().report_name(Changes::CREATE, name, &child.node, 0);
        Ok(Found::New(child, Some(Box::new(handle))))
    }

    #[cold]
    fn open_unnamed(
        &self,
        parent: Location,
        flags: OpenFlags,
        mode: Mode,
    ) -> Result<Arc<OpenFile>> {
        parent.node().check_search(&self.credentials)?;
        if parent.mount.file_system.is_synthetic() || parent.node().served().is_some() {
            return Err(Errno::EOPNOTSUPP);
        }
        let node = self.new_node(&parent, NewNode::Regular, mode)?;
        node.change_links(|_| Some(0));
        node.awaits_name.store(!flags.contains(OpenFlags::EXCL), Relaxed);
        let name = Bytes::copy(format!("#{}", node.number).as_bytes());
        let dentry = Dentry::new(Some(&parent.dentry), name, node);
        dentry.mark_removed();
        OpenFile::open(self, parent.with(dentry), flags)
    }
}

/// Drops the flags that mean nothing, and refuses those that contradict each other.
#[inline]
fn effective(flags: OpenFlags) -> Result<OpenFlags> {
    if flags.contains(OpenFlags::PATH) {
        return Ok(flags & OpenFlags::FOR_PATH);
    }
    let is_unnamed_and_useless = flags.contains(OpenFlags::UNNAMED)
        && !(flags.contains(OpenFlags::DIRECTORY) && flags.intersects(OpenFlags::ACCMODE));
    if is_unnamed_and_useless || flags.contains(OpenFlags::CREAT | OpenFlags::DIRECTORY) {
        return Err(Errno::EINVAL);
    }
    Ok(flags & (OpenFlags::all() | OpenFlags::ACCMODE) | OpenFlags::LARGEFILE)
}
