//! The window's index: what lies where.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Placement, Window};
use crate::disk::{self, Doing};
use crate::{Digest, DiskError};

const FILE: &str = "index.json";

/// Covers the index and the files around it, but for `lock` and `node`: every version must see from
/// those that a node is attached.
const VERSION: u32 = 1;

/// Tells one run of a node, or one build of the window, from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark(u64);

impl Mark {
    pub fn unique() -> Self {
        Self(RandomState::new().hash_one(std::process::id()))
    }

    pub fn to_bytes(self) -> [u8; 8] {
        self.0.to_le_bytes()
    }

    /// Gives `None` for a file without a mark.
    pub fn read(path: &Path) -> Result<Option<Self>, DiskError> {
        let bytes = disk::unless_missing(fs::read(path)).doing("read", path)?.unwrap_or_default();
        Ok(bytes.try_into().ok().map(|bytes| Self(u64::from_le_bytes(bytes))))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Table {
    version: u32,
    pub build: Mark,
    pub size: u64,
    /// By the digest of an image's flattened contents.
    pub slots: BTreeMap<Digest, Slot>,
    /// Ranges whose images are gone, and the node that had marked them.
    pub retired: Vec<(Range<u64>, Mark)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Slot {
    pub offset: u64,
    pub size: u64,
    /// The copy is complete and durable.
    pub ready: bool,
}

impl Slot {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.size.next_multiple_of(Window::ALIGNMENT)
    }

    pub fn placement(&self) -> Placement {
        Placement { offset: self.offset, size: self.size }
    }
}

impl Table {
    pub fn empty(size: u64) -> Self {
        let (slots, retired) = Default::default();
        Self { version: VERSION, build: Mark::unique(), size, slots, retired }
    }

    /// Gives `None` for an index that is missing, damaged or of another version.
    pub fn read(folder: &Path) -> Result<Option<Self>, DiskError> {
        let path = folder.join(FILE);
        let json = disk::unless_missing(fs::read(&path)).doing("read", &path)?;
        let table = json.and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        Ok(table.filter(|table| {
            let fits = |slot: &Slot| slot.size <= table.size.saturating_sub(slot.offset);
            table.version == VERSION && table.slots.values().all(fits)
        }))
    }

    pub fn write(&self, folder: &Path) -> Result<(), DiskError> {
        let json = serde_json::to_vec(self).doing("write", &folder.join(FILE))?;
        disk::replace_file(folder, FILE, &json)
    }

    pub fn delete(folder: &Path) -> Result<(), DiskError> {
        disk::remove_file(&folder.join(FILE))?;
        disk::sync_folder(folder)
    }
}
