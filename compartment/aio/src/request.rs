//! Checking one request, and carrying it out. An error that Linux finds before it starts fails
//! `io_submit`, and a later one is the request's result.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result, UserAddress, UserPointer, UserSlice};
use bulkhead_vfs::{
    Caller, EventCounter, Events, Fd, FileType, OpenFile, Seeking, Sink, Source, TransferFlags,
};
use zerocopy::FromBytes;

use crate::context::{Context, Receipt};

// From <linux/aio_abi.h>.
const READ: u16 = 0;
const WRITE: u16 = 1;
const SYNC: u16 = 2;
const SYNC_DATA: u16 = 3;
const POLL: u16 = 5;
const READ_VECTORS: u16 = 7;
const WRITE_VECTORS: u16 = 8;
const HAS_COUNTER: u32 = 1 << 0;

/// A `struct iocb`.
#[repr(C)]
#[derive(FromBytes)]
pub struct Request {
    data: u64,
    /// Zero once it has been submitted.
    pub key: u32,
    transfer_flags: u32,
    operation: u16,
    _priority: i16,
    fd: i32,
    /// For a poll, the events.
    buffer: UserAddress,
    count: i64,
    offset: i64,
    reserved: u64,
    flags: u32,
    counter: i32,
}

impl Context {
    pub fn submit(self: &Arc<Self>, caller: &Caller, pointer: UserPointer<Request>) -> Result<()> {
        let request = pointer.read()?;
        if request.reserved != 0 || request.count < 0 {
            return Err(Errno::EINVAL);
        }
        self.ring.lock().promise_slot()?;
        self.start(caller, &request, pointer.address())
            .inspect_err(|_| self.ring.lock().withdraw_promise())
    }

    fn start(self: &Arc<Self>, caller: &Caller, request: &Request, at: UserAddress) -> Result<()> {
        let file = caller.descriptors.get(Fd(request.fd))?;
        let receipt =
            Receipt { data: request.data, request: at, counter: request.counter(caller)? };
        at.offset(core::mem::offset_of!(Request, key) as i64).cast().write(&0_u32)?;
        let has_no_range = (request.count, request.offset, request.transfer_flags) == (0, 0, 0);
        let is_stored =
            matches!(file.location().file_type(), Some(FileType::Regular | FileType::Directory));
        let result = match request.operation {
            READ | WRITE => {
                request.transfer(caller, &file, &[request.buffer.slice(request.count as usize)?])?
            }
            READ_VECTORS | WRITE_VECTORS => {
                let count = request.count.try_into().or(Err(Errno::EINVAL))?;
                request
                    .buffer
                    .cast()
                    .with_ranges(count, |ranges| request.transfer(caller, &file, ranges))?
            }
            SYNC | SYNC_DATA if has_no_range && request.buffer.is_null() && is_stored => {
                file.synchronise(request.operation == SYNC_DATA).map(|()| 0)
            }
            POLL if has_no_range && request.buffer.0 <= u16::MAX.into() => {
                let wanted = Events::from_bits_retain(request.buffer.0 as u32);
                return self.start_poll(caller, file, wanted, receipt);
            }
            _ => return Err(Errno::EINVAL),
        };
        self.complete(&receipt, result);
        Ok(())
    }
}

impl Request {
    fn counter(&self, caller: &Caller) -> Result<Option<Arc<OpenFile>>> {
        if self.flags & HAS_COUNTER == 0 {
            return Ok(None);
        }
        let file = caller.descriptors.get(Fd(self.counter))?;
        file.operations_as::<EventCounter>().ok_or(Errno::EINVAL)?;
        Ok(Some(file))
    }

    fn transfer(
        &self,
        caller: &Caller,
        file: &OpenFile,
        ranges: &[UserSlice],
    ) -> Result<Result<usize>> {
        let reads = matches!(self.operation, READ | READ_VECTORS);
        let flags = TransferFlags::from_bits(self.transfer_flags).ok_or(Errno::EOPNOTSUPP)?;
        if !(if reads { file.is_readable() } else { file.is_writable() }) {
            return Err(Errno::EBADF);
        }
        if self.offset < 0 || file.location().file_type() == Some(FileType::Directory) {
            return Err(Errno::EINVAL);
        }
        let offset = (file.seeking() != Seeking::Refused).then_some(self.offset as u64);
        Ok(match reads {
            true => file.read(caller, &mut Sink::scattered(ranges), offset, flags),
            false => file.write(caller, &mut Source::scattered(ranges), offset, flags),
        })
    }
}
