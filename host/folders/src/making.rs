//! Makes files. The host only ever gets a regular file, a directory or a symbolic link.

use std::fs::File;

use bulkhead_abi::fuse::{Create, Entry, MakeNode, Opened, Request};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use crate::Folder;
use crate::handles::access;
use crate::host::{self, PERMISSIONS, Status};
use crate::message::Name;
use crate::view::{View, needs_stand_in};

impl Folder {
    pub(crate) fn create(
        &mut self,
        request: &Request,
        create: Create,
        name: Name,
    ) -> Result<(Entry, Opened)> {
        let (access, ticket) = (access(create.flags)?, self.allowance.take()?);
        let view = view(request, FileType::RegularFile, create.mode);
        let (entry, file) = self.make(request.node, name, view, |directory| {
            make_file(directory, name, access, create.mode)
        })?;
        Ok((entry, self.add_handle(entry.node, file, access, ticket)?))
    }

    pub(crate) fn make_node(
        &mut self,
        request: &Request,
        node: MakeNode,
        name: Name,
    ) -> Result<Entry> {
        let mut view = view(request, FileType::from_raw_mode(node.mode), node.mode);
        if view.kind != FileType::RegularFile && !needs_stand_in(view.kind) {
            return Err(Errno::INVAL);
        }
        if matches!(view.kind, FileType::BlockDevice | FileType::CharacterDevice) {
            view.device = node.device;
        }
        let make = |directory: &File| make_file(directory, name, OFlags::RDONLY, node.mode);
        self.make_and_keep(request.node, name, view, make)
    }

    pub(crate) fn make_directory(
        &mut self,
        request: &Request,
        mode: u32,
        name: Name,
    ) -> Result<Entry> {
        let make = |directory: &File| {
            fs::mkdirat(directory, name.path(), ordinary(mode))?;
            host::find(directory, name)
        };
        self.make_and_keep(request.node, name, view(request, FileType::Directory, mode), make)
    }

    pub(crate) fn symlink(&mut self, request: &Request, name: Name, text: &[u8]) -> Result<Entry> {
        let make = |directory: &File| {
            fs::symlinkat(text, directory, name.path())?;
            host::find(directory, name)
        };
        self.make_and_keep(request.node, name, view(request, FileType::Symlink, 0o777), make)
    }

    fn make_and_keep(
        &mut self,
        parent: u64,
        name: Name,
        view: View,
        make: impl FnOnce(&File) -> Result<File>,
    ) -> Result<Entry> {
        let (entry, file) = self.make(parent, name, view, make)?;
        self.nodes.keep(entry.node, &file.into());
        Ok(entry)
    }

    fn make(
        &mut self,
        parent: u64,
        name: Name,
        view: View,
        make: impl FnOnce(&File) -> Result<File>,
    ) -> Result<(Entry, File)> {
        let directory = self.nodes.reach_directory(parent)?;
        self.nodes.check_room()?;
        let file = make(&directory)?;
        let made = Status::of(&file)?;
        // Somebody may have put another file in its place already.
        if made.kind != if needs_stand_in(view.kind) { FileType::RegularFile } else { view.kind } {
            return Err(Errno::EXIST);
        }
        self.views.set(&file, &made, view).inspect_err(|_| {
            let is_directory = made.kind == FileType::Directory;
            let flags = if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            let _ = fs::unlinkat(&*directory, name.path(), flags);
        })?;
        let status = Status::of(&file)?;
        let id = self.nodes.enter(None, &status, parent, name)?;
        Ok((self.entry(id, &file, &status)?, file))
    }
}

fn view(request: &Request, kind: FileType, mode: u32) -> View {
    View { uid: request.uid, gid: request.gid, kind, permissions: mode & PERMISSIONS, device: 0 }
}

fn ordinary(mode: u32) -> Mode {
    Mode::from_raw_mode(mode & 0o777)
}

/// With `EXCL`, nothing that is there is opened or followed.
fn make_file(directory: &File, name: Name, access: OFlags, mode: u32) -> Result<File> {
    let flags = access | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    fs::openat(directory, name.path(), flags, ordinary(mode)).map(File::from)
}
