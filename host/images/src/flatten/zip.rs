//! Unpacking the zip of a function's code.
//!
//! No entry is read past the size that was counted for it, so a header that lies gains nothing.

use std::collections::HashMap;
use std::io::{self, Read};

use bulkhead_image::Timestamp;
use bulkhead_image::build::{Body, BuildError, NodeId};
use chrono::NaiveDate;
use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, CreatorSystem, ZipArchive, ZipFileHeaderRecord, ZipSliceEntry};
use rustix::fs::FileType;

use super::{Flattener, code_attributes};
use crate::limits::{MAX_DEPTH, MAX_PATH, MAX_ZIP};
use crate::{EntryError, Error, Quoted, ZipError, path};

/// The mode, size and checksum of each file and link. Some tools add the same file twice.
type Seen = HashMap<NodeId, (u32, u64, u32)>;

impl Flattener<'_> {
    pub fn add_zip(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if bytes.len() as u64 > MAX_ZIP {
            return Err(Error::TooLarge { what: "bytes when zipped", limit: MAX_ZIP });
        }
        let archive = ZipArchive::from_slice(bytes).map_err(|_| ZipError::NotZip)?;
        let (mut seen, mut unread, mut count) = (Seen::new(), bytes.len(), 0);
        for record in archive.entries() {
            let record = record.map_err(|_| ZipError::CorruptList)?;
            let entry = archive.get_entry(record.wayfinder()).map_err(corrupt(&record))?;
            // Entries that overlap could have the same bytes inflated without end.
            unread = unread.checked_sub(entry.data().len()).ok_or(ZipError::CorruptList)?;
            self.add_zip_entry(&record, &entry, &mut seen)?;
            self.usage.check()?;
            count += 1;
        }
        // Without Zip64, the stated count has only 16 bits.
        if count < archive.entries_hint() { Err(ZipError::CorruptList.into()) } else { Ok(()) }
    }

    fn add_zip_entry(
        &mut self,
        record: &ZipFileHeaderRecord,
        entry: &ZipSliceEntry,
        seen: &mut Seen,
    ) -> Result<(), Error> {
        let (path, mode) = path_and_mode(record);
        let refuse = |cause| match cause {
            EntryError::Escapes => ZipError::Outside(label(record)).into(),
            EntryError::Unrepresentable(BuildError::NotADirectory) => {
                ZipError::Conflict(label(record)).into()
            }
            cause => Error::Entry { path: label(record), cause },
        };
        if matches!(path[..], [b'/', _, ..] | [_, b':', b'/', ..]) {
            return Err(refuse(EntryError::Escapes));
        }
        let names = path::clean(&path).map_err(refuse)?;
        let kind = FileType::from_raw_mode(mode);
        if kind == FileType::Directory {
            return self.make_folders(&names).map(drop).map_err(refuse);
        }
        let (name, parents) =
            names.split_last().ok_or_else(|| refuse(EntryError::RootNotADirectory))?;
        let parent = self.make_folders(parents).map_err(refuse)?;
        self.usage.add_entry(name.len());
        let size = record.uncompressed_size_hint();
        let identity = (mode, size, record.crc32());
        if self.tree.child(parent, name).is_some_and(|old| seen.get(&old) != Some(&identity)) {
            return Err(ZipError::Conflict(label(record)).into());
        }

        let mut contents = entry.verifying_reader(inflate(record, entry.data())?);
        let body = match kind {
            FileType::RegularFile => self.spool_file(&mut contents, size)?,
            FileType::Symlink if size > MAX_PATH as u64 => Err(refuse(EntryError::PathTooLong))?,
            FileType::Symlink => {
                let mut target = vec![0; size as usize];
                self.usage.bytes += target.len();
                contents.read_exact(&mut target).map(|()| Body::Symlink(target))
            }
            _ => return Err(ZipError::Special(label(record)).into()),
        };
        let body = body.and_then(|body| expect_end(contents).map(|()| body));
        let body = body.map_err(corrupt(record))?;
        if matches!(&body, Body::Symlink(target) if target.is_empty() || target.contains(&0)) {
            return Err(refuse(EntryError::BadSymlink));
        }
        let attributes = code_attributes(parent, name, mode, modified(record));
        let node = self.tree.create(parent, name, attributes, body);
        seen.insert(node.map_err(|cause| refuse(cause.into()))?, identity);
        Ok(())
    }

    /// Never through a symbolic link.
    fn make_folders(&mut self, names: &[&[u8]]) -> Result<NodeId, EntryError> {
        if names.len() > MAX_DEPTH {
            return Err(EntryError::TooDeep);
        }
        names.iter().try_fold(NodeId::ROOT, |parent, name| match self.tree.child(parent, name) {
            Some(node) if self.tree.is_directory(node) => Ok(node),
            Some(_) => Err(BuildError::NotADirectory.into()),
            None => {
                self.usage.add_entry(name.len());
                Ok(self.tree.create(parent, name, 0o755.into(), Body::Directory)?)
            }
        })
    }
}

/// Windows writes backslashes and no modes. A file without a mode may be a program.
fn path_and_mode(record: &ZipFileHeaderRecord) -> (Vec<u8>, u32) {
    let system = record.version_made_by().creator_system();
    let is_unix = matches!(system, CreatorSystem::UNIX | CreatorSystem::MACOS);
    let mut path = record.file_path().as_bytes().to_vec();
    if !is_unix {
        path.iter_mut().filter(|byte| **byte == b'\\').for_each(|byte| *byte = b'/');
    }
    let mode = match record.mode().value() {
        _ if path.ends_with(b"/") => FileType::Directory.as_raw_mode(),
        mode if is_unix && mode & 0o777 != 0 => mode,
        mode if FileType::from_raw_mode(mode) != FileType::Unknown => mode | 0o755,
        _ => FileType::RegularFile.as_raw_mode() | 0o755,
    };
    (path, mode)
}

fn inflate<'a>(
    record: &ZipFileHeaderRecord,
    data: &'a [u8],
) -> Result<Box<dyn Read + 'a>, ZipError> {
    match record.compression_method() {
        _ if record.flags().is_encrypted() => Err(ZipError::Encrypted(label(record))),
        CompressionMethod::STORE => Ok(Box::new(data)),
        CompressionMethod::DEFLATE => Ok(Box::new(DeflateDecoder::new(data))),
        other => Err(ZipError::UnsupportedMethod(label(record), other.to_string())),
    }
}

/// This is also what has the checksum compared.
fn expect_end(mut contents: impl Read) -> io::Result<()> {
    match contents.read(&mut [0])? {
        0 => Ok(()),
        _ => Err(io::Error::other("it is longer than its header says")),
    }
}

/// Python trusts a compiled module only if its source has the time that it records. A time without
/// a zone is taken for UTC.
fn modified(record: &ZipFileHeaderRecord) -> Timestamp {
    let time = record.last_modified();
    let day = NaiveDate::from_ymd_opt(time.year().into(), time.month().into(), time.day().into());
    let (hour, minute, second) = (time.hour().into(), time.minute().into(), time.second().into());
    let time = day.and_then(|day| day.and_hms_opt(hour, minute, second));
    Timestamp { seconds: time.map_or(0, |time| time.and_utc().timestamp()), nanoseconds: 0 }
}

fn label(record: &ZipFileHeaderRecord) -> Quoted {
    Quoted::new(record.file_path().as_bytes())
}

fn corrupt<E: ToString>(record: &ZipFileHeaderRecord) -> impl FnOnce(E) -> ZipError {
    move |cause| ZipError::Corrupt(label(record), cause.to_string())
}
