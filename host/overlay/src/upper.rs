//! An overlay's upper layer, from a container's start to its end.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::layers::sees_marks;
use crate::root::Root;
use crate::{pack, write_back};

/// Holds the mount, so changes reach it even if it is detached meanwhile.
pub struct Upper {
    merged: Root,
    given: Given,
}

/// The files that a compartment was given on top of its image, as they were then.
pub(crate) type Given = BTreeMap<PathBuf, Stamp>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub size: u64,
    pub modified: (i64, i64),
}

impl Upper {
    /// Writes what the folder `upper` holds to `out`, as one OCI layer. `device` is from
    /// [`Layers`](crate::Layers). What lies at or beneath a path in `covered` is left out.
    pub fn pack(
        (merged, device): (&Path, u64),
        upper: &Path,
        covered: &[PathBuf],
        out: impl Write,
    ) -> Result<Self> {
        ensure!(sees_marks(), "only a node that root has started can read the layer {upper:?}");
        let open = |path| Root::open(path).with_context(|| format!("cannot open {path:?}"));
        let (root, upper) = (open(merged)?, open(upper)?);
        ensure!(
            root.hold("".as_ref())?.metadata()?.dev() == device,
            "the node does not see the overlay at {merged:?}; it was unmounted, or the node is in \
             another mount namespace"
        );
        let given = pack::pack(&root, &upper, covered, out)?;
        Ok(Self { merged: root, given })
    }

    /// `layer` is all that differs from the image, and is not trusted. If the error is not an
    /// [`Incomplete`](crate::Incomplete), nothing has been written.
    pub fn write_back(self, layer: &File) -> Result<()> {
        write_back::write_back(&self.merged, &self.given, layer)
    }
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}
