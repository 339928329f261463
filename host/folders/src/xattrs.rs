//! Extended attributes. The compartment has those of `user.`, except for ours.

use std::fs::File;
use std::sync::Arc;

use bulkhead_abi::fuse::{Count, SetXattr};
use rustix::buffer::spare_capacity;
use rustix::fs::{self, XattrFlags};
use rustix::io::{Errno, Result};

use crate::message::{Body, put};
use crate::{Folder, host};

const RESERVED: &[u8] = b"user.bulkhead.";
/// Linux's limit on a value, and on a list of names.
const LONGEST: usize = 65_536;

impl Folder {
    pub(crate) fn get_xattr(&mut self, id: u64, mut body: Body, reply: &mut Vec<u8>) -> Result<()> {
        let (room, name) = (body.take()?, body.text()?);
        let file = self.nodes.reach_or_open(id)?;
        // That is how programs learn that there are no ACLs.
        if name.starts_with(b"system.") {
            return Err(Errno::OPNOTSUPP);
        }
        check(name).map_err(|_| Errno::NODATA)?;
        let mut value = Vec::with_capacity(LONGEST);
        fs::getxattr(host::path_to(&file), name, spare_capacity(&mut value))?;
        put_within(reply, room, &value)
    }

    pub(crate) fn list_xattrs(&mut self, id: u64, room: Count, reply: &mut Vec<u8>) -> Result<()> {
        let file = self.nodes.reach_or_open(id)?;
        let mut all: Vec<u8> = Vec::with_capacity(LONGEST);
        fs::listxattr(host::path_to(&file), spare_capacity(&mut all))?;
        let names = all.split_inclusive(|&byte| byte == 0).filter(|name| check(name).is_ok());
        put_within(reply, room, &names.collect::<Vec<_>>().concat())
    }

    pub(crate) fn set_xattr(&mut self, id: u64, mut body: Body) -> Result<()> {
        let (SetXattr { size, flags }, name) = (body.take()?, body.text()?);
        let (value, flags) = (body.data(size)?, XattrFlags::from_bits_retain(flags));
        let file = self.reach_to_change(id, name)?;
        fs::setxattr(host::path_to(&file), name, value, flags)
    }

    pub(crate) fn remove_xattr(&mut self, id: u64, name: &[u8]) -> Result<()> {
        let file = self.reach_to_change(id, name)?;
        fs::removexattr(host::path_to(&file), name)
    }

    fn reach_to_change(&mut self, id: u64, name: &[u8]) -> Result<Arc<File>> {
        check(name)?;
        let file = self.nodes.reach_or_open(id)?;
        host::clear_set_id(&file)?;
        Ok(file)
    }
}

fn check(name: &[u8]) -> Result<()> {
    if !name.starts_with(b"user.") {
        return Err(Errno::OPNOTSUPP);
    }
    // Some file systems ignore case.
    match name.get(..RESERVED.len()) {
        Some(prefix) if prefix.eq_ignore_ascii_case(RESERVED) => Err(Errno::PERM),
        _ => Ok(()),
    }
}

fn put_within(reply: &mut Vec<u8>, room: Count, value: &[u8]) -> Result<()> {
    match room.count as usize {
        0 => put(reply, Count { count: value.len() as u32, unused: 0 }),
        room if room < value.len() => return Err(Errno::RANGE),
        _ => reply.extend_from_slice(value),
    }
    Ok(())
}
