//! Giving a file its contents and attributes.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use core::ops::Range;

use bulkhead_base::{Credentials, Errno, random};
use bulkhead_vfs::{
    Caller, DirFd, FileType, Location, Mode, NewTime, OpenFile, OpenFlags, Source, TransferFlags,
    XattrFlags,
};

use super::entry::Entry;
use super::reader::Reader;
use crate::error::{Fault, Result};
use crate::format::{CHUNK, zeros};

const PAGE: usize = 4096;
const MAX_XATTR_NAME: usize = 255;
const MAX_XATTR_VALUE: usize = 64 * 1024;

/// A new file in the working directory, which replaces no other until it is whole.
pub struct Draft<'a> {
    caller: &'a Caller,
    pub file: Arc<OpenFile>,
    /// Where a file cannot do without one.
    pub passing_name: Option<String>,
}

impl<'a> Draft<'a> {
    pub fn new(caller: &'a Caller) -> Result<Self> {
        let open =
            |name: &[u8], flags| caller.open(DirFd::CWD, name, flags | OpenFlags::WRONLY, Mode(0));
        let (file, passing_name) = match open(b".", OpenFlags::TMPFILE) {
            Err(Errno::EOPNOTSUPP) => {
                let name = format!(".bulkhead-{:016x}", random::number());
                (open(name.as_bytes(), OpenFlags::CREAT | OpenFlags::EXCL)?, Some(name))
            }
            file => (file?, None),
        };
        Ok(Draft { caller, file, passing_name })
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.passing_name {
            let _ = self.caller.unlink(DirFd::CWD, name.as_bytes());
        }
    }
}

pub fn receive_regular(draft: &Draft, reader: &mut Reader, entry: &Entry) -> Result<()> {
    let Draft { caller, file, .. } = draft;
    let size = entry.sparse_size.unwrap_or(entry.stored);
    // A file that was only moved, or given another mode, took no memory before and takes none now.
    let is_shared = entry.sparse_size.is_none()
        && entry.image_offset.is_some_and(|at| file.location().take_from_image(at, size).is_ok());
    let mut buffer = zeros(size.min(CHUNK as u64) as usize)?;
    let mut present = [0; PAGE];
    for extent in reader.extents(entry)? {
        for start in extent.clone().step_by(CHUNK) {
            let chunk = &mut buffer[..(extent.end - start).min(CHUNK as u64) as usize];
            reader.read(chunk)?;
            let write =
                |run: Range<usize>| write_all(caller, file, start + run.start as u64, &chunk[run]);
            let mut unwritten = 0;
            for (at, page) in (0..).step_by(PAGE).zip(chunk.chunks(PAGE)) {
                let present = &mut present[..page.len()];
                if is_shared {
                    file.read_at(start + at as u64, present)?;
                }
                if page == present {
                    write(unwritten..at)?;
                    unwritten = at + page.len();
                }
            }
            write(unwritten..chunk.len())?;
        }
    }
    Ok(file.truncate(caller, size)?)
}

fn write_all(caller: &Caller, file: &OpenFile, offset: u64, bytes: &[u8]) -> Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        let (mut source, at) = (Source::own(&bytes[done..]), Some(offset + done as u64));
        done += file.write(caller, &mut source, at, TransferFlags::empty())?;
    }
    Ok(())
}

/// The owner comes first, since changing it clears the set-ID bits. The mode follows the extended
/// attributes, so that it prevails over an access control list that disagrees with it.
pub fn set_attributes(who: &Credentials, file: &Location, entry: &mut Entry) -> Result<()> {
    file.set_owner(who, Some(entry.uid), Some(entry.gid))?;
    for (name, value) in entry.xattrs.drain(..) {
        if name.len() > MAX_XATTR_NAME || name.contains(&0) || value.len() > MAX_XATTR_VALUE {
            return Err(Fault::bad_archive("an extended attribute is one that Linux cannot hold"));
        }
        match file.set_xattr(who, &name, value, XattrFlags::empty()) {
            // As with Docker, those of other systems are dropped.
            Ok(()) | Err(Errno::EOPNOTSUPP | Errno::EPERM) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    if file.file_type() != Some(FileType::Symlink) {
        file.set_mode(who, Mode(entry.mode))?;
    }
    let time = NewTime::At(entry.modified);
    Ok(file.set_times(who, time, time)?)
}

pub fn remove_xattrs(who: &Credentials, file: &Location) -> Result<()> {
    let names = file.xattr_names(who)?;
    let mut names = names.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    Ok(names.try_for_each(|name| file.remove_xattr(who, name))?)
}
