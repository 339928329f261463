//! Getting new images into the store, and leftovers out of it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::catalog::{Catalog, Record};
use super::{Store, StoredImage};
use crate::config::ConfigFile;
use crate::disk::{self, Doing, Lock};
use crate::{Digest, Error, Reference};

/// A file that is being written. Its lock tells the sweep that its writer is alive.
pub(crate) struct Draft {
    path: PathBuf,
    lock: Lock,
}

impl Draft {
    pub fn file(&self) -> &File {
        self.lock.file()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A flattened image, complete and durable, that the index does not name yet.
pub(crate) struct Flattened {
    pub draft: Draft,
    pub digest: Digest,
    pub size: u64,
}

pub(crate) struct NewImage {
    pub contents: Flattened,
    pub config: Vec<u8>,
    pub tags: Vec<Reference>,
}

impl Store {
    /// Runs `make`, and then adds all of its images or none.
    pub(crate) fn add(
        &self,
        make: impl FnOnce() -> Result<Vec<NewImage>, Error>,
    ) -> Result<Vec<StoredImage>, Error> {
        self.add_pinned(None, make)
    }

    /// `pin` is the `REPOSITORY@DIGEST` of a pull's one image.
    pub(crate) fn add_pinned(
        &self,
        pin: Option<&str>,
        make: impl FnOnce() -> Result<Vec<NewImage>, Error>,
    ) -> Result<Vec<StoredImage>, Error> {
        // Sweeping first frees the space of a killed import for its second try.
        self.tidy()?;
        let added = make().and_then(|images| self.publish(&images, pin));
        if added.is_err() {
            // The first error is the one to report, and any later sweep can finish this one.
            let _ = self.tidy();
        }
        added
    }

    /// A file without a name, which goes away with the process.
    pub(crate) fn scratch(&self) -> Result<(File, PathBuf), Error> {
        let folder = self.staging_folder();
        Ok((tempfile::tempfile_in(&folder).doing("write to", &folder)?, folder))
    }

    pub(crate) fn draft(&self) -> Result<Draft, Error> {
        // No sweep may come between making the file and locking it.
        let _lock = Lock::shared(&self.lock_path())?;
        let folder = self.staging_folder();
        let file = tempfile::Builder::new().prefix("image").tempfile_in(&folder);
        let (_, path) = file.doing("write to", &folder)?.keep().doing("write to", &folder)?;
        Ok(Draft { lock: Lock::exclusive(&path)?, path })
    }

    fn publish(&self, images: &[NewImage], pin: Option<&str>) -> Result<Vec<StoredImage>, Error> {
        self.change(|catalog| {
            for NewImage { contents, config, tags } in images {
                let (id, path) = (Digest::of(config), self.contents_path(contents.digest));
                fs::rename(contents.draft.path(), &path).doing("create", &path)?;
                disk::replace_file(&self.configs_folder(), &id.hex(), config)?;
                let (size, created) = (contents.size, creation_time(config));
                catalog.images.insert(id, Record { contents: contents.digest, size, created });
                catalog.tags.extend(tags.iter().map(|tag| (tag.clone(), id)));
                catalog.pins.extend(pin.map(|pin| (pin.to_owned(), id)));
            }
            disk::sync_folder(&self.contents_folder())?;
            let open = |new: &NewImage| StoredImage::open(self, catalog, Digest::of(&new.config));
            images.iter().map(open).collect()
        })
    }

    fn tidy(&self) -> Result<(), Error> {
        let _lock = Lock::exclusive(&self.lock_path())?;
        self.sweep(&Catalog::read(&self.folder)?)
    }

    /// The caller holds the store's lock exclusively, and `catalog` is what is on disk.
    pub(super) fn sweep(&self, catalog: &Catalog) -> Result<(), Error> {
        let files = catalog.images.iter().flat_map(|(id, record)| {
            [self.configs_folder().join(id.hex()), self.contents_path(record.contents)]
        });
        let named: HashSet<_> = files.collect();
        for folder in [self.configs_folder(), self.contents_folder()] {
            for path in disk::list_folder(&folder)?.iter().filter(|&path| !named.contains(path)) {
                disk::remove_file(path)?;
            }
        }
        for path in disk::list_folder(&self.staging_folder())? {
            if !Lock::is_held(&path)? {
                disk::remove_file(&path)?;
            }
        }
        Ok(())
    }
}

fn creation_time(config: &[u8]) -> u64 {
    let stated = serde_json::from_slice::<ConfigFile>(config).ok().and_then(|file| file.created);
    match stated.and_then(|text| chrono::DateTime::parse_from_rfc3339(&text).ok()) {
        Some(time) => time.timestamp().try_into().unwrap_or(0),
        None => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
    }
}
