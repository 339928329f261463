//! Which operation does what.

use bulkhead_abi::fuse::{Operation, Rename};
use bulkhead_disk::Disk;
use linux_raw_sys::errno::ENOSYS;

use super::Server;
use super::message::Call;
use crate::error::Fault;

/// Whether it is one that a read-only client is refused.
pub fn is_change(operation: Operation) -> bool {
    use Operation::*;
    matches!(
        operation,
        SetAttributes
            | Symlink
            | MakeNode
            | MakeDirectory
            | Unlink
            | RemoveDirectory
            | Rename
            | RenameWithFlags
            | Link
            | Write
            | SetXattr
            | RemoveXattr
            | Create
            | Allocate
    )
}

impl<D: Disk> Server<D> {
    pub(super) fn dispatch(&mut self, operation: Operation, call: &mut Call) -> Result<(), Fault> {
        match operation {
            Operation::Lookup => self.lookup(call),
            Operation::Forget => self.forget(call),
            Operation::GetAttributes => self.get_attributes(call),
            Operation::SetAttributes => self.set_attributes(call),
            Operation::ReadLink => self.read_link(call),
            Operation::Symlink => self.symlink(call),
            Operation::MakeNode => self.make_node(call),
            Operation::MakeDirectory => self.make_directory(call),
            Operation::Create => self.create(call),
            Operation::Link => self.link(call),
            Operation::Unlink => self.unlink(call, false),
            Operation::RemoveDirectory => self.unlink(call, true),
            Operation::Rename => {
                let new_parent = call.take()?;
                self.rename(call, new_parent, 0)
            }
            Operation::RenameWithFlags => {
                let Rename { new_parent, flags, .. } = call.take()?;
                self.rename(call, new_parent, flags)
            }
            Operation::Open => self.open_node(call, false),
            Operation::OpenDirectory => self.open_node(call, true),
            Operation::Release | Operation::ReleaseDirectory => self.release(call),
            Operation::Read => self.read(call),
            Operation::Write => self.write(call),
            Operation::ReadDirectory => self.read_directory(call),
            Operation::Allocate => self.allocate(call),
            Operation::Seek => self.seek(call),
            Operation::StatFileSystem => {
                call.answer(&self.room());
                Ok(())
            }
            Operation::Synchronise | Operation::SynchroniseDirectory => self.synchronise(call),
            Operation::SynchroniseAll => Ok(self.volume.commit()?),
            Operation::SetXattr => self.set_xattr(call),
            Operation::GetXattr => self.get_xattr(call),
            Operation::ListXattrs => self.list_xattrs(call),
            Operation::RemoveXattr => {
                self.volume.remove_xattr(call.request.node, call.name()?, call.now)
            }
            Operation::GetLock => self.get_lock(call),
            Operation::SetLock => self.set_lock(call),
            Operation::Claim => self.claim(call),
            Operation::Flush | Operation::Init => Err(Fault::Refused(ENOSYS)),
        }
    }
}
