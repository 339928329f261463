//! Moving a file's bytes to and from its server.

use alloc::sync::Arc;

use bulkhead_abi::fuse::{Count, Operation, Seek, Transfer};
use bulkhead_base::{Errno, Result};
use linux_raw_sys::general::SEEK_DATA;

use super::connection::or_if_missing;
use super::{Handle, Message, Served};
use crate::node::Node;
use crate::{OpenFlags, Sink, Source};

/// A handle by its number, which is good for as long as the [`Handle`] lasts.
#[derive(Clone)]
pub(super) struct Tap {
    pub node: Arc<Node>,
    pub number: u64,
    /// A server may give all its handles the same number.
    pub identity: u64,
}

impl Tap {
    pub fn served(&self) -> Result<&Served> {
        self.node.served().ok_or(Errno::EINVAL)
    }

    pub fn transfer<'a, 'b>(
        &self,
        operation: Operation,
        (offset, size): (u64, usize),
        flags: OpenFlags,
    ) -> Result<Message<'a, 'b>> {
        let (handle, size, flags) = (self.number, size as u32, Handle::flags_to_send(flags).bits());
        let transfer = Transfer { handle, offset, size, flags, ..Transfer::default() };
        Ok(self.served()?.message(operation).with(&transfer))
    }

    pub fn read(&self, mut offset: u64, flags: OpenFlags, sink: &mut Sink) -> Result<()> {
        let connection = &self.served()?.connection;
        while sink.remaining() > 0 {
            let (before, size) =
                (sink.done(), sink.remaining().min(connection.service.most_data()));
            connection.call(self.transfer(Operation::Read, (offset, size), flags)?, sink)?;
            if sink.done() - before != size {
                break;
            }
            offset += size as u64;
        }
        Ok(())
    }

    /// The source counts only what the server has taken.
    pub fn write(&self, mut offset: u64, flags: OpenFlags, source: &mut Source) -> Result<()> {
        let served = self.served()?;
        while source.remaining() > 0 {
            let (before, most) = (source.done(), served.connection.service.most_data());
            let message =
                self.transfer(Operation::Write, (offset, 0), flags)?.with_data(source, most);
            let written = served.connection.ask(message).map(|Count { count, .. }| count as usize);
            served.note_change();
            let offered = source.done() - before;
            if written != Ok(offered) {
                source.end_at(before + written.unwrap_or(0).min(offered));
                return written.and(Err(Errno::EIO));
            }
            offset += offered as u64;
        }
        Ok(())
    }

    /// Fails with `ENXIO` if there is no such place. To a server that cannot say, all is data.
    pub fn seek(&self, offset: u64, whence: u32, size: u64) -> Result<u64> {
        let (served, seek) =
            (self.served()?, Seek { handle: self.number, offset, whence, unused: 0 });
        if offset >= size {
            return Err(Errno::ENXIO);
        }
        let found = served.connection.ask(served.message(Operation::Seek).with(&seek));
        or_if_missing(found, Ok(if whence == SEEK_DATA { offset } else { size }))
    }
}
