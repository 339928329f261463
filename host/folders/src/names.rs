//! Looks names up, and links, moves and removes them.

use std::fs::File;
use std::sync::Arc;

use bulkhead_abi::fuse::{Count, Entry, Forget};
use rustix::fs::{self, AtFlags, FileType, RenameFlags};
use rustix::io::{Errno, Result};

use crate::Folder;
use crate::host::{self, Status};
use crate::message::{Body, Name};

/// A removed file lasts until it is forgotten, for the sake of an open that has looked it up already.
/// One of this size gives up its room at once.
const LARGE_SECTORS: u64 = 2048;

impl Folder {
    pub(crate) fn lookup(&mut self, parent: u64, name: Name) -> Result<Entry> {
        let directory = self.nodes.reach_directory(parent)?;
        self.lookup_in(&directory, parent, name)
    }

    fn lookup_in(&mut self, directory: &File, parent: u64, name: Name) -> Result<Entry> {
        let status = Status::of_child(directory, name)?;
        let known = self.nodes.known(&status);
        if let Some(file) = known.and_then(|id| self.nodes.kept(id)) {
            let id = self.nodes.enter(known, &status, parent, name)?;
            return self.entry(id, &file, &status);
        }
        // The name may be another file's by now.
        let file = Arc::new(host::find(directory, name)?);
        let status = Status::of(&file)?;
        let id = self.nodes.enter(self.nodes.known(&status), &status, parent, name)?;
        self.nodes.keep(id, &file);
        self.entry(id, &file, &status)
    }

    pub(crate) fn forget(&mut self, mut body: Body) -> Result<()> {
        for _ in 0..body.take::<Count>()?.count {
            let Forget { node, count } = body.take()?;
            self.nodes.forget(node, count);
        }
        Ok(())
    }

    pub(crate) fn read_link(&mut self, id: u64) -> Result<Vec<u8>> {
        if self.nodes.get(id)?.kind != FileType::Symlink {
            return Err(Errno::INVAL);
        }
        Ok(fs::readlinkat(self.nodes.reach(id)?, "", Vec::new())?.into_bytes())
    }

    pub(crate) fn link(&mut self, parent: u64, id: u64, name: Name) -> Result<Entry> {
        let (directory, file) = (self.nodes.reach_directory(parent)?, self.nodes.reach(id)?);
        let (status, path) = (Status::of(&file)?, host::path_to(&file));
        // A second name would keep a privileged program alive after the host has replaced it.
        let has_capability = fs::getxattr(&path, "security.capability", &mut [0u8; 0][..]).is_ok();
        if status.is_special() || status.is_set_id() || has_capability {
            return Err(Errno::PERM);
        }
        fs::linkat(fs::CWD, &path, &*directory, name.path(), AtFlags::SYMLINK_FOLLOW)?;
        self.lookup_in(&directory, parent, name)
    }

    pub(crate) fn remove(&mut self, parent: u64, name: Name, flags: AtFlags) -> Result<()> {
        let directory = self.nodes.reach_directory(parent)?;
        let removed = Status::of_child(&directory, name)?;
        fs::unlinkat(&*directory, name.path(), flags)?;
        self.note_removal(&removed);
        Ok(())
    }

    pub(crate) fn rename(
        &mut self,
        parent: u64,
        new_parent: u64,
        flags: u32,
        mut names: Body,
    ) -> Result<()> {
        let (name, new_name) = (names.name()?, names.last_name()?);
        let flags = RenameFlags::from_bits_retain(flags);
        // `WHITEOUT` would leave a device behind.
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL);
        }
        let from = self.nodes.reach_directory(parent)?;
        let to = self.nodes.reach_directory(new_parent)?;
        let (moved, other) = (Status::of_child(&from, name)?, Status::of_child(&to, new_name));
        fs::renameat_with(&*from, name.path(), &*to, new_name.path(), flags)?;

        self.note_move(&moved, new_parent, new_name);
        match other {
            Ok(other) if flags.contains(RenameFlags::EXCHANGE) => {
                self.note_move(&other, parent, name);
            }
            Ok(other) if other.identity != moved.identity => self.note_removal(&other),
            _ => {}
        }
        Ok(())
    }

    fn note_move(&mut self, status: &Status, parent: u64, name: Name) {
        if let Some(id) = self.nodes.known(status) {
            // It fails only if the client has forgotten the parent.
            let _ = self.nodes.place(id, parent, name);
        }
    }

    /// `status` is from before the removal.
    fn note_removal(&mut self, status: &Status) {
        if status.links <= 1 || status.kind == FileType::Directory {
            self.note_loss_of_names(status);
        }
    }

    pub(crate) fn note_loss_of_names(&mut self, status: &Status) {
        let known = self.nodes.known(status);
        if known.is_some_and(|id| self.nodes.get(id).is_ok_and(|node| !node.opened.is_empty())) {
            return;
        }
        self.views.discard(status.identity);
        if let Some(id) = known.filter(|_| status.sectors >= LARGE_SECTORS) {
            self.nodes.let_go(id);
        }
    }
}
