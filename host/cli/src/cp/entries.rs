//! Reads a tar that a tenant made. Nothing in it is believed.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_images::limits::MAX_PATH;
use bulkhead_images::{Ending, TarEntry, TarKind, TarReader};
use tar::{EntryType, Header};

/// The `tar` crate's reader would hold long names without bound, and knows no PAX sparse files.
pub struct Entries<R>(TarReader<R>);

pub struct Entry<'a> {
    /// Below the file that was asked for, which itself has the empty path. It holds no `..`.
    pub path: PathBuf,
    pub kind: EntryType,
    /// A symbolic link's text, or for a hard link another entry's `path`.
    pub link: PathBuf,
    /// Has the mode, the owner, the time and the device.
    pub header: Header,
    pub size: u64,
    pub contents: &'a mut dyn Contents,
}

/// Reading gives holes as zeros.
pub trait Contents: Read {
    /// Returns the length of the hole that reading has come to, and passes over it.
    fn skip_hole(&mut self) -> u64;
}

impl<R: Read> Contents for TarReader<R> {
    fn skip_hole(&mut self) -> u64 {
        TarReader::skip_hole(self)
    }
}

impl<R: Read> Entries<R> {
    pub fn new(source: R) -> Self {
        Self(TarReader::new(source, Ending::Marked))
    }

    /// The first entry, and no other, is the file that was asked for.
    pub fn each(mut self, mut take: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut is_first = true;
        while let Some(entry) = self.0.next_entry().context("the archive is malformed")? {
            let entry = decode(entry, &mut self.0)?;
            let shown = Path::new(".").join(&entry.path);
            let is_top = entry.path.as_os_str().is_empty();
            ensure!(is_top == is_first, "the archive has {shown:?} out of place");
            take(entry).with_context(|| format!("at {shown:?}"))?;
            is_first = false;
        }
        ensure!(!is_first, "the archive is empty");
        Ok(())
    }
}

fn decode(entry: TarEntry, contents: &mut dyn Contents) -> Result<Entry<'_>> {
    let as_path = |bytes| PathBuf::from(OsString::from_vec(bytes));
    let mut header = Header::new_gnu();
    header.set_mode(entry.attributes.permissions);
    header.set_uid(entry.attributes.uid.into());
    header.set_gid(entry.attributes.gid.into());
    header.set_mtime(entry.attributes.mtime.seconds.try_into().unwrap_or_default());
    if let TarKind::CharacterDevice(device) | TarKind::BlockDevice(device) = entry.kind {
        header.set_device_major(device.major)?;
        header.set_device_minor(device.minor)?;
    }
    let size = if let TarKind::File { size } = entry.kind { size } else { 0 };
    let (kind, link) = match entry.kind {
        TarKind::Symlink(text) => (EntryType::Symlink, as_path(text)),
        TarKind::HardLink(other) => (EntryType::Link, confine(&as_path(other))?),
        TarKind::File { .. } => (EntryType::Regular, PathBuf::new()),
        TarKind::Directory => (EntryType::Directory, PathBuf::new()),
        TarKind::Fifo => (EntryType::Fifo, PathBuf::new()),
        TarKind::CharacterDevice(_) => (EntryType::Char, PathBuf::new()),
        TarKind::BlockDevice(_) => (EntryType::Block, PathBuf::new()),
        TarKind::Unsupported(flag) => bail!("the archive has an entry of the kind {flag:#x}"),
    };
    Ok(Entry { path: confine(&as_path(entry.path))?, kind, link, header, size, contents })
}

fn confine(path: &Path) -> Result<PathBuf> {
    ensure!(path.as_os_str().len() <= MAX_PATH, "the archive has a path of over {MAX_PATH} bytes");
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let parts = parts.map(|part| match part {
        Component::Normal(name) => Ok(name),
        _ => bail!("the archive's {path:?} leads outside the destination"),
    });
    parts.collect()
}
