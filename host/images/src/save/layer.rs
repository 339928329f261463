//! An image's files as one layer. The same files always give the same bytes.

use std::collections::HashMap;
use std::io::Write;

use bulkhead_image::{FileType, Inode};
use bulkhead_pax::{Entry, EntryType, end_archive};

use crate::archive::{Role, WHITEOUT};
use crate::{Error, StoredImage};

/// A tar has no way to hold a socket.
pub(super) fn write_layer(image: &StoredImage, out: &mut impl Write) -> Result<(), Error> {
    let mut first_names = HashMap::<_, Vec<u8>>::new();
    image.walk(|names, inode| {
        let mut path = if names.is_empty() { b".".to_vec() } else { names.join(&b'/') };
        let first_name = first_names.get(&inode.number());
        let corrupt = || image.damaged("a file in it is corrupt");
        let (kind, target, data) = match (first_name, inode.file_type()) {
            (Some(first), _) => (EntryType::Link, Some(&first[..]), None),
            (_, FileType::Regular) => {
                (EntryType::Regular, None, Some(inode.data().ok_or_else(corrupt)?))
            }
            (_, FileType::Symlink) => (EntryType::Symlink, inode.symlink_target(), None),
            (_, FileType::Directory) => (EntryType::Directory, None, None),
            (_, FileType::CharacterDevice) => (EntryType::Char, None, None),
            (_, FileType::BlockDevice) => (EntryType::Block, None, None),
            (_, FileType::Fifo) => (EntryType::Fifo, None, None),
            (_, FileType::Socket) => return Ok(()),
        };
        if kind.is_dir() && path.len() < crate::limits::MAX_PATH {
            path.push(b'/');
        }
        let mut entry = Entry::new(kind, &path, data.map_or(0, |data| data.len() as u64));
        entry.set_target(target.unwrap_or_default());
        if names.iter().any(|name| name.starts_with(WHITEOUT)) {
            entry.add_record(b"comment", Role::File.comment());
        }
        describe(&mut entry, inode);
        let written = entry.write(data.unwrap_or_default(), out);
        if inode.nlink() > 1 && !kind.is_dir() {
            first_names.entry(inode.number()).or_insert(path);
        }
        written.map_err(Error::Output)
    })?;
    end_archive(out).map_err(Error::Output)
}

fn describe(entry: &mut Entry, inode: Inode) {
    entry.header.set_mode(inode.mode() & 0o7777);
    entry.set_owner(inode.uid(), inode.gid());
    entry.set_device(inode.rdev().major, inode.rdev().minor);
    entry.set_time(inode.mtime().seconds, inode.mtime().nanoseconds);
    inode.xattrs().for_each(|xattr| entry.add_xattr(xattr.name, xattr.value));
}
