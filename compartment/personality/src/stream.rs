//! The standard streams. To a program they are pipes, whose other ends are on the host.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result, UserAddress, WaitQueue};
use bulkhead_vfs::{Events, FileOperations, OpenFile, OpenFlags, Request, Sink, Source};
use linux_raw_sys::general::PIPE_BUF;
use linux_raw_sys::ioctl::FIONREAD;

use crate::host::{Link, rings};

pub struct Stream(&'static Link);

impl Stream {
    pub fn open(link: &'static Link) -> Arc<OpenFile> {
        let access = if link.lane.to_host() { OpenFlags::WRONLY } else { OpenFlags::empty() };
        OpenFile::stream(Arc::new(Stream(link)), access)
    }

    fn read_some(&self, sink: &mut Sink) -> Result<()> {
        let mut ring = self.0.lock();
        while sink.remaining() > 0 {
            let view = ring.look(usize::from(sink.done() == 0))?;
            if view.total == 0 {
                return if view.other_finished || sink.done() > 0 {
                    Ok(())
                } else {
                    Err(Errno::EAGAIN)
                };
            }
            ring.advance(sink.put_pages(rings(), view.offset, view.contiguous)?)?;
        }
        Ok(())
    }

    /// What is no longer than `PIPE_BUF` goes in one piece.
    fn write_all(&self, source: &mut Source) -> Result<()> {
        let mut ring = self.0.lock();
        while source.remaining() > 0 {
            let wanted = source.remaining().min(PIPE_BUF as usize);
            let view = ring.look(wanted)?;
            if view.other_finished {
                return Err(Errno::EPIPE);
            }
            if view.total < wanted {
                return Err(Errno::EAGAIN);
            }
            ring.advance(source.take_into_pages(rings(), view.offset, view.contiguous)?)?;
        }
        Ok(())
    }
}

impl FileOperations for Stream {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        if self.0.lane.to_host() {
            return Err(Errno::EBADF);
        }
        request.block_on(&self.0.moved, || self.read_some(sink))
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        if !self.0.lane.to_host() {
            return Err(Errno::EBADF);
        }
        request.block_on(&self.0.moved, || self.write_all(source))
    }

    fn poll(&self) -> Events {
        let (wanted, ready, ended) = match self.0.lane.to_host() {
            true => (PIPE_BUF as usize, Events::WRITABLE, Events::ERR),
            false => (1, Events::READABLE, Events::HUP),
        };
        let Ok(view) = self.0.lock().look(wanted) else { return Events::ERR };
        let only_if = |condition, events| if condition { events } else { Events::empty() };
        only_if(view.total >= wanted, ready) | only_if(view.other_finished, ended)
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.0.moved), None]
    }

    fn ioctl(&self, _: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        if command != FIONREAD || self.0.lane.to_host() {
            return Err(Errno::ENOTTY);
        }
        let unread = self.0.lock().look(0)?.total;
        argument.cast().write(&(unread as i32)).map(|()| 0)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // If this fails, the host hears when the compartment ends.
        let _ = self.0.lock().finish();
    }
}
