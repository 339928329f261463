//! The one way to reach a file in a root. It follows no link and crosses no mount, so whatever a
//! container has left there, nothing outside is touched.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, openat2, unlinkat};
use rustix::io::Errno;

/// Paths within it are relative, and the empty one is its top.
pub struct Root(File);

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open(path, flags, Mode::empty())?.into()))
    }

    /// Takes hold of a file of any type, and does not open it.
    pub fn hold(&self, path: &Path) -> io::Result<File> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let rules = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        Ok(openat2(&self.0, path, flags, Mode::empty(), rules)?.into())
    }

    /// As [`hold`](Self::hold), or `None` if folders alone lead to no such file.
    pub fn find(&self, path: &Path) -> io::Result<Option<(File, Metadata)>> {
        match self.hold(path) {
            Ok(file) => file.metadata().map(|metadata| Some((file, metadata))),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// The folder that a file is in, and its name there. The top has none.
    pub fn place<'a>(&self, path: &'a Path) -> io::Result<(File, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
        Ok((self.hold(parent)?, name))
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let folder = self.hold(path)?;
        if !folder.metadata()?.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        fs::read_dir(handle_path(&folder))?.map(|entry| Ok(entry?.file_name())).collect()
    }

    /// Removes all that a folder holds.
    pub fn empty(&self, path: &Path) -> io::Result<()> {
        self.list(path)?.iter().try_for_each(|name| self.remove(&path.join(name)))
    }

    /// Removes a file, if it is there, with all beneath it.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        // Each with whether its files have been removed.
        let mut pending = vec![(path.to_owned(), false)];
        while let Some((path, is_emptied)) = pending.pop() {
            let (folder, name) = self.place(&path)?;
            let flags = if is_emptied { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            match unlinkat(folder, name, flags) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(Errno::ISDIR) => {
                    pending.push((path.clone(), true));
                    pending.extend(self.list(&path)?.iter().map(|name| (path.join(name), false)));
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }
}

/// Leads to the very file that is held, even if that is a symbolic link.
pub fn handle_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
