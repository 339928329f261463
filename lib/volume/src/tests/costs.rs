//! How often the disk is called.

use alloc::vec;

use bulkhead_abi::fuse::ROOT;
use linux_raw_sys::general::O_DIRECT;

use super::rig::{MIB, Rig};

/// Reads, writes and flushes.
fn calls(rig: &mut Rig, act: impl FnOnce(&mut Rig)) -> [usize; 3] {
    rig.disk.borrow_mut().calls = [0; 3];
    act(rig);
    rig.disk.borrow().calls
}

#[test]
fn transfers_and_commits_take_few_calls() {
    let rig = &mut Rig::new(64 << 30, 288);
    let (_, file) = rig.create(ROOT, "file").unwrap();
    let data = vec![1; MIB as usize];
    assert_eq!(calls(rig, |rig| _ = rig.write(file, 0, &data, 0)), [0, 1, 0]);
    assert_eq!(calls(rig, |rig| _ = rig.sync_data(file)), [0, 2, 2]);
    assert_eq!(calls(rig, |rig| _ = rig.read(file, 0, 1 << 20, O_DIRECT)), [1, 0, 0]);
    let overwrite =
        |rig: &mut Rig| (0..9).for_each(|at| _ = rig.write(file, at << 13, &[2; 4096], 0));
    assert_eq!(calls(rig, overwrite), [0, 0, 0]);
    assert_eq!(calls(rig, |rig| _ = rig.sync_data(file)), [0, 1, 1]);
    let scan = |rig: &mut Rig| (0..256).for_each(|at| _ = rig.read(file, at << 12, 4096, 0));
    assert!(calls(rig, scan)[0] < 12);
    rig.server.commit().unwrap();
    assert!(!rig.server.is_dirty());
    assert_eq!(calls(rig, |rig| _ = rig.server.commit()), [0, 0, 0]);
}

#[test]
fn only_the_removal_of_a_synchronised_file_is_committed_at_once() {
    let rig = &mut Rig::new(16 * MIB, 288);
    let [_, (_, journal)] = ["scratch", "journal"].map(|name| rig.create(ROOT, name).unwrap());
    rig.sync_data(journal).unwrap();
    assert_eq!(calls(rig, |rig| rig.unlink(ROOT, "scratch").unwrap()), [0, 0, 0]);
    rig.unlink(ROOT, "journal").unwrap();
    assert!(!rig.server.is_dirty());
}
