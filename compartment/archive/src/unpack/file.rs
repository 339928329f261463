//! Giving a file its contents and attributes.

use bulkhead_base::{Credentials, Errno};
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

/// Makes a file that has no name yet, for the working directory.
pub fn receive_regular(caller: &Caller, reader: &mut Reader, entry: &Entry) -> Result<Location> {
    let file = caller.open(DirFd::CWD, b".", OpenFlags::TMPFILE | OpenFlags::WRONLY, Mode(0))?;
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
            for (index, page) in chunk.chunks(PAGE).enumerate() {
                let (at, present) = (start + (index * PAGE) as u64, &mut present[..page.len()]);
                if is_shared {
                    file.read_at(at, present)?;
                }
                if page != present {
                    write_all(caller, &file, at, page)?;
                }
            }
        }
    }
    file.truncate(caller, size)?;
    Ok(file.location().clone())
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
