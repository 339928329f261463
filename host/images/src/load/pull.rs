//! `pull`: an image from a registry, which is a layout whose files are far away.

use std::os::unix::fs::FileExt;

use super::download::{Download, Spool};
use super::plan::{Blob, Documents};
use super::{oci, parallel};
use crate::disk::Doing;
use crate::limits::MAX_JSON;
use crate::store::NewImage;
use crate::{Digest, Error, Progress, RemoteName, Store, StoredImage};

/// A repository in a registry. The store checks all that it gives.
pub trait Origin: Sync {
    /// A manifest or an index, of at most [`MAX_JSON`] bytes.
    fn manifest(&self, tag_or_digest: &str) -> Result<Vec<u8>, Error>;

    fn blob(&self, download: &mut Download) -> Result<(), Error>;
}

pub struct Pulled {
    pub image: StoredImage,
    /// Of the manifest or index that the name leads to.
    pub digest: Digest,
    /// Whether the store lacked the image.
    pub is_new: bool,
}

impl Store {
    /// Adds the image and its name, or on any error changes nothing.
    pub fn pull(
        &self,
        name: &RemoteName,
        origin: &dyn Origin,
        progress: &mut dyn Progress,
    ) -> Result<Pulled, Error> {
        self.pull_from(name, origin, progress).map_err(blame_publisher)
    }

    fn pull_from(
        &self,
        name: &RemoteName,
        origin: &dyn Origin,
        progress: &mut dyn Progress,
    ) -> Result<Pulled, Error> {
        let top = origin.manifest(&name.tag_or_digest())?;
        let digest = Digest::of(&top);
        let blob = Blob { digest: name.digest(), ..Blob::unchecked("the manifest") };
        blob.check_digest(digest)?;

        let pin = name.pinned_to(digest);
        if let Some(image) = self.adopt(&pin, name.tag(), &pin)? {
            return Ok(Pulled { image, digest, is_new: false });
        }
        let plan = oci::plan_from(&Remote { store: self, origin }, &blob, &top)?;
        if let Some(image) = self.adopt(&Digest::of(&plan.config).to_string(), name.tag(), &pin)? {
            return Ok(Pulled { image, digest, is_new: false });
        }
        let mut added = self.add_pinned(Some(&pin), || {
            let contents = parallel::flatten(self, origin, &plan, progress)?;
            let tags = name.tag().into_iter().cloned().collect();
            Ok(vec![NewImage { contents, config: plan.config, tags }])
        })?;
        Ok(Pulled { image: added.remove(0), digest, is_new: true })
    }
}

/// The advice that suits an archive, to export it again, does not suit a registry.
fn blame_publisher(error: Error) -> Error {
    Error::BadPublication(match error {
        Error::BadDocument { name, reason } => format!("{name} is malformed: {reason}"),
        Error::WrongDigest { name, kind, expected, found } => {
            format!("the {kind} of {name} is {found}, not {expected}")
        }
        Error::WrongSize { name, expected, found } => {
            format!("{name} has {found} bytes, not {expected}")
        }
        other => return other,
    })
}

struct Remote<'a> {
    store: &'a Store,
    origin: &'a dyn Origin,
}

impl Documents for Remote<'_> {
    fn read_manifest(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        let json = self.origin.manifest(&blob.promise()?.0.to_string())?;
        blob.check(json)
    }

    fn read_config(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        let (digest, size) = blob.promise()?;
        if let Ok(image) = self.store.resolve(&digest.to_string()) {
            return blob.check(image.raw_config().to_vec());
        }
        if size > MAX_JSON {
            return Err(Error::TooLarge { what: "bytes in a JSON document", limit: MAX_JSON });
        }
        let spool = Spool::new(self.store)?;
        self.origin.blob(&mut spool.download(digest, size, 0))?;
        let mut json = vec![0; size as usize];
        spool.file.read_exact_at(&mut json, 0).doing("read from", &spool.folder)?;
        blob.check(json)
    }
}
