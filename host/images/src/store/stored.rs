//! An image that has been found in the store.

use std::fs::{self, File};

use bulkhead_image::{FileType, Image, Inode};
use memmap2::Mmap;
use serde_json::{Map, Value, json};

use super::catalog::Catalog;
use super::{Store, Summary};
use crate::config::ConfigFile;
use crate::disk::{self, Doing};
use crate::{Config, Digest, Error, Reference, User, UserError, user};

/// Holds its file open, so it stays usable if the image is removed meanwhile.
#[derive(Debug)]
pub struct StoredImage {
    summary: Summary,
    config: Config,
    raw_config: Vec<u8>,
    map: Mmap,
    pub(crate) contents: Digest,
    pub(crate) file: File,
}

impl StoredImage {
    /// The caller holds the store's lock.
    pub(super) fn open(store: &Store, catalog: &Catalog, id: Digest) -> Result<Self, Error> {
        let damaged =
            |reason: &dyn ToString| Error::DamagedImage { id, reason: reason.to_string() };
        let record = catalog.images.get(&id).ok_or_else(|| damaged(&"it is not in the index"))?;

        let path = store.configs_folder().join(id.hex());
        let raw_config = disk::unless_missing(fs::read(&path)).doing("read", &path)?;
        let raw_config = raw_config.ok_or_else(|| damaged(&"its configuration is missing"))?;
        let parsed: ConfigFile = serde_json::from_slice(&raw_config).map_err(|e| damaged(&e))?;

        let path = store.contents_path(record.contents);
        let file = disk::unless_missing(File::open(&path)).doing("open", &path)?;
        let file = file.ok_or_else(|| damaged(&"its file is missing"))?;
        #[allow(unsafe_code)]
        // SAFETY: the store never writes to a file or truncates it once the file has this name.
        let map = unsafe { Mmap::map(&file) }.doing("map", &path)?;
        Image::open(&map).map_err(|error| damaged(&error))?;

        let summary = record.summary(id, catalog.tags_of(id));
        Ok(Self {
            summary,
            config: parsed.config,
            raw_config,
            map,
            contents: record.contents,
            file,
        })
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn id(&self) -> Digest {
        self.summary.id
    }

    pub fn tags(&self) -> &[Reference] {
        &self.summary.tags
    }

    /// Of the flattened image: a multiple of the page size.
    pub fn size(&self) -> u64 {
        self.map.len() as u64
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The JSON document as it was loaded, byte for byte.
    pub fn raw_config(&self) -> &[u8] {
        &self.raw_config
    }

    /// That document, for an image of one layer. What it says of the layers before would be false.
    pub(crate) fn config_with_layer(&self, diff_id: Digest) -> Result<Map<String, Value>, Error> {
        let mut document: Map<_, _> =
            serde_json::from_slice(&self.raw_config).map_err(|error| self.damaged(error))?;
        document.remove("history");
        document.insert("rootfs".into(), json!({ "type": "layers", "diff_ids": [diff_id] }));
        document.insert("os".into(), "linux".into());
        document.insert("architecture".into(), "amd64".into());
        Ok(document)
    }

    pub(crate) fn damaged(&self, reason: impl ToString) -> Error {
        Error::DamagedImage { id: self.id(), reason: reason.to_string() }
    }

    /// Visits the root, whose path is empty, and then each name in order, a folder before its files.
    pub(crate) fn walk(
        &self,
        mut visit: impl FnMut(&[&[u8]], Inode) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (files, corrupt) = (self.files(), || self.damaged("its tree is corrupt"));
        visit(&[], files.root())?;
        let mut folders =
            vec![(files.root(), files.root().directory().ok_or_else(corrupt)?.entries())];
        let mut path = Vec::new();
        while let Some((folder, entries)) = folders.last_mut() {
            let (Some(entry), parent) = (entries.next(), folder.number()) else {
                folders.pop();
                continue;
            };
            let inode = files.inode(entry.inode).ok_or_else(corrupt)?;
            path.truncate(folders.len() - 1);
            path.push(entry.name);
            visit(&path, inode)?;
            if inode.file_type() == FileType::Directory {
                // Numbers go breadth first, so a folder with a lower one would close a cycle.
                let directory = inode.directory().filter(|_| inode.number() > parent);
                folders.push((inode, directory.ok_or_else(corrupt)?.entries()));
            }
        }
        Ok(())
    }

    /// The image's file tree.
    pub fn files(&self) -> Image<'_> {
        Image::open(&self.map).expect("these immutable bytes were opened once before")
    }

    /// Follows symbolic links, inside the image.
    pub fn find<'a>(&'a self, path: &'a str) -> Option<Inode<'a>> {
        user::find(self.files(), path)
    }

    /// Resolves `USER[:GROUP]`, each a name or a number, as Docker does. An empty one means root.
    pub fn user(&self, spec: &str) -> Result<User, UserError> {
        user::resolve(self.files(), spec)
    }
}
