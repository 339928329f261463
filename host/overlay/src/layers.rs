//! Finds the folders behind an overlay mount, and whether its lower ones are known never to change.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FsWord, StatxAttributes, StatxFlags, statfs, statx};
use rustix::thread::{CapabilitySet, capabilities};

use crate::mountinfo::{self, OverlayMount};

const OVERLAYFS_MAGIC: FsWord = 0x794c_7630;

/// Each path is absolute, and has no links.
pub struct Layers {
    /// The top one comes first.
    pub lowers: Vec<PathBuf>,
    pub upper: Option<PathBuf>,
    pub read_only: bool,
    /// Of the mount. It tells this one from whatever is later found at its path.
    pub device: u64,
}

/// Programs that never change a layer once another lies on it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeper {
    /// `snapshots/NUMBER/fs`, with `metadata.db` beside `snapshots`.
    Containerd,
    /// podman's and CRI-O's `overlay/ID/diff`, with `overlay-layers` beside `overlay`.
    ContainersStorage,
}

impl Layers {
    /// Gives `None` unless `root` is an overlay of a known layer store. It has no links.
    pub fn of(root: &Path) -> Option<Self> {
        if statfs(root).ok()?.f_type != OVERLAYFS_MAGIC || !sees_marks() {
            return None;
        }
        let status = statx(CWD, root, AtFlags::empty(), StatxFlags::MNT_ID).ok()?;
        status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT).then_some(())?;
        let table = fs::read("/proc/thread-self/mountinfo").ok()?;
        let OverlayMount { lowers, upper, read_only } = mountinfo::find(&table, status.stx_mnt_id)?;

        // To shorten a long list, both stores mount from the folder that holds their layers.
        let upper = match upper {
            Some(upper) => Some(fs::canonicalize(root.ancestors().nth(2)?.join(upper)).ok()?),
            None => None,
        };
        let lowers = locate(lowers, upper.as_deref())?;
        let (top, merged) = (upper.as_ref().or(lowers.first())?, root.metadata().ok()?);
        let keeper = Keeper::of(top)?;
        let is_known = lowers.iter().all(|lower| Keeper::of(lower) == Some(keeper))
            && lowers.iter().all(|lower| lower.to_str().is_some())
            // The names may come from another mount namespace, and mean something else here.
            && changed(&top.metadata().ok()?) == changed(&merged);
        let read_only = read_only || upper.is_none();
        is_known.then_some(Self { lowers, upper, read_only, device: merged.dev() })
    }
}

fn locate(mut lowers: Vec<PathBuf>, upper: Option<&Path>) -> Option<Vec<PathBuf>> {
    // For the longest lists, containers/storage gives descriptors. It has the names in a file.
    if lowers.iter().all(|lower| is_number(lower)) {
        let listed = fs::read_to_string(upper?.with_file_name("lower")).ok()?;
        let names: Vec<_> = listed.split(':').map(PathBuf::from).collect();
        lowers = Some(names).filter(|names| names.len() == lowers.len())?;
    }
    let place = |lower: PathBuf| match lower.is_absolute() {
        true => Some(lower),
        false => Some(upper?.ancestors().nth(2)?.join(lower)),
    };
    lowers.into_iter().map(|lower| fs::canonicalize(place(lower)?).ok()).collect()
}

impl Keeper {
    fn of(layer: &Path) -> Option<Self> {
        let (own, all) = (layer.parent()?, layer.ancestors().nth(2)?);
        // Snapshotters that fetch lazily have containerd's layout, with a mount on each layer.
        (layer.metadata().ok()?.dev() == own.metadata().ok()?.dev()).then_some(())?;
        if layer.ends_with("fs") && all.ends_with("snapshots") {
            let is_store = all.with_file_name("metadata.db").is_file();
            (is_store && is_number(own.file_name()?.as_ref())).then_some(Self::Containerd)
        } else {
            let is_store =
                all.ends_with("overlay") && all.with_file_name("overlay-layers").is_dir();
            (is_store && layer.ends_with("diff")).then_some(Self::ContainersStorage)
        }
    }
}

fn is_number(name: &Path) -> bool {
    name.to_str().is_some_and(|name| name.parse::<u64>().is_ok())
}

fn changed(folder: &Metadata) -> (i64, i64) {
    (folder.ctime(), folder.ctime_nsec())
}

/// Linux hides `trusted.*` from all others, to whom an opaque folder looks like any other.
pub(crate) fn sees_marks() -> bool {
    let is_hosts = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
        && fs::read_to_string("/proc/self/uid_map").map_or(true, is_hosts)
}
