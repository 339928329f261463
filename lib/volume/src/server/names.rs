//! Requests about names.

use bulkhead_abi::fuse::{Count, Create, Entry, Forget, MakeDirectory, MakeNode};
use bulkhead_disk::Disk;
use linux_raw_sys::errno::{EINVAL, ENAMETOOLONG, ENOENT, ENOTDIR};
use linux_raw_sys::general::{
    S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFMT, S_IFREG, S_IFSOCK,
};

use super::Server;
use super::attributes::{PERMISSIONS, VALID_SECONDS};
use super::message::Call;
use crate::error::{Fault, require};
use crate::files::MAX_LINK_TEXT;
use crate::items::Inode;

impl<D: Disk> Server<D> {
    fn answer_entry(&mut self, call: &mut Call, inode: Option<Inode>) {
        let mut entry = Entry { valid_seconds: [VALID_SECONDS; 2], ..Entry::default() };
        if let Some(inode) = inode {
            (entry.node, entry.attributes) = (inode.number, inode.attributes());
            self.clients.add_lookup(call.client, inode.number);
        }
        call.answer(&entry);
    }

    pub(super) fn lookup(&mut self, call: &mut Call) -> Result<(), Fault> {
        let parent = self.volume.node(call.request.node)?;
        require(parent.is_directory(), ENOTDIR)?;
        let node = match call.name()? {
            b"." => Some(parent.number),
            b".." => (parent.links > 0).then_some(parent.parent),
            name => self.volume.find(parent.number, name)?.map(|entry| entry.node),
        };
        node.map(|node| self.clients.check_lookup(call.client, node)).transpose()?;
        let inode = node.map(|node| self.volume.inode(node)).transpose()?;
        self.answer_entry(call, inode);
        Ok(())
    }

    pub(super) fn forget(&mut self, call: &mut Call) -> Result<(), Fault> {
        for _ in 0..call.take::<Count>()?.count {
            let Forget { node, count } = call.take()?;
            self.clients.forget(call.client, node, count);
            self.reap(node);
        }
        Ok(())
    }

    /// Gives back the new node.
    fn make(&mut self, call: &mut Call, mode: u32, device: u32) -> Result<u64, Fault> {
        let name = call.name()?;
        let mut text: &[u8] = &[];
        if mode & S_IFMT == S_IFLNK {
            text = call.name()?;
            require(!text.is_empty(), ENOENT)?;
            require(text.len() <= MAX_LINK_TEXT, ENAMETOOLONG)?;
        }
        self.clients.check_lookup(call.client, 0)?;
        let (uid, gid) = (call.request.uid, call.request.gid);
        let inode = Inode { mode, device, uid, gid, ..Inode::default() };
        let inode = self.volume.make(call.request.node, name, inode, text, call.now)?;
        self.answer_entry(call, Some(inode));
        Ok(inode.number)
    }

    pub(super) fn symlink(&mut self, call: &mut Call) -> Result<(), Fault> {
        self.make(call, S_IFLNK | 0o777, 0).map(drop)
    }

    pub(super) fn make_node(&mut self, call: &mut Call) -> Result<(), Fault> {
        let MakeNode { mode, device, .. } = call.take()?;
        let (file_type, device) = match mode & S_IFMT {
            0 => (S_IFREG, 0),
            file_type @ (S_IFREG | S_IFIFO | S_IFSOCK) => (file_type, 0),
            file_type @ (S_IFCHR | S_IFBLK) => (file_type, device),
            _ => return Err(Fault::Refused(EINVAL)),
        };
        self.make(call, file_type | mode & PERMISSIONS, device).map(drop)
    }

    pub(super) fn make_directory(&mut self, call: &mut Call) -> Result<(), Fault> {
        let MakeDirectory { mode, .. } = call.take()?;
        self.make(call, S_IFDIR | mode & PERMISSIONS, 0).map(drop)
    }

    pub(super) fn create(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Create { flags, mode, .. } = call.take()?;
        self.clients.check_handle(call.client)?;
        let node = self.make(call, S_IFREG | mode & PERMISSIONS, 0)?;
        self.answer_opened(call, node, flags);
        Ok(())
    }

    pub(super) fn link(&mut self, call: &mut Call) -> Result<(), Fault> {
        let (node, name) = (call.take()?, call.name()?);
        self.clients.check_lookup(call.client, node)?;
        let inode = self.volume.link(call.request.node, name, node, call.now)?;
        self.answer_entry(call, Some(inode));
        Ok(())
    }

    fn adopt(&mut self, orphan: Option<u64>) {
        if let Some(node) = orphan {
            self.unlinked.insert(node);
            self.reap(node);
        }
    }

    pub(super) fn unlink(&mut self, call: &mut Call, is_directory: bool) -> Result<(), Fault> {
        let orphan = self.volume.unlink(call.request.node, call.name()?, is_directory, call.now)?;
        self.adopt(orphan);
        if orphan.is_some_and(|node| self.synchronised.contains(&node)) {
            self.volume.commit()?;
        }
        Ok(())
    }

    pub(super) fn rename(
        &mut self,
        call: &mut Call,
        new_parent: u64,
        flags: u32,
    ) -> Result<(), Fault> {
        let (from, to) = ((call.request.node, call.name()?), (new_parent, call.name()?));
        let orphan = self.volume.rename(from, to, flags, call.now)?;
        self.adopt(orphan);
        Ok(())
    }

    pub(super) fn read_link(&mut self, call: &mut Call) -> Result<(), Fault> {
        let inode = self.volume.node(call.request.node)?;
        require(inode.file_type() == S_IFLNK, EINVAL)?;
        let text = self.volume.link_text(&inode)?;
        call.answer(&text[..]);
        self.note_access(call, inode);
        Ok(())
    }
}
