//! An image's files as one layer. The same files always give the same bytes.

use std::collections::HashMap;
use std::io::{self, Write};

use bulkhead_image::{FileType, Inode, Timestamp};
use tar::{EntryType, Header};

use super::entry::{Entry, end_archive};
use crate::archive::{Role, WHITEOUT, XATTR_PREFIX};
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
        let written =
            describe(&mut entry, inode).and_then(|()| entry.write(data.unwrap_or_default(), out));
        if inode.nlink() > 1 && !kind.is_dir() {
            first_names.entry(inode.number()).or_insert(path);
        }
        written.map_err(Error::Output)
    })?;
    end_archive(out).map_err(Error::Output)
}

fn describe(entry: &mut Entry, inode: Inode) -> io::Result<()> {
    entry.header.set_mode(inode.mode() & 0o7777);
    entry.set_number(b"uid", inode.uid().into(), 7, Header::set_uid);
    entry.set_number(b"gid", inode.gid().into(), 7, Header::set_gid);
    entry.header.set_device_major(inode.rdev().major)?;
    entry.header.set_device_minor(inode.rdev().minor)?;
    match inode.mtime() {
        Timestamp { seconds: seconds @ 0.., nanoseconds: 0 } => {
            entry.set_number(b"mtime", seconds as u64, 11, Header::set_mtime)
        }
        Timestamp { seconds, nanoseconds } => {
            const SECOND: i128 = 1_000_000_000;
            let time = i128::from(seconds) * SECOND + i128::from(nanoseconds);
            let sign = if time < 0 { "-" } else { "" };
            let text = format!("{sign}{}.{:09}", time.abs() / SECOND, time.abs() % SECOND);
            entry.add_record(b"mtime", text.as_bytes());
        }
    }
    for xattr in inode.xattrs() {
        let name = xattr.name.iter().flat_map(|byte| match byte {
            b'=' => b"%3D",
            b'%' => b"%25",
            other => std::slice::from_ref(other),
        });
        let key: Vec<u8> = XATTR_PREFIX.iter().chain(name).copied().collect();
        entry.add_record(&key, xattr.value);
    }
    Ok(())
}
