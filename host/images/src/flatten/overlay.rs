//! Reading the lower folders of an overlay mount, as Linux's overlayfs merges them.
//!
//! Each folder is read from the top layer down, so a file that is hidden is never copied.

use std::collections::HashMap;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use bulkhead_image::build::{Attributes, NodeId};

use super::Flattener;
use super::folder::refuse;
use crate::disk::{self, Doing};
use crate::limits::MAX_DEPTH;
use crate::{EntryError, Error, Progress};

const MARK: &[u8] = b"trusted.overlay.";

/// A name that a higher layer has settled.
#[derive(Default)]
struct Name {
    /// With its parts in each layer so far, if it is a folder.
    folder: Option<(NodeId, Vec<PathBuf>)>,
    /// Whether a lower layer's folder still adds to it.
    is_open: bool,
}

/// What overlayfs has noted on a file.
struct Marks {
    is_opaque: bool,
    is_whiteout: bool,
}

impl Flattener<'_> {
    /// The top layer comes first. Only a process with `CAP_SYS_ADMIN` sees the marks.
    pub fn add_overlay(
        &mut self,
        layers: &[PathBuf],
        progress: &mut dyn Progress,
    ) -> Result<(), Error> {
        let Some(top) = layers.first() else { return Ok(()) };
        let (_, attributes, _) = self.examine(top)?;
        self.tree.set_attributes(NodeId::ROOT, attributes).map_err(refuse(top))?;

        let mut linked = HashMap::new();
        let mut pending = vec![(NodeId::ROOT, layers.to_vec(), 0)];
        while let Some((parent, parts, depth)) = pending.pop() {
            let mut names = BTreeMap::<Vec<u8>, Name>::new();
            for part in &parts {
                for path in disk::list_folder(part)? {
                    if depth > MAX_DEPTH {
                        return Err(refuse(&path)(EntryError::TooDeep));
                    }
                    match names.entry(name_of(&path).to_vec()) {
                        Entry::Vacant(new) => {
                            new.insert(self.add_topmost(parent, path, &mut linked, progress)?);
                        }
                        Entry::Occupied(known) => self.add_beneath(known.into_mut(), path)?,
                    }
                }
            }
            let folders = names.into_values().filter_map(|name| name.folder);
            pending.extend(folders.map(|(node, parts)| (node, parts, depth + 1)));
        }
        Ok(())
    }

    fn add_topmost(
        &mut self,
        parent: NodeId,
        path: PathBuf,
        linked: &mut HashMap<(u64, u64), NodeId>,
        progress: &mut dyn Progress,
    ) -> Result<Name, Error> {
        let (metadata, attributes, marks) = self.examine(&path)?;
        let (name, identity) = (name_of(&path), (metadata.dev(), metadata.ino()));
        self.usage.add_entry(name.len());
        self.usage.add_xattrs(&attributes);
        self.usage.check()?;
        if marks.is_whiteout {
            return Ok(Name::default());
        }
        if let Some(&node) = linked.get(&identity) {
            self.tree.link(parent, name, node).map_err(refuse(&path))?;
            return Ok(Name::default());
        }
        let body = self.body(&path, &metadata, progress)?;
        let node = self.tree.create(parent, name, attributes, body).map_err(refuse(&path))?;
        if metadata.is_dir() {
            return Ok(Name { folder: Some((node, vec![path])), is_open: !marks.is_opaque });
        }
        if metadata.nlink() > 1 {
            linked.insert(identity, node);
        }
        Ok(Name::default())
    }

    fn add_beneath(&self, name: &mut Name, path: PathBuf) -> Result<(), Error> {
        if let (Some((_, parts)), true) = (&mut name.folder, name.is_open) {
            let (metadata, _, marks) = self.examine(&path)?;
            name.is_open = metadata.is_dir() && !marks.is_opaque;
            parts.extend(metadata.is_dir().then_some(path));
        }
        Ok(())
    }

    fn examine(&self, path: &Path) -> Result<(Metadata, Attributes, Marks), Error> {
        let metadata = fs::symlink_metadata(path).doing("read", path)?;
        let mut attributes = self.attributes(NodeId::ROOT, path, &metadata).doing("read", path)?;
        let mark = |name: &[u8]| attributes.xattrs.get(&[MARK, name].concat());
        // The last is how a mark of an overlay within this one is stored.
        let is_indirect = [&b"redirect"[..], b"metacopy"].iter().any(|name| mark(name).is_some())
            || attributes.xattrs.keys().any(|name| name.starts_with(b"trusted.overlay.overlay."));
        if is_indirect {
            return Err(refuse(path)(EntryError::Redirected));
        }
        let is_empty = metadata.is_file() && metadata.len() == 0;
        let marks = Marks {
            is_opaque: mark(b"opaque").is_some_and(|value| value == b"y"),
            is_whiteout: (metadata.file_type().is_char_device() && metadata.rdev() == 0)
                || (is_empty && mark(b"whiteout").is_some()),
        };
        attributes.xattrs.retain(|name, _| !name.starts_with(MARK));
        Ok((metadata, attributes, marks))
    }
}

fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}
