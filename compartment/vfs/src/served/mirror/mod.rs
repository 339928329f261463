//! The copy of a served file that its mappings show.
//!
//! The kernel neither asks for pages nor says which have been written. So the whole file is read when
//! it is first mapped, and a page that has been stored to is known by its sum.

mod joining;

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_abi::fuse::Operation;
use bulkhead_base::{Errno, Pages, Result};
use bulkhead_image::{PAGE_SIZE, Timestamp};
use linux_raw_sys::general::{SEEK_DATA, SEEK_HOLE};

use super::transfer::Tap;
use crate::bytes::mix;
use crate::{OpenFlags, Sink, Source, spill};

const PAGE: usize = PAGE_SIZE as usize;
/// So many bytes move at a time.
const CHUNK: u64 = 64 << 10;

pub(super) struct Mirror {
    pages: Arc<Pages>,
    size: u64,
    /// The file's time of modification when it was last the same as this.
    modified: Timestamp,
    /// Once it is shared: the sum of each page as the server has it, by its offset, unless that is zero.
    sums: Option<BTreeMap<u64, u64>>,
    /// The handles that have mapped it, each with whether it did so to write.
    taps: Vec<(Tap, bool)>,
}

/// Zero for a page of zeroes.
fn sum(page: &[u8]) -> u64 {
    let (words, rest) = page.as_chunks();
    let words =
        words.iter().map(|word| u64::from_le_bytes(*word)).chain(rest.iter().map(|&it| it.into()));
    let weighed = (1..).zip(words).filter(|(_, word)| *word != 0);
    weighed.fold(0, |sum: u64, (place, word)| mix(sum.wrapping_add(place), word) | 1)
}

fn chunk_buffer(most: u64) -> Result<Vec<u8>> {
    let (mut buffer, size) = (Vec::new(), most.min(CHUNK).next_multiple_of(PAGE_SIZE) as usize);
    buffer.try_reserve_exact(size)?;
    buffer.resize(size, 0);
    Ok(buffer)
}

impl Mirror {
    fn any_tap(&self) -> Result<Tap> {
        Ok(self.taps.first().ok_or(Errno::EBADF)?.0.clone())
    }

    /// As the server describes the file.
    fn version(tap: &Tap) -> Result<(u64, Timestamp)> {
        tap.node.refresh(Some(tap.number))?;
        Ok((
            tap.served()?.size.load(core::sync::atomic::Ordering::Relaxed),
            tap.node.times.get()[1],
        ))
    }

    fn is_behind(&self) -> Result<bool> {
        Ok(Self::version(&self.any_tap()?)? != (self.size, self.modified))
    }

    /// Follows a change of ours, which this has too.
    fn note_own_change(&mut self) -> Result<()> {
        self.modified = Self::version(&self.any_tap()?)?.1;
        Ok(())
    }

    /// Shows shared mappings what others have changed. A page that both sides have changed is ours.
    pub fn catch_up(&mut self) -> Result<()> {
        if self.sums.is_some() && self.is_behind()? {
            self.store(0..u64::MAX, true)?;
            self.load()?;
        }
        Ok(())
    }

    fn load(&mut self) -> Result<()> {
        let tap = self.any_tap()?;
        let (size, modified) = Self::version(&tap)?;
        self.set_size(size)?;
        let (mut buffer, mut at) = (chunk_buffer(size)?, 0);
        let seek = |offset, whence| match tap.seek(offset, whence, size) {
            Err(Errno::ENXIO) => Ok(size),
            found => found.map(|found| found.clamp(offset, size)),
        };
        while at < size {
            let data = if size <= CHUNK { at } else { seek(at, SEEK_DATA)? };
            let end = if size <= CHUNK || data == size { size } else { seek(data + 1, SEEK_HOLE)? };
            let data = if data == size { size } else { data - data % PAGE_SIZE };
            self.clear(at..data)?;
            at = data;
            while at < end {
                let chunk = &mut buffer
                    [..(end - at).next_multiple_of(PAGE_SIZE).min(CHUNK).min(size - at) as usize];
                let mut sink = Sink::own(chunk);
                tap.read(at, OpenFlags::RDONLY, &mut sink)?;
                let count = sink.done();
                chunk[count..].fill(0);
                spill::with_room(|| self.show(at, chunk))?;
                at += chunk.len() as u64;
            }
        }
        self.modified = modified;
        Ok(())
    }

    /// Takes whole pages from the server, and leaves those alone that it has not changed.
    fn show(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let Some(sums) = &mut self.sums else { return self.pages.write(offset, bytes) };
        for (offset, page) in (offset..).step_by(PAGE).zip(bytes.chunks(PAGE)) {
            let new = sum(page);
            if new != sums.get(&offset).copied().unwrap_or(0) {
                self.pages.write(offset, page)?;
                sums.insert(offset, new);
            }
        }
        Ok(())
    }

    /// For a hole in the file.
    fn clear(&mut self, range: Range<u64>) -> Result<()> {
        let Some(sums) = &mut self.sums else { return Ok(()) };
        sums.extract_if(range, |_, _| true)
            .try_for_each(|(page, _)| self.pages.discard(page, PAGE_SIZE))
    }

    fn set_size(&mut self, size: u64) -> Result<()> {
        self.pages.resize(size)?;
        self.sums.as_mut().map(|sums| sums.split_off(&size));
        self.size = size;
        Ok(())
    }

