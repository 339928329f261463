//! Copies a compartment's files, or its changes to them, to and from tar archives.
//!
//! Programs may run meanwhile, and may have used up nearly all memory. So nothing here recurses, and
//! what packing holds grows with the depth of a tree but not with its size. The streams must block.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod error;
mod format;
mod pack;
mod unpack;

use alloc::sync::Arc;

use bulkhead_base::{Credentials, Errno};
use bulkhead_vfs::{
    AtFlags, Caller, DirFd, FileType, Mode, OpenFile, OpenFlags, Status, View, Whence,
};
use linux_raw_sys::general::{CAP_SYS_RESOURCE, SEEK_SET};

pub use crate::error::Error;
use crate::pack::Packer;
use crate::unpack::Unpacker;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Files as they are.
    Plain,
    /// What differs from the image (OCI image specification, `layer.md`).
    Layer,
}

/// Writes the file at `path` as `.`, and all beneath it. Sockets and what is in `/proc` are left out.
pub fn archive(caller: &Caller, path: &[u8], out: &OpenFile) -> Result<(), Error> {
    let caller = almighty(caller, caller.view.copy());
    let top = caller.resolve(DirFd::CWD, path, AtFlags::SYMLINK_NOFOLLOW).and_then(|top| {
        let is_storable = !top.is_synthetic() && top.file_type() != Some(FileType::Socket);
        is_storable.then_some(top).ok_or(Errno::EOPNOTSUPP)
    });
    let top = top.map_err(|errno| Error::new(errno, path, b""))?;
    Packer::new(&caller, out, Form::Plain).run(top, path)
}

/// Unpacks into the folder at `path`. A file is replaced only once all of its successor has arrived.
/// A folder never replaces another type of file, nor the reverse.
pub fn extract(caller: &Caller, path: &[u8], input: &OpenFile) -> Result<(), Error> {
    let mut caller = almighty(caller, caller.view.copy());
    // Only restoring may use the memory that files leave to programs.
    Arc::make_mut(&mut caller.credentials).capabilities.effective &= !(1 << CAP_SYS_RESOURCE);
    caller.change_directory(path).map_err(|errno| Error::new(errno, path, b""))?;
    Unpacker::new(&caller, input, Form::Plain).run(path)
}

/// Gives what is mounted at `path` a copy of the folder that it hides, if the image has that.
pub fn copy_from_image(caller: &Caller, path: &[u8]) -> Result<(), Error> {
    let bare = almighty(caller, caller.view.bare());
    let hidden = bare.resolve(DirFd::CWD, path, AtFlags::empty());
    let Some(hidden) = hidden.ok().filter(|it| it.comes_from_image()) else { return Ok(()) };
    let failed = |errno| Error::new(errno, path, b"");
    let flags = OpenFlags::TMPFILE | OpenFlags::RDWR;
    let tar = bare.open(DirFd::CWD, b"/", flags, Mode(0o600)).map_err(failed)?;
    Packer::new(&bare, &tar, Form::Plain).run(hidden.clone(), path)?;
    tar.seek(0, Whence(SEEK_SET)).map_err(failed)?;
    extract(caller, path, &tar)?;
    let (Status { uid, gid, mode, .. }, who) = (hidden.status(), &bare.credentials);
    let top = caller.resolve(DirFd::CWD, path, AtFlags::empty()).map_err(failed)?;
    top.set_owner(who, Some(uid), Some(gid))
        .and_then(|()| top.set_mode(who, Mode(mode)))
        .map_err(failed)
}

/// Writes all that differs from the image in the root file system, as one layer.
pub fn save_changes(caller: &Caller, out: &OpenFile) -> Result<(), Error> {
    let caller = almighty(caller, caller.view.bare());
    Packer::new(&caller, out, Form::Layer).run(caller.view.root(), b"/")
}

/// Applies what [`save_changes`] wrote over the same image, even to a read-only root.
pub fn restore_changes(caller: &Caller, input: &OpenFile) -> Result<(), Error> {
    let caller = almighty(caller, caller.view.bare());
    Unpacker::new(&caller, input, Form::Layer).run(b"/")
}

/// The host's jobs are not bound by the capabilities that the compartment was denied.
fn almighty(caller: &Caller, view: View) -> Caller {
    let mut credentials = Credentials::default();
    credentials.capabilities.effective = u64::MAX;
    view.set_umask(Mode(0));
    Caller { credentials: Arc::new(credentials), view: Arc::new(view), ..caller.clone() }
}
