//! The descriptor table. A file is always closed after the table is unlocked.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Mutex, Result, UserPointer};

use crate::{Caller, Fd, OpenFile, locks};

pub struct Descriptors {
    /// POSIX record locks belong to the table, and know it by this.
    pub(crate) id: u64,
    table: Mutex<Table>,
}

#[derive(Clone)]
struct Slot {
    file: Arc<OpenFile>,
    close_on_exec: bool,
}

#[derive(Default)]
struct Table {
    slots: Vec<Option<Slot>>,
    /// A bit for each slot in use, so that the search for a free one goes 64 at a time.
    used: Vec<u64>,
    /// Every word of `used` before this one is full.
    full_words: usize,
}

impl Table {
    #[inline]
    fn slot(&mut self, fd: Fd) -> Result<&mut Slot> {
        self.slots.get_mut(fd.0 as usize).and_then(Option::as_mut).ok_or(Errno::EBADF)
    }

    #[inline]
    fn first_free(&mut self, lowest: usize, limit: u32) -> Result<usize> {
        while self.used.get(self.full_words) == Some(&u64::MAX) {
            self.full_words += 1;
        }
        let mut index = lowest.max(self.full_words * 64);
        while let Some(word) = self.used.get(index / 64) {
            let taken = (word >> (index % 64)).trailing_ones() as usize;
            index += taken;
            if taken == 0 || !index.is_multiple_of(64) {
                break;
            }
        }
        if index < limit.min(i32::MAX as u32) as usize { Ok(index) } else { Err(Errno::EMFILE) }
    }

    #[inline]
    fn make_room(&mut self, index: usize) -> Result<()> {
        if index >= self.slots.len() {
            self.slots.try_reserve(index + 1 - self.slots.len())?;
            self.used.try_reserve(index / 64 + 1 - self.used.len())?;
            self.slots.resize(index + 1, None);
            self.used.resize(index / 64 + 1, 0);
        }
        Ok(())
    }

    /// Follows `make_room`.
    #[inline]
    fn put(&mut self, index: usize, slot: Slot) -> Option<Slot> {
        self.used[index / 64] |= 1 << (index % 64);
        self.slots[index].replace(slot)
    }

    #[inline]
    fn take(&mut self, index: usize) -> Option<Slot> {
        let slot = self.slots.get_mut(index)?.take()?;
        self.used[index / 64] &= !(1 << (index % 64));
        self.full_words = self.full_words.min(index / 64);
        Some(slot)
    }
}

