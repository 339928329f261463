//! rename(2).

use bulkhead_abi::fuse::ROOT;
use bulkhead_disk::Disk;
use linux_raw_sys::errno::{EEXIST, EINVAL, ENOENT, ENOTEMPTY};
use linux_raw_sys::general::{RENAME_EXCHANGE, RENAME_NOREPLACE};

use crate::Error;
use crate::error::{Fault, require, verify};
use crate::items::{Inode, Kind, Time};
use crate::volume::{Need, Volume};

/// A directory, and a name in it.
type Place<'a> = (u64, &'a [u8]);

impl<D: Disk> Volume<D> {
    /// Whether `directory` is `top`, or beneath it.
    fn is_within(&mut self, mut directory: u64, top: &Inode) -> Result<bool, Error> {
        // Brent's way to find a loop.
        let (mut landmark, mut steps) = (0, 0u64);
        while top.is_directory() && directory != top.number && directory != ROOT {
            verify(directory != landmark, "a directory is within itself")?;
            steps += 1;
            if steps.is_power_of_two() {
                landmark = directory;
            }
            directory = self.inode(directory)?.parent;
        }
        Ok(directory == top.number)
    }

    fn settle(
        &mut self,
        mut inode: Inode,
        place: Place,
        index: u64,
        now: u64,
    ) -> Result<(), Error> {
        if inode.is_directory() {
            inode.parent = place.0;
        }
        inode.stamp(Time::Changed, now);
        self.store(&inode)?;
        self.put_entry(place.0, index, place.1, &inode)
    }

    /// Gives back the node that it made an orphan.
    pub fn rename(
        &mut self,
        from: Place,
        to: Place,
        flags: u32,
        now: u64,
    ) -> Result<Option<u64>, Fault> {
        require(matches!(flags, 0 | RENAME_NOREPLACE | RENAME_EXCHANGE), EINVAL)?;
        let is_exchange = flags == RENAME_EXCHANGE;
        self.directory(from.0)?;
        self.directory(to.0)?;
        let source = self.find(from.0, from.1)?.ok_or(Fault::Refused(ENOENT))?;
        let target = self.find(to.0, to.1)?;
        require(target.is_none() || flags != RENAME_NOREPLACE, EEXIST)?;
        require(target.is_some() || !is_exchange, ENOENT)?;
        let moved = self.inode(source.node)?;
        let other = target.as_ref().map(|entry| self.inode(entry.node)).transpose()?;
        require(!self.is_within(to.0, &moved)?, EINVAL)?;
        if let Some(other) = &other {
            require(!self.is_within(from.0, other)?, if is_exchange { EINVAL } else { ENOTEMPTY })?;
            if other.number == moved.number {
                return Ok(None);
            } else if !is_exchange {
                self.check_removal(other, moved.is_directory())?;
            }
        }
        let (index, need) = match &target {
            Some(entry) => (entry.index(), Need::Nothing),
            None => (self.vacancy(to.0, to.1)?, Need::Promised),
        };
        self.prepare(need, 0)?;

        let leaving = i32::from(moved.is_directory());
        let displaced = i32::from(other.is_some_and(|other| other.is_directory()));
        let arriving = if is_exchange { displaced } else { 0 };
        self.settle(moved, to, index, now)?;
        self.touch_directory(to.0, leaving - displaced, now)?;
        self.touch_directory(from.0, arriving - leaving, now)?;
        match other {
            Some(other) if is_exchange => {
                self.settle(other, from, source.index(), now)?;
                Ok(None)
            }
            _ => {
                self.remove(from.0, Kind::Entry, source.index())?;
                Ok(other.map(|other| self.drop_link(other, now)).transpose()?.flatten())
            }
        }
    }
}
