//! The few ways in which the store and the window touch their own files.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// The host's file system refused something.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {path:?}: {cause}{}", advice(.cause))]
pub struct DiskError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl DiskError {
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; free some space, for example with `bulkhead rmi`"
        }
        io::ErrorKind::PermissionDenied => "; check its owner and permissions",
        io::ErrorKind::NotFound => "; check the path",
        _ => "",
    }
}

pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, DiskError>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, DiskError> {
        self.map_err(|cause| DiskError { action, path: path.to_owned(), cause: cause.into() })
    }
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Private to the user, since images may hold secrets.
pub(crate) fn create_folder(path: &Path) -> Result<(), DiskError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

pub(crate) fn list_folder(path: &Path) -> Result<Vec<PathBuf>, DiskError> {
    let entries = fs::read_dir(path).doing("list", path)?;
    entries.map(|entry| Ok(entry.doing("list", path)?.path())).collect()
}

pub(crate) fn remove_file(path: &Path) -> Result<(), DiskError> {
    unless_missing(fs::remove_file(path)).map(drop).doing("remove", path)
}

pub(crate) fn sync_folder(path: &Path) -> Result<(), DiskError> {
    File::open(path).and_then(|folder| folder.sync_all()).doing("write to", path)
}

/// After a crash the file has its old contents or its new ones. The caller holds a lock that keeps
/// other writers away, so the draft can have a fixed name and no drafts pile up.
pub(crate) fn replace_file(folder: &Path, name: &str, contents: &[u8]) -> Result<(), DiskError> {
    let (draft, path) = (folder.join("draft"), folder.join(name));
    let mut file = File::create(&draft).doing("create", &draft)?;
    file.write_all(contents).and_then(|()| file.sync_all()).doing("write", &draft)?;
    fs::rename(&draft, &path).doing("replace", &path)?;
    sync_folder(folder)
}

/// An `flock`. Each has its own open file, so it excludes threads as well as processes, and the
/// kernel releases it if its holder is killed.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub fn exclusive(path: &Path) -> Result<Self, DiskError> {
        Self::wait(path, File::lock)
    }

    pub fn shared(path: &Path) -> Result<Self, DiskError> {
        Self::wait(path, File::lock_shared)
    }

    pub fn try_exclusive(path: &Path) -> Result<Option<Self>, DiskError> {
        Self::attempt(path, File::try_lock)
    }

    pub fn try_shared(path: &Path) -> Result<Option<Self>, DiskError> {
        Self::attempt(path, File::try_lock_shared)
    }

    pub fn is_held(path: &Path) -> Result<bool, DiskError> {
        Ok(Self::try_exclusive(path)?.is_none())
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    fn wait(path: &Path, lock: fn(&File) -> io::Result<()>) -> Result<Self, DiskError> {
        let file = Self::open(path)?;
        loop {
            match lock(&file) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map(|()| Self(file)).doing("lock", path),
            }
        }
    }

    fn attempt(
        path: &Path,
        lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Option<Self>, DiskError> {
        let file = Self::open(path)?;
        match lock(&file) {
            Err(TryLockError::WouldBlock) => Ok(None),
            result => result.map(|()| Some(Self(file))).doing("lock", path),
        }
    }

    fn open(path: &Path) -> Result<File, DiskError> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).open(path).doing("open", path)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread has forked shares the file.
        let _ = self.0.unlock();
    }
}
