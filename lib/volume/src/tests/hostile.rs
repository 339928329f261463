//! Damage, failing disks, and requests that make no sense.

use alloc::rc::Rc;
use alloc::vec::Vec;
use alloc::{format, vec};

use bulkhead_abi::fuse::{Operation, ROOT};
use bulkhead_disk::Block;
use fastrand::Rng;
use linux_raw_sys::errno::{EIO, EUCLEAN};
use linux_raw_sys::general::{O_DIRECT, O_RDWR};
use zerocopy::{FromBytes, IntoBytes};

use super::audit::audit;
use super::disk::{Image, MemoryDisk};
use super::rig::{MIB, Rig, Sheet};
use crate::device::checksum;
use crate::superblock::Superblock;
use crate::{Error, Reader};

fn furnished(files: u32) -> Rig {
    let mut rig = Rig::new(8 * MIB, 32);
    rig.named(Operation::Symlink, ROOT, b"link\0", "0").unwrap();
    for number in 0..files {
        let (node, handle) = rig.create(ROOT, &format!("{number}")).unwrap();
        rig.write(handle, 5000, &[1; 5000], 0).unwrap();
        rig.set_xattr(node, "user.a", &[2; 100], 0).unwrap();
    }
    rig.server.commit().unwrap();
    rig
}

fn bytes(image: &mut Image, block: u64) -> &mut Block {
    Rc::make_mut(image.contents.get_mut(&block).unwrap())
}

fn edit_superblock(image: &mut Image, edit: impl FnOnce(&mut Superblock)) {
    let mut superblock = Superblock::read_from_prefix(bytes(image, 0)).ok().unwrap().0;
    edit(&mut superblock);
    superblock.encode(bytes(image, 0));
}

fn read_all(image: Image) -> Result<(), Error> {
    let (mut reader, mut offset) = (Reader::open(MemoryDisk::new(image, 32))?, 0);
    while let Some(entry) = reader.next_entry(ROOT, offset)? {
        if entry.name == b"link" {
            reader.link_text(entry.node)?;
        }
        reader.xattrs(entry.node)?;
        let start = reader.next_data(entry.node, 0)?.unwrap_or(0);
        reader.next_hole(entry.node, start)?;
        reader.read(entry.node, start, &mut [0; 9000])?;
        offset = entry.next_offset;
    }
    Ok(())
}

#[test]
fn damage_to_any_metadata_is_reported_and_left_as_found() {
    let (mut rig, mut random) = (furnished(40), Rng::with_seed(1));
    let volume = rig.server.volume();
    for block in volume.tree.homes(&mut volume.device).into_iter().chain([0]) {
        let mut image = rig.image();
        bytes(&mut image, block)[random.usize(..if block == 0 { 512 } else { 4096 })] ^= 4;
        assert!(matches!(read_all(image.clone()), Err(Error::Damaged(_))));
        let disk = MemoryDisk::new(image, 32);
        let state = disk.state.clone();
        if let Ok(mut rig) = Rig::on(disk) {
            let mut remove = |number| rig.unlink(ROOT, &format!("{number}")).err();
            assert_eq!((0..40).find_map(&mut remove), Some(EUCLEAN));
            assert_eq!(rig.mkdir(ROOT, "new"), Err(EUCLEAN));
            assert!(rig.server.commit().is_err() && rig.attributes(ROOT).is_ok());
        }
        assert_eq!(state.borrow().calls[1], 0);
    }
    let mut image = rig.image();
    [2, 3].into_iter().for_each(|home| bytes(&mut image, home)[99] ^= 1);
    assert!(matches!(Rig::on(MemoryDisk::new(image, 32)), Err(Error::Damaged(_))));
}

#[test]
fn a_newer_format_is_named() {
    let mut image = furnished(0).image();
    edit_superblock(&mut image, |superblock| superblock.version = 2);
    assert_eq!(read_all(image), Err(Error::NewerVersion(2)));
}

#[test]
fn forgeries_with_good_checksums_cause_no_panic() {
    let (mut rig, mut random) = (furnished(4), Rng::with_seed(2));
    let (root, mut refused) = (rig.server.volume().tree.root_block(), 0);
    for _ in 0..500 {
        let mut image = rig.image();
        for _ in 0..3 {
            bytes(&mut image, root)[random.usize(..1700)] =
                [0, 1, 255, random.u8(..)][random.usize(..4)];
        }
        let pointer = [root, checksum(bytes(&mut image, root))];
        edit_superblock(&mut image, |superblock| {
            superblock.tree.as_mut_bytes().copy_from_slice(pointer.as_bytes());
        });
        refused += usize::from(read_all(image.clone()).is_err());
        if let Ok(mut rig) = Rig::on(MemoryDisk::new(image, 32)) {
            _ = rig.open(3, O_RDWR).and_then(|handle| rig.write(handle, 100, &[1; 20_000], 0));
            _ = (
                rig.truncate(4, 10),
                rig.rename((ROOT, "2"), (ROOT, "3"), 0),
                rig.mkdir(ROOT, "d"),
            );
            _ = rig.server.commit();
        }
    }
    assert!((100..500).contains(&refused));
}

#[test]
fn after_a_failed_write_it_only_reads() {
    let mut rig = furnished(1);
    let handle = rig.open(3, O_RDWR).unwrap();
    rig.disk.borrow_mut().fails_writes = true;
    assert_eq!(rig.write(handle, 0, &[3; 4096], O_DIRECT), Err(EIO));
    rig.disk.borrow_mut().fails_writes = false;
    assert_eq!((rig.mkdir(ROOT, "new"), rig.sync_data(handle)), (Err(EIO), Err(EIO)));
    assert_eq!(rig.server.failure(), Some(&Error::Io));
    assert_eq!(rig.read(handle, 4000, 1002, 0).unwrap(), [vec![0; 1000], vec![1; 2]].concat());
}

#[test]
fn garbage_does_no_harm_and_a_reader_changes_nothing() {
    let (mut rig, mut random) = (furnished(4), Rng::with_seed(3));
    let operations: Vec<_> = (0..0x5000).filter_map(Operation::from_number).collect();
    for client in [3, 1] {
        rig.client = client;
        for _ in 0..10_000 {
            let odd = [0, 0, 1, 4096, 0x61, 0x62_0061, i64::MAX as u64, u64::MAX, random.u64(..)];
            let mut word =
                || if random.bool() { random.u64(..12) } else { odd[random.usize(..odd.len())] };
            let words: [u64; 12] = core::array::from_fn(|_| word());
            let body = &words.as_bytes()[..random.usize(..200).min(96)];
            _ = rig.call(operations[random.usize(..operations.len())], random.u64(..9), &[body]);
            let mut sheet = Sheet { bytes: body.to_vec(), fetched: 0 };
            _ = rig.server.serve(random.u32(3..5), &mut sheet, words[0] as usize, 0);
            assert!(client == 1 || !rig.server.is_dirty());
        }
    }
    rig.server.commit().unwrap();
    audit(rig.image());
}
