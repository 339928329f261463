//! Functions' code: small images in a store of their own, each named by the revisions that use it.

use std::fs;
use std::path::Path;

use super::catalog::Catalog;
use super::{NewImage, Store, StoredImage};
use crate::disk::{Doing, Lock};
use crate::flatten::Flattener;
use crate::import::empty_config;
use crate::{Error, Reference};

#[derive(Clone, Copy)]
pub enum CodeInput<'a> {
    Folder(&'a Path),
    Zip(&'a [u8]),
    /// What is stored under this other revision.
    Revision(&'a str),
}

/// Keeps [`Store::sweep_code`] from code that no function has yet. It ends with its process.
#[derive(Debug)]
#[must_use]
pub struct Claim {
    _lock: Lock,
}

impl Store {
    /// Creates the store of code under `home` if there is none.
    pub fn open_code(home: &Path) -> Result<Self, Error> {
        Self::of_code(home).prepare()
    }

    pub(crate) fn of_code(home: &Path) -> Self {
        Self { folder: home.join("code") }
    }

    /// All that it holds belongs to root, and anyone may read it.
    pub fn add_code(
        &self,
        revision: &str,
        input: CodeInput<'_>,
    ) -> Result<(StoredImage, Claim), Error> {
        let name = name_of(revision)?;
        let claim = {
            // No sweep may come between making the file and locking it.
            let _lock = Lock::shared(&self.lock_path())?;
            Claim { _lock: Lock::shared(&self.staging_folder().join(name.tag()))? }
        };
        let flatten = |fill: &dyn Fn(&mut Flattener) -> Result<(), Error>| {
            let added = self.add(|| {
                let mut flattener = Flattener::for_code(self)?;
                fill(&mut flattener)?;
                let contents = flattener.finish(&mut ())?;
                let config = empty_config(contents.digest);
                Ok(vec![NewImage { contents, config, tags: vec![name.clone()] }])
            });
            added.map(|mut added| added.remove(0))
        };
        let image = match input {
            CodeInput::Folder(path) => flatten(&|flattener| flattener.add_folder(path, &mut ())),
            CodeInput::Zip(bytes) => flatten(&|flattener| flattener.add_zip(bytes)),
            CodeInput::Revision(other) => self.change(|catalog| {
                let id = *catalog.tags.get(&name_of(other)?).ok_or(Error::NoCode)?;
                catalog.tags.insert(name.clone(), id);
                StoredImage::open(self, catalog, id)
            }),
        };
        Ok((image?, claim))
    }

    pub fn code(&self, revision: &str) -> Result<StoredImage, Error> {
        let _lock = Lock::shared(&self.lock_path())?;
        let catalog = Catalog::read(&self.folder)?;
        let id = catalog.tags.get(&name_of(revision)?).ok_or(Error::NoCode)?;
        StoredImage::open(self, &catalog, *id)
    }

    /// It need not be there. Follow it with [`Window::reclaim`](crate::Window::reclaim), unless
    /// the code still has a lease.
    pub fn remove_code(&self, revision: &str) -> Result<(), Error> {
        self.drop_code(|stored| Ok(stored == revision))
    }

    /// Removes the code of each revision that is neither claimed nor to be kept.
    pub fn sweep_code(&self, keep: impl Fn(&str) -> bool) -> Result<(), Error> {
        // A claim is given up only after its function exists, so it must be looked at first.
        self.drop_code(|revision| Ok(!self.is_claimed(revision)? && !keep(revision)))
    }

    fn is_claimed(&self, revision: &str) -> Result<bool, Error> {
        let path = self.staging_folder().join(revision);
        Ok(fs::exists(&path).doing("read", &path)? && Lock::is_held(&path)?)
    }

    fn drop_code(&self, is_unwanted: impl Fn(&str) -> Result<bool, Error>) -> Result<(), Error> {
        let _lock = Lock::exclusive(&self.lock_path())?;
        let mut catalog = Catalog::read(&self.folder)?;
        let names: Vec<_> = catalog.tags.keys().cloned().collect();
        for name in &names {
            if is_unwanted(name.tag())? {
                catalog.remove(&name.to_string(), false)?;
            }
        }
        if catalog.tags.len() < names.len() {
            catalog.write(&self.folder)?;
        }
        self.sweep(&catalog)
    }
}

/// A tag is safe in a path.
fn name_of(revision: &str) -> Result<Reference, Error> {
    Ok(format!("revision:{revision}").parse()?)
}
