//! Extended attributes. Each has a slot, which is the index of its name and places its value.

use alloc::vec::Vec;

use bulkhead_disk::Disk;
use linux_raw_sys::errno::{E2BIG, EEXIST, EINVAL, ENODATA, ENOSPC, ERANGE};
use linux_raw_sys::general::{XATTR_CREATE, XATTR_REPLACE};

use super::MAX_NAME;
use crate::Error;
use crate::error::{Fault, require, verify};
use crate::items::{Inode, Kind, Time};
use crate::tree::MAX_VALUE;
use crate::volume::{Need, Volume};

const MAX_XATTR: usize = 65536;
/// For one node. With the longest names, their list is the 64 KiB that Linux allows.
const SLOTS: u64 = 256;
const PARTS: u64 = (MAX_XATTR / MAX_VALUE) as u64;

impl<D: Disk> Volume<D> {
    /// In the order of their slots.
    pub fn xattr_names(&mut self, node: u64) -> Result<Vec<(u64, Vec<u8>)>, Error> {
        let (mut names, mut from) = (Vec::new(), 0);
        while let Some((slot, name)) = self.item(node, Kind::XattrName, from..=SLOTS - 1)? {
            let is_sound = (1..=MAX_NAME).contains(&name.len()) && !name.contains(&0);
            verify(is_sound, "the name of an extended attribute makes no sense")?;
            names.push((slot, name.to_vec()));
            from = slot + 1;
        }
        Ok(names)
    }

    pub fn xattr_value(&mut self, node: u64, slot: u64) -> Result<Vec<u8>, Error> {
        self.parts(node, Kind::XattrValue, slot * PARTS, MAX_XATTR)
    }

    pub fn xattr_slot(&mut self, node: u64, name: &[u8]) -> Result<u64, Fault> {
        let found = self.xattr_names(node)?.into_iter().find(|(_, other)| other == name);
        Ok(found.ok_or(Fault::Refused(ENODATA))?.0)
    }

    /// Leaves the slot with no value.
    fn change_slot(&mut self, mut inode: Inode, slot: u64, now: u64) -> Result<(), Error> {
        let parts = slot * PARTS..=slot * PARTS + PARTS - 1;
        while let Some((index, _)) = self.item(inode.number, Kind::XattrValue, parts.clone())? {
            self.remove(inode.number, Kind::XattrValue, index)?;
        }
        inode.stamp(Time::Changed, now);
        self.store(&inode)
    }

    pub fn set_xattr(
        &mut self,
        node: u64,
        name: &[u8],
        value: &[u8],
        flags: u32,
        now: u64,
    ) -> Result<(), Fault> {
        require(flags & !(XATTR_CREATE | XATTR_REPLACE) == 0, EINVAL)?;
        require((1..=MAX_NAME).contains(&name.len()), ERANGE)?;
        require(value.len() <= MAX_XATTR, E2BIG)?;
        let inode = self.node(node)?;
        let names = self.xattr_names(node)?;
        let old = names.iter().find(|(_, other)| other == name).map(|&(slot, _)| slot);
        require(old.is_none() || flags & XATTR_CREATE == 0, EEXIST)?;
        require(old.is_some() || flags & XATTR_REPLACE == 0, ENODATA)?;
        let unused = names.iter().zip(0..).take_while(|((slot, _), index)| slot == index).count();
        let slot = old.unwrap_or(unused as u64);
        require(slot < SLOTS, ENOSPC)?;
        self.prepare(Need::More, (value.len() / MAX_VALUE) as u64)?;
        self.change_slot(inode, slot, now)?;
        self.put(node, Kind::XattrName, slot, name)?;
        Ok(self.put_parts(node, Kind::XattrValue, slot * PARTS, value)?)
    }

    pub fn remove_xattr(&mut self, node: u64, name: &[u8], now: u64) -> Result<(), Fault> {
        let inode = self.node(node)?;
        let slot = self.xattr_slot(node, name)?;
        self.prepare(Need::Nothing, 0)?;
        self.change_slot(inode, slot, now)?;
        Ok(self.remove(node, Kind::XattrName, slot)?)
    }
}
