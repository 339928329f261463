//! Describes files, and changes their owners, modes, sizes and times.

use std::fs::File;

use bulkhead_abi::fuse::{Attributes, Described, Entry, Fields, Room, SetAttributes};
use rustix::fs::{self, AtFlags, FileType, OFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};

use crate::Folder;
use crate::host::{self, PERMISSIONS, Status};
use crate::message::LONGEST_NAME;

const ATTRIBUTES_VALID_NANOSECONDS: u32 = 1_000_000;
const DIRECTORY_NAME_VALID_NANOSECONDS: u32 = 100_000_000;

impl Folder {
    fn attributes(&mut self, id: u64, file: &File, status: &Status) -> Result<Attributes> {
        let node = self.nodes.get(id)?;
        // On overlayfs a file is born again when it is copied up.
        node.born = status.born;
        let view = self.views.get(node, file, status);
        let times = [status.accessed, status.modified, status.changed];
        Ok(Attributes {
            number: self.numbers.of(status.identity)?,
            size: status.size,
            sectors: status.sectors,
            seconds: times.map(|time| time.0),
            nanoseconds: times.map(|time| time.1),
            mode: view.mode(),
            links: status.links,
            uid: view.uid,
            gid: view.gid,
            device: view.device,
            block_size: status.block_size,
            unused: 0,
        })
    }

    /// For a lookup that has been counted. A failure takes that back.
    pub(crate) fn entry(&mut self, id: u64, file: &File, status: &Status) -> Result<Entry> {
        let attributes =
            self.attributes(id, file, status).inspect_err(|_| self.nodes.forget(id, 1))?;
        let is_directory = status.kind == FileType::Directory;
        let name_valid = if is_directory { DIRECTORY_NAME_VALID_NANOSECONDS } else { 0 };
        Ok(Entry {
            node: id,
            generation: 0,
            valid_seconds: [0; 2],
            valid_nanoseconds: [name_valid, ATTRIBUTES_VALID_NANOSECONDS],
            attributes,
        })
    }

    fn describe(&mut self, id: u64, file: &File) -> Result<Described> {
        Ok(Described {
            valid_seconds: 0,
            valid_nanoseconds: ATTRIBUTES_VALID_NANOSECONDS,
            unused: 0,
            attributes: self.attributes(id, file, &Status::of(file)?)?,
        })
    }

    pub(crate) fn get_attributes(&mut self, id: u64) -> Result<Described> {
        let file = self.nodes.reach_or_open(id)?;
        self.describe(id, &file)
    }

    pub(crate) fn set_attributes(&mut self, id: u64, change: SetAttributes) -> Result<Described> {
        let file = self.nodes.reach_or_open(id)?;
        let before = Status::of(&file)?;
        if before.is_special() {
            return Err(Errno::PERM);
        }
        let fields = change.fields;
        let times = Timestamps {
            last_access: time(&change, 0, Fields::ACCESSED, Fields::ACCESSED_NOW)?,
            last_modification: time(&change, 1, Fields::MODIFIED, Fields::MODIFIED_NOW)?,
        };
        let mut view = self.views.get(self.nodes.get(id)?, &file, &before);
        if fields.contains(Fields::MODE) && before.kind == FileType::Symlink {
            return Err(Errno::OPNOTSUPP);
        }
        host::clear_set_id(&file)?;
        if fields.contains(Fields::SIZE) {
            self.truncate(id, &change)?;
        }
        if fields.intersects(Fields::MODE | Fields::UID | Fields::GID) {
            let pick = |field, new, old| if fields.contains(field) { new } else { old };
            view.permissions = pick(Fields::MODE, change.mode & PERMISSIONS, view.permissions);
            view.uid = pick(Fields::UID, change.uid, view.uid);
            view.gid = pick(Fields::GID, change.gid, view.gid);
            // This moves the time of change, even a link's, and takes away a file capability.
            if self.views.may_change(&before) {
                let _ = fs::chownat(&*file, "", None, None, AtFlags::EMPTY_PATH);
            }
            self.views.set(&file, &Status::of(&file)?, view)?;
        }
        if fields.intersects(Fields::ACCESSED | Fields::MODIFIED) {
            fs::utimensat(fs::CWD, host::path_to(&file), &times, AtFlags::empty())?;
        }
        self.describe(id, &file)
    }

    fn truncate(&mut self, id: u64, change: &SetAttributes) -> Result<()> {
        if change.fields.contains(Fields::HANDLE) {
            let handle = self.handles.get(change.handle)?;
            if handle.node != id {
                return Err(Errno::BADF);
            }
            if handle.access != OFlags::RDONLY {
                return fs::ftruncate(&*handle.file, change.size);
            }
        }
        fs::ftruncate(self.open_regular(id, OFlags::WRONLY)?, change.size)
    }

    /// Gives the daemon the owner's bits that the host left off a file, and hides that from the
    /// compartment. Says whether there were any to give.
    pub(crate) fn take_needed_permissions(&mut self, id: u64) -> Result<bool> {
        let file = self.nodes.reach(id)?;
        let status = Status::of(&file)?;
        if self.views.needed_permissions(&status) & !status.permissions == 0 {
            return Ok(false);
        }
        let view = self.views.get(self.nodes.get(id)?, &file, &status);
        self.views.set(&file, &status, view).map(|()| true)
    }

    pub(crate) fn room(&mut self, id: u64) -> Result<Room> {
        let room = fs::fstatvfs(self.nodes.reach_or_open(id)?)?;
        Ok(Room {
            blocks: room.f_blocks,
            free_blocks: room.f_bfree,
            available_blocks: room.f_bavail,
            nodes: room.f_files,
            free_nodes: room.f_ffree,
            block_size: room.f_bsize as u32,
            longest_name: room.f_namemax.min(LONGEST_NAME as u64) as u32,
            fragment_size: room.f_frsize as u32,
            unused: [0; 7],
        })
    }
}

fn time(change: &SetAttributes, index: usize, given: Fields, now: Fields) -> Result<Timespec> {
    let tv_nsec = match change.nanoseconds[index] {
        _ if !change.fields.contains(given) => fs::UTIME_OMIT,
        _ if change.fields.contains(now) => fs::UTIME_NOW,
        nanoseconds @ ..1_000_000_000 => nanoseconds.into(),
        _ => return Err(Errno::INVAL),
    };
    Ok(Timespec { tv_sec: change.seconds[index], tv_nsec })
}
