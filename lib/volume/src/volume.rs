//! An open volume, its commits, and the room that it keeps back for them.
//!
//! An operation checks everything, calls [`Volume::prepare`], and then acts. Only `prepare` commits
//! unasked, so the volume must be consistent at each call of it. Past it, only damage or the disk
//! can fail an operation, and after those nothing more is written.

use bulkhead_abi::fuse::ROOT;
use bulkhead_disk::Disk;
use linux_raw_sys::general::S_IFDIR;

use crate::Error;
use crate::cache::Cache;
use crate::device::{BLOCK, Borrowed, Device, checksum};
use crate::error::verify;
use crate::items::{Inode, Time};
use crate::space::{Space, Summary, usable};
use crate::superblock::{Census, MAGIC, MAX_SIZE, MIN_SIZE, Superblock, VERSION};
use crate::tree::Tree;

const MAX_DIRTY_TREE: usize = 384;
const MAX_DIRTY_MAP: usize = 64;
/// An operation changes the tree in up to 12 places, each of which may take two pages on each level.
const PAGES_PER_LEVEL: u64 = 24;
/// For extents that split, a page is kept back for so many blocks in use, up to so many pages.
const BLOCKS_PER_PAGE: u64 = 64;
const MAX_PROMISED: u64 = 4096;

/// What an operation does. Each must leave some blocks to those before it here.
#[derive(Clone, Copy)]
pub enum Need {
    /// Deletes, or overwrites.
    Nothing,
    /// Writes to blocks that its file has already, which may split an extent.
    Promised,
    More,
}

pub struct Volume<D> {
    pub device: Device<D>,
    pub space: Space,
    pub tree: Tree,
    pub cache: Cache,
    pub census: Census,
    /// Whether fdatasync(2) needs a commit.
    pub has_more_than_times: bool,
    pub failure: Option<Error>,
}

/// Makes an empty volume of the whole disk. `now` is in nanoseconds since the epoch.
pub fn format(disk: &mut impl Disk, now: u64) -> Result<(), Error> {
    let (blocks, granted) = (disk.blocks(), MIN_SIZE / BLOCK);
    if !(granted..=MAX_SIZE / BLOCK).contains(&blocks) {
        return Err(Error::BadSize);
    }
    disk.reserve(0..granted).or(Err(Error::Full))?;
    let summary = Summary { blocks, granted, used: 0, map: 0 };
    let census = Census { nodes: 1, next_node: ROOT + 1, salt: checksum(&now.to_le_bytes()) };
    let mut volume = Volume::new(Device::new(Borrowed(disk))?, summary, Tree::empty(), census);
    let mode = S_IFDIR | 0o755;
    let mut root =
        Inode { number: ROOT, parent: ROOT, size: BLOCK, mode, links: 2, ..Inode::default() };
    root.stamp(Time::Accessed, now);
    root.stamp_modified(now);
    volume.store(&root)?;
    volume.commit()
}

impl<D: Disk> Volume<D> {
    fn new(device: Device<D>, summary: Summary, tree: Tree, census: Census) -> Self {
        let (space, cache) = (Space::new(summary), Cache::default());
        Volume { device, space, tree, cache, census, has_more_than_times: false, failure: None }
    }

    /// It only reads.
    pub fn open(disk: D) -> Result<Self, Error> {
        let mut device = Device::new(disk)?;
        let superblock = Superblock::load(&mut device)?;
        let tree = Tree::open(&mut device, superblock.tree)?;
        let mut volume = Volume::new(device, superblock.space, tree, superblock.census);
        verify(volume.inode(ROOT)?.is_directory(), "its root is not a directory")?;
        Ok(volume)
    }

    pub fn check_health(&self) -> Result<(), Error> {
        self.failure.map_or(Ok(()), Err)
    }

    /// Ends all writing, unless the error is only a want of room.
    pub fn note(&mut self, error: Error) {
        if error != Error::Full {
            self.failure.get_or_insert(error);
        }
    }

    /// The blocks that must stay free when so many are in use.
    fn margin(&self, need: Need, used: u64) -> u64 {
        // As tall as the tree is likely to get, lest its growth eat what was kept back.
        let height = u64::from(self.space.summary().blocks.ilog(32) + 1).max(self.tree.height());
        PAGES_PER_LEVEL * height
            + match need {
                Need::Nothing => 0,
                Need::Promised => PAGES_PER_LEVEL,
                Need::More => 2 * PAGES_PER_LEVEL + (used / BLOCKS_PER_PAGE).min(MAX_PROMISED),
            }
    }

    /// All blocks, those that are free, and those that files can have.
    pub fn room(&self) -> [u64; 3] {
        let Summary { blocks, used, .. } = self.space.summary();
        let free = usable(blocks).saturating_sub(used);
        [usable(blocks), free, free.saturating_sub(self.margin(Need::More, blocks))]
    }

    /// Makes sure of room for one operation that also takes so many blocks, and for the next commit.
    pub fn prepare(&mut self, need: Need, blocks: u64) -> Result<(), Error> {
        self.check_health()?;
        if self.tree.dirty_pages() > MAX_DIRTY_TREE || self.space.dirty_pages() > MAX_DIRTY_MAP {
            self.commit()?;
        } else if self.cache.is_crowded() {
            self.cache.stage(&mut self.device)?;
            self.device.submit()?;
            self.cache.settle();
        }
        loop {
            let dirty = self.tree.dirty_pages() as u64;
            let wanted = dirty + blocks + self.margin(need, self.space.summary().used + blocks);
            if self.space.secure(&mut self.device, wanted) {
                return Ok(());
            } else if dirty == 0 {
                return Err(Error::Full);
            }
            self.commit()?;
        }
    }

    pub fn is_dirty(&self) -> bool {
        self.tree.dirty_pages() > 0 || self.cache.is_dirty() || self.device.has_unflushed()
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.synchronise(self.tree.dirty_pages() > 0)
    }

    /// Makes everything durable, except perhaps times.
    pub fn commit_data(&mut self) -> Result<(), Error> {
        self.synchronise(self.has_more_than_times)
    }

    fn synchronise(&mut self, with_metadata: bool) -> Result<(), Error> {
        self.check_health()?;
        self.cache.stage(&mut self.device)?;
        if with_metadata {
            let tree = self.tree.stage(&mut self.device, &mut self.space)?;
            self.space.stage(&mut self.device)?;
            // All that the superblock leads to is durable before it is.
            self.device.flush()?;
            let (space, census) = (self.space.summary(), self.census);
            Superblock { magic: MAGIC, version: VERSION, space, tree, census }
                .encode(self.device.stage(0)?);
        }
        self.device.flush()?;
        self.cache.settle();
        self.has_more_than_times = false;
        Ok(())
    }
}
