//! `/proc/PID/mem`, whose offsets are the process's addresses.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Errno, Result};
use bulkhead_memory::AddressSpace;
use bulkhead_vfs::{Entry, FileOperations, Opener, Request, Seeking, Sink, Source};

use crate::process::Subject;

const PAGE: usize = PAGE_SIZE as usize;

/// It is empty once that program has gone, so it never shows one that the opener may not see.
struct Contents(Weak<AddressSpace>);

pub fn contents(subject: &Subject) -> Entry {
    let subject = subject.clone();
    let open: Opener = Box::new(move |caller, _| {
        let memory = subject.inspect_if_alive(caller)?.ok_or(Errno::ESRCH)?.memory;
        Ok(Arc::new(Contents(Arc::downgrade(&memory))))
    });
    Entry::Special { permissions: 0o600, open }
}

/// As much of what is left as lies in the page of that address.
fn piece(buffer: &mut [u8; PAGE], address: u64, left: usize) -> &mut [u8] {
    &mut buffer[..left.min(PAGE - address as usize % PAGE)]
}

impl FileOperations for Contents {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let (Some(memory), mut buffer) = (self.0.upgrade(), [0; PAGE]) else { return Ok(()) };
        while sink.remaining() > 0 {
            request.caller.check_not_killed()?;
            let address = request.offset + sink.done() as u64;
            let piece = piece(&mut buffer, address, sink.remaining());
            memory.peek(address, piece).map_err(|_| Errno::EIO)?;
            sink.put(piece)?;
        }
        Ok(())
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        let (Some(memory), mut buffer) = (self.0.upgrade(), [0; PAGE]) else { return Ok(()) };
        while source.remaining() > 0 {
            request.caller.check_not_killed()?;
            let address = request.offset + source.done() as u64;
            // What has been taken counts as written, so a hole must be found first.
            memory.peek(address, &mut [0]).map_err(|_| Errno::EIO)?;
            let piece = piece(&mut buffer, address, source.remaining());
            let length = source.take(piece)?;
            if memory.patch(address, &piece[..length]).is_err() {
                source.abandon();
                return Err(Errno::EIO);
            }
        }
        Ok(())
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }
}
