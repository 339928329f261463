//! Making nodes, and giving them more names.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_image::{Device, FileType};
use linux_raw_sys::general::{CAP_MKNOD, S_IFDIR, S_IFLNK, S_IFREG, S_ISGID, S_ISUID, S_IXGRP};

use super::{Dentry, Location, LockedDirectory};
use crate::bytes::Bytes;
use crate::node::{Body, Contents, Node, Ownership, keeps_set_group_id};
use crate::{AtFlags, Caller, Changes, DirFd, Mode};

#[derive(Clone, Copy)]
pub enum NewNode<'a> {
    Regular,
    Directory,
    Symlink(&'a [u8]),
    Fifo,
    Socket,
    CharacterDevice(Device),
    BlockDevice(Device),
}

impl Caller {
    pub fn create(&self, from: DirFd, path: &[u8], new: NewNode, mode: Mode) -> Result<()> {
        let is_directory = matches!(new, NewNode::Directory);
        self.with_free_name(from, path, is_directory, |directory, name| {
            self.create_in(directory, name, new, mode).map(drop)
        })
    }

    pub fn create_socket(&self, path: &[u8], mode: Mode) -> Result<Location> {
        self.with_free_name(DirFd::CWD, path, false, |directory, name| {
            let dentry = self.create_in(directory, name, NewNode::Socket, mode)?;
            Ok(directory.location.with(dentry))
        })
    }

    /// As `mkdir -p`, for the personality's own use: a read-only mount does not stop it.
    pub fn make_directories(&self, path: &[u8], mode: Mode) -> Result<()> {
        let ends = (1..=path.len()).filter(|&end| matches!(path.get(end), None | Some(b'/')));
        for end in ends {
            let (parent, last) = self.resolve_parent(DirFd::CWD, &path[..end])?;
            if last.is_plain() && parent.child(self, last.name).is_err() {
                let parent = parent.unrestricted();
                let mut directory = parent.lock_directory()?;
                if directory.lookup(last.name)?.is_none() {
                    self.create_in(&mut directory, last.name, NewNode::Directory, mode)?;
                }
            }
        }
        let made = self.resolve(DirFd::CWD, path, AtFlags::empty())?;
        made.node().is_directory().then_some(()).ok_or(Errno::ENOTDIR)
    }

    pub fn link(&self, existing: &Location, from: DirFd, path: &[u8]) -> Result<()> {
        self.with_free_name(from, path, false, |directory, name| {
            directory.location.check_writable()?;
            if !existing.shares_mount_with(directory.location) {
                return Err(Errno::EXDEV);
            }
            let node = &existing.dentry.node;
            node.check_linking(&self.credentials)?;
            directory.node().check_insertion(&self.credentials)?;
            if node.is_directory() {
                return Err(Errno::EPERM);
            }
            match node.served() {
                Some(_) => directory.location.dentry.link_served(name, node)?,
                None => add_link(directory, name, node)?,
            }
            node.report(Changes::ATTRIB);
            directory.node().report_name(Changes::CREATE, name, node, 0);
            Ok(())
        })
    }

    /// Calls `act` with the last component and its directory, unless that name is taken.
    fn with_free_name<T>(
        &self,
        from: DirFd,
        path: &[u8],
        for_directory: bool,
        act: impl FnOnce(&mut LockedDirectory, &[u8]) -> Result<T>,
    ) -> Result<T> {
        let (parent, last) = self.resolve_parent(from, path)?;
        if !last.is_plain() {
            return Err(Errno::EEXIST);
        }
        if parent.mount.file_system.is_synthetic() {
            return parent.child(self, last.name).and(Err(Errno::EEXIST));
        }
        let mut directory = parent.lock_directory()?;
        match directory.lookup(last.name)? {
            Some(_) => Err(Errno::EEXIST),
            None if last.has_slash && !for_directory => Err(Errno::ENOENT),
            None => act(&mut directory, last.name),
        }
    }

    /// Follows a lookup that did not find the name.
    pub(super) fn create_in(
        &self,
        directory: &mut LockedDirectory,
        name: &[u8],
        new: NewNode,
        mode: Mode,
    ) -> Result<Arc<Dentry>> {
        let node = self.new_node(directory.location, new, mode)?;
        if directory.node().served().is_some() {
            let child = directory.location.dentry.make_served(name, &node)?;
            directory.node().report_name(Changes::CREATE, name, &child.node, 0);
            return Ok(child);
        }
        directory.table.reserve()?;
        if node.is_directory() {
            directory.count_subdirectories(1);
        }
        directory.node().times.note_modification();
        directory.node().report_name(Changes::CREATE, name, &node, 0);
        Ok(directory.attach(Bytes::copy(name), node))
    }

    /// Checks that the caller may make such a node in `parent`, and works out its owner and mode. For
    /// a server it is only a draft.
    pub(super) fn new_node(
        &self,
        parent: &Location,
        new: NewNode,
        mode: Mode,
    ) -> Result<Arc<Node>> {
        let who = &*self.credentials;
        parent.check_writable()?;
        parent.node().check_insertion(who)?;
        let file_system = &parent.mount.file_system;
        let mut owner = Ownership::of(who);
        let inherited = parent.node().mode() & S_ISGID;
        if inherited != 0 {
            owner.gid = parent.node().owner().gid;
        }
        let mut bits = mode.permissions();
        if matches!(new, NewNode::Directory) {
            bits = bits & !(S_ISUID | S_ISGID) | inherited;
        } else if bits & S_IXGRP != 0 && !keeps_set_group_id(who, owner.gid) {
            bits &= !S_ISGID;
        }
        let inherits_acl = parent.node().has_default_acl() && !matches!(new, NewNode::Symlink(_));
        if !inherits_acl {
            bits &= !self.view.umask().0;
        }
        let special =
            |kind: FileType, device| (kind.mode_bits() | bits, Body::special(kind, device));
        let (mode, body) = match new {
            NewNode::Regular => {
                (S_IFREG | bits, Body::Regular(Contents::charged_to(file_system.quota())))
            }
            NewNode::Directory => (S_IFDIR | bits, Body::empty_directory()),
            NewNode::Symlink(target) => (S_IFLNK | 0o777, Body::Symlink(Bytes::copy(target))),
            NewNode::Fifo => special(FileType::Fifo, Device::default()),
            NewNode::Socket => special(FileType::Socket, Device::default()),
            _ if !who.is_capable(CAP_MKNOD) => return Err(Errno::EPERM),
            NewNode::CharacterDevice(device) => special(FileType::CharacterDevice, device),
            NewNode::BlockDevice(device) => special(FileType::BlockDevice, device),
        };
        let node = file_system.new_node(mode, owner, body);
        if inherits_acl {
            node.inherit_acl(parent.node())?;
        }
        Ok(node)
    }
}

fn add_link(directory: &mut LockedDirectory, name: &[u8], node: &Arc<Node>) -> Result<()> {
    directory.table.reserve()?;
    let may_revive = node.awaits_name.swap(false, Relaxed);
    node.change_links(|links| links.checked_add(1).filter(|_| links != 0 || may_revive))
        .ok_or(if node.links() == 0 { Errno::ENOENT } else { Errno::EMLINK })?;
    directory.attach(Bytes::copy(name), node.clone());
    node.times.note_change();
    directory.node().times.note_modification();
    Ok(())
}