impl Descriptors {
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), table: Mutex::default() }
    }

    /// The copy shares the open files, and holds none of the POSIX record locks.
    pub fn copy(&self) -> Result<Self> {
        let mut copy = Self::new();
        let (from, to) = (self.table.lock(), copy.table.get_mut());
        let length = from.slots.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        to.slots.try_reserve(length)?;
        to.used.try_reserve(length.div_ceil(64))?;
        to.slots.extend_from_slice(&from.slots[..length]);
        to.used.extend_from_slice(&from.used[..length.div_ceil(64)]);
        Ok(copy)
    }

    /// Refuses a file that was opened with `O_PATH`, as most calls do.
    #[inline]
    pub fn get(&self, fd: Fd) -> Result<Arc<OpenFile>> {
        let file = self.get_any(fd)?;
        if file.is_path_only() { Err(Errno::EBADF) } else { Ok(file) }
    }

    #[inline]
    pub fn get_any(&self, fd: Fd) -> Result<Arc<OpenFile>> {
        Ok(self.table.lock().slot(fd)?.file.clone())
    }

    /// Takes the first free number from `lowest` up to, but not including, `limit`.
    #[inline]
    pub fn install(
        &self,
        file: Arc<OpenFile>,
        close_on_exec: bool,
        lowest: u32,
        limit: u32,
    ) -> Result<Fd> {
        let mut table = self.table.lock();
        let index = table.first_free(lowest as usize, limit)?;
        table.make_room(index)?;
        table.put(index, Slot { file, close_on_exec });
        Ok(Fd(index as i32))
    }

    /// Closes whatever had that number.
    pub fn replace(&self, fd: Fd, file: Arc<OpenFile>, close_on_exec: bool) -> Result<()> {
        let index = usize::try_from(fd.0).map_err(|_| Errno::EBADF)?;
        let mut table = self.table.lock();
        table.make_room(index)?;
        let replaced = table.put(index, Slot { file, close_on_exec });
        drop(table);
        replaced.into_iter().for_each(|slot| _ = self.release(slot));
        Ok(())
    }

    pub fn check_room(&self, limit: u32) -> Result<()> {
        self.table.lock().first_free(0, limit).map(drop)
    }

    #[inline]
    pub fn close(&self, fd: Fd) -> Result<Arc<OpenFile>> {
        let slot = self.table.lock().take(fd.0 as usize).ok_or(Errno::EBADF)?;
        Ok(self.release(slot))
    }

    pub fn close_range(&self, range: RangeInclusive<u32>) {
        self.close_where(range, |_| true);
    }

    /// Closes the descriptors that are marked for it.
    pub fn close_on_exec(&self) {
        self.close_where(0..=u32::MAX, |slot| slot.close_on_exec);
    }

    pub fn is_close_on_exec(&self, fd: Fd) -> Result<bool> {
        Ok(self.table.lock().slot(fd)?.close_on_exec)
    }

    pub fn set_close_on_exec(&self, fd: Fd, close_on_exec: bool) -> Result<()> {
        self.table.lock().slot(fd)?.close_on_exec = close_on_exec;
        Ok(())
    }

    pub fn set_range_close_on_exec(&self, range: RangeInclusive<u32>) {
        let mut table = self.table.lock();
        let slots = table.slots.iter_mut().take(*range.end() as usize + 1);
        slots.skip(*range.start() as usize).flatten().for_each(|slot| slot.close_on_exec = true);
    }

    /// The open descriptors, in rising order.
    pub fn numbers(&self) -> Result<Vec<Fd>> {
        let table = self.table.lock();
        let mut numbers = Vec::new();
        numbers.try_reserve(table.slots.iter().flatten().count())?;
        let open = table.slots.iter().enumerate().filter(|(_, slot)| slot.is_some());
        numbers.extend(open.map(|(index, _)| Fd(index as i32)));
        Ok(numbers)
    }

    /// The size that Linux's table would have: its `FDSize`, beyond which `select` does not look.
    pub fn capacity(&self) -> usize {
        self.table.lock().slots.len().next_power_of_two().max(64)
    }

    fn close_where(&self, range: RangeInclusive<u32>, chosen: impl Fn(&Slot) -> bool) {
        let mut table = self.table.lock();
        let end = table.slots.len().min(*range.end() as usize + 1);
        for index in *range.start() as usize..end {
            if table.slots[index].as_ref().is_some_and(&chosen)
                && let Some(slot) = table.take(index)
            {
                drop(table);
                self.release(slot);
                table = self.table.lock();
            }
        }
    }

    #[inline]
    fn release(&self, slot: Slot) -> Arc<OpenFile> {
        locks::descriptor_closed(self, &slot.file);
        slot.file
    }
}

impl Default for Descriptors {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        let slots = core::mem::take(&mut self.table.get_mut().slots);
        slots.into_iter().flatten().for_each(|slot| _ = self.release(slot));
    }
}

impl Caller {
    /// Gives the file the lowest free descriptor.
    #[inline]
    pub fn install(&self, file: Arc<OpenFile>, close_on_exec: bool) -> Result<Fd> {
        self.descriptors.install(file, close_on_exec, 0, self.owner.descriptor_limit())
    }

    /// Installs both files and tells the program their numbers, or else installs neither.
    pub fn install_pair(
        &self,
        files: [Arc<OpenFile>; 2],
        close_on_exec: bool,
        out: UserPointer<[i32; 2]>,
    ) -> Result<()> {
        let [first, second] = files.map(|file| self.install(file, close_on_exec));
        let result = first.and_then(|first| out.write(&[first.0, second?.0]));
        if result.is_err() {
            for fd in [first, second].into_iter().flatten() {
                // Another thread may have closed it already.
                let _ = self.descriptors.close(fd);
            }
        }
        result
    }
}
