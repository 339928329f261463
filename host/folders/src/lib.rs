//! Serves one of the host's folders, or one file, to a node that may be hostile.
//!
//! It runs in the daemon, with all of the user's rights, so confinement rests on three rules:
//!
//! - The host resolves one checked [`Name`](message::Name) at a time, and follows no link.
//! - A descriptor that was kept is used only once it is shown to be beneath the folder still.
//! - A file is found with `O_PATH`, and is opened or changed through that descriptor. So what was
//!   checked is what is used, whatever has become of its name.

#![deny(unsafe_code)]

mod attributes;
mod confine;
mod contents;
mod descriptors;
mod dispatch;
mod handles;
mod host;
mod listing;
mod locks;
mod making;
mod message;
mod names;
mod nodes;
mod numbers;
mod ranges;
#[allow(unsafe_code)]
mod sys;
mod view;
mod views;
mod xattrs;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags};

use crate::descriptors::Allowance;
use crate::handles::Handles;
use crate::host::Status;
use crate::locks::Locks;
use crate::nodes::Nodes;
use crate::numbers::Numbers;
use crate::views::Views;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot share {}: {cause}", path.display())]
    Unreachable { path: PathBuf, cause: io::Error },
    #[error("cannot share {}: it is neither a folder nor a regular file", path.display())]
    Special { path: PathBuf },
    #[error("cannot share {}: the host's /proc is needed for that: {cause}", path.display())]
    NoProc { path: PathBuf, cause: io::Error },
}

/// One grant. Dropping it closes its files, and so ends its locks.
pub struct Folder {
    is_file: bool,
    is_read_only: bool,
    nodes: Nodes,
    handles: Handles,
    locks: Locks,
    views: Views,
    numbers: Numbers,
    allowance: Allowance,
}

impl Folder {
    /// Links in `path` itself are followed, since the user chose it.
    pub fn open(path: &Path, is_read_only: bool) -> Result<Self, Error> {
        let unreachable = |cause: rustix::io::Errno| Error::Unreachable {
            path: path.into(),
            cause: cause.into(),
        };
        let root = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let root = File::from(root.map_err(unreachable)?);
        let status = Status::of(&root).map_err(unreachable)?;
        if !status.is_file_or_directory() {
            return Err(Error::Special { path: path.into() });
        }
        rustix::fs::stat(host::path_to(&root))
            .map_err(|cause| Error::NoProc { path: path.into(), cause: cause.into() })?;
        Ok(Self {
            is_file: status.kind == FileType::RegularFile,
            is_read_only,
            nodes: Nodes::new(root, &status),
            handles: Handles::default(),
            locks: Locks::default(),
            views: Views::new(),
            numbers: Numbers::new(status.identity),
            allowance: Allowance::for_open_files(),
        })
    }

    pub fn is_file(&self) -> bool {
        self.is_file
    }

    /// Appends the whole reply to one whole request, or nothing for a `Forget`.
    ///
    /// It leaves `SIGXFSZ` blocked in the calling thread.
    pub fn serve(&mut self, request: &[u8], reply: &mut Vec<u8>) {
        sys::block_file_size_signal();
        self.answer(request, reply);
    }
}
