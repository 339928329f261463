//! The files of a layout, whether it is a folder or a tar. They are read in any order.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Take, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::plan::{Blob, Documents};
use crate::archive::{Compression, Ending, Kind, Metered, Reading, TarReader, decompress};
use crate::disk::{self, Doing};
use crate::flatten::Usage;
use crate::limits::{MAX_CONTENTS, MAX_JSON, MAX_SYMLINKS};
use crate::{Digest, Error, Progress, Quoted, Source, Stage, Store, path};

pub(super) struct Members {
    pub label: Quoted,
    backing: Backing,
}

enum Backing {
    Folder(PathBuf),
    Tar(File, HashMap<Vec<u8>, Member>),
}

enum Member {
    File(Range<u64>),
    /// To a path from the archive's root.
    Link(Vec<u8>),
}

impl Members {
    pub fn open(store: &Store, source: Source, progress: &mut dyn Progress) -> Result<Self, Error> {
        let label = source.label();
        let file = match source {
            Source::Path(path) if path.is_dir() => {
                let backing = Backing::Folder(fs::canonicalize(path).doing("open", path)?);
                return Ok(Self { label, backing });
            }
            Source::Path(path) => {
                let file = File::open(path).doing("open", path)?;
                let metadata = file.metadata().doing("open", path)?;
                let size = metadata.is_file().then_some(metadata.len());
                if size.is_some() && is_plain(&file, &label)? {
                    file
                } else {
                    progress.begin(Stage::Reading, size);
                    make_seekable(store, Metered { source: file, progress }, &label)?
                }
            }
            Source::Stream(source) => {
                progress.begin(Stage::Reading, None);
                make_seekable(store, Metered { source, progress }, &label)?
            }
        };
        let index = index(&file, &label)?;
        Ok(Self { label, backing: Backing::Tar(file, index) })
    }

    pub fn has(&self, name: &str) -> bool {
        !matches!(self.open_blob(&Blob::unchecked(name)), Err(Error::MissingMember(_)))
    }

    /// Checks the size, and leaves the digest to the caller. Read one member at a time: those of a
    /// tar share a file position.
    pub fn open_blob(&self, blob: &Blob) -> Result<Take<File>, Error> {
        let name = Quoted::new(&blob.path);
        let member = match &self.backing {
            Backing::Folder(root) => open_in_folder(root, &blob.path)?,
            Backing::Tar(file, index) => {
                let range = find_in_tar(index, &blob.path)?;
                let mut file = file.try_clone().reading(&name)?;
                file.seek(SeekFrom::Start(range.start)).reading(&name)?;
                file.take(range.end - range.start)
            }
        };
        match blob.size.filter(|&expected| expected != member.limit()) {
            Some(expected) => Err(Error::WrongSize { name, expected, found: member.limit() }),
            None => Ok(member),
        }
    }

    pub fn read_document(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        let mut member = self.open_blob(blob)?;
        if member.limit() > MAX_JSON {
            return Err(Error::TooLarge { what: "bytes in a JSON document", limit: MAX_JSON });
        }
        let mut json = Vec::new();
        member.read_to_end(&mut json).reading(&Quoted::new(&blob.path))?;
        blob.check_digest(Digest::of(&json))?;
        Ok(json)
    }

    pub fn parse<T: DeserializeOwned>(&self, blob: &Blob) -> Result<T, Error> {
        blob.parse(&self.read_document(blob)?)
    }
}

impl Documents for Members {
    fn read_manifest(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        self.read_document(blob)
    }

    fn read_config(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        self.read_document(blob)
    }
}

fn is_plain(mut file: &File, label: &Quoted) -> Result<bool, Error> {
    let (compression, _) = decompress(file).reading(label)?;
    file.rewind().reading(label)?;
    Ok(compression == Compression::None)
}

/// Copies the tar, decompressed, to a file without a name.
fn make_seekable(store: &Store, source: impl Read, label: &Quoted) -> Result<File, Error> {
    let (mut file, folder) = store.scratch()?;
    let (_, mut tar) = decompress(source).reading(label)?;
    let (mut buffer, mut total) = (vec![0; 256 << 10], 0);
    while total <= MAX_CONTENTS {
        let count = match tar.read(&mut buffer) {
            Ok(0) => return Ok(file.rewind().map(|()| file).doing("read from", &folder)?),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result.reading(label)?,
        };
        file.write_all(&buffer[..count]).doing("write to", &folder)?;
        total += count as u64;
    }
    Err(Error::TooLarge { what: "bytes once decompressed", limit: MAX_CONTENTS })
}

fn index(file: &File, label: &Quoted) -> Result<HashMap<Vec<u8>, Member>, Error> {
    let mut tar = TarReader::new(BufReader::new(file), Ending::Marked);
    let (mut index, mut usage) = (HashMap::new(), Usage::default());
    while let Some(entry) = tar.next_entry().reading(label)? {
        let names = path::clean(&entry.path);
        let names =
            names.map_err(|cause| Error::Entry { path: Quoted::new(&entry.path), cause })?;
        let member = match entry.kind {
            Kind::File { .. } => Member::File(tar.skip_contents().reading(label)?),
            Kind::Symlink(target) if !target.starts_with(b"/") => {
                let folder = &names[..names.len().saturating_sub(1)];
                Member::Link([folder, &[&target]].concat().join(&b'/'))
            }
            Kind::Symlink(target) | Kind::HardLink(target) => Member::Link(target),
            _ => continue,
        };
        let name = names.join(&b'/');
        usage.add_entry(name.len() + if let Member::Link(to) = &member { to.len() } else { 0 });
        usage.check()?;
        index.insert(name, member);
    }
    Ok(index)
}

fn find_in_tar(index: &HashMap<Vec<u8>, Member>, name: &str) -> Result<Range<u64>, Error> {
    let mut current = name.as_bytes();
    for _ in 0..=MAX_SYMLINKS {
        let names = path::clean(current).map_err(|_| Error::MemberOutside(Quoted::new(name)))?;
        match index.get(&names.join(&b'/')) {
            Some(Member::File(range)) => return Ok(range.clone()),
            Some(Member::Link(target)) => current = target,
            None => break,
        }
    }
    Err(Error::MissingMember(Quoted::new(name)))
}

/// A layout must not be able to name the user's other files.
fn open_in_folder(root: &Path, name: &str) -> Result<Take<File>, Error> {
    let outside = || Error::MemberOutside(Quoted::new(name));
    let missing = || Error::MissingMember(Quoted::new(name));
    path::clean(name.as_bytes()).map_err(|_| outside())?;
    let path = root.join(name.trim_start_matches('/'));
    let path =
        disk::unless_missing(path.canonicalize()).doing("open", &path)?.ok_or_else(missing)?;
    if !path.starts_with(root) {
        return Err(outside());
    }
    // Opening a FIFO would wait for ever.
    if !path.is_file() {
        return Err(missing());
    }
    let file = File::open(&path).doing("open", &path)?;
    let size = file.metadata().doing("open", &path)?.len();
    Ok(file.take(size))
}
