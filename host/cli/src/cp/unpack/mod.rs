//! Unpacks a tenant's tar on the host.
//!
//! Every name is reached from the destination one part at a time, and no symbolic link is followed
//! on the way, so nothing can land outside. Files are made under a new name and renamed, so nothing
//! is written through a link either, and a copy that fails leaves the old file. The copies belong to
//! the user, and none is a device or has a set-ID bit.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_images::{TarEntry, TarKind, TarReader};
use bulkhead_node::state::Id;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::Kind;
use super::entries::{self, as_path, confine};
use crate::output::warn;

/// Of the folders' paths, which are held until the end.
const MAX_HELD: usize = 64 << 20;

/// `landing` says where a file of that kind goes: in which folder, and under what name.
pub fn unpack<'a>(
    source: impl Read,
    landing: impl Fn(Kind) -> Result<(&'a Path, &'a OsStr)>,
) -> Result<()> {
    let mut unpacker = None;
    entries::each(source, |path, entry, contents| {
        let unpacker = match &mut unpacker {
            Some(unpacker) => unpacker,
            vacant => {
                let (folder, name) = landing(if let TarKind::Directory = entry.kind {
                    Kind::Folder
                } else {
                    Kind::Other
                })?;
                vacant.insert(Unpacker::new(folder, name)?)
            }
        };
        unpacker.add(path, entry, contents)
    })?;
    unpacker.map_or(Ok(()), Unpacker::finish)
}

struct Unpacker {
    folder: OwnedFd,
    name: PathBuf,
    draft: String,
    /// Those that we made. They get their modes and times last, since filling them needs others.
    folders: Vec<(PathBuf, Mode, Timestamps)>,
    held: usize,
}

impl Unpacker {
    fn new(folder: &Path, name: &OsStr) -> Result<Self> {
        let folder = fs::open(folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())
            .with_context(|| format!("cannot open {folder:?}"))?;
        let draft = format!(".bulkhead-{}", Id::random()?.short());
        Ok(Self { folder, name: name.into(), draft, folders: Vec::new(), held: 0 })
    }

    /// The folder that holds an entry, and the entry's name there.
    fn reach<'a>(&'a self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr)> {
        let (mut folder, mut name) = (self.folder.try_clone()?, self.name.as_os_str());
        for next in path {
            folder = open_folder(&folder, name, OFlags::PATH)?;
            name = next;
        }
        Ok((folder, name))
    }

    fn add(
        &mut self,
        path: PathBuf,
        entry: &TarEntry,
        contents: &mut TarReader<impl Read>,
    ) -> Result<()> {
        let (attributes, draft) = (&entry.attributes, self.draft.as_str());
        let mode = Mode::from_raw_mode(attributes.permissions & 0o1777);
        let time = Timespec {
            tv_sec: attributes.mtime.seconds,
            tv_nsec: attributes.mtime.nanoseconds.into(),
        };
        let times = Timestamps { last_access: time, last_modification: time };
        let (folder, name) = self.reach(&path)?;
        if let TarKind::Directory = entry.kind {
            match fs::mkdirat(&folder, name, Mode::RWXU) {
                Err(Errno::EXIST) => return open_folder(&folder, name, OFlags::PATH).map(drop),
                made => made?,
            }
            self.held += path.as_os_str().len() + size_of::<(PathBuf, Mode, Timestamps)>();
            ensure!(self.held <= MAX_HELD, "the archive has too many directories");
            self.folders.push((path, mode, times));
            return Ok(());
        }

        let mut make = || {
            match &entry.kind {
                TarKind::File { .. } => {
                    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                    let file = File::from(fs::openat(&folder, draft, flags, Mode::RUSR)?);
                    fill(&file, contents)?;
                    fs::fchmod(&file, mode)?;
                    fs::futimens(&file, &times)?;
                }
                TarKind::Symlink(text) => fs::symlinkat(as_path(text), &folder, draft)?,
                TarKind::HardLink(other) => {
                    let other = confine(other)?;
                    let (other_folder, other) = self.reach(&other)?;
                    fs::linkat(other_folder, other, &folder, draft, AtFlags::empty())?;
                }
                TarKind::Fifo => fs::mknodat(&folder, draft, FileType::Fifo, mode, 0)?,
                TarKind::CharacterDevice(_) | TarKind::BlockDevice(_) => {
                    warn(format_args!("leaving out the device {name:?}"));
                    return Ok(());
                }
                _ => bail!("it has an unknown tar type"),
            }
            Ok(fs::renameat(&folder, draft, &folder, name)?)
        };
        let made = make();
        // It is left by a failure, and by renaming one of a file's names to another.
        let _ = fs::unlinkat(&folder, draft, AtFlags::empty());
        made
    }

    fn finish(self) -> Result<()> {
        for (path, mode, times) in self.folders.iter().rev() {
            let (parent, name) = self.reach(path)?;
            let folder = open_folder(&parent, name, OFlags::RDONLY)?;
            fs::futimens(&folder, times)?;
            fs::fchmod(&folder, *mode)?;
        }
        Ok(())
    }
}

/// Holes stay holes, so a tenant cannot fill the disk with bytes that cost it nothing.
fn fill(file: &File, contents: &mut TarReader<impl Read>) -> io::Result<()> {
    let (mut offset, mut buffer) = (0, [0; 32 << 10]);
    loop {
        offset += contents.skip_hole();
        let count = contents.read(&mut buffer)?;
        if count == 0 {
            return file.set_len(offset);
        }
        file.write_all_at(&buffer[..count], offset)?;
        offset += count as u64;
    }
}

fn open_folder(parent: &OwnedFd, name: &OsStr, access: OFlags) -> Result<OwnedFd> {
    fs::openat(parent, name, access | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())
        .with_context(|| format!("cannot enter {name:?}"))
}

#[cfg(test)]
mod tests;
