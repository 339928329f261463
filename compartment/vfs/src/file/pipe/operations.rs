//! Reading, writing and polling an end of a pipe.

use bulkhead_base::{Errno, Result, UserAddress, WaitQueue};
use linux_raw_sys::ioctl::FIONREAD;

use super::{PIPE_BUF, PipeEnd};
use crate::{Access, Events, FileOperations, OpenFlags, Request, Sink, Source};

impl FileOperations for PipeEnd {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let pipe = &*self.pipe;
        let was_full = request.block_on(&pipe.readable, || {
            let mut state = pipe.state.lock();
            if !state.has_input()? {
                return Ok(false);
            }
            let was_full = state.room() < PIPE_BUF;
            match state.packets {
                None => state.ring.drain(sink)?,
                Some(_) => state.read_packet(sink)?,
            }
            Ok(was_full)
        })?;
        if was_full {
            pipe.writable.wake_all();
        }
        if !self.is_anonymous && sink.done() != 0 {
            request.file.note_access();
        }
        Ok(())
    }

    fn peek(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        request.block_on(&self.pipe.readable, || {
            let mut state = self.pipe.state.lock();
            state.has_input()?;
            state.ring.peek(sink, usize::MAX).map(drop)
        })
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        let pipe = &*self.pipe;
        let least = if source.remaining() <= PIPE_BUF { source.remaining() } else { 1 };
        while source.remaining() != 0 {
            request.block_on(&pipe.writable, || {
                let mut state = pipe.state.lock();
                if request.file.flags().contains(OpenFlags::DIRECT) {
                    return state.room_for(PIPE_BUF).and_then(|_| state.write_packet(source));
                }
                let room = state.room_for(least)?;
                state.ring.fill(source, room.min(source.remaining()))
            })?;
            if !self.is_anonymous && request.file.location().check_writable().is_ok() {
                request.file.node().times.note_modification();
            }
            pipe.readable.wake_all();
            if source.done() >= Source::STRIDE && request.caller.sleeper.is_interrupted() {
                break;
            }
        }
        Ok(())
    }

    fn poll(&self) -> Events {
        let (mut state, mut events) = (self.pipe.state.lock(), Events::empty());
        if self.access.contains(Access::READ) {
            // A FIFO has not hung up while its first writer has yet to come.
            let had_writer = state.writers.has_appeared_since(self.first_writers);
            events.set(Events::READABLE, state.has_input() == Ok(true));
            // A hang-up without input means the end, but bytes that are lent may come back.
            events.set(Events::HUP, state.writers.open == 0 && had_writer && !state.is_lent);
        }
        if self.access.contains(Access::WRITE) {
            events.set(Events::WRITABLE, state.room() >= PIPE_BUF);
            events.set(Events::ERR, state.readers.open == 0);
        }
        events
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [
            self.access.contains(Access::READ).then_some(&self.pipe.readable),
            self.access.contains(Access::WRITE).then_some(&self.pipe.writable),
        ]
    }

    fn ioctl(&self, _: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        if command != FIONREAD {
            return Err(Errno::ENOTTY);
        }
        let unread = self.pipe.state.lock().ring.len();
        argument.cast().write(&(unread as i32)).map(|()| 0)
    }
}
