//! Writes tars: of the user's files, and of a compartment's under their proper name.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tar::{Builder, EntryType, Header};

use super::entries::Entries;
use crate::output::warn;

/// As in Docker, the copies belong to root, and no link is followed.
pub fn pack(source: &Path, name: &OsStr, output: impl Write) -> Result<()> {
    let mut packer = Packer { archive: Builder::new(output), linked: HashMap::new() };
    let mut pending = vec![(source.to_owned(), PathBuf::from(name))];
    while let Some((path, name)) = pending.pop() {
        let children = packer.add(&path, &name).with_context(|| format!("at {path:?}"))?;
        pending.extend(children.iter().map(|child| (path.join(child), name.join(child))));
    }
    Ok(packer.archive.finish()?)
}

struct Packer<W: Write> {
    archive: Builder<W>,
    /// The first name of each file that has several.
    linked: HashMap<(u64, u64), PathBuf>,
}

impl<W: Write> Packer<W> {
    /// Returns a folder's entries.
    fn add(&mut self, path: &Path, name: &Path) -> Result<Vec<std::ffi::OsString>> {
        let file = fs::symlink_metadata(path)?;
        let (kind, mut header) = (file.file_type(), Header::new_gnu());
        header.set_metadata(&file);
        header.set_mode(file.mode() & 0o7777);
        header.set_mtime(file.mtime().try_into().unwrap_or_default());
        header.set_uid(0);
        header.set_gid(0);
        if kind.is_file() && file.nlink() > 1 {
            match self.linked.entry((file.dev(), file.ino())) {
                Vacant(first) => _ = first.insert(name.to_owned()),
                Occupied(first) => {
                    header.set_entry_type(EntryType::Link);
                    header.set_size(0);
                    self.archive.append_link(&mut header, name, first.get())?;
                    return Ok(Vec::new());
                }
            }
        }
        if kind.is_file() {
            let mut contents = File::open(path)?.take(file.len());
            self.archive.append_data(&mut header, name, &mut contents)?;
            ensure!(contents.limit() == 0, "it shrank while it was read");
        } else if kind.is_symlink() {
            self.archive.append_link(&mut header, name, fs::read_link(path)?)?;
        } else if kind.is_dir() || kind.is_fifo() {
            self.archive.append_data(&mut header, name, io::empty())?;
        } else {
            warn(format_args!("leaving out {path:?}, which is a device or a socket"));
        }
        if !kind.is_dir() {
            return Ok(Vec::new());
        }
        fs::read_dir(path)?.map(|child| Ok(child?.file_name())).collect()
    }
}

/// A compartment calls the file that it was asked for `.`.
pub fn rename(entries: Entries<impl Read>, name: &OsStr, output: impl Write) -> Result<()> {
    let renamed = |path: &Path| Path::new(name).iter().chain(path).collect::<PathBuf>();
    let mut archive = Builder::new(BufWriter::new(output));
    entries.each(|entry| {
        let (mut header, path) = (Header::new_gnu(), renamed(&entry.path));
        header.set_entry_type(entry.kind);
        header.set_mode(entry.header.mode().unwrap_or_default());
        header.set_mtime(entry.header.mtime().unwrap_or_default());
        header.set_uid(entry.header.uid().unwrap_or_default());
        header.set_gid(entry.header.gid().unwrap_or_default());
        header.set_size(0);
        match entry.kind {
            EntryType::Link => archive.append_link(&mut header, path, renamed(&entry.link))?,
            EntryType::Symlink => archive.append_link(&mut header, path, &entry.link)?,
            EntryType::Regular => {
                header.set_size(entry.size);
                archive.append_data(&mut header, path, entry.contents)?;
            }
            EntryType::Directory | EntryType::Fifo | EntryType::Char | EntryType::Block => {
                header.set_device_major(entry.header.device_major().ok().flatten().unwrap_or(0))?;
                header.set_device_minor(entry.header.device_minor().ok().flatten().unwrap_or(0))?;
                archive.append_data(&mut header, path, io::empty())?;
            }
            other => anyhow::bail!("the archive has an entry of the kind {other:?}"),
        }
        Ok(())
    })?;
    Ok(archive.into_inner()?.flush()?)
}
