//! Writes tars: of the user's files, and of a compartment's under their proper name.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_images::TarKind;
use tar::{Builder, EntryType, Header};

use super::entries::{self, as_path, confine};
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
// GAP: extended attributes are left out, and holes become zeros.
pub fn rename(source: impl Read, name: &OsStr, output: impl Write) -> Result<()> {
    let renamed = |path: &Path| Path::new(name).iter().chain(path).collect::<PathBuf>();
    let mut archive = Builder::new(BufWriter::new(output));
    entries::each(source, |path, entry, contents| {
        let (mut header, attributes) = (Header::new_gnu(), &entry.attributes);
        header.set_mode(attributes.permissions & 0o7777);
        header.set_mtime(attributes.mtime.seconds.try_into().unwrap_or_default());
        header.set_uid(attributes.uid.into());
        header.set_gid(attributes.gid.into());
        header.set_size(if let TarKind::File { size } = entry.kind { size } else { 0 });
        if let TarKind::CharacterDevice(device) | TarKind::BlockDevice(device) = entry.kind {
            // The header would keep only the last digits.
            ensure!((device.major | device.minor) >> 21 == 0, "its device number is too large");
            header.set_device_major(device.major)?;
            header.set_device_minor(device.minor)?;
        }
        let (kind, target) = match &entry.kind {
            TarKind::File { .. } => (EntryType::Regular, None),
            TarKind::Directory => (EntryType::Directory, None),
            TarKind::Symlink(text) => (EntryType::Symlink, Some(as_path(text).to_owned())),
            TarKind::HardLink(other) => (EntryType::Link, Some(renamed(&confine(other)?))),
            TarKind::CharacterDevice(_) => (EntryType::Char, None),
            TarKind::BlockDevice(_) => (EntryType::Block, None),
            TarKind::Fifo => (EntryType::Fifo, None),
            TarKind::Unsupported(flag) => bail!("it has the unknown tar type {flag}"),
        };
        header.set_entry_type(kind);
        Ok(match target {
            Some(target) => archive.append_link(&mut header, renamed(&path), target),
            None => archive.append_data(&mut header, renamed(&path), contents),
        }?)
    })?;
    Ok(archive.into_inner()?.flush()?)
}
