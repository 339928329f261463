//! An upper layer as a tar.
//!
//! The upper folder only says which names to look at. What each one is comes from the merged mount,
//! so a file whose data is still in a lower layer (`metacopy`) and a folder that was moved
//! (`redirect_dir`) come out whole.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bulkhead_images::{OPAQUE, TarRole, WHITEOUT};
use bulkhead_pax::{Entry, EntryType, end_archive, pad};
use rustix::fs::{FileType, SeekFrom, major, minor, readlinkat, seek};
use rustix::io::Errno;

use crate::root::{Root, handle_path};
use crate::upper::Given;
use crate::xattrs;

struct Packer<'a, W> {
    merged: &'a Root,
    upper: &'a Root,
    out: W,
    given: Given,
    first_names: HashMap<(u64, u64), PathBuf>,
    /// Each with whether all beneath it is wanted, whichever layer has it.
    pending: Vec<(PathBuf, bool)>,
}

pub fn pack(merged: &Root, upper: &Root, covered: &[PathBuf], out: impl Write) -> Result<Given> {
    let (given, first_names) = Default::default();
    let (out, pending) = (BufWriter::new(out), vec![(PathBuf::new(), false)]);
    let mut packer = Packer { merged, upper, out, given, first_names, pending };
    while let Some((path, is_whole)) = packer.pending.pop() {
        let inside = Path::new("/").join(&path);
        if !covered.contains(&inside) {
            packer.add(path, is_whole).with_context(|| format!("cannot read {inside:?}"))?;
        }
    }
    end_archive(&mut packer.out)?;
    packer.out.flush()?;
    Ok(packer.given)
}

impl<W: Write> Packer<'_, W> {
    fn add(&mut self, path: PathBuf, is_whole: bool) -> Result<()> {
        // A tar has no way to hold a socket.
        let found = self.merged.find(&path)?.filter(|(_, it)| !it.file_type().is_socket());
        let Some((file, metadata)) = found else {
            let mut name = OsStr::from_bytes(WHITEOUT).to_owned();
            name.extend(path.file_name());
            return Ok(self.mark(TarRole::Whiteout, &path.with_file_name(name))?);
        };
        self.add_file(&path, &file, &metadata)?;
        if metadata.is_dir() {
            let is_opaque = !is_whole && path.parent().is_some() && self.hides_lower(&path)?;
            if is_opaque {
                self.mark(TarRole::Opaque, &path.join(OsStr::from_bytes(OPAQUE)))?;
            }
            let is_whole = is_whole || is_opaque;
            let names = if is_whole { self.merged } else { self.upper }.list(&path)?;
            self.pending.extend(names.iter().map(|name| (path.join(name), is_whole)));
        }
        self.given.insert(path, (&metadata).into());
        Ok(())
    }

    fn hides_lower(&self, path: &Path) -> io::Result<bool> {
        let folder = self.upper.hold(path)?;
        Ok(xattrs::get(&folder, "trusted.overlay.opaque")?.is_some_and(|value| value == b"y")
            || xattrs::get(&folder, "trusted.overlay.redirect")?.is_some())
    }

    fn mark(&mut self, role: TarRole, path: &Path) -> io::Result<()> {
        let mut entry = Entry::new(EntryType::Regular, bytes(path), 0);
        entry.add_record(b"comment", role.comment());
        entry.write_header(&mut self.out)
    }

    fn add_file(&mut self, path: &Path, file: &File, metadata: &Metadata) -> Result<()> {
        let identity = (metadata.dev(), metadata.ino());
        if let Some(first) = self.first_names.get(&identity) {
            let mut entry = describe(EntryType::Link, path, metadata)?;
            entry.set_path(bytes(path));
            entry.set_target(bytes(first));
            return Ok(entry.write_header(&mut self.out)?);
        }
        if metadata.nlink() > 1 && !metadata.is_dir() {
            self.first_names.insert(identity, path.into());
        }
        let kind = match FileType::from_raw_mode(metadata.mode()) {
            FileType::Directory => EntryType::Directory,
            FileType::Symlink => EntryType::Symlink,
            FileType::Fifo => EntryType::Fifo,
            FileType::CharacterDevice => EntryType::Char,
            FileType::BlockDevice => EntryType::Block,
            _ => EntryType::Regular,
        };
        let mut entry = describe(kind, path, metadata)?;
        for (name, value) in xattrs::read(file)? {
            entry.add_xattr(&name, &value);
        }
        match kind {
            EntryType::Regular => return self.add_regular(entry, path, file, metadata.len()),
            EntryType::Symlink => entry.set_target(readlinkat(file, "", Vec::new())?.as_bytes()),
            _ => {}
        }
        entry.set_path(if path.parent().is_some() { bytes(path) } else { b"." });
        Ok(entry.write_header(&mut self.out)?)
    }

    fn add_regular(&mut self, mut entry: Entry, path: &Path, file: &File, size: u64) -> Result<()> {
        let mut file = File::open(handle_path(file))?;
        let extents = extents(&file, size)?;
        let data: u64 = extents.iter().map(|extent| extent.end - extent.start).sum();
        let mut map = Vec::new();
        match data == size {
            true => entry.set_path(bytes(path)),
            false => map = entry.set_sparse(bytes(path), size, &extents),
        }
        entry.set_size(map.len() as u64 + data);
        entry.write_header(&mut self.out)?;
        self.out.write_all(&map)?;
        for Range { start, end } in extents {
            file.seek(io::SeekFrom::Start(start))?;
            let copied = io::copy(&mut (&file).take(end - start), &mut self.out)?;
            ensure!(copied == end - start, "it shrank meanwhile");
        }
        Ok(pad(data, &mut self.out)?)
    }
}

fn describe(kind: EntryType, path: &Path, metadata: &Metadata) -> io::Result<Entry> {
    let mut entry = Entry::new(kind, b"", 0);
    entry.header.set_mode(metadata.mode() & 0o7777);
    entry.header.set_device_major(major(metadata.rdev()))?;
    entry.header.set_device_minor(minor(metadata.rdev()))?;
    entry.set_owner(metadata.uid(), metadata.gid());
    entry.set_time(metadata.mtime(), metadata.mtime_nsec() as u32);
    if path.file_name().is_some_and(|name| name.as_bytes().starts_with(WHITEOUT)) {
        entry.add_record(b"comment", TarRole::File.comment());
    }
    Ok(entry)
}

fn extents(file: &File, size: u64) -> io::Result<Vec<Range<u64>>> {
    let (mut extents, mut end) = (Vec::new(), 0);
    while end < size {
        let start = match seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?.min(size),
        };
        end = seek(file, SeekFrom::Hole(start))?.min(size);
        extents.push(start..end);
    }
    Ok(extents)
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
