//! Lists directories. The offsets are the host's own.

use std::fs::File;

use bulkhead_abi::fuse::{Listed, ROOT, Transfer};
use rustix::fs::{self, FileType, RawDir, SeekFrom};
use rustix::io::{Errno, Result};

use crate::Folder;
use crate::contents::extent;
use crate::host::{Identity, Status};
use crate::message::{Name, put};
use crate::view::can_stand_in;

const BATCH_BYTES: usize = 8192;

impl Folder {
    pub(crate) fn list(&mut self, transfer: Transfer, reply: &mut Vec<u8>) -> Result<()> {
        let (offset, size) = extent(&transfer)?;
        let handle = self.handles.get(transfer.handle)?;
        self.nodes.reach_directory(handle.node)?;
        let own = self.nodes.get(handle.node)?.identity;
        fs::seek(&*handle.file, SeekFrom::Start(offset))?;

        let start = reply.len();
        let mut batch = Vec::with_capacity(BATCH_BYTES);
        let mut entries = RawDir::new(&*handle.file, batch.spare_capacity_mut());
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            let end = reply.len() + (size_of::<Listed>() + name.len()).next_multiple_of(8);
            if end - start > size {
                // An empty reply would say that the listing is over.
                return if reply.len() == start { Err(Errno::INVAL) } else { Ok(()) };
            }
            let is_outside = handle.node == ROOT && name == b"..";
            let identity = if is_outside { own } else { Identity { number: entry.ino(), ..own } };
            let listed = Listed {
                number: self.numbers.of(identity)?,
                next_offset: entry.next_entry_cookie(),
                name_length: name.len() as u32,
                file_type: listed_type(&handle.file, name, entry.file_type()),
            };
            put(reply, listed);
            reply.extend_from_slice(name);
            reply.resize(end, 0);
        }
        Ok(())
    }
}

/// An empty file may stand in for something else, so its type is left for a lookup to tell.
fn listed_type(directory: &File, name: &[u8], kind: FileType) -> u32 {
    let status = || Status::of_child(directory, Name::new(name)?);
    match kind {
        FileType::Unknown => 0,
        FileType::RegularFile if status().ok().is_none_or(|status| can_stand_in(&status)) => 0,
        _ => kind.as_raw_mode() >> 12,
    }
}
