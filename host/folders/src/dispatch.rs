//! Decodes a request, and hands it to its operation.

use bulkhead_abi::fuse::{
    MAX_MESSAGE, MakeDirectory, Open, Operation, Release, Rename, Reply, Request,
};
use rustix::fs::{AtFlags, OFlags};
use rustix::io::{Errno, Result};
use zerocopy::{FromZeros, IntoBytes};

use crate::Folder;
use crate::handles::access;
use crate::message::{Body, put};

impl Folder {
    pub(crate) fn answer(&mut self, message: &[u8], reply: &mut Vec<u8>) {
        let mut body = Body(message);
        let request = body.take().unwrap_or_else(|_| Request::new_zeroed());
        let is_whole = request.length as usize == message.len()
            && (size_of::<Request>()..=MAX_MESSAGE).contains(&message.len());
        let start = reply.len();
        let header = start..start + size_of::<Reply>();
        reply.resize(header.end, 0);

        let result = match Operation::from_number(request.operation) {
            Some(Operation::Forget) => {
                let _ = self.forget(body);
                return reply.truncate(start);
            }
            _ if !is_whole => Err(Errno::INVAL),
            Some(operation) if is_change(operation, body) => {
                self.change(operation, &request, body, reply)
            }
            Some(operation) => self.perform(operation, &request, body, reply),
            None => Err(Errno::NOSYS),
        };
        if result.is_err() {
            reply.truncate(header.end);
        }
        let error = result.map_or_else(|error| -error.raw_os_error(), |()| 0);
        let length = (reply.len() - start) as u32;
        reply[header].copy_from_slice(Reply { length, error, serial: request.serial }.as_bytes());
    }

    fn change(
        &mut self,
        operation: Operation,
        request: &Request,
        body: Body,
        reply: &mut Vec<u8>,
    ) -> Result<()> {
        if self.is_read_only {
            return Err(Errno::ROFS);
        }
        match self.perform(operation, request, body, reply) {
            // The client has allowed it, so its root is at work on what the user made read-only.
            Err(Errno::ACCESS) if self.take_needed_permissions(request.node) == Ok(true) => {
                self.perform(operation, request, body, reply)
            }
            result => result,
        }
    }

    fn perform(
        &mut self,
        operation: Operation,
        request: &Request,
        mut body: Body,
        reply: &mut Vec<u8>,
    ) -> Result<()> {
        use Operation as O;
        let node = request.node;
        match operation {
            O::Lookup => put(reply, self.lookup(node, body.last_name()?)?),
            O::GetAttributes => put(reply, self.get_attributes(node)?),
            O::SetAttributes => put(reply, self.set_attributes(node, body.take()?)?),
            O::ReadLink => reply.extend(self.read_link(node)?),
            O::Symlink => put(reply, self.symlink(request, body.name()?, body.text()?)?),
            O::MakeNode => put(reply, self.make_node(request, body.take()?, body.last_name()?)?),
            O::MakeDirectory => {
                let MakeDirectory { mode, .. } = body.take()?;
                put(reply, self.make_directory(request, mode, body.last_name()?)?);
            }
            O::Create => {
                let (entry, opened) = self.create(request, body.take()?, body.last_name()?)?;
                put(reply, entry);
                put(reply, opened);
            }
            O::Link => put(reply, self.link(node, body.take()?, body.last_name()?)?),
            O::Unlink => self.remove(node, body.last_name()?, AtFlags::empty())?,
            O::RemoveDirectory => self.remove(node, body.last_name()?, AtFlags::REMOVEDIR)?,
            O::Rename => self.rename(node, body.take()?, 0, body)?,
            O::RenameWithFlags => {
                let Rename { new_parent, flags, .. } = body.take()?;
                self.rename(node, new_parent, flags, body)?;
            }
            O::Open => put(reply, self.open_file(node, body.take::<Open>()?.flags)?),
            O::OpenDirectory => put(reply, self.open_directory(node)?),
            O::Release | O::ReleaseDirectory => self.release(body.take::<Release>()?.handle)?,
            O::Read => self.read(body.take()?, reply)?,
            O::ReadDirectory => self.list(body.take()?, reply)?,
            O::Write => put(reply, self.write(body.take()?, body)?),
            O::Allocate => self.allocate(body.take()?)?,
            O::Seek => put(reply, self.seek(body.take()?)?),
            O::Synchronise | O::SynchroniseDirectory => self.synchronise(body.take()?)?,
            O::SynchroniseAll => self.synchronise_all()?,
            O::StatFileSystem => put(reply, self.room(node)?),
            O::GetXattr => self.get_xattr(node, body, reply)?,
            O::ListXattrs => self.list_xattrs(node, body.take()?, reply)?,
            O::SetXattr => self.set_xattr(node, body)?,
            O::RemoveXattr => self.remove_xattr(node, body.text()?)?,
            O::GetLock => put(reply, self.get_lock(body.take()?)?),
            O::SetLock => self.set_lock(body.take()?)?,
            O::Init | O::Flush | O::Claim | O::Forget => return Err(Errno::NOSYS),
        }
        Ok(())
    }
}

/// There is no default, so that a new operation cannot slip past a read-only grant.
fn is_change(operation: Operation, mut body: Body) -> bool {
    use Operation as O;
    match operation {
        O::Open => body.take::<Open>().and_then(|open| access(open.flags)) != Ok(OFlags::RDONLY),
        O::Symlink | O::MakeNode | O::MakeDirectory | O::Create | O::Link => true,
        O::Unlink | O::RemoveDirectory | O::Rename | O::RenameWithFlags => true,
        O::SetAttributes | O::Write | O::Allocate | O::SetXattr | O::RemoveXattr => true,
        O::Lookup | O::Forget | O::GetAttributes | O::ReadLink | O::StatFileSystem => false,
        O::OpenDirectory | O::Release | O::ReleaseDirectory | O::Read | O::ReadDirectory => false,
        O::Seek | O::Synchronise | O::SynchroniseDirectory | O::SynchroniseAll => false,
        O::GetXattr | O::ListXattrs | O::GetLock | O::SetLock => false,
        O::Init | O::Flush | O::Claim => false,
    }
}
