//! Turning layers, a folder, an overlay or a zip into one image.
//!
//! The tree is built in memory, while file contents go to a nameless *spool* as they arrive. Only
//! at the end is it known which files survive and where they belong, and those are then copied.

mod base;
mod folder;
mod layer;
mod overlay;
mod walk;
mod writer;
mod zip;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bulkhead_image::Timestamp;
use bulkhead_image::build::{Attributes, Body, NodeId, Tree};
use rustix::fs::FileType;
use writer::{CopyError, SparseWriter};

use crate::disk::Doing;
use crate::limits::{MAX_CODE, MAX_CODE_ENTRIES, MAX_CONTENTS, MAX_ENTRIES, MAX_METADATA};
use crate::store::Flattened;
use crate::{Error, Progress, Stage, Store};

/// Marks a file's source as an offset in the base image, and not in the spool.
const IN_BASE: u64 = 1 << 63;

pub(crate) struct Flattener<'a> {
    store: &'a Store,
    tree: Tree,
    usage: Usage,
    spool: SparseWriter<File>,
    spool_folder: PathBuf,
    /// The stored image that the layers lie on, if there is one.
    base: Option<&'a File>,
}

impl<'a> Flattener<'a> {
    pub fn new(store: &'a Store) -> Result<Self, Error> {
        let (file, spool_folder) = store.scratch()?;
        let (tree, usage) = Default::default();
        Ok(Self { store, tree, usage, spool: SparseWriter::new(file), spool_folder, base: None })
    }

    /// With the lower limits of a function's code.
    pub fn for_code(store: &'a Store) -> Result<Self, Error> {
        Ok(Self { usage: Usage { is_code: true, ..Usage::default() }, ..Self::new(store)? })
    }

    pub fn finish(self, progress: &mut dyn Progress) -> Result<Flattened, Error> {
        let (spool, _) = self.spool.finish().doing("write to", &self.spool_folder)?;
        let too_large = |_| Error::TooLarge { what: "bytes of metadata", limit: u32::MAX.into() };
        let layout = self.tree.layout().map_err(too_large)?;
        let draft = self.store.draft()?;

        progress.begin(Stage::Writing, Some(layout.extents.iter().map(|file| file.size).sum()));
        let mut write = || {
            let mut image = SparseWriter::hashing(draft.file());
            image.append_bytes(&layout.metadata)?;
            for extent in &layout.extents {
                image.pad_to(extent.offset)?;
                image.append(extent.size, |done, buffer| {
                    progress.advance(buffer.len() as u64);
                    let in_base = self.base.filter(|_| extent.source & IN_BASE != 0);
                    in_base
                        .unwrap_or(&spool)
                        .read_exact_at(buffer, (extent.source & !IN_BASE) + done)
                })?;
            }
            image.pad_to(layout.size)?;
            let (file, digest) = image.finish()?;
            file.sync_all().map(|()| digest)
        };
        let digest = write().doing("write", draft.path())?;
        Ok(Flattened { draft, digest, size: layout.size })
    }

    /// The inner error is the source's, for the caller to describe.
    fn spool_file(&mut self, mut source: impl Read, size: u64) -> Result<io::Result<Body>, Error> {
        let start = self.spool.position();
        self.usage.contents = self.usage.contents.saturating_add(size);
        self.usage.check()?;
        match self.spool.append(size, |_, buffer| source.read_exact(buffer)) {
            Ok(()) => Ok(Ok(Body::File { source: start, size })),
            Err(CopyError::Read(error)) => Ok(Err(error)),
            Err(CopyError::Write(error)) => Ok(Err(error).doing("write to", &self.spool_folder)?),
        }
    }
}

/// Code belongs to root, and runs as any user. Of its mode, only "executable" counts. A
/// `bootstrap` at the top always is, since many ways of making a zip lose that bit.
fn code_attributes(parent: NodeId, name: &[u8], mode: u32, mtime: Timestamp) -> Attributes {
    let permissions = match FileType::from_raw_mode(mode) {
        FileType::Symlink => 0o777,
        FileType::Directory => 0o755,
        _ if mode & 0o111 != 0 || (parent == NodeId::ROOT && name == b"bootstrap") => 0o755,
        _ => 0o644,
    };
    Attributes { mtime, ..permissions.into() }
}

/// Bounds the memory that the tree takes, and the disk. Entries that are later replaced still count.
#[derive(Default)]
pub(crate) struct Usage {
    entries: usize,
    bytes: usize,
    contents: u64,
    is_code: bool,
}

impl Usage {
    /// Roughly what a map spends on an attribute besides its name and value.
    const XATTR_OVERHEAD: usize = 64;

    pub fn add_entry(&mut self, bytes: usize) {
        self.entries += 1;
        self.bytes += bytes;
    }

    fn add_xattrs(&mut self, attributes: &Attributes) {
        let sizes = attributes.xattrs.iter().map(|(name, value)| name.len() + value.len());
        self.bytes += sizes.map(|size| size + Self::XATTR_OVERHEAD).sum::<usize>();
    }

    pub fn check(&self) -> Result<(), Error> {
        let (entries, contents) =
            if self.is_code { (MAX_CODE_ENTRIES, MAX_CODE) } else { (MAX_ENTRIES, MAX_CONTENTS) };
        if self.entries > entries {
            return Err(Error::TooLarge { what: "entries", limit: entries as u64 });
        }
        if self.contents > contents {
            return Err(Error::TooLarge { what: "bytes of file contents", limit: contents });
        }
        if self.bytes > MAX_METADATA {
            let what = "bytes of names and attributes";
            return Err(Error::TooLarge { what, limit: MAX_METADATA as u64 });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_refused_just_past_each_limit() {
        let mut usage =
            Usage { entries: MAX_ENTRIES - 1, bytes: MAX_METADATA - 1, ..Usage::default() };
        usage.add_entry(1);
        assert!(usage.check().is_ok());
        assert!(Usage { entries: usage.entries + 1, ..usage }.check().is_err());
        assert!(Usage { bytes: usage.bytes + 1, ..usage }.check().is_err());
    }
}
