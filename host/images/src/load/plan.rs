//! What every layout comes down to: a configuration, layers and names.

use serde::de::DeserializeOwned;

use crate::config::ConfigFile;
use crate::limits::MAX_LAYERS;
use crate::{Digest, Error, Quoted, Reference};

/// Where an image's JSON comes from. What it gives has the digest and size that were promised.
pub(super) trait Documents {
    fn read_manifest(&self, blob: &Blob) -> Result<Vec<u8>, Error>;

    fn read_config(&self, blob: &Blob) -> Result<Vec<u8>, Error>;
}

/// A file in the archive, and whatever the layout promises about it.
pub(super) struct Blob {
    pub path: String,
    pub digest: Option<Digest>,
    pub size: Option<u64>,
}

impl Blob {
    pub fn unchecked(path: &str) -> Self {
        Self { path: path.to_owned(), digest: None, size: None }
    }

    /// The digest and size, which every OCI descriptor has.
    pub fn promise(&self) -> Result<(Digest, u64), Error> {
        self.digest.zip(self.size).ok_or_else(|| self.malformed("it has no digest".to_owned()))
    }

    pub fn check(&self, bytes: Vec<u8>) -> Result<Vec<u8>, Error> {
        self.check_digest(Digest::of(&bytes))?;
        let found = bytes.len() as u64;
        match self.size.filter(|&expected| expected != found) {
            Some(expected) => {
                Err(Error::WrongSize { name: Quoted::new(&self.path), expected, found })
            }
            None => Ok(bytes),
        }
    }

    pub fn check_digest(&self, found: Digest) -> Result<(), Error> {
        match self.digest.filter(|&expected| expected != found) {
            Some(expected) => {
                let name = Quoted::new(&self.path);
                Err(Error::WrongDigest { name, kind: "digest", expected, found })
            }
            None => Ok(()),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(json).map_err(|error| self.malformed(error.to_string()))
    }

    pub fn malformed(&self, mut reason: String) -> Error {
        // The parser escapes the strings that it quotes, but does not shorten them.
        reason.truncate(reason.floor_char_boundary(400));
        Error::BadDocument { name: Quoted::new(&self.path), reason }
    }
}

pub(super) struct Plan {
    pub config: Vec<u8>,
    /// Lowest first, each with the digest of its uncompressed tar.
    pub layers: Vec<(Blob, Digest)>,
    pub tags: Vec<Reference>,
}

impl Plan {
    pub fn new(config_blob: &Blob, config: Vec<u8>, layers: Vec<Blob>) -> Result<Self, Error> {
        let parsed: ConfigFile = config_blob.parse(&config)?;
        if !parsed.platform.runs_here() {
            return Err(Error::ForeignPlatform(Quoted::new(parsed.platform.name())));
        }
        if layers.len() > MAX_LAYERS {
            return Err(Error::TooLarge { what: "layers in an image", limit: MAX_LAYERS as u64 });
        }
        let no_rootfs = || config_blob.malformed("it has no rootfs".to_owned());
        let diff_ids = parsed.rootfs.ok_or_else(no_rootfs)?.diff_ids;
        if diff_ids.len() != layers.len() {
            let (listed, present) = (diff_ids.len(), layers.len());
            let reason = format!("it lists {listed} layers, and the manifest {present}");
            return Err(config_blob.malformed(reason));
        }
        Ok(Self { config, layers: layers.into_iter().zip(diff_ids).collect(), tags: Vec::new() })
    }
}
