//! Several clients.

use bulkhead_abi::fuse::{FLOCK, Lock, Locking, Operation, ROOT};
use linux_raw_sys::errno::{EAGAIN, EBADF, EBUSY, ENFILE, EROFS, ETXTBSY};
use linux_raw_sys::general::{F_RDLCK, F_UNLCK, F_WRLCK, O_RDONLY, O_RDWR};
use zerocopy::IntoBytes;

use super::rig::{Answer, MIB, Rig, parse};

fn locking(handle: u64, kind: u32, start: u64, end: u64, flags: u32) -> Locking {
    Locking { handle, owner: 7, lock: Lock { start, end, kind, pid: 42 }, flags, unused: 0 }
}

fn set(rig: &mut Rig, client: u32, locking: Locking) -> Answer<()> {
    rig.client = client;
    rig.call(Operation::SetLock, 0, &[locking.as_bytes()]).map(drop)
}

/// A file that clients 1 and 2 have open. The second is the one that sends.
fn shared() -> (Rig, u64, [u64; 2]) {
    let mut rig = Rig::new(8 * MIB, 32);
    let (node, first) = rig.create(ROOT, "file").unwrap();
    rig.client = 2;
    let second = rig.open(node, O_RDWR).unwrap();
    (rig, node, [first, second])
}

#[test]
fn record_locks_split_and_last_until_their_client_leaves() {
    let (mut rig, _, [first, second]) = shared();
    set(&mut rig, 1, locking(first, F_WRLCK, 0, 99, 0)).unwrap();
    set(&mut rig, 1, locking(first, F_UNLCK, 40, 59, 0)).unwrap();
    rig.release(first).unwrap();
    set(&mut rig, 2, locking(second, F_WRLCK, 40, 59, 0)).unwrap();
    let wanted = locking(second, F_RDLCK, 50, 60, 0);
    assert_eq!(set(&mut rig, 2, wanted), Err(EAGAIN));
    let held: Lock = parse(rig.call(Operation::GetLock, 0, &[wanted.as_bytes()]).unwrap());
    assert_eq!(held, Lock { start: 60, end: 99, kind: F_WRLCK, pid: 0 });
    rig.server.disconnect(1);
    set(&mut rig, 2, wanted).unwrap();
}

#[test]
fn a_flock_goes_with_its_handle() {
    let (mut rig, _, [first, second]) = shared();
    set(&mut rig, 1, locking(first, F_RDLCK, 0, 0, FLOCK)).unwrap();
    set(&mut rig, 2, locking(second, F_WRLCK, 0, 9, 0)).unwrap();
    assert_eq!(set(&mut rig, 2, locking(second, F_WRLCK, 0, 0, FLOCK)), Err(EAGAIN));
    rig.client = 1;
    rig.release(first).unwrap();
    set(&mut rig, 2, locking(second, F_WRLCK, 0, 0, FLOCK)).unwrap();
}

#[test]
fn a_claim_keeps_writers_out() {
    let (mut rig, node, [_, second]) = shared();
    let claim =
        |rig: &mut Rig| rig.call(Operation::Claim, node, &[[second, 0].as_bytes()]).map(drop);
    assert_eq!(claim(&mut rig), Err(EBUSY));
    rig.server.connect(1, false);
    claim(&mut rig).unwrap();
    rig.client = 1;
    assert_eq!((rig.open(node, O_RDWR), rig.truncate(node, 9)), (Err(ETXTBSY), Err(ETXTBSY)));
    rig.open(node, O_RDONLY).unwrap();
    rig.server.disconnect(2);
    rig.open(node, O_RDWR).unwrap();
}

#[test]
fn a_client_has_only_its_own_handles_and_rights() {
    let (mut rig, node, [first, second]) = shared();
    assert_eq!((rig.write(first, 0, b"x", 0), rig.release(first)), (Err(EBADF), Err(EBADF)));
    assert!(!rig.has_changed);
    rig.write(second, 0, b"x", 0).unwrap();
    assert!(rig.has_changed);
    rig.client = 3;
    assert_eq!((rig.open(node, O_RDWR), rig.unlink(ROOT, "file")), (Err(EROFS), Err(EROFS)));
    assert_eq!((0..20_000).find_map(|_| rig.open(node, O_RDONLY).err()), Some(ENFILE));
    rig.client = 1;
    rig.open(node, O_RDONLY).unwrap();
}
