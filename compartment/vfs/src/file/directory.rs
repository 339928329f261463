//! Open directories. `.` and `..` have the first two positions.

use alloc::vec::Vec;

use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_image::FileType;

use super::{DirectoryEntry, FileOperations, Request, Seeking, Sink};
use crate::node::Body;
use crate::tree::child_number;

const DOTS: u64 = 2;

type Emit<'a> = &'a mut dyn FnMut(u64, DirectoryEntry) -> bool;

/// Returns the position among the other entries to go on from, unless `emit` has declined.
fn list_dots(request: &Request, emit: Emit) -> Option<u64> {
    let dentry = &request.file.location().dentry;
    if request.offset == 0 && !emit(0, dentry.listed_as(b".")) {
        return None;
    }
    if request.offset <= 1 && !emit(1, dentry.parent().as_ref().unwrap_or(dentry).listed_as(b".."))
    {
        return None;
    }
    Some(request.offset.saturating_sub(DOTS))
}

pub(super) struct Stored;

impl FileOperations for Stored {
    fn read(&self, _: &Request, _: &mut Sink) -> Result<()> {
        Err(Errno::EISDIR)
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }

    fn list(&self, request: &Request, emit: Emit) -> Result<()> {
        let mut directory = request.file.location().lock_directory()?;
        if directory.node().links() == 0 {
            return Err(Errno::ENOENT);
        }
        request.file.note_access();
        if let Some(from) = list_dots(request, emit) {
            directory.table.list(from, |position, entry| emit(position + DOTS, entry));
        }
        Ok(())
    }
}

type Listing = Vec<(Vec<u8>, FileType)>;

/// A synthetic directory. It keeps its listing until it is rewound, so that positions hold.
#[derive(Default)]
pub(super) struct Computed(Mutex<Option<Listing>>);

impl FileOperations for Computed {
    fn read(&self, _: &Request, _: &mut Sink) -> Result<()> {
        Err(Errno::EISDIR)
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }

    fn list(&self, request: &Request, emit: Emit) -> Result<()> {
        let node = request.file.node();
        let Body::Synthetic(directory) = &node.body else { return Err(Errno::ENOTDIR) };
        let mut kept = self.0.lock();
        kept.take_if(|_| request.offset == 0);
        let listing = kept.get_or_insert_with(|| directory.list(request.caller));
        let Some(from) = list_dots(request, emit) else { return Ok(()) };
        for (index, (name, file_type)) in listing.iter().enumerate().skip(from as usize) {
            let (number, file_type) = (child_number(node.number, name), Some(*file_type));
            if !emit(index as u64 + DOTS, DirectoryEntry { name, number, file_type }) {
                break;
            }
        }
        Ok(())
    }
}
