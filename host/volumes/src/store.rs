//! `volumes/NAME/volume.json` and `volumes/NAME/disk`. `docs/state.md` gives the formats.
//!
//! A volume's folder is made under another name, and is given that name again to be removed, so it is
//! there in full or not at all. Both happen under the store's lock. Whoever uses a disk locks that
//! too: a daemon for itself alone, and an export against all but other exports.

use std::cell::Cell;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use bulkhead_abi::storage::{BLOCK_SIZE, MAX_DISK_BLOCKS};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::file_disk::{FileDisk, explain};

pub const DEFAULT_SIZE: u64 = 64 << 30;
pub const MAX_SIZE: u64 = MAX_DISK_BLOCKS * BLOCK_SIZE;
pub const DEFAULT_BANDWIDTH: u64 = 1_000_000_000;

const VERSION: u32 = 1;
const SETTINGS: &str = "volume.json";
const DISK: &str = "disk";
/// No volume's name starts with a dot.
const LOCK: &str = ".lock";
const DRAFT: &str = ".draft";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    version: u32,
    /// Nanoseconds since the Unix epoch.
    pub created: u64,
    pub size: u64,
    /// Bytes a second, or zero for no limit.
    pub bandwidth: u64,
}

pub struct Store(PathBuf);

impl Store {
    pub fn new(home: &Path) -> Self {
        Self(home.join("volumes"))
    }

    /// In order.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|cause| Error::Listing { path: self.0.clone(), cause })?,
        };
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| self.existing(name).is_ok()).collect();
        names.sort();
        Ok(names)
    }

    pub fn get(&self, name: &str) -> Result<Volume, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let path = self.existing(name)?.join(SETTINGS);
        let read = || {
            let json = fs::read(&path)?;
            match serde_json::from_slice(&json)? {
                Versioned { version: VERSION } => Ok(serde_json::from_slice(&json)?),
                Versioned { version } => Err(io::Error::other(format!(
                    "it has version {version}, and this Bulkhead reads up to {VERSION}"
                ))),
            }
        };
        read().map_err(|error| Error::failed("read", name, format!("{}: {error}", path.display())))
    }

    pub fn disk_path(&self, name: &str) -> Result<PathBuf, Error> {
        Ok(self.existing(name)?.join(DISK))
    }

    pub fn bytes_on_host(&self, name: &str) -> Result<u64, Error> {
        let disk = self.disk_path(name)?.metadata();
        Ok(disk.map_err(|error| Error::failed("read", name, error))?.blocks() * 512)
    }

    /// Returns the one that has that name already, if there is one. `size` is rounded down to blocks.
    pub fn create(&self, name: &str, size: u64, bandwidth: u64) -> Result<Volume, Error> {
        let _lock = self.lock().map_err(|error| Error::failed("create", name, error))?;
        self.get_or_create(name, size, bandwidth)
    }

    /// Creates it if need be, and opens its disk for the caller alone.
    pub fn take(&self, name: &str) -> Result<(Volume, File), Error> {
        let failed = |error| Error::failed("open", name, error);
        let _lock = self.lock().map_err(failed)?;
        let volume = self.get_or_create(name, DEFAULT_SIZE, DEFAULT_BANDWIDTH)?;
        let disk = File::options().read(true).write(true).open(self.disk_path(name)?);
        Ok((volume, claim(name, disk.map_err(failed)?, File::try_lock)?))
    }

    /// Opens its disk, which nobody changes until it is closed.
    pub(crate) fn share(&self, name: &str) -> Result<File, Error> {
        self.get(name)?;
        let disk = File::open(self.disk_path(name)?);
        claim(
            name,
            disk.map_err(|error| Error::failed("open", name, error))?,
            File::try_lock_shared,
        )
    }

    /// It works on a volume that is too damaged to read.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let failed = |error| Error::failed("remove", name, error);
        let _lock = self.lock().map_err(failed)?;
        let folder = self.existing(name)?;
        let disk = File::open(folder.join(DISK)).ok();
        let _disk = disk.map(|disk| claim(name, disk, File::try_lock)).transpose()?;
        fs::rename(folder, self.0.join(DRAFT)).and_then(|()| self.sweep()).map_err(failed)
    }

    fn folder(&self, name: &str) -> Result<PathBuf, Error> {
        let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/');
        is_name.then(|| self.0.join(name)).ok_or_else(|| Error::NotFound(name.to_owned()))
    }

    fn existing(&self, name: &str) -> Result<PathBuf, Error> {
        let folder = self.folder(name)?;
        folder.is_dir().then_some(folder).ok_or_else(|| Error::NotFound(name.to_owned()))
    }

    /// Also removes what a killed holder left.
    fn lock(&self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let lock = File::create(self.0.join(LOCK))?;
        lock.lock()?;
        self.sweep().map(|()| lock)
    }

    fn sweep(&self) -> io::Result<()> {
        let draft = self.0.join(DRAFT);
        if !draft.exists() {
            return Ok(());
        }
        // A power cut must not bring back the name of a folder that has been emptied.
        File::open(&self.0)?.sync_all()?;
        fs::remove_dir_all(draft)
    }

    fn get_or_create(&self, name: &str, size: u64, bandwidth: u64) -> Result<Volume, Error> {
        let (folder, draft) = (self.folder(name)?, self.0.join(DRAFT));
        if folder.exists() {
            return self.get(name);
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (created, size) = (now.as_nanos() as u64, size - size % BLOCK_SIZE);
        let volume = Volume { version: VERSION, created, size, bandwidth };
        let make = || {
            fill(&draft, &volume)?;
            fs::rename(&draft, folder)?;
            File::open(&self.0)?.sync_all()
        };
        let made = make().inspect_err(|_| _ = self.sweep());
        made.map(|()| volume).map_err(|error| Error::failed("create", name, error))
    }
}

fn fill(folder: &Path, volume: &Volume) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder)?;
    let create = |name| {
        File::options().read(true).write(true).create_new(true).mode(0o600).open(folder.join(name))
    };
    let (mut settings, disk) = (create(SETTINGS)?, create(DISK)?);
    settings.write_all(&serde_json::to_vec(volume)?)?;
    disk.set_len(volume.size)?;
    let cause = Cell::new(None);
    let formatted = bulkhead_volume::format(&mut FileDisk::new(&disk, &cause)?, volume.created);
    formatted.map_err(|error| io::Error::other(explain(error, &cause)))?;
    [settings, disk, File::open(folder)?].iter().try_for_each(File::sync_all)
}

fn claim(
    name: &str,
    disk: File,
    lock: fn(&File) -> Result<(), TryLockError>,
) -> Result<File, Error> {
    match lock(&disk) {
        Ok(()) => Ok(disk),
        Err(TryLockError::Error(error)) => Err(Error::failed("lock", name, error)),
        Err(_) if disk.try_lock_shared().is_ok() => Err(Error::Exporting(name.to_owned())),
        Err(_) => Err(Error::Served(name.to_owned())),
    }
}
