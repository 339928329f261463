//! Requests about attributes, plain and extended.

use alloc::vec::Vec;

use bulkhead_abi::fuse::{Count, Described, Fields, Room, SetAttributes, SetXattr};
use bulkhead_disk::Disk;
use linux_raw_sys::errno::{EFBIG, EINVAL, EISDIR, ENODATA, ERANGE, ETXTBSY};
use linux_raw_sys::general::S_IFREG;

use super::Server;
use super::message::Call;
use crate::device::BLOCK;
use crate::error::{Fault, require};
use crate::files::MAX_NAME;
use crate::items::{Inode, MAX_FILE_SIZE, NANOSECONDS, Time};
use crate::volume::Need;

/// The epoch tells a client of every change, so this can be long.
pub const VALID_SECONDS: u64 = 3600;
pub const PERMISSIONS: u32 = 0o7777;
const DAY: i64 = 24 * 3600;
/// A guess, since nodes take room only as they are made.
const NODES_PER_BLOCK: u64 = 16;

fn describe(call: &mut Call, inode: &Inode) {
    let attributes = inode.attributes();
    call.answer(&Described { valid_seconds: VALID_SECONDS, attributes, ..Described::default() });
}

/// `most` is zero to ask for the length.
fn answer_sized(call: &mut Call, most: u32, bytes: &[u8]) -> Result<(), Fault> {
    if most == 0 {
        call.answer(&Count { count: bytes.len() as u32, unused: 0 });
    } else {
        require(bytes.len() <= most as usize, ERANGE)?;
        call.answer(bytes);
    }
    Ok(())
}

pub fn require_regular(inode: &Inode) -> Result<(), Fault> {
    require(inode.file_type() == S_IFREG, if inode.is_directory() { EISDIR } else { EINVAL })
}

impl<D: Disk> Server<D> {
    pub(super) fn get_attributes(&mut self, call: &mut Call) -> Result<(), Fault> {
        describe(call, &self.volume.node(call.request.node)?);
        Ok(())
    }

    pub(super) fn set_attributes(&mut self, call: &mut Call) -> Result<(), Fault> {
        let new: SetAttributes = call.take()?;
        let has = |field| new.fields.contains(field);
        let mut inode = self.volume.node(call.request.node)?;
        if has(Fields::SIZE) {
            require_regular(&inode)?;
            require(new.size <= MAX_FILE_SIZE, EFBIG)?;
            require(!self.clients.is_barred(call.client, inode.number, true), ETXTBSY)?;
            inode.stamp(Time::Modified, call.now);
        }
        if has(Fields::MODE) {
            inode.mode = inode.file_type() | new.mode & PERMISSIONS;
        }
        if has(Fields::UID) {
            inode.uid = new.uid;
        }
        if has(Fields::GID) {
            inode.gid = new.gid;
        }
        for (time, given, by_clock) in [
            (Time::Accessed, Fields::ACCESSED, Fields::ACCESSED_NOW),
            (Time::Modified, Fields::MODIFIED, Fields::MODIFIED_NOW),
        ] {
            let index = time as usize;
            if has(by_clock) {
                inode.stamp(time, call.now);
            } else if has(given) {
                require(new.nanoseconds[index] < NANOSECONDS, EINVAL)?;
                inode.seconds[index] = new.seconds[index];
                inode.nanoseconds[index] = new.nanoseconds[index];
            }
        }
        inode.stamp(Time::Changed, call.now);
        if new.fields.intersects(Fields::SIZE | Fields::UID | Fields::GID) && !inode.is_directory()
        {
            self.drop_capability(inode.number, call.now)?;
        }
        if has(Fields::SIZE) {
            self.volume.resize(&mut inode, new.size)?;
        } else {
            self.volume.prepare(Need::Nothing, 0)?;
            self.volume.store(&inode)?;
        }
        describe(call, &inode);
        Ok(())
    }

    /// Comes before a change to a file's contents or its owner. The client sees to the set-ID bits.
    pub(super) fn drop_capability(&mut self, node: u64, now: u64) -> Result<(), Fault> {
        if self.unprivileged != Some(node) {
            match self.volume.remove_xattr(node, b"security.capability", now) {
                Ok(()) | Err(Fault::Refused(ENODATA)) => self.unprivileged = Some(node),
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// As Linux's `relatime`. No read fails for it.
    pub(super) fn note_access(&mut self, call: &Call, mut inode: Inode) {
        let last = inode.time(Time::Accessed);
        inode.stamp(Time::Accessed, call.now);
        let is_due = last <= inode.time(Time::Modified).max(inode.time(Time::Changed))
            || inode.time(Time::Accessed).0.saturating_sub(last.0) >= DAY;
        if is_due && !call.is_read_only {
            let prepared = self.volume.prepare(Need::Nothing, 0);
            if let Err(error) = prepared.and_then(|()| self.volume.store_times(&inode)) {
                self.volume.note(error);
            }
        }
    }

    pub(super) fn room(&self) -> Room {
        let [blocks, free_blocks, available_blocks] = self.volume.room();
        let free_nodes = available_blocks * NODES_PER_BLOCK;
        Room {
            blocks,
            free_blocks,
            available_blocks,
            nodes: self.volume.census.nodes + free_nodes,
            free_nodes,
            block_size: BLOCK as u32,
            longest_name: MAX_NAME as u32,
            fragment_size: BLOCK as u32,
            ..Room::default()
        }
    }

    pub(super) fn set_xattr(&mut self, call: &mut Call) -> Result<(), Fault> {
        let (SetXattr { size, flags }, name) = (call.take()?, call.name()?);
        let value = call.rest.get(..size as usize).ok_or(Fault::Refused(EINVAL))?;
        self.unprivileged = None;
        self.volume.set_xattr(call.request.node, name, value, flags, call.now)
    }

    pub(super) fn get_xattr(&mut self, call: &mut Call) -> Result<(), Fault> {
        let (Count { count, .. }, name) = (call.take()?, call.name()?);
        let node = self.volume.node(call.request.node)?.number;
        let slot = self.volume.xattr_slot(node, name)?;
        answer_sized(call, count, &self.volume.xattr_value(node, slot)?)
    }

    pub(super) fn list_xattrs(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Count { count, .. } = call.take()?;
        let node = self.volume.node(call.request.node)?.number;
        let names = self.volume.xattr_names(node)?.into_iter();
        let list: Vec<u8> = names.flat_map(|(_, name)| name.into_iter().chain([0])).collect();
        answer_sized(call, count, &list)
    }
}