    /// Calls `visit` with each page in the range that is no hole, up to the end of the file.
    fn each_page(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut page, mut at) = ([0; PAGE], range.start - range.start % PAGE_SIZE);
        loop {
            at = self.pages.next_data(at);
            if at >= range.end.min(self.size) {
                return Ok(());
            }
            let page = &mut page[..(self.size - at).min(PAGE_SIZE) as usize];
            self.pages.read(at, page)?;
            visit(at, page)?;
            at += PAGE_SIZE;
        }
    }

    /// Sends the pages that have been stored to, and returns whether there were any.
    fn store(&mut self, range: Range<u64>, may_wait: bool) -> Result<bool> {
        let writer = self.taps.iter().find(|(_, writes)| *writes).map(|(tap, _)| tap.clone());
        let (Some(tap), Some(mut sums)) = (writer.clone(), writer.and_then(|_| self.sums.take()))
        else {
            return Ok(false);
        };
        let (mut run, mut start, mut has_sent) = (Vec::new(), 0, false);
        let mut send = |sums: &mut BTreeMap<u64, u64>, start: u64, run: &mut Vec<u8>| {
            has_sent |= !run.is_empty();
            tap.write_all(start, run, may_wait)?;
            sums.extend((start..).step_by(PAGE).zip(run.chunks(PAGE).map(sum)));
            run.clear();
            Ok(())
        };
        let result = self.each_page(range, |at, page| {
            if sum(page) == sums.get(&at).copied().unwrap_or(0) {
                return Ok(());
            }
            if at != start + run.len() as u64 || run.len() as u64 == CHUNK {
                send(&mut sums, start, &mut run)?;
                start = at;
            }
            run.try_reserve(page.len())?;
            run.extend(page);
            Ok(())
        });
        let result = result.and_then(|()| send(&mut sums, start, &mut run));
        self.sums = Some(sums);
        result.and(Ok(has_sent))
    }

    pub fn write_back(&mut self, range: Range<u64>) -> Result<()> {
        if !self.taps.iter().any(|(_, writes)| *writes) {
            return Ok(());
        }
        self.catch_up()?;
        if self.store(range, true)? { self.note_own_change() } else { Ok(()) }
    }

    /// A write to the file, through any handle.
    pub fn write_through(
        &mut self,
        tap: &Tap,
        start: u64,
        flags: OpenFlags,
        source: &mut Source,
    ) -> Result<()> {
        self.catch_up()?;
        let was_behind = self.is_behind()?;
        let mut buffer = chunk_buffer(source.remaining() as u64)?;
        let mut write_chunk = |source: &mut Source| {
            let before = source.done();
            let (at, count) = (start + before as u64, source.take(&mut buffer)?);
            let mut staged = Source::own(&buffer[..count]);
            let result = tap.write(at, flags, &mut staged);
            let written = &buffer[..staged.done()];
            if written.len() < count {
                source.end_at(before + written.len());
            }
            self.store(at..at + written.len() as u64, true)?;
            spill::with_room(|| self.pages.write(at, written))?;
            self.size =
                self.size.max(if written.is_empty() { 0 } else { at + written.len() as u64 });
            self.take_as_stored(at..at + written.len() as u64).and(result)
        };
        let mut result = Ok(());
        while source.remaining() > 0 && result.is_ok() {
            result = write_chunk(source);
        }
        // After a failure the server may have what this lacks.
        if was_behind || result.is_err() { result } else { self.note_own_change() }
    }

    /// Brings the sums of a range up to date. If a program may have stored there meanwhile, that is
    /// only safe by way of the server.
    fn take_as_stored(&mut self, range: Range<u64>) -> Result<()> {
        if self.taps.iter().any(|(_, writes)| *writes) {
            return self.store(range, true).map(drop);
        }
        let Some(mut sums) = self.sums.take() else { return Ok(()) };
        let result = self.each_page(range, |at, page| Ok(_ = sums.insert(at, sum(page))));
        self.sums = Some(sums);
        result
    }

    /// `ask` changes the file's own size.
    pub fn resize(&mut self, size: u64, ask: impl FnOnce() -> Result<()>) -> Result<()> {
        self.catch_up()?;
        let was_behind = self.is_behind()?;
        ask()?;
        self.set_size(size)?;
        self.take_as_stored(size.saturating_sub(1)..size)?;
        if was_behind { Ok(()) } else { self.note_own_change() }
    }

    /// For a handle that is being dropped.
    pub fn part_with(&mut self, leaving: &Tap) {
        let is_it = |(tap, _): &(Tap, bool)| tap.identity == leaving.identity;
        let Some(index) = self.taps.iter().position(is_it) else { return };
        if self.taps[index].1 {
            // Nobody is left to hear of an error.
            let _ = match leaving.served().is_ok_and(|it| it.connection.terms.is_program) {
                true => self.store(0..u64::MAX, false).map(drop),
                false => self.write_back(0..u64::MAX),
            };
        }
        self.taps.remove(index);
    }
}

impl Tap {
    fn write_all(&self, offset: u64, bytes: &[u8], may_wait: bool) -> Result<()> {
        if may_wait {
            return self.write(offset, OpenFlags::RDWR, &mut Source::own(bytes));
        }
        let (served, mut source) = (self.served()?, Source::own(bytes));
        let service = &served.connection.service;
        for at in (0..bytes.len()).step_by(service.most_data()) {
            let message =
                self.transfer(Operation::Write, (offset + at as u64, 0), OpenFlags::RDWR)?;
            service.post(message.with_data(&mut source, service.most_data()));
        }
        served.note_change();
        Ok(())
    }
}
