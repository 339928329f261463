//! Full volumes, full hosts, and volumes that are large.

use alloc::{format, vec};

use bulkhead_abi::fuse::ROOT;
use fastrand::Rng;
use linux_raw_sys::errno::{ENOSPC, ESTALE};
use linux_raw_sys::general::{FALLOC_FL_KEEP_SIZE, O_DIRECT};

use super::audit::audit;
use super::disk::{Image, MemoryDisk};
use super::rig::{MIB, Rig};
use crate::{Error, MAX_SIZE, MIN_SIZE, Reader, format};

fn fill(rig: &mut Rig, handle: u64) -> u64 {
    let mut size = 0;
    loop {
        match rig.write(handle, size, &[7; 50_000], 0) {
            Ok(count) => size += u64::from(count),
            Err(errno) => {
                assert_eq!(errno, ENOSPC);
                return size;
            }
        }
    }
}

#[test]
fn a_full_volume_or_host_keeps_what_it_took_and_can_be_emptied() {
    for (size, host_room) in [(MIN_SIZE, None), (4 * MIB, None), (1024 * MIB, Some(700))] {
        let mut rig = Rig::new(size, 288);
        rig.disk.borrow_mut().host_room = host_room;
        let empty = rig.free_blocks();
        let (node, handle) = rig.create(ROOT, "big").unwrap();
        let size = fill(&mut rig, handle);
        assert!(size > rig.image().reserved * 4096 / 2);
        let made = (0..).take_while(|number| rig.mkdir(ROOT, &format!("{number}")).is_ok()).count();
        assert_eq!(rig.write(handle, 0, &[7; 9000], 0), Ok(9000));
        rig.server.commit().unwrap();
        audit(rig.image());
        let mut data = vec![0; size as usize];
        Reader::open(MemoryDisk::new(rig.image(), 32)).unwrap().read(node, 0, &mut data).unwrap();
        assert!(data == vec![7; size as usize]);

        rig.unlink(ROOT, "big").unwrap();
        rig.server.connect(1, false);
        let (_, handle) = rig.create(ROOT, "again").unwrap();
        assert!(fill(&mut rig, handle) + 8192 >= size);
        rig.unlink(ROOT, "again").unwrap();
        rig.server.disconnect(1);
        rig.server.commit().unwrap();
        rig.client = 2;
        assert!(rig.free_blocks() + made as u64 >= empty);
    }
}

#[test]
fn room_that_was_set_aside_can_be_written_when_the_rest_is_full() {
    let mut rig = Rig::new(4 * MIB, 288);
    let (_, kept) = rig.create(ROOT, "kept").unwrap();
    assert_eq!(rig.allocate(kept, 0, 4 * MIB, 0), Err(ENOSPC));
    rig.allocate(kept, 0, MIB, 0).unwrap();
    let (_, other) = rig.create(ROOT, "other").unwrap();
    fill(&mut rig, other);
    (0..128).for_each(|index| assert_eq!(rig.write(kept, index * 8192, &[1; 4096], 0), Ok(4096)));
}

#[test]
fn an_idle_clients_cache_does_not_keep_a_volume_full() {
    let mut rig = Rig::new(2 * MIB, 288);
    let (node, handle) = rig.create(ROOT, "big").unwrap();
    fill(&mut rig, handle);
    rig.release(handle).unwrap();
    rig.client = 2;
    rig.unlink(ROOT, "big").unwrap();
    let (_, handle) = rig.create(ROOT, "next").unwrap();
    assert!(fill(&mut rig, handle) > MIB);
    assert_eq!(rig.attributes(node), Err(ESTALE));
}

#[test]
fn any_size_takes_three_to_five_blocks_to_format() {
    for size in [MIN_SIZE, 128 * MIB + 4096, 64 << 30, MAX_SIZE] {
        let image = Rig::new(size, 32).image();
        assert!((3..=5).contains(&image.contents.len()) && image.reserved == 256);
        audit(image);
    }
    let mut disk = MemoryDisk::new(Image { blocks: 255, ..Image::default() }, 32);
    assert_eq!(format(&mut disk, 0), Err(Error::BadSize));
}

#[test]
fn a_file_across_many_groups_is_freed_whenever_the_power_goes() {
    let mut rig = Rig::new(MAX_SIZE, 32);
    let (node, handle) = rig.create(ROOT, "vast").unwrap();
    rig.allocate(handle, 0, 9 << 30, FALLOC_FL_KEEP_SIZE).unwrap();
    rig.write(handle, 8 << 30, b"far", O_DIRECT).unwrap();
    rig.server.commit().unwrap();
    assert_eq!(rig.read(handle, 8 << 30, 9, 0).unwrap(), b"far");
    rig.truncate(node, 0).unwrap();
    // It has committed part of the way.
    let image = rig.disk.borrow().cut(&mut Rng::with_seed(1));
    assert_eq!(
        Reader::open(MemoryDisk::new(image.clone(), 32)).unwrap().attributes(node).unwrap().size,
        0
    );
    let mut after = Rig::on(MemoryDisk::new(image.clone(), 32)).unwrap();
    assert_eq!(after.attributes(node).unwrap().sectors, 0);
    audit(image);

    rig.server.commit().unwrap();
    rig.write(handle, 0, b"near", 0).unwrap();
    assert!(rig.server.volume().extent_from(node, 0).unwrap().unwrap().block < 256);
}
