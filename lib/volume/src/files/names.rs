//! Making and removing names.

use alloc::vec::Vec;

use bulkhead_disk::Disk;
use linux_raw_sys::errno::{
    EEXIST, EISDIR, EMLINK, ENOENT, ENOSPC, ENOTDIR, ENOTEMPTY, EPERM, ESTALE,
};

use crate::Error;
use crate::device::BLOCK;
use crate::error::{Fault, require, verify};
use crate::items::{Inode, Kind, MAX_NODE, Time};
use crate::volume::{Need, Volume};

pub const MAX_LINK_TEXT: usize = 4095;
const MAX_LINKS: u32 = 65000;

impl<D: Disk> Volume<D> {
    /// For a number that a client gave.
    pub fn node(&mut self, node: u64) -> Result<Inode, Fault> {
        self.find_inode(node)?.ok_or(Fault::Refused(ESTALE))
    }

    /// One that has not been removed.
    pub fn directory(&mut self, node: u64) -> Result<Inode, Fault> {
        let inode = self.node(node)?;
        require(inode.is_directory(), ENOTDIR)?;
        require(inode.links > 0, ENOENT)?;
        Ok(inode)
    }

    fn prepare_name(&mut self, parent: u64, name: &[u8]) -> Result<u64, Fault> {
        self.directory(parent)?;
        require(self.find(parent, name)?.is_none(), EEXIST)?;
        let index = self.vacancy(parent, name)?;
        self.prepare(Need::More, 0)?;
        Ok(index)
    }

    /// Notes that a directory's entries have changed, and that it has so many more directories.
    pub fn touch_directory(&mut self, node: u64, more: i32, now: u64) -> Result<(), Error> {
        let mut inode = self.inode(node)?;
        inode.links = inode.links.saturating_add_signed(more);
        inode.stamp_modified(now);
        self.store(&inode)
    }

    /// `inode` has the mode, the owner and the device. `text` is a symbolic link's.
    pub fn make(
        &mut self,
        parent: u64,
        name: &[u8],
        mut inode: Inode,
        text: &[u8],
        now: u64,
    ) -> Result<Inode, Fault> {
        require(self.census.next_node < MAX_NODE, ENOSPC)?;
        let index = self.prepare_name(parent, name)?;
        inode.number = self.census.next_node;
        self.census.next_node += 1;
        self.census.nodes += 1;
        (inode.size, inode.links, inode.parent) =
            if inode.is_directory() { (BLOCK, 2, parent) } else { (text.len() as u64, 1, 0) };
        inode.stamp(Time::Accessed, now);
        inode.stamp_modified(now);
        self.store(&inode)?;
        self.put_parts(inode.number, Kind::LinkText, 0, text)?;
        self.put_entry(parent, index, name, &inode)?;
        self.touch_directory(parent, inode.is_directory().into(), now)?;
        Ok(inode)
    }

    pub fn link_text(&mut self, inode: &Inode) -> Result<Vec<u8>, Error> {
        let text = self.parts(inode.number, Kind::LinkText, 0, MAX_LINK_TEXT)?;
        let is_sound = (1..=MAX_LINK_TEXT).contains(&text.len()) && !text.contains(&0);
        verify(is_sound && text.len() as u64 == inode.size, "a symbolic link makes no sense")?;
        Ok(text)
    }

    pub fn link(&mut self, parent: u64, name: &[u8], node: u64, now: u64) -> Result<Inode, Fault> {
        let mut inode = self.node(node)?;
        let index = self.prepare_name(parent, name)?;
        require(!inode.is_directory(), EPERM)?;
        require(inode.links > 0, ENOENT)?;
        require(inode.links < MAX_LINKS, EMLINK)?;
        inode.links += 1;
        inode.stamp(Time::Changed, now);
        self.store(&inode)?;
        self.put_entry(parent, index, name, &inode)?;
        self.touch_directory(parent, 0, now)?;
        Ok(inode)
    }

    /// Whether a name of this inode may go, for a call that expects a directory or does not.
    pub fn check_removal(&mut self, inode: &Inode, is_directory: bool) -> Result<(), Fault> {
        require(inode.is_directory() == is_directory, if is_directory { ENOTDIR } else { EISDIR })?;
        require(!is_directory || self.entry(inode.number, 0..=u64::MAX)?.is_none(), ENOTEMPTY)
    }

    /// Gives back the node if that was its last name. It is then an orphan.
    pub fn drop_link(&mut self, mut inode: Inode, now: u64) -> Result<Option<u64>, Error> {
        inode.links = if inode.is_directory() { 0 } else { inode.links.saturating_sub(1) };
        inode.stamp(Time::Changed, now);
        self.store(&inode)?;
        if inode.links > 0 {
            return Ok(None);
        }
        self.put(0, Kind::Orphan, inode.number, &[])?;
        Ok(Some(inode.number))
    }

    /// Gives back the node that it made an orphan.
    pub fn unlink(
        &mut self,
        parent: u64,
        name: &[u8],
        is_directory: bool,
        now: u64,
    ) -> Result<Option<u64>, Fault> {
        self.directory(parent)?;
        let entry = self.find(parent, name)?.ok_or(Fault::Refused(ENOENT))?;
        let inode = self.inode(entry.node)?;
        self.check_removal(&inode, is_directory)?;
        self.prepare(Need::Nothing, 0)?;
        self.remove(parent, Kind::Entry, entry.index())?;
        self.touch_directory(parent, -i32::from(is_directory), now)?;
        Ok(self.drop_link(inode, now)?)
    }
}
