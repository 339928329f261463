//! Requests that begin and end handles, and claims.

use bulkhead_abi::fuse::{Claim, Open, Opened, Release};
use bulkhead_disk::Disk;
use linux_raw_sys::errno::{EBUSY, EISDIR, ENOTDIR, EROFS, ETXTBSY};
use linux_raw_sys::general::{O_ACCMODE, O_RDONLY};

use super::Server;
use super::attributes::require_regular;
use super::message::Call;
use crate::error::{Fault, require};

fn would_write(flags: u32) -> bool {
    flags & O_ACCMODE != O_RDONLY
}

impl<D: Disk> Server<D> {
    pub(super) fn answer_opened(&mut self, call: &mut Call, node: u64, flags: u32) {
        let handle = self.clients.add_handle(call.client, node, would_write(flags));
        call.answer(&Opened { handle, ..Opened::default() });
    }

    pub(super) fn open_node(&mut self, call: &mut Call, is_directory: bool) -> Result<(), Fault> {
        let Open { flags, .. } = call.take()?;
        let inode = self.volume.node(call.request.node)?;
        if is_directory {
            require(inode.is_directory(), ENOTDIR)?;
            require(!would_write(flags), EISDIR)?;
        } else {
            require_regular(&inode)?;
            require(!would_write(flags) || !call.is_read_only, EROFS)?;
            require(
                !self.clients.is_barred(call.client, inode.number, would_write(flags)),
                ETXTBSY,
            )?;
        }
        self.clients.check_handle(call.client)?;
        self.answer_opened(call, inode.number, flags);
        Ok(())
    }

    pub(super) fn release(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Release { handle, .. } = call.take()?;
        let node = self.clients.release(call.client, handle)?;
        self.reap(node);
        self.locks.drop_flock(call.client, node, handle)
    }

    pub(super) fn claim(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Claim { handle, is_writable } = call.take()?;
        let (node, is_writable) =
            (self.clients.handle(call.client, handle)?.node, is_writable != 0);
        require(!is_writable || !call.is_read_only, EROFS)?;
        let is_shared = (self.clients.handles_of(node))
            .any(|other| other.client != call.client && (is_writable || other.is_writable));
        require(!is_shared, EBUSY)?;
        self.clients.add_claim(call.client, node, handle, is_writable);
        Ok(())
    }
}
