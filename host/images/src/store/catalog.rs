//! The store's index: which images exist, and their names.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Removal, Summary};
use crate::digest::is_hex;
use crate::disk::{self, Doing};
use crate::{Digest, Error, Quoted, Reference, RemoteName};

const FILE: &str = "index.json";

/// Covers the index and the layout of the folders around it.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Catalog {
    version: u32,
    pub images: BTreeMap<Digest, Record>,
    pub tags: BTreeMap<Reference, Digest>,
    /// `REPOSITORY@DIGEST` for each manifest or index that was pulled. They keep no image.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, Digest>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Record {
    /// Names the flattened file. Images that differ only in their configuration share one.
    pub contents: Digest,
    pub size: u64,
    /// Seconds since the Unix epoch.
    pub created: u64,
}

pub(super) struct Found {
    pub id: Digest,
    /// `None` if it was found by its ID.
    pub tag: Option<Reference>,
}

impl Catalog {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let path = folder.join(FILE);
        let Some(json) = disk::unless_missing(fs::read(&path)).doing("read", &path)? else {
            let (images, tags, pins) = Default::default();
            return Ok(Self { version: VERSION, images, tags, pins });
        };
        let damaged = |error: serde_json::Error| Error::DamagedIndex {
            path: path.clone(),
            reason: error.to_string(),
        };
        let Versioned { version } = serde_json::from_slice(&json).map_err(damaged)?;
        if version != VERSION {
            return Err(Error::UnknownVersion { path, found: version, supported: VERSION });
        }
        serde_json::from_slice(&json).map_err(damaged)
    }

    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let json = serde_json::to_vec(self).doing("write", &folder.join(FILE))?;
        Ok(disk::replace_file(folder, FILE, &json)?)
    }

    /// As in Docker, a name wins over an ID that starts with the same characters.
    pub fn find(&self, name: &str) -> Result<Found, Error> {
        if name.contains('@') {
            let id = self.pins.get(&name.parse::<RemoteName>()?.to_string());
            let id = *id.ok_or_else(|| Error::NotFound(Quoted::new(name)))?;
            return Ok(Found { id, tag: None });
        }
        let tag = name.parse::<Reference>();
        if let Some(&id) = tag.as_ref().ok().and_then(|tag| self.tags.get(tag)) {
            return Ok(Found { id, tag: tag.ok() });
        }
        let prefix = name.strip_prefix("sha256:").unwrap_or(name);
        if !is_hex(prefix) {
            return Err(tag.map_or_else(Error::from, |_| Error::NotFound(Quoted::new(name))));
        }
        let mut matches = self.images.keys().filter(|id| id.hex().starts_with(prefix));
        match (matches.next(), matches.next()) {
            (Some(&id), None) => Ok(Found { id, tag: None }),
            (Some(_), Some(_)) => Err(Error::AmbiguousId(Quoted::new(name))),
            (None, _) => Err(Error::NotFound(Quoted::new(name))),
        }
    }

    pub fn remove(&mut self, name: &str, force: bool) -> Result<Removal, Error> {
        let Found { id, tag } = self.find(name)?;
        let all = self.tags_of(id);
        if name.contains('@') {
            self.pins.remove(&name.parse::<RemoteName>()?.to_string());
            if !all.is_empty() || self.pins.values().any(|&owner| owner == id) {
                return Ok(Removal { untagged: Vec::new(), deleted: None });
            }
        }
        let untagged = tag.map_or_else(|| all.clone(), |tag| vec![tag]);
        if !force && untagged.windows(2).any(|pair| pair[0].repository() != pair[1].repository()) {
            return Err(Error::InSeveralRepositories(id));
        }
        self.tags.retain(|tag, _| !untagged.contains(tag));
        let deleted = (untagged == all).then_some(id);
        if deleted.is_some() {
            self.images.remove(&id);
            self.pins.retain(|_, owner| *owner != id);
        }
        Ok(Removal { untagged, deleted })
    }

    pub fn tags_of(&self, id: Digest) -> Vec<Reference> {
        self.tags.iter().filter(|&(_, &owner)| owner == id).map(|(tag, _)| tag.clone()).collect()
    }

    pub fn summaries(&self) -> Vec<Summary> {
        let mut tags = BTreeMap::<Digest, Vec<Reference>>::new();
        for (tag, &id) in &self.tags {
            tags.entry(id).or_default().push(tag.clone());
        }
        let summarize = |(&id, record): (&Digest, &Record)| {
            record.summary(id, tags.remove(&id).unwrap_or_default())
        };
        let mut summaries: Vec<_> = self.images.iter().map(summarize).collect();
        summaries.sort_by_key(|summary| Reverse(summary.created));
        summaries
    }
}

impl Record {
    pub fn summary(&self, id: Digest, tags: Vec<Reference>) -> Summary {
        let created = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(self.created));
        Summary { id, tags, size: self.size, created: created.unwrap_or(SystemTime::UNIX_EPOCH) }
    }
}
