//! Checks all of a volume.

use alloc::collections::BTreeMap;
use alloc::vec;

use bulkhead_abi::fuse::ROOT;

use super::disk::{Image, MemoryDisk};
use crate::Server;
use crate::items::Kind;

/// Opens the volume, and sees that every block, node and link is accounted for exactly once.
pub fn audit(image: Image) {
    let mut server = Server::open(MemoryDisk::new(image, 32)).unwrap();
    server.commit().unwrap();
    let volume = server.volume();
    let mut blocks = volume.tree.homes(&mut volume.device);

    let (mut links, mut directories) = (BTreeMap::from([(ROOT, 2)]), vec![ROOT]);
    while let Some(directory) = directories.pop() {
        let mut from = 0;
        while let Some(entry) = volume.entry(directory, from..=u64::MAX).unwrap() {
            let inode = volume.inode(entry.node).unwrap();
            assert_eq!(entry.file_type, inode.mode >> 12);
            *links.entry(entry.node).or_default() += 1;
            if inode.is_directory() {
                assert_eq!((inode.parent, links.insert(entry.node, 2)), (directory, Some(1)));
                *links.entry(directory).or_default() += 1;
                directories.push(entry.node);
            }
            from = entry.next_offset;
        }
    }
    assert_eq!(links.len() as u64, volume.census.nodes);
    assert!(volume.item(0, Kind::Orphan, 0..=u64::MAX).unwrap().is_none());
    let mut from = 0;
    while let Some((key, _)) = volume.tree.first(&mut volume.device, from..=u128::MAX).unwrap() {
        assert!(links.contains_key(&((key >> 72) as u64)));
        from = ((key >> 72) + 1) << 72;
    }

    for (node, count) in links {
        let (inode, before, mut from) = (volume.inode(node).unwrap(), blocks.len(), 0);
        while let Some(extent) = volume.extent_from(node, from).unwrap() {
            assert!(extent.start >= from);
            blocks.extend(extent.on_disk());
            from = extent.end;
        }
        assert_eq!((inode.links, inode.blocks), (count, (blocks.len() - before) as u64));
    }
    blocks.sort_unstable();
    assert!(blocks.is_sorted_by(|left, right| left < right));
    for run in blocks.chunk_by(|left, right| left + 1 == *right) {
        volume.space.verify_used(&mut volume.device, run[0], run.len() as u64).unwrap();
    }
    assert_eq!(volume.space.summary().used, blocks.len() as u64);
    assert_eq!(volume.space.marked(&mut volume.device), blocks.len() as u64);
}
