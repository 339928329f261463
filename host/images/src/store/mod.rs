//! The store: flattened images, their configurations and their names.
//!
//! `index.json` alone says what exists. Files are durable before the index names them, and are
//! deleted only after it has stopped naming them. So a command that is killed leaves at most files
//! that nothing names, and the next change sweeps those away.
//!
//! `lock` is held shared to read and exclusive to change, and never during long work.

mod catalog;
mod code;
mod roots;
mod staging;
mod stored;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use catalog::{Catalog, Found};
pub use code::{Claim, CodeInput};
pub(crate) use staging::{Flattened, NewImage};
pub use stored::StoredImage;

use crate::disk::{self, Lock};
use crate::{Digest, Error, Quoted, Reference};

/// Where an import or a load reads from.
pub enum Source<'a> {
    /// A folder, or a tar that is plain, gzip or zstd.
    Path(&'a Path),
    /// Such a tar, for example on standard input.
    Stream(&'a mut dyn Read),
}

impl Source<'_> {
    pub(crate) fn label(&self) -> Quoted {
        match self {
            Self::Path(path) => Quoted::path(path),
            Self::Stream(_) => Quoted::new("-"),
        }
    }
}

/// One image in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The digest of the image's configuration, as in Docker.
    pub id: Digest,
    /// Empty if it was loaded without a name, or if its names have moved to other images.
    pub tags: Vec<Reference>,
    /// Of the flattened image, in bytes.
    pub size: u64,
    /// When the image was built, or if it does not say, when it was added.
    pub created: SystemTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removal {
    pub untagged: Vec<Reference>,
    /// The image's ID, if it has no name left and is gone.
    pub deleted: Option<Digest>,
}

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// Creates the store under `home` if there is none.
    pub fn open(home: &Path) -> Result<Self, Error> {
        Self::at(home).prepare()
    }

    fn prepare(self) -> Result<Self, Error> {
        // A store of another version is refused before anything in it is touched.
        Catalog::read(&self.folder)?;
        for folder in [self.contents_folder(), self.configs_folder(), self.staging_folder()] {
            disk::create_folder(&folder)?;
        }
        Ok(self)
    }

    /// Newest first.
    pub fn list(&self) -> Result<Vec<Summary>, Error> {
        Ok(Catalog::read(&self.folder)?.summaries())
    }

    /// Finds an image by a name, by its ID, or by the first digits of its ID.
    pub fn resolve(&self, name: &str) -> Result<StoredImage, Error> {
        let _lock = Lock::shared(&self.lock_path())?;
        let catalog = Catalog::read(&self.folder)?;
        StoredImage::open(self, &catalog, catalog.find(name)?.id)
    }

    /// As `docker save` takes a name: a repository alone stands for all of its tags, and an ID for
    /// the image under no name.
    pub(crate) fn select(
        &self,
        name: &str,
    ) -> Result<Vec<(StoredImage, Option<Reference>)>, Error> {
        let _lock = Lock::shared(&self.lock_path())?;
        let catalog = Catalog::read(&self.folder)?;
        let whole = format!("{name}:any").parse::<Reference>().ok();
        let tags = catalog.tags.iter().filter(|(tag, _)| {
            whole.as_ref().is_some_and(|whole| whole.repository() == tag.repository())
        });
        let mut found: Vec<_> =
            tags.map(|(tag, &id)| Found { id, tag: Some(tag.clone()) }).collect();
        if found.is_empty() {
            found.push(catalog.find(name)?);
        }
        let open = |Found { id, tag }| Ok((StoredImage::open(self, &catalog, id)?, tag));
        found.into_iter().map(open).collect()
    }

    /// Gives an image one more name, which any other image loses.
    pub fn tag(&self, name: &str, tag: &Reference) -> Result<(), Error> {
        self.change(|catalog| {
            catalog.tags.insert(tag.clone(), catalog.find(name)?.id);
            Ok(())
        })
    }

    /// Gives a stored image the names of a pull. One that is missing or damaged gives `None`.
    pub(crate) fn adopt(
        &self,
        name: &str,
        tag: Option<&Reference>,
        pin: &str,
    ) -> Result<Option<StoredImage>, Error> {
        let adopted = self.change(|catalog| {
            let id = catalog.find(name)?.id;
            catalog.tags.extend(tag.map(|tag| (tag.clone(), id)));
            catalog.pins.insert(pin.to_owned(), id);
            StoredImage::open(self, catalog, id)
        });
        match adopted {
            Err(Error::NotFound(_) | Error::DamagedImage { .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Takes all of an image's names away, and keeps it.
    pub fn untag(&self, name: &str) -> Result<Vec<Reference>, Error> {
        self.change(|catalog| {
            let tags = catalog.tags_of(catalog.find(name)?.id);
            catalog.tags.retain(|tag, _| !tags.contains(tag));
            Ok(tags)
        })
    }

    /// Removes a name, and the image with its last name. An ID removes all of an image's names,
    /// which takes `force` if they are in several repositories.
    ///
    /// Running compartments are not affected. Follow it with
    /// [`Window::reclaim`](crate::Window::reclaim).
    pub fn remove(&self, name: &str, force: bool) -> Result<Removal, Error> {
        self.change(|catalog| catalog.remove(name, force))
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Catalog) -> Result<T, Error>) -> Result<T, Error> {
        let _lock = Lock::exclusive(&self.lock_path())?;
        let mut catalog = Catalog::read(&self.folder)?;
        let outcome = edit(&mut catalog)?;
        catalog.write(&self.folder)?;
        self.sweep(&catalog)?;
        Ok(outcome)
    }

    pub(crate) fn at(home: &Path) -> Self {
        Self { folder: home.join("images") }
    }

    pub(crate) fn home(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    pub(crate) fn contents_path(&self, contents: Digest) -> PathBuf {
        self.contents_folder().join(contents.hex())
    }

    fn contents_folder(&self) -> PathBuf {
        self.folder.join("contents")
    }

    fn configs_folder(&self) -> PathBuf {
        self.folder.join("configs")
    }

    fn staging_folder(&self) -> PathBuf {
        self.folder.join("staging")
    }

    fn lock_path(&self) -> PathBuf {
        self.folder.join("lock")
    }
}
