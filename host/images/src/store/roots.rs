//! The cache of converted overlays: a store of its own, whose images are named by their layers.
//!
//! Each conversion has a note, `sources/KEY`, that lists its layers. The note is written first and
//! removed last, so every image has one. Its lock is held while the image is made, and the store's
//! lock is held to take it, so a sweep never removes a note that somebody is about to lock.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::{NewImage, Store, StoredImage};
use crate::disk::{self, Doing, Lock};
use crate::flatten::Flattener;
use crate::{Digest, Error, Reference};

/// It is part of each key too, so a change to the conversion must raise it.
const VERSION: u32 = 1;

/// Between looks at a conversion that another process is making.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    layers: Vec<PathBuf>,
    /// Why no image can stand for them.
    obstacle: Option<String>,
}

impl Store {
    /// Creates the cache under `home` if there is none.
    pub fn open_roots(home: &Path) -> Result<Self, Error> {
        let store = Self::of_roots(home).prepare()?;
        disk::create_folder(&store.notes_folder())?;
        Ok(store)
    }

    pub fn has_roots(home: &Path) -> bool {
        Self::of_roots(home).folder.exists()
    }

    pub(crate) fn of_roots(home: &Path) -> Self {
        Self { folder: home.join("roots") }
    }

    /// The image of an overlay's lower folders, which must never change. The top one comes first.
    /// Gives `None` if no image can stand for them. Only the first call looks inside them.
    pub fn convert(&self, layers: &[PathBuf]) -> Result<Option<StoredImage>, Error> {
        let key = key_of(layers)?.hex();
        let (name, path) = (name_of(&key)?, self.notes_folder().join(&key));
        if let Some(image) = self.converted(&name)? {
            return Ok(Some(image));
        }
        let lock = self.lock_note(&path)?;
        if let Some(image) = self.converted(&name)? {
            return Ok(Some(image));
        }
        if read_note(&path).is_some_and(|note| note.obstacle.is_some()) {
            return Ok(None);
        }
        let write_note = |obstacle| {
            let json =
                serde_json::to_vec(&Note { version: VERSION, layers: layers.into(), obstacle })?;
            lock.file().write_all_at(&json, 0)?;
            lock.file().set_len(json.len() as u64)?;
            lock.file().sync_all()
        };
        write_note(None).doing("write", &path)?;
        disk::sync_folder(&self.notes_folder())?;
        self.sweep_roots()?;
        match self.add_converted(layers, name) {
            Err(error) if is_lasting(&error) => {
                write_note(Some(error.to_string())).doing("write", &path)?;
                Ok(None)
            }
            image => image.map(Some),
        }
    }

    /// Removes each image that has lost a layer. Follow it with
    /// [`Window::reclaim`](crate::Window::reclaim).
    pub fn sweep_roots(&self) -> Result<(), Error> {
        let _lock = Lock::exclusive(&self.lock_path())?;
        let (mut catalog, mut stale) = (Catalog::read(&self.folder)?, Vec::new());
        for path in disk::list_folder(&self.notes_folder())? {
            let key = path.file_name().unwrap_or_default().to_string_lossy();
            let holds = |note: Note| key_of(&note.layers).is_ok_and(|now| now.hex() == key);
            if Lock::is_held(&path)? || read_note(&path).is_some_and(holds) {
                continue;
            }
            if let Some(name) = name_of(&key).ok().filter(|name| catalog.tags.contains_key(name)) {
                catalog.remove(&name.to_string(), false)?;
            }
            stale.push(path);
        }
        if !stale.is_empty() {
            catalog.write(&self.folder)?;
        }
        self.sweep(&catalog)?;
        Ok(stale.iter().try_for_each(|path| disk::remove_file(path))?)
    }

    fn converted(&self, name: &Reference) -> Result<Option<StoredImage>, Error> {
        match self.resolve(&name.to_string()) {
            Err(Error::NotFound(_) | Error::DamagedImage { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Its holder needs the store's lock, so nobody may wait for the one while holding the other.
    fn lock_note(&self, path: &Path) -> Result<Lock, Error> {
        loop {
            let store = Lock::shared(&self.lock_path())?;
            if let Some(lock) = Lock::try_exclusive(path)? {
                return Ok(lock);
            }
            drop(store);
            sleep(PAUSE);
        }
    }

    fn add_converted(&self, layers: &[PathBuf], name: Reference) -> Result<StoredImage, Error> {
        let mut added = self.add(|| {
            let mut flattener = Flattener::new(self)?;
            flattener.add_overlay(layers, &mut ())?;
            let contents = flattener.finish(&mut ())?;
            // No image of the user's has this ID, so `rmi` never takes one to be in use for it.
            let config = format!(r#"{{"config":{{}},"converted":"{}"}}"#, contents.digest).into();
            Ok(vec![NewImage { contents, config, tags: vec![name] }])
        })?;
        Ok(added.remove(0))
    }

    fn notes_folder(&self) -> PathBuf {
        self.folder.join("sources")
    }
}

/// A later layer may get the same path and even the same inode, but not the same time of change,
/// which no program can set.
fn key_of(layers: &[PathBuf]) -> Result<Digest, Error> {
    let mut text = VERSION.to_le_bytes().to_vec();
    for layer in layers {
        let folder = fs::symlink_metadata(layer).doing("read", layer)?;
        text.extend(layer.as_os_str().as_bytes());
        text.extend(
            format!("\0{} {}.{}\0", folder.ino(), folder.ctime(), folder.ctime_nsec()).bytes(),
        );
    }
    Ok(Digest::of(&text))
}

fn name_of(key: &str) -> Result<Reference, Error> {
    Ok(format!("layers:{key}").parse()?)
}

fn read_note(path: &Path) -> Option<Note> {
    let note: io::Result<Note> = fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?));
    note.ok().filter(|note| note.version == VERSION)
}

/// Whether the layers themselves are the cause, so that another try would fail too.
fn is_lasting(error: &Error) -> bool {
    match error {
        Error::Disk(error) => error.kind() == ErrorKind::InvalidFilename,
        error => matches!(error, Error::Entry { .. } | Error::TooLarge { .. }),
    }
}
