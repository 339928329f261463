//! The standard streams. To a program they are pipes, whose other ends are on the host.

use alloc::sync::Arc;

use bulkhead_abi::channel::Lane;
use bulkhead_base::{Errno, MutexGuard, Result, UserAddress, WaitQueue};
use bulkhead_vfs::{Events, FileOperations, OpenFile, OpenFlags, Request, Sink, Source};
use linux_raw_sys::general::PIPE_BUF;
use linux_raw_sys::ioctl::FIONREAD;

use super::Session;
use super::ring::Ring;

pub struct Stream {
    session: Arc<Session>,
    lane: Lane,
}

impl Stream {
    pub fn open(session: &Arc<Session>, lane: Lane) -> Arc<OpenFile> {
        let access = if lane.to_host() { OpenFlags::WRONLY } else { OpenFlags::empty() };
        OpenFile::stream(Arc::new(Stream { session: session.clone(), lane }), access)
    }

    fn ring(&self) -> MutexGuard<'_, Ring> {
        self.session.ring(self.lane)
    }
}

impl FileOperations for Stream {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        if self.lane.to_host() {
            return Err(Errno::EBADF);
        }
        let moved = self.session.moved(self.lane);
        request.block_on(moved, || self.ring().read(sink))?;
        // After a short read a program may wait for an edge, and the host rings only if it is asked.
        let is_short = sink.done() != 0 && sink.remaining() != 0;
        if is_short && moved.is_watched() && !self.poll().is_empty() {
            moved.wake_all();
        }
        Ok(())
    }

    fn peek(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        if self.lane.to_host() {
            return Err(Errno::EBADF);
        }
        request.block_on(self.session.moved(self.lane), || self.ring().peek(sink))
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        if !self.lane.to_host() {
            return Err(Errno::EBADF);
        }
        request.block_on(self.session.moved(self.lane), || {
            self.ring().write(source, PIPE_BUF as usize)
        })
    }

    fn poll(&self) -> Events {
        let (wanted, ready, ended) = match self.lane.to_host() {
            true => (PIPE_BUF as usize, Events::WRITABLE, Events::ERR),
            false => (1, Events::READABLE, Events::HUP),
        };
        let Ok(view) = self.ring().look(wanted) else { return Events::ERR };
        let only_if = |condition, events| if condition { events } else { Events::empty() };
        only_if(view.total >= wanted, ready) | only_if(view.other_finished, ended)
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(self.session.moved(self.lane)), None]
    }

    fn ioctl(&self, _: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        if command != FIONREAD || self.lane.to_host() {
            return Err(Errno::ENOTTY);
        }
        let unread = self.ring().look(0)?.total;
        argument.cast().write(&(unread as i32)).map(|()| 0)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.ring().finish();
    }
}
