//! Listing a served directory.

use alloc::sync::Arc;

use bulkhead_abi::fuse::{Listed, Operation};
use bulkhead_base::{Errno, Result};
use bulkhead_image::FileType;
use zerocopy::FromBytes;

use super::Handle;
use crate::bytes::Bytes;
use crate::node::Node;
use crate::{DirectoryEntry, OpenFlags};

/// As much as the C library asks for at once.
const BATCH_SIZE: usize = 32 << 10;
const ONE_SIZE: usize = 1024;

type Emit<'a> = &'a mut dyn FnMut(u64, DirectoryEntry) -> bool;

impl Handle {
    /// Offers `emit` one batch of entries, each with the offset after it, until it declines.
    pub(super) fn list_from(&self, offset: u64, emit: Emit) -> Result<()> {
        self.list_some(offset, BATCH_SIZE, emit)
    }

    fn list_some(&self, offset: u64, size: usize, emit: Emit) -> Result<()> {
        let message = self.tap.transfer(Operation::ReadDirectory, (offset, size), self.flags)?;
        let batch = self.served()?.connection.ask_for_bytes(message, size)?;
        let mut rest = &batch[..];
        while let Ok((listed, after)) = Listed::read_from_prefix(rest) {
            let length = listed.name_length as usize;
            let is_name =
                |name: &&[u8]| !name.is_empty() && !name.iter().any(|it| b"/\0".contains(it));
            let name = after.get(..length).filter(is_name).ok_or(Errno::EIO)?;
            let file_type = FileType::from_mode((listed.file_type & 0xf) << 12);
            if !emit(listed.next_offset, DirectoryEntry { name, number: listed.number, file_type })
            {
                break;
            }
            rest = after.get(length.next_multiple_of(8)..).unwrap_or_default();
        }
        Ok(())
    }
}

impl Node {
    /// The first name from that offset on, apart from `.` and `..`, and the offset after it.
    pub fn next_served_name(self: &Arc<Self>, mut offset: u64) -> Result<Option<(Bytes, u64)>> {
        let (handle, mut found) = (Handle::open(self, OpenFlags::DIRECTORY)?, None);
        loop {
            let before = offset;
            handle.list_some(before, ONE_SIZE, &mut |next, entry| {
                offset = next;
                found = (!matches!(entry.name, b"." | b"..")).then(|| Bytes::copy(entry.name));
                found.is_none()
            })?;
            if found.is_some() || offset == before {
                return Ok(found.map(|name| (name, offset)));
            }
        }
    }
}
