//! Visits a volume's files, depth first, with no recursion.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;

use bulkhead_abi::fuse::{Attributes, MAX_DATA, ROOT};
use bulkhead_disk::Disk;
use bulkhead_pax::{Entry, EntryType, pad};
use bulkhead_volume::{DirectoryEntry, Error, Reader};
use rustix::fs::FileType;

use super::Failure;
use super::entry::{begin, describe};

/// A file with more bytes of holes than this keeps them. Some tars cannot read such an entry.
const MAX_FILLED: u64 = 1 << 20;

pub struct Walk<D, W> {
    reader: Reader<D>,
    out: W,
    /// The parent and the first name of each file so far.
    seen: HashMap<u64, (u64, Box<[u8]>)>,
    /// The bytes of the volume that nothing has accounted for yet.
    allowance: u64,
    buffer: Vec<u8>,
}

fn verify(condition: bool, damage: &'static str) -> Result<(), Error> {
    condition.then_some(()).ok_or(Error::Damaged(damage))
}

impl<D: Disk, W: Write> Walk<D, W> {
    pub fn new(reader: Reader<D>, out: W) -> Self {
        let (seen, allowance) = (HashMap::new(), reader.used_bytes());
        Self { reader, out, seen, allowance, buffer: vec![0; MAX_DATA] }
    }

    pub fn run(mut self) -> Result<(), Failure> {
        let mut path = b".".to_vec();
        verify(self.write(ROOT, &path)?, "its root is not a folder")?;
        // Each with where its listing has got to, and the length of its path.
        let mut folders = vec![(ROOT, 0, path.len())];
        while let Some((folder, offset, length)) = folders.pop() {
            let Some(entry) = self.reader.next_entry(folder, offset)? else { continue };
            let DirectoryEntry { name, node, next_offset, .. } = entry;
            verify(next_offset > offset && node != ROOT, "a folder goes round in a circle")?;
            self.charge(name.len() as u64)?;
            folders.push((folder, next_offset, length));

            path.truncate(length);
            path.extend(b"/".iter().chain(&name));
            if self.write(node, &path)? {
                folders.push((node, 0, path.len()));
            }
            self.seen.entry(node).or_insert((folder, name.into()));
        }
        Ok(())
    }

    fn charge(&mut self, bytes: u64) -> Result<(), Error> {
        verify(bytes <= self.allowance, "its files hold more than it does")?;
        self.allowance -= bytes;
        Ok(())
    }

    fn first_path(&self, mut node: u64) -> Vec<u8> {
        let mut names = Vec::new();
        while let Some((parent, name)) = self.seen.get(&node) {
            names.push(&name[..]);
            node = *parent;
        }
        names.push(b".");
        names.reverse();
        names.join(&b'/')
    }

    /// Returns whether it is a folder.
    fn write(&mut self, node: u64, path: &[u8]) -> Result<bool, Failure> {
        let attributes = self.reader.attributes(node)?;
        let is_repeat = self.seen.contains_key(&node);
        let kind = match FileType::from_raw_mode(attributes.mode) {
            FileType::Socket => return Ok(false),
            FileType::Directory if is_repeat => Err(Error::Damaged("a folder has two names"))?,
            FileType::Unknown => Err(Error::Damaged("a file has no type"))?,
            _ if is_repeat => EntryType::Link,
            FileType::Directory => EntryType::Directory,
            FileType::RegularFile => EntryType::Regular,
            FileType::Symlink => EntryType::Symlink,
            FileType::Fifo => EntryType::Fifo,
            FileType::CharacterDevice => EntryType::Char,
            FileType::BlockDevice => EntryType::Block,
        };
        let mut entry = describe(kind, &attributes)?;
        if !is_repeat {
            for (name, value) in self.reader.xattrs(node)? {
                self.charge((name.len() + value.len()) as u64)?;
                entry.add_xattr(&name, &value);
            }
        }
        match kind {
            EntryType::Regular => {
                return self.write_file(entry, node, path, &attributes).map(|()| false);
            }
            EntryType::Link => entry.set_target(&self.first_path(node)),
            EntryType::Symlink => entry.set_target(&self.reader.link_text(node)?),
            _ => {}
        }
        entry.set_path(&[path, if kind.is_dir() { b"/" } else { b"" }].concat());
        begin(entry, 0, &mut self.out)?;
        Ok(kind.is_dir())
    }

    fn write_file(
        &mut self,
        mut entry: Entry,
        node: u64,
        path: &[u8],
        &Attributes { size, .. }: &Attributes,
    ) -> Result<(), Failure> {
        let extents = self.extents(node, size)?;
        let data: u64 = extents.iter().map(|extent| extent.end - extent.start).sum();
        if size - data <= MAX_FILLED {
            entry.set_path(path);
            begin(entry, size, &mut self.out)?;
            self.copy(node, 0..size)?;
            return Ok(pad(size, &mut self.out)?);
        }
        let map = entry.set_sparse(path, size, &extents);
        begin(entry, map.len() as u64 + data, &mut self.out)?;
        self.out.write_all(&map)?;
        extents.into_iter().try_for_each(|extent| self.copy(node, extent))?;
        Ok(pad(data, &mut self.out)?)
    }

    fn extents(&mut self, node: u64, size: u64) -> Result<Vec<Range<u64>>, Error> {
        let (mut extents, mut offset) = (Vec::new(), 0);
        while offset < size
            && let Some(start) = self.reader.next_data(node, offset)?.filter(|start| *start < size)
        {
            let end = self.reader.next_hole(node, start)?.min(size);
            verify(offset <= start && start < end, "a file's data is out of order")?;
            self.charge(end - start)?;
            extents.push(start..end);
            offset = end;
        }
        Ok(extents)
    }

    fn copy(&mut self, node: u64, range: Range<u64>) -> Result<(), Failure> {
        for offset in range.clone().step_by(MAX_DATA) {
            let part = &mut self.buffer[..(range.end - offset).min(MAX_DATA as u64) as usize];
            verify(self.reader.read(node, offset, part)? == part.len(), "a file ends early")?;
            self.out.write_all(part)?;
        }
        Ok(())
    }
}
