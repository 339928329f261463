//! Blobs on their way from a registry. They share one nameless file, each at its own offset.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use sha2::{Digest as _, Sha256};

use crate::disk::Doing;
use crate::{Digest, DiskError, Error, Store};

pub(super) struct Spool {
    pub file: File,
    pub folder: PathBuf,
    /// Bytes in all downloads. One that is fetched twice counts once.
    pub received: AtomicU64,
    pub is_abandoned: AtomicBool,
}

impl Spool {
    pub fn new(store: &Store) -> Result<Self, Error> {
        let (file, folder) = store.scratch()?;
        Ok(Self { file, folder, received: 0.into(), is_abandoned: false.into() })
    }

    pub fn download(&self, digest: Digest, size: u64, offset: u64) -> Download<'_> {
        let hasher = Sha256::new();
        Download { digest, size, spool: self, offset, received: 0, furthest: 0, hasher }
    }
}

/// One blob, for an [`Origin`](crate::Origin) to fill.
pub struct Download<'a> {
    pub digest: Digest,
    pub size: u64,
    spool: &'a Spool,
    offset: u64,
    received: u64,
    furthest: u64,
    hasher: Sha256,
}

impl Download<'_> {
    pub fn received(&self) -> u64 {
        self.received
    }

    /// The most that it has held.
    pub fn furthest(&self) -> u64 {
        self.furthest
    }

    pub fn received_digest(&self) -> Digest {
        Digest::finish(self.hasher.clone())
    }

    /// Returns false, and takes nothing, if the blob would outgrow its size.
    pub fn append(&mut self, bytes: &[u8]) -> Result<bool, DiskError> {
        let end = self.received + bytes.len() as u64;
        if end > self.size {
            return Ok(false);
        }
        let written = self.spool.file.write_all_at(bytes, self.offset + self.received);
        written.doing("write to", &self.spool.folder)?;
        self.hasher.update(bytes);
        self.spool.received.fetch_add(end.saturating_sub(self.furthest), Relaxed);
        (self.received, self.furthest) = (end, end.max(self.furthest));
        Ok(true)
    }

    pub fn restart(&mut self) {
        (self.received, self.hasher) = (0, Sha256::new());
    }

    /// The pull has failed for another reason, and waits for this download to give up.
    pub fn is_abandoned(&self) -> bool {
        self.spool.is_abandoned.load(Relaxed)
    }
}
