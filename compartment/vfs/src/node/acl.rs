//! Access control lists, in the form of their extended attributes. See acl(5).
//!
//! The entries for the owner, the mask and the others always agree with the node's mode.

use bulkhead_base::{Credentials, Errno, Result};

use crate::Access;

const VERSION: [u8; 4] = 2_u32.to_le_bytes();
const ENTRY_SIZE: usize = 8;

// The tags, in the order that entries must have.
const OWNER: u16 = 1 << 0;
const USER: u16 = 1 << 1;
const OWNING_GROUP: u16 = 1 << 2;
const GROUP: u16 = 1 << 3;
const MASK: u16 = 1 << 4;
const OTHERS: u16 = 1 << 5;

#[derive(Clone, Copy)]
struct Entry {
    tag: u16,
    permissions: u32,
    id: u32,
}

/// One from an image may be malformed. No method relies on [`Acl::check`] for more than its sense.
#[derive(Clone, Copy)]
pub(super) struct Acl<'a>(pub &'a [u8]);

impl Acl<'_> {
    fn entries(self) -> impl Iterator<Item = Entry> + Clone {
        let entries = self.0.get(VERSION.len()..).unwrap_or_default().as_chunks().0;
        entries.iter().map(|&bytes| u64::from_le_bytes(bytes)).map(|word| Entry {
            tag: word as u16,
            permissions: u32::from((word >> 16) as u16),
            id: (word >> 32) as u32,
        })
    }

    fn find(self, tag: u16) -> Option<(usize, Entry)> {
        self.entries().enumerate().find(|(_, entry)| entry.tag == tag)
    }

    /// Returns whether it has any entries.
    pub fn check(self) -> Result<bool> {
        match self.0.split_first_chunk() {
            _ if self.0.is_empty() => return Ok(false),
            Some((&VERSION, rest)) if rest.len().is_multiple_of(ENTRY_SIZE) => {}
            Some((version, _)) if *version != VERSION => return Err(Errno::EOPNOTSUPP),
            _ => return Err(Errno::EINVAL),
        }
        let mut seen = 0;
        for Entry { tag, permissions, id } in self.entries() {
            let is_named = tag & (USER | GROUP) != 0;
            let is_in_order = tag > seen || is_named && seen < 2 * tag;
            let is_known = tag.is_power_of_two() && tag <= OTHERS && permissions <= 0o7;
            if !is_known || !is_in_order || is_named && id == u32::MAX {
                return Err(Errno::EINVAL);
            }
            seen |= tag;
        }
        let needed =
            OWNER | OWNING_GROUP | OTHERS | if seen & (USER | GROUP) != 0 { MASK } else { 0 };
        if seen == 0 || seen & needed == needed { Ok(seen != 0) } else { Err(Errno::EINVAL) }
    }

    /// Whether it says more than a mode can.
    pub fn is_extended(self) -> bool {
        self.find(MASK).is_some()
    }

    /// The entries that a mode stands for, each with its index and the place of its bits there.
    fn classes(self) -> [Option<((usize, Entry), u32)>; 3] {
        let group = self.find(MASK).or(self.find(OWNING_GROUP));
        [self.find(OWNER).zip(Some(6)), group.zip(Some(3)), self.find(OTHERS).zip(Some(0))]
    }

    pub fn mode(self) -> u32 {
        let classes = self.classes().into_iter().flatten();
        classes.fold(0, |mode, ((_, entry), shift)| mode | (entry.permissions & 0o7) << shift)
    }

    pub fn set_mode(bytes: &mut [u8], mode: u32) {
        for ((index, _), shift) in Acl(bytes).classes().into_iter().flatten() {
            bytes[VERSION.len() + index * ENTRY_SIZE + 2] = (mode >> shift & 0o7) as u8;
        }
    }

    /// For any but the owner. `gid` is the file's group.
    pub fn grants(self, who: &Credentials, gid: u32, wanted: Access) -> bool {
        let allows = |entry: Entry| wanted.bits() & !entry.permissions == 0;
        let is_unmasked = self.find(MASK).is_none_or(|(_, mask)| allows(mask));
        if let Some(own) = self.entries().find(|it| it.tag == USER && it.id == who.user.filesystem)
        {
            return allows(own) && is_unmasked;
        }
        let mut groups = self.entries().filter(|entry| match entry.tag {
            OWNING_GROUP => who.is_in_group(gid),
            GROUP => who.is_in_group(entry.id),
            _ => false,
        });
        match groups.clone().next() {
            Some(_) => groups.any(allows) && is_unmasked,
            None => self.find(OTHERS).is_some_and(|(_, others)| allows(others)),
        }
    }
}
