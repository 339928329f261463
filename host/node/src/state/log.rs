//! A compartment's output, as far back as its limit allows.
//!
//! A log is two segments of at most half the limit each. When the newer is full it replaces the
//! older. No file stays open, so idle compartments cost no descriptors.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bulkhead_abi::channel::MAX_PAYLOAD;

use super::disk::unless_missing;
use super::{Folder, Spec};
use crate::protocol::Stream;

pub const LEAST_LIMIT: u64 = 1 << 10;
const DEFAULT_ON_DISK: u64 = 16 << 20;
const DEFAULT_IN_MEMORY: u64 = 1 << 20;

/// Starts each segment. Its last byte is the version.
const MAGIC: &[u8] = b"BHLOG\0\0\x01";
/// Starts each entry: the stream, and the length as a little-endian `u16`.
const HEADER: usize = 3;
/// Holds at least one entry.
const READ_SIZE: usize = 2 * MAX_PAYLOAD;

pub type Entry = (Stream, Vec<u8>);

/// Both are the older segment and then the newer.
enum Segments {
    Memory([Vec<u8>; 2]),
    Files([PathBuf; 2]),
}

pub struct Log {
    segments: Segments,
    segment_limit: usize,
    /// Of the newer segment. The older's is one less.
    generation: u64,
    /// The length of the newer segment, once it is known.
    end: Option<usize>,
}

/// A reader's place. The default is the oldest entry.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    generation: u64,
    offset: usize,
}

pub fn limit(spec: &Spec) -> u64 {
    let default = if spec.keep { DEFAULT_ON_DISK } else { DEFAULT_IN_MEMORY };
    spec.log_limit.unwrap_or(default).max(LEAST_LIMIT)
}

impl Log {
    pub fn open(spec: &Spec, folder: &Folder) -> Self {
        let segments = match spec.keep {
            true => Segments::Files(["log.1", "log"].map(|name| folder.0.join(name))),
            false => Segments::Memory(Default::default()),
        };
        Self { segments, segment_limit: (limit(spec) / 2) as usize, generation: 1, end: None }
    }

    /// Of the size that a kept compartment's has by default.
    pub fn on_disk(folder: &Folder) -> Self {
        Self::open(&Spec { keep: true, ..Spec::default() }, folder)
    }

    pub fn append(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(MAX_PAYLOAD.min(self.segment_limit / 2)) {
            let mut end = self.end.take().map_or_else(|| self.find_end(), Ok)?;
            if end + HEADER + piece.len() > self.segment_limit {
                self.rotate()?;
                end = 0;
            }
            let magic = if end == 0 { MAGIC } else { &[] };
            let length = (piece.len() as u16).to_le_bytes();
            let entry = [magic, &[stream as u8], &length, piece].concat();
            match &mut self.segments {
                Segments::Memory([_, newer]) => newer.extend(&entry),
                Segments::Files([_, newer]) => {
                    let file = File::options().write(true).create(true).truncate(false).open(newer);
                    file?.write_all_at(&entry, end as u64)?;
                }
            }
            self.end = Some(end + entry.len());
        }
        Ok(())
    }

    /// Cuts off an entry that a kill or a full disk left half written.
    fn find_end(&self) -> io::Result<usize> {
        let mut cursor = Cursor { generation: self.generation, offset: 0 };
        while !self.read(&mut cursor)?.is_empty() {}
        if let Segments::Files([_, newer]) = &self.segments
            && let Some(file) = unless_missing(File::options().write(true).open(newer))?
        {
            file.set_len(cursor.offset as u64)?;
        }
        Ok(cursor.offset)
    }

    fn rotate(&mut self) -> io::Result<()> {
        match &mut self.segments {
            Segments::Memory(both) => {
                both.swap(0, 1);
                both[1].clear();
            }
            Segments::Files([older, newer]) => fs::rename(newer, older)?,
        }
        self.generation += 1;
        Ok(())
    }

    /// The next few entries, or none at the end. A reader that has fallen behind skips ahead.
    pub fn read(&self, cursor: &mut Cursor) -> io::Result<Vec<Entry>> {
        if cursor.generation < self.generation - 1 {
            *cursor = Cursor { generation: self.generation - 1, offset: 0 };
        }
        let is_newer = cursor.generation == self.generation;
        let bytes = self.bytes_at(is_newer.into(), cursor.offset)?;
        let mut unread = &bytes[..];
        if cursor.offset == 0 && unread.len() >= MAGIC.len() {
            let unknown = || io::Error::other("it is damaged, or from a later Bulkhead");
            unread = unread.strip_prefix(MAGIC).ok_or_else(unknown)?;
        }
        let entries: Vec<_> = std::iter::from_fn(|| take_entry(&mut unread)).collect();
        cursor.offset += bytes.len() - unread.len();
        if entries.is_empty() && !is_newer {
            *cursor = Cursor { generation: self.generation, offset: 0 };
            return self.read(cursor);
        }
        Ok(entries)
    }

    fn bytes_at(&self, segment: usize, offset: usize) -> io::Result<Vec<u8>> {
        match &self.segments {
            Segments::Memory(both) => {
                let rest = both[segment].get(offset..).unwrap_or_default();
                Ok(rest[..rest.len().min(READ_SIZE)].to_vec())
            }
            Segments::Files(both) => {
                let mut bytes = vec![0; READ_SIZE];
                let file = unless_missing(File::open(&both[segment]))?;
                let count = file.map_or(Ok(0), |file| file.read_at(&mut bytes, offset as u64))?;
                bytes.truncate(count);
                Ok(bytes)
            }
        }
    }
}

fn take_entry(bytes: &mut &[u8]) -> Option<Entry> {
    let (&[stream, low, high], rest) = bytes.split_first_chunk::<HEADER>()?;
    let stream = *Stream::ALL.get(usize::from(stream))?;
    let (data, rest) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
    *bytes = rest;
    Some((stream, data.to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(folder: &tempfile::TempDir, keep: bool) -> Log {
        let spec = Spec { keep, log_limit: Some(4096), ..Spec::default() };
        Log::open(&spec, &Folder(folder.path().into()))
    }

    fn rest(log: &Log, cursor: &mut Cursor) -> Vec<u8> {
        let batches = std::iter::repeat_with(|| log.read(cursor).unwrap());
        batches.take_while(|batch| !batch.is_empty()).flatten().flat_map(|entry| entry.1).collect()
    }

    #[test]
    fn a_follower_sees_everything_and_a_latecomer_the_end() {
        for keep in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let (mut log, mut follower) = (open(&folder, keep), Cursor::default());
            let all: Vec<u8> = (0..50_000).map(|index| (index % 251) as u8).collect();
            for piece in all.chunks(700) {
                log.append(Stream::Stdout, piece).unwrap();
                assert_eq!(rest(&log, &mut follower), piece);
            }
            let end = rest(&log, &mut Cursor::default());
            assert!((1024..=4096).contains(&end.len()) && all.ends_with(&end));
        }
    }

    #[test]
    fn a_half_written_entry_is_dropped_and_the_log_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = open(&folder, true);
        log.append(Stream::Stdout, b"whole ").unwrap();
        log.append(Stream::Stdout, &[1; 100]).unwrap();
        File::options().write(true).open(folder.path().join("log")).unwrap().set_len(60).unwrap();

        let mut log = open(&folder, true);
        log.append(Stream::Stderr, b"next").unwrap();
        assert_eq!(rest(&log, &mut Cursor::default()), b"whole next");
    }
}
