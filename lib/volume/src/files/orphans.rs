//! Nodes whose room is still to be freed. They are listed, so that a crash leaks nothing.

use bulkhead_disk::Disk;

use super::extents::FILE_END;
use crate::Error;
use crate::items::{Kind, key};
use crate::volume::{Need, Volume};

impl<D: Disk> Volume<D> {
    /// Frees a node that has no names.
    pub fn destroy(&mut self, node: u64) -> Result<(), Error> {
        let mut inode = self.inode(node)?;
        self.free(&mut inode, 0..FILE_END, Need::Nothing)?;
        let rest = key(node, Kind::LinkText, 0)..=key(node, Kind::XattrValue, u64::MAX);
        while let Some((key, _)) = self.tree.first(&mut self.device, rest.clone())? {
            self.prepare(Need::Nothing, 0)?;
            self.tree.remove(&mut self.device, key)?;
        }
        self.prepare(Need::Nothing, 0)?;
        self.census.nodes = self.census.nodes.saturating_sub(1);
        self.remove(node, Kind::Inode, 0)?;
        self.remove(0, Kind::Orphan, node)
    }

    fn each_orphan(&mut self, act: fn(&mut Self, u64) -> Result<(), Error>) -> Result<(), Error> {
        let mut from = 0;
        while let Some((node, _)) = self.item(0, Kind::Orphan, from..=u64::MAX)? {
            self.inode(node)?;
            act(self, node)?;
            from = node + 1;
        }
        Ok(())
    }

    fn inspect(&mut self, node: u64) -> Result<(), Error> {
        let mut from = 0;
        while let Some(extent) = self.extent_from(node, from)? {
            self.space.verify_used(&mut self.device, extent.block, extent.count())?;
            from = extent.end;
        }
        let (mut from, to) = (key(node, Kind::LinkText, 0), key(node, Kind::XattrValue, u64::MAX));
        while let Some((key, _)) = self.tree.first(&mut self.device, from..=to)? {
            from = key + 1;
        }
        Ok(())
    }

    /// Finishes what the last server left.
    pub fn recover(&mut self) -> Result<(), Error> {
        // Freeing may commit, so damage is looked for first.
        self.space.verify_used(&mut self.device, self.tree.root_block(), 1)?;
        self.each_orphan(Self::inspect)?;
        // That server may have ended before its last flush. The blocks that its last commit freed
        // must not be used while a power cut could still undo it.
        self.device.disk.flush()?;
        self.each_orphan(|volume, node| {
            let mut inode = volume.inode(node)?;
            volume.prepare(Need::Nothing, 0)?;
            if inode.links == 0 { volume.destroy(node) } else { volume.trim(&mut inode) }
        })
    }
}
