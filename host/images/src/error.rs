//! What can go wrong with the store and with archives. Each message is complete without its causes.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use bulkhead_image::build::BuildError;

use crate::limits::{MAX_DEPTH, MAX_EXTENSION, MAX_IMAGES_PER_ARCHIVE, MAX_PATH, MAX_SYMLINKS};
use crate::{Digest, DiskError, ReferenceError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    BadName(#[from] ReferenceError),

    #[error("no such image: {0}; `bulkhead images` lists them, and `pull` or `load` adds one")]
    NotFound(Quoted),
    #[error("more than one image's ID starts with {0}; give more digits")]
    AmbiguousId(Quoted),
    #[error("image {} is in several repositories; remove it by each of its names", .0.short())]
    InSeveralRepositories(Digest),
    #[error(
        "{} has version {found}, and this Bulkhead reads version {supported}; upgrade Bulkhead, or \
         set BULKHEAD_HOME to another folder", .path.display()
    )]
    UnknownVersion { path: PathBuf, found: u32, supported: u32 },
    #[error("{} is damaged: {reason}; delete its folder and add the images again", .path.display())]
    DamagedIndex { path: PathBuf, reason: String },
    #[error("stored image {} is unusable: {reason}; import or load it again", .id.short())]
    DamagedImage { id: Digest, reason: String },

    #[error("cannot read {archive}: {cause}")]
    Archive { archive: Quoted, cause: ArchiveError },
    #[error("cannot write the archive: {0}")]
    Output(io::Error),
    #[error("an archive holds at most {MAX_IMAGES_PER_ARCHIVE} images; save fewer at a time")]
    TooManyImages,
    #[error("cannot add {path} to the image: {cause}; correct the source and try again")]
    Entry { path: Quoted, cause: EntryError },
    #[error("the source has more than {limit} {what}, which is the limit; make it smaller")]
    TooLarge { what: &'static str, limit: u64 },

    #[error("cannot unpack the zip: {0}")]
    Zip(#[from] ZipError),
    #[error("the function's code is no longer stored; deploy it again")]
    NoCode,

    #[error(
        "{0} is neither an OCI layout nor the output of `docker save`: it has no index.json or \
         manifest.json; for a root file system, use `bulkhead import`"
    )]
    NotAnImageArchive(Quoted),
    #[error("{0} lists no image; export it again")]
    NoImages(Quoted),
    #[error("the archive refers to {0}, but holds no such file; export the image again")]
    MissingMember(Quoted),
    #[error("the archive refers to {0}, which leads outside it; export the image again")]
    MemberOutside(Quoted),
    #[error("{name} is malformed: {reason}; export the image again")]
    BadDocument { name: Quoted, reason: String },
    #[error("{0} is not a SHA-256 digest, the only kind that Bulkhead checks")]
    BadDigest(Quoted),
    #[error("{name} is corrupt: its {kind} is {found}, not {expected}; export the image again")]
    WrongDigest { name: Quoted, kind: &'static str, expected: Digest, found: Digest },
    #[error("{name} is corrupt: it has {found} bytes, not {expected}; export the image again")]
    WrongSize { name: Quoted, expected: u64, found: u64 },
    #[error(
        "the image is for {0}, and Bulkhead runs only linux/amd64; pull or build it with \
         `--platform linux/amd64`"
    )]
    ForeignPlatform(Quoted),

    #[error("{0}")]
    Origin(Box<dyn std::error::Error + Send + Sync>),
    #[error("the registry's copy is unusable: {0}; it must be pushed again")]
    BadPublication(String),
    #[error("the name leads to no container image, but to an empty index or another artifact")]
    NotAnImage,
}

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("it is truncated; copy or create it again")]
    Truncated,
    #[error("it is not a tar archive; give a folder, or a tar that is plain, gzip or zstd")]
    NotTar,
    #[error("it is compressed with {0}; decompress it first, or use gzip or zstd")]
    UnsupportedCompression(&'static str),
    #[error("the entry at byte {offset} has a corrupt {field}; copy or create the archive again")]
    Corrupt { offset: u64, field: &'static str },
    #[error("the entry at byte {0} has an extension of over {MAX_EXTENSION} bytes; leave it out")]
    OversizedExtension(u64),
    #[error("{0}; copy or create it again")]
    Unreadable(io::Error),
}

impl From<io::Error> for ArchiveError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Unreadable(error),
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EntryError {
    #[error("its path leads outside the image")]
    Escapes,
    #[error("it is a hard link to {0}, which is outside the image")]
    LinkEscapes(Quoted),
    #[error("it is a hard link to {0}, which does not exist")]
    LinkToNothing(Quoted),
    #[error("its path or its link's target has more than {MAX_PATH} bytes")]
    PathTooLong,
    #[error("it lies more than {MAX_DEPTH} folders deep")]
    TooDeep,
    #[error("its path leads through more than {MAX_SYMLINKS} symbolic links")]
    SymlinkLoop,
    #[error("it is a symbolic link whose target is empty or holds a NUL")]
    BadSymlink,
    #[error("it is a whiteout that names no file")]
    BadWhiteout,
    #[error("overlayfs takes its contents from elsewhere")]
    Redirected,
    #[error("the root must be a directory")]
    RootNotADirectory,
    #[error("it has the unsupported tar type {0:?}")]
    UnsupportedType(char),
    #[error(transparent)]
    Unrepresentable(#[from] BuildError),
}

#[derive(Debug, thiserror::Error)]
pub enum ZipError {
    #[error("it is not a zip, or it is truncated; code is a folder or a zip")]
    NotZip,
    #[error("its list of entries is corrupt; create it again")]
    CorruptList,
    #[error("{0} is corrupt: {1}; create the zip again")]
    Corrupt(Quoted, String),
    #[error("{0} is encrypted; create the zip without a password")]
    Encrypted(Quoted),
    #[error("{0} is compressed with method {1}; use deflate, or none")]
    UnsupportedMethod(Quoted, String),
    #[error("{0} lies outside the code's folder")]
    Outside(Quoted),
    #[error("{0} conflicts with an earlier entry")]
    Conflict(Quoted),
    #[error("{0} is not a file, a folder or a symbolic link")]
    Special(Quoted),
}

/// Untrusted text, quoted, escaped and cut short so that it is safe to print on a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quoted(String);

impl Quoted {
    const MAX_SHOWN: usize = 256;

    pub fn new(text: impl AsRef<[u8]>) -> Self {
        let text = text.as_ref();
        let mut escaped = String::new();
        for chunk in text[..text.len().min(Self::MAX_SHOWN)].utf8_chunks() {
            escaped.extend(chunk.valid().escape_debug());
            escaped.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        if text.len() > Self::MAX_SHOWN {
            escaped.push_str("...");
        }
        Self(escaped)
    }

    pub(crate) fn path(path: &Path) -> Self {
        Self::new(path.as_os_str().as_bytes())
    }
}

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0)
    }
}
