//! Making one file. It is finished under another name and then renamed, so nothing is written
//! through a link or to a device, and a failure leaves the old file.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, chown};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use bulkhead_images::{TarEntry, TarKind};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::Layer;
use super::change::{as_path, clean};
use crate::root::{Root, handle_path};
use crate::xattrs;

/// The caller sets its time.
pub fn put_folder(root: &Root, path: &Path, entry: &TarEntry) -> Result<()> {
    if !root.find(path)?.is_some_and(|(_, old)| old.is_dir()) {
        root.remove(path)?;
        let (parent, name) = root.place(path)?;
        fs::mkdirat(parent, name, Mode::RWXU)?;
    }
    Ok(describe(&root.hold(path)?, entry)?)
}

pub fn put_file(root: &Root, path: &Path, entry: &TarEntry, layer: &mut Layer) -> Result<()> {
    let (folder, name) = root.place(path)?;
    if let TarKind::CharacterDevice(device) | TarKind::BlockDevice(device) = entry.kind {
        let number = fs::makedev(device.major, device.minor);
        if root.find(path)?.is_some_and(|(_, old)| is_device(&old) && old.rdev() == number) {
            return Ok(());
        }
        root.remove(path)?;
        bail!("no device is made on the host");
    }
    let draft = format!(".bulkhead-{:016x}", RandomState::new().hash_one(()));
    let made = make(root, (&folder, &draft), entry, layer).and_then(|()| {
        let rename = || fs::renameat(&folder, &draft, &folder, name);
        match rename() {
            Err(Errno::ISDIR) => Ok(root.remove(path).map(|()| rename())??),
            renamed => Ok(renamed?),
        }
    });
    // It is left by a failure, and by renaming one of a file's names to another.
    let _ = fs::unlinkat(&folder, &draft, AtFlags::empty());
    made
}

fn make(
    root: &Root,
    (folder, name): (&File, &str),
    entry: &TarEntry,
    layer: &mut Layer,
) -> Result<()> {
    match &entry.kind {
        TarKind::File { .. } => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            fill(&fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?.into(), layer)?;
        }
        TarKind::Symlink(text) => fs::symlinkat(as_path(text), folder, name)?,
        TarKind::Fifo => fs::mknodat(folder, name, FileType::Fifo, Mode::RUSR, 0)?,
        TarKind::HardLink(other) => {
            let other = clean(other)?;
            ensure!(!is_device(&root.hold(&other)?.metadata()?), "no device is made on the host");
            let (other_folder, other) = root.place(&other)?;
            return Ok(fs::linkat(other_folder, other, folder, name, AtFlags::empty())?);
        }
        _ => bail!("it has an unknown tar type"),
    }
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = fs::openat(folder, name, flags, Mode::empty())?.into();
    describe(&file, entry)?;
    Ok(set_time(&file, time_of(entry))?)
}

/// A tenant must not fill the disk with bytes that cost it nothing. So holes stay holes, and the
/// parts between them must be as long as the blocks that they take, as a personality's are.
fn fill(file: &File, layer: &mut Layer) -> Result<()> {
    const BLOCK: u64 = 4096;
    let (mut offset, mut stored, mut holes, mut buffer) = (0, 0, 0, [0; 64 << 10]);
    loop {
        let hole = layer.skip_hole();
        (offset, holes) = (offset + hole, holes + u64::from(hole != 0));
        let count = layer.read(&mut buffer)?;
        if count == 0 {
            return Ok(file.set_len(offset)?);
        }
        ensure!(holes <= stored / BLOCK + 2, "it has more holes than blocks");
        file.write_all_at(&buffer[..count], offset)?;
        (offset, stored) = (offset + count as u64, stored + count as u64);
    }
}

/// The owner comes first, since a change of it clears set-ID bits and capabilities.
fn describe(file: &File, entry: &TarEntry) -> io::Result<()> {
    let (path, attributes) = (handle_path(file), &entry.attributes);
    chown(&path, Some(attributes.uid), Some(attributes.gid))?;
    if !matches!(entry.kind, TarKind::Symlink(_)) {
        xattrs::replace(file, &attributes.xattrs)?;
        fs::chmod(&path, Mode::from_raw_mode(attributes.permissions & 0o7777))?;
    }
    Ok(())
}

pub fn time_of(entry: &TarEntry) -> (i64, i64) {
    (entry.attributes.mtime.seconds, entry.attributes.mtime.nanoseconds.into())
}

pub fn set_time(file: &File, (tv_sec, tv_nsec): (i64, i64)) -> io::Result<()> {
    let time = Timespec { tv_sec, tv_nsec };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(fs::utimensat(CWD, handle_path(file), &times, AtFlags::empty())?)
}

fn is_device(file: &std::fs::Metadata) -> bool {
    file.file_type().is_char_device() || file.file_type().is_block_device()
}
