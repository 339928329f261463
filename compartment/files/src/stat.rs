//! The `stat` family.

use bulkhead_base::{Errno, Result, UserPointer, UserString};
use bulkhead_vfs::{AtFlags, Caller, DirFd, Fd, Location, Status, Timestamp, flags};
use linux_raw_sys::general::*;
use zerocopy::{Immutable, IntoBytes};

use crate::path::resolve;

/// The unit of a block count, whatever the block size.
const SECTOR: u64 = 512;
const SYNC_FLAGS: AtFlags = AtFlags::FORCE_SYNC.union(AtFlags::DONT_SYNC);

/// `struct stat`.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
pub struct Stat {
    device: u64,
    number: u64,
    links: u64,
    mode: u32,
    uid: u32,
    gid: u32,
    _padding: u32,
    represents: u64,
    size: u64,
    block_size: u64,
    blocks: u64,
    times: [Time; 3],
    _reserved: [u64; 3],
}

/// Both `struct timespec` and `struct statx_timestamp`.
#[repr(C)]
#[derive(Default, IntoBytes, Immutable)]
struct Time {
    seconds: i64,
    nanoseconds: u64,
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self { seconds: time.seconds, nanoseconds: time.nanoseconds.into() }
    }
}

/// `struct statx`.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
pub struct Statx {
    mask: u32,
    block_size: u32,
    attributes: u64,
    links: u32,
    uid: u32,
    gid: u32,
    /// Sixteen bits, and as many spare.
    mode: u32,
    number: u64,
    size: u64,
    blocks: u64,
    known_attributes: u64,
    accessed: Time,
    born: Time,
    changed: Time,
    modified: Time,
    represents: [u32; 2],
    device: [u32; 2],
    mount_id: u64,
    _reserved: [u64; 13],
}

const _: () =
    assert!(size_of::<Stat>() == size_of::<stat>() && size_of::<Statx>() == size_of::<statx>());

flags! {
    StatxMask {
        BASIC_STATS = STATX_BASIC_STATS, TYPE = STATX_TYPE, MODE = STATX_MODE, NLINK = STATX_NLINK,
        UID = STATX_UID, GID = STATX_GID, ATIME = STATX_ATIME, MTIME = STATX_MTIME,
        CTIME = STATX_CTIME, INO = STATX_INO, SIZE = STATX_SIZE, BLOCKS = STATX_BLOCKS,
        BTIME = STATX_BTIME, MNT_ID = STATX_MNT_ID, RESERVED = STATX__RESERVED,
    }
}

pub fn stat(caller: &Caller, path: UserString, out: UserPointer<Stat>) -> Result<()> {
    newfstatat(caller, DirFd::CWD, path, out, AtFlags::empty())
}

pub fn lstat(caller: &Caller, path: UserString, out: UserPointer<Stat>) -> Result<()> {
    newfstatat(caller, DirFd::CWD, path, out, AtFlags::SYMLINK_NOFOLLOW)
}

pub fn fstat(caller: &Caller, fd: Fd, out: UserPointer<Stat>) -> Result<()> {
    write_stat(&caller.descriptors.get_any(fd)?.current_status()?, out)
}

pub fn newfstatat(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    out: UserPointer<Stat>,
    flags: AtFlags,
) -> Result<()> {
    write_stat(&find(caller, from, path, flags)?.current_status()?, out)
}

pub fn statx(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    flags: AtFlags,
    mask: StatxMask,
    out: UserPointer<Statx>,
) -> Result<()> {
    if flags.contains(SYNC_FLAGS) || mask.contains(StatxMask::RESERVED) {
        return Err(Errno::EINVAL);
    }
    let location = find(caller, from, path, flags)?;
    let status = location.current_status()?;
    out.write(&Statx {
        mask: (StatxMask::BASIC_STATS | StatxMask::MNT_ID).bits(),
        block_size: Status::BLOCK_SIZE as u32,
        attributes: if location.is_mount_root() { STATX_ATTR_MOUNT_ROOT.into() } else { 0 },
        links: status.links,
        uid: status.uid,
        gid: status.gid,
        mode: status.mode,
        number: status.number,
        size: status.size,
        blocks: status.allocated / SECTOR,
        known_attributes: STATX_ATTR_MOUNT_ROOT.into(),
        accessed: status.accessed.into(),
        born: Time::default(),
        changed: status.changed.into(),
        modified: status.modified.into(),
        represents: [status.represents.major, status.represents.minor],
        device: [status.device.major, status.device.minor],
        mount_id: location.mount_id().into(),
        _reserved: [0; _],
    })
}

#[inline]
fn find(caller: &Caller, from: DirFd, path: UserString, flags: AtFlags) -> Result<Location> {
    flags.only(
        AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::EMPTY_PATH | SYNC_FLAGS,
    )?;
    if path.0.is_null() && flags.contains(AtFlags::EMPTY_PATH) {
        return caller.resolve(from, b"", flags);
    }
    resolve(caller, from, path, flags)
}

#[inline]
fn write_stat(status: &Status, out: UserPointer<Stat>) -> Result<()> {
    out.write(&Stat {
        device: status.device.encoded(),
        number: status.number,
        links: status.links.into(),
        mode: status.mode,
        uid: status.uid,
        gid: status.gid,
        _padding: 0,
        represents: status.represents.encoded(),
        size: status.size,
        block_size: Status::BLOCK_SIZE,
        blocks: status.allocated / SECTOR,
        times: [status.accessed.into(), status.modified.into(), status.changed.into()],
        _reserved: [0; _],
    })
}
