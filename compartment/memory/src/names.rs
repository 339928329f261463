//! What mappings are called.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::call::MappingInfo;
use bulkhead_vfs::{Device, Location, View};

use crate::AddressSpace;

pub(crate) const HEAP: u64 = 1;
pub(crate) const STACK: u64 = 2;
pub(crate) const VDSO: u64 = 3;
pub(crate) const CLOCK: u64 = 4;
pub(crate) const SHARED_ZEROES: u64 = 5;
/// A file's tag has this bit, and is made of its device and inode numbers.
const FILE: u64 = 1 << 63;

/// Text and not a [`Location`], so that a name never keeps a deleted file's pages alive.
// GAP: a file that is renamed or deleted after it was mapped keeps its old name here.
#[derive(Default)]
pub struct Name {
    pub path: Vec<u8>,
    pub device: Device,
    pub inode: u64,
}

pub struct Mapped {
    pub info: MappingInfo,
    pub name: Arc<Name>,
}

/// Shared with forks until one of them maps another file.
#[derive(Clone, Default)]
pub(crate) struct FileNames {
    by_tag: Arc<BTreeMap<u64, Arc<Name>>>,
    /// How many were in use when those that are not were last dropped.
    in_use: usize,
}

impl AddressSpace {
    pub(crate) fn mappings_from(&self, address: u64) -> impl Iterator<Item = MappingInfo> {
        let mut next = address;
        core::iter::from_fn(move || self.space.mapping_from(next).inspect(|info| next = info.end))
    }

    pub(crate) fn tag_for(&self, names: &mut FileNames, file: &Location, view: &View) -> u64 {
        let status = file.status();
        let tag = FILE | u64::from(status.device.minor) << 48 | status.number & ((1 << 48) - 1);
        if names.by_tag.contains_key(&tag) {
            return tag;
        }
        if names.by_tag.len() >= 2 * names.in_use + 256 {
            let named = |info: MappingInfo| Some((info.tag, names.by_tag.get(&info.tag)?.clone()));
            names.by_tag = Arc::new(self.mappings_from(0).filter_map(named).collect());
            names.in_use = names.by_tag.len();
        }
        let name = Name {
            path: file.path(view).unwrap_or_default(),
            device: status.device,
            inode: status.number,
        };
        Arc::make_mut(&mut names.by_tag).insert(tag, Arc::new(name));
        tag
    }

    /// Calls `visit` for each mapping in order, until it fails.
    pub fn visit_mappings<E>(&self, visit: impl FnMut(Mapped) -> Result<(), E>) -> Result<(), E> {
        let layout = self.layout.lock();
        let describe = |info: MappingInfo| {
            let path: &[u8] = match info.tag {
                HEAP => b"[heap]",
                STACK => b"[stack]",
                VDSO => b"[vdso]",
                CLOCK => b"[vvar]",
                SHARED_ZEROES => b"/dev/zero (deleted)",
                _ => b"",
            };
            let special = || Arc::new(Name { path: path.into(), ..Name::default() });
            Mapped {
                info,
                name: layout.files.by_tag.get(&info.tag).cloned().unwrap_or_else(special),
            }
        };
        self.mappings_from(0).map(describe).try_for_each(visit)
    }
}
