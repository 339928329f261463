//! Looking through a tree for an archive, and telling what differs from the image.
//!
//! A lookup leaves a dentry behind for good. A survey leaves none, so it takes no more memory for a
//! large tree than for a small one. What it finds is only to be read.

use bulkhead_base::{Errno, Result};
use bulkhead_image::{FileType, PAGE_SIZE};

use super::file_system::Kind;
use super::{Dentry, Location, View};
use crate::bytes::Bytes;
use crate::node::{Body, Node};
use crate::served::Handle;
use crate::{OpenFlags, Sink};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    All,
    /// The names that have been looked up or changed. All others are as in the image.
    Used,
}

/// A name that a directory has, or had in the image.
pub struct Child {
    name: Bytes,
    /// Where the survey of the directory goes on.
    pub next_position: u64,
    /// `None` if it has been removed.
    pub location: Option<Location>,
    /// The type of what the image has in this place.
    pub in_image: Option<FileType>,
    /// Whether it is that very file, changed or not.
    pub is_original: bool,
}

impl Child {
    pub fn name(&self) -> &[u8] {
        &self.name
    }
}

impl Node {
    /// A store through a mapping changes no time.
    pub(crate) fn is_pristine(&self) -> bool {
        self.times.is_pristine() && !self.contents().is_some_and(|it| it.was_mapped_for_writing())
    }
}

impl Location {
    /// The first name at or after a position, which starts at zero. A name that stays is found exactly
    /// once, whatever else changes meanwhile. Crosses mounts, and finds nothing in `/proc`.
    pub fn next_child(&self, view: &View, position: u64, scope: Scope) -> Result<Option<Child>> {
        if self.is_synthetic() {
            return Ok(None);
        }
        if self.node().served().is_some() {
            return self.next_served_child(view, position);
        }
        let directory = self.lock_directory()?;
        let Some((position, name)) = directory.table.next_name(position, scope == Scope::Used)
        else {
            return Ok(None);
        };
        let lower = directory.table.get_lower(&name);
        let dentry = match directory.table.get(&name) {
            Some(dentry) => dentry.cloned(),
            None => {
                let node =
                    self.mount.file_system.peek_image_node(lower.ok_or(Errno::EIO)?.inode)?;
                Some(Dentry::new(Some(&self.dentry), name.clone(), node))
            }
        };
        drop(directory);
        let number = dentry.as_ref().map(|dentry| dentry.node.number);
        let is_original = lower.is_some_and(|lower| Some(lower.inode.0.into()) == number);
        let mut location = dentry.map(|dentry| self.with(dentry));
        if let Some(at) = location.as_mut().filter(|at| at.dentry.is_mounted_on()) {
            view.mounts.cross(at);
        }
        let in_image = lower.map(|lower| lower.file_type);
        Ok(Some(Child { name, next_position: position + 1, location, in_image, is_original }))
    }

    fn next_served_child(&self, view: &View, position: u64) -> Result<Option<Child>> {
        let Some((name, next_position)) = self.dentry.node.next_served_name(position)? else {
            return Ok(None);
        };
        let mut location = self.lock_directory()?.lookup(&name)?.map(|dentry| self.with(dentry));
        if let Some(at) = &mut location {
            view.mounts.cross(at);
            at.current_status()?;
        }
        Ok(Some(Child { name, next_position, location, in_image: None, is_original: false }))
    }

    pub fn is_synthetic(&self) -> bool {
        self.mount.file_system.is_synthetic()
    }

    /// Whether the file is as the compartment found it. Gaining, losing or moving a name is a change
    /// to the file and to its directory, but not to those above.
    pub fn is_pristine(&self) -> bool {
        self.node().is_pristine()
    }

    pub fn comes_from_image(&self) -> bool {
        self.mount.file_system.origin(self.node()).is_some()
    }

    /// If so, a name outside [`Scope::Used`] may lead to a changed file.
    pub fn has_changed_hard_links(&self) -> bool {
        self.mount.file_system.has_changed_hard_links()
    }

    /// Leaves the times alone. Reads less than asked for only at the end of the file.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let (limit, mut sink) = (buffer.len(), Sink::own(buffer));
        match &self.node().body {
            Body::Regular(contents) => contents.read(offset, limit, &mut sink),
            Body::Served => {
                let handle = Handle::open(&self.dentry.node, OpenFlags::RDONLY)?;
                handle.read_at(offset, OpenFlags::RDONLY, &mut sink).map(|()| sink.done())
            }
            _ => Err(Errno::EINVAL),
        }
    }

    /// Where a regular file's bytes lie in the image, unless they have been copied from there.
    pub fn image_offset(&self) -> Option<u64> {
        self.node().contents()?.image_offset().filter(|_| !self.is_in_code())
    }

    /// Gives a new file bytes of the image, at no cost in memory.
    pub fn take_from_image(&self, offset: u64, size: u64) -> Result<()> {
        let (Kind::Overlay(image), Some(contents)) =
            (&self.mount.file_system.kind, self.node().contents())
        else {
            return Err(Errno::EINVAL);
        };
        let bytes = image.bytes().get(offset as usize..).and_then(|rest| rest.get(..size as usize));
        let bytes = bytes.filter(|_| offset.is_multiple_of(PAGE_SIZE)).ok_or(Errno::EINVAL)?;
        contents.take_from_image(bytes, offset);
        Ok(())
    }
}
