//! `statfs` and `fstatfs`.

use bulkhead_base::{Result, UserPointer, UserString};
use bulkhead_vfs::{AtFlags, Caller, DirFd, Fd, Location, Status};
use linux_raw_sys::general::NAME_MAX;
use zerocopy::{Immutable, IntoBytes};

use crate::path::resolve;

// From statfs(2). The other flags have the values that they have for mount(2).
const ST_VALID: u64 = 0x20;
const ST_RELATIME: u64 = 0x1000;

/// `struct statfs`.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
pub struct Statfs {
    magic: u64,
    block_size: u64,
    blocks: u64,
    free_blocks: u64,
    available_blocks: u64,
    nodes: u64,
    free_nodes: u64,
    id: u64,
    longest_name: u64,
    fragment_size: u64,
    flags: u64,
    _reserved: [u64; 4],
}

pub fn statfs(caller: &Caller, path: UserString, out: UserPointer<Statfs>) -> Result<()> {
    out.write(&describe(caller, &resolve(caller, DirFd::CWD, path, AtFlags::empty())?)?)
}

pub fn fstatfs(caller: &Caller, fd: Fd, out: UserPointer<Statfs>) -> Result<()> {
    out.write(&describe(caller, caller.descriptors.get_any(fd)?.location())?)
}

fn describe(caller: &Caller, location: &Location) -> Result<Statfs> {
    let status = location.file_system_status(&caller.view)?;
    let blocks = status.capacity.total / Status::BLOCK_SIZE;
    let free_blocks = status.capacity.free / Status::BLOCK_SIZE;
    Ok(Statfs {
        magic: status.magic.into(),
        block_size: Status::BLOCK_SIZE,
        blocks,
        free_blocks,
        available_blocks: free_blocks,
        // Only room limits the nodes, and a file with contents takes a block of it.
        nodes: blocks,
        free_nodes: free_blocks,
        id: status.device.encoded(),
        longest_name: NAME_MAX.into(),
        fragment_size: Status::BLOCK_SIZE,
        flags: ST_VALID | ST_RELATIME | u64::from(location.mount_flags().bits()),
        _reserved: [0; _],
    })
}
