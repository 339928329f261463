//! The window while its lock is held.

use std::fs::{self, File};

use super::table::{Mark, Table};
use super::{Window, WindowError, copy, space};
use crate::Digest;
use crate::disk::{self, Doing, Lock};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Node {
    Absent,
    /// Attached, and content to see offsets reused.
    Unmarked,
    Marking(Mark),
}

impl Node {
    pub fn is_attached(self) -> bool {
        self != Self::Absent
    }
}

pub(super) struct Session<'a> {
    pub window: &'a Window,
    pub node: Node,
    /// Only ranges that are still pinned are kept in `retired`.
    pub table: Table,
    _lock: Lock,
}

impl<'a> Session<'a> {
    pub fn begin(window: &'a Window) -> Result<Self, WindowError> {
        // The whole folder is a cache, which the user may have deleted.
        disk::create_folder(&window.leases_folder())?;
        let _lock = Lock::exclusive(&window.folder.join("lock"))?;
        let node = match Lock::is_held(&window.node_path())? {
            true => Mark::read(&window.node_path())?.map_or(Node::Unmarked, Node::Marking),
            false => Node::Absent,
        };
        let path = window.path();
        let length =
            disk::unless_missing(fs::metadata(&path)).doing("open", &path)?.map(|m| m.len());
        match Table::read(&window.folder)?.filter(|table| Some(table.size) == length) {
            Some(mut table) => {
                table.retired.retain(|&(_, mark)| node == Node::Marking(mark));
                Ok(Self { window, node, table, _lock })
            }
            None if node.is_attached() => Err(WindowError::Unusable),
            None => {
                let mut session = Self { window, node, table: Table::empty(window.size), _lock };
                session.rebuild()?;
                Ok(session)
            }
        }
    }

    /// The old file is unlinked and not truncated, which would kill a QEMU that is still exiting.
    pub fn rebuild(&mut self) -> Result<(), WindowError> {
        let (window, path) = (self.window, self.window.path());
        Table::delete(&window.folder)?;
        for lease in disk::list_folder(&window.leases_folder())? {
            disk::remove_file(&lease)?;
        }
        disk::remove_file(&path)?;
        File::create_new(&path)
            .and_then(|file| file.set_len(window.size))
            .doing("create", &path)?;
        self.table = Table::empty(window.size);
        self.save()
    }

    pub fn save(&self) -> Result<(), WindowError> {
        Ok(self.table.write(&self.window.folder)?)
    }

    pub fn open_data(&self) -> Result<File, WindowError> {
        let path = self.window.path();
        Ok(File::options().write(true).open(&path).doing("open", &path)?)
    }

    /// Whether it has a lease, or is being copied.
    pub fn is_busy(&self, contents: Digest) -> Result<bool, WindowError> {
        Ok(Lock::is_held(&self.window.lease_path(contents))?)
    }

    /// The attached node's mark, if that node has marked the image.
    pub fn pin(&self, contents: Digest) -> Result<Option<Mark>, WindowError> {
        let mark = Mark::read(&self.window.lease_path(contents))?;
        Ok(mark.filter(|&mark| self.node == Node::Marking(mark)))
    }

    /// Drops images that have left the store, and copies whose maker was killed.
    pub fn drop_dead_slots(&mut self) -> Result<bool, WindowError> {
        let mut dead = Vec::new();
        for (&contents, slot) in &self.table.slots {
            let wanted = slot.ready && self.window.is_stored(contents);
            if !wanted && !self.is_busy(contents)? {
                dead.push(contents);
            }
        }
        self.drop_slots(&dead)?;
        Ok(!dead.is_empty())
    }

    /// Once this returns, no index on disk names their ranges, which may then be overwritten.
    pub fn drop_slots(&mut self, images: &[Digest]) -> Result<(), WindowError> {
        if images.is_empty() {
            return Ok(());
        }
        for &contents in images {
            if let (Some(slot), Some(mark)) =
                (self.table.slots.remove(&contents), self.pin(contents)?)
            {
                self.table.retired.push((slot.range(), mark));
            }
        }
        self.save()?;
        for &contents in images {
            disk::remove_file(&self.window.lease_path(contents))?;
        }
        Ok(())
    }

    /// Covers every gap, and so finishes the work of a command that was killed before its turn.
    pub fn punch_gaps(&self) -> Result<(), WindowError> {
        let data = self.open_data()?;
        for gap in space::gaps(self.table.size, self.table.slots.values().map(|slot| slot.range()))
        {
            copy::punch(&data, gap).doing("free space in", &self.window.path())?;
        }
        Ok(())
    }
}
