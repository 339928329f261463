//! Pipes and FIFOs. See pipe(7) and fifo(7).

use alloc::sync::Arc;

use bulkhead_base::{Credentials, Deadline, Errno, Mutex, Result, UserAddress, WaitQueue};
use linux_raw_sys::general::CAP_SYS_RESOURCE;
use linux_raw_sys::ioctl::FIONREAD;

use super::ring::Ring;
use super::{Events, FileOperations, Request, Sink, Source};
use crate::{Access, Caller, OpenFlags};

/// A write of up to this much is never split. It is also the room that makes a pipe writable.
const PIPE_BUF: usize = linux_raw_sys::general::PIPE_BUF as usize;
const DEFAULT_CAPACITY: usize = 64 * 1024;
/// Linux's `pipe-max-size`.
const UNPRIVILEGED_CAPACITY: usize = 1024 * 1024;

// GAP: reads and writes do not change a FIFO's times.
#[derive(Default)]
pub(crate) struct Pipe {
    state: Mutex<State>,
    readable: WaitQueue,
    writable: WaitQueue,
}

#[derive(Default)]
struct State {
    ring: Ring,
    /// Set by the first end to open.
    capacity: usize,
    readers: Side,
    writers: Side,
}

#[derive(Clone, Copy, Default)]
struct Side {
    open: u64,
    ever_opened: u64,
}

impl Side {
    /// Whether an end of this side has been open at any time since it looked like `earlier`.
    fn has_appeared_since(self, earlier: Side) -> bool {
        earlier.open != 0 || self.ever_opened != earlier.ever_opened
    }
}

impl State {
    fn room(&self) -> usize {
        self.capacity - self.ring.len()
    }
}

pub struct PipeEnd {
    pipe: Arc<Pipe>,
    access: Access,
    /// The two sides just after this end opened.
    first_readers: Side,
    first_writers: Side,
}

impl Pipe {
    pub fn attach(self: &Arc<Self>, access: Access) -> PipeEnd {
        let state = &mut *self.state.lock();
        if state.readers.open + state.writers.open == 0 {
            state.capacity = DEFAULT_CAPACITY;
        }
        for (side, needs) in
            [(&mut state.readers, Access::READ), (&mut state.writers, Access::WRITE)]
        {
            side.open += u64::from(access.contains(needs));
            side.ever_opened += u64::from(access.contains(needs));
        }
        let (first_readers, first_writers) = (state.readers, state.writers);
        PipeEnd { pipe: self.clone(), access, first_readers, first_writers }
    }

    /// An end of a FIFO waits for the other side. One of an anonymous pipe, opened by way of `/proc`,
    /// does not.
    pub fn open(
        self: &Arc<Self>,
        caller: &Caller,
        flags: OpenFlags,
        is_anonymous: bool,
    ) -> Result<PipeEnd> {
        let (access, nonblocking) = (flags.access(), flags.contains(OpenFlags::NONBLOCK));
        if access.is_empty() || flags.contains(OpenFlags::DIRECT) {
            return Err(Errno::EINVAL);
        }
        let needs_reader = access == Access::WRITE && nonblocking && !is_anonymous;
        if needs_reader && self.state.lock().readers.open == 0 {
            return Err(Errno::ENXIO);
        }
        let end = self.attach(access);
        self.wake_both_sides();
        if !is_anonymous && !nonblocking {
            let queue = if access == Access::READ { &self.readable } else { &self.writable };
            queue.wait_for(&caller.sleeper, Deadline::NEVER, || {
                let state = self.state.lock();
                let has_met = state.readers.has_appeared_since(end.first_readers)
                    && state.writers.has_appeared_since(end.first_writers);
                has_met.then_some(())
            })?;
        }
        Ok(end)
    }

    fn wake_both_sides(&self) {
        self.readable.wake_all();
        self.writable.wake_all();
    }
}

impl PipeEnd {
    pub fn capacity(&self) -> usize {
        self.pipe.state.lock().capacity
    }

    /// Rounds up to a power of two, and returns that.
    pub fn set_capacity(&self, who: &Credentials, wanted: u32) -> Result<usize> {
        let capacity = wanted.checked_next_power_of_two().ok_or(Errno::EINVAL)? as usize;
        let capacity = capacity.max(PIPE_BUF);
        let mut state = self.pipe.state.lock();
        if capacity > state.capacity.max(UNPRIVILEGED_CAPACITY) && !who.is_capable(CAP_SYS_RESOURCE)
        {
            return Err(Errno::EPERM);
        }
        if capacity < state.ring.len() {
            return Err(Errno::EBUSY);
        }
        state.capacity = capacity;
        drop(state);
        self.pipe.writable.wake_all();
        Ok(capacity)
    }
}

impl FileOperations for PipeEnd {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let pipe = &*self.pipe;
        let was_full = request.block_on(&pipe.readable, || {
            let mut state = pipe.state.lock();
            if state.ring.len() == 0 {
                return if state.writers.open == 0 { Ok(false) } else { Err(Errno::EAGAIN) };
            }
            let was_full = state.room() < PIPE_BUF;
            state.ring.drain(sink).map(|()| was_full)
        })?;
        if was_full {
            pipe.writable.wake_all();
        }
        Ok(())
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        let pipe = &*self.pipe;
        let least = if source.remaining() <= PIPE_BUF { source.remaining() } else { 1 };
        while source.remaining() != 0 {
            request.block_on(&pipe.writable, || {
                let mut state = pipe.state.lock();
                match state.room() {
                    _ if state.readers.open == 0 => Err(Errno::EPIPE),
                    room if room < least => Err(Errno::EAGAIN),
                    room => state.ring.fill(source, room.min(source.remaining())),
                }
            })?;
            pipe.readable.wake_all();
            if source.done() >= Source::STRIDE && request.caller.sleeper.is_interrupted() {
                break;
            }
        }
        Ok(())
    }

    fn poll(&self) -> Events {
        let (state, mut events) = (self.pipe.state.lock(), Events::empty());
        if self.access.contains(Access::READ) {
            // A FIFO has not hung up while its first writer has yet to come.
            let had_writer = state.writers.has_appeared_since(self.first_writers);
            events.set(Events::READABLE, state.ring.len() != 0);
            events.set(Events::HUP, state.writers.open == 0 && had_writer);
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

impl Drop for PipeEnd {
    fn drop(&mut self) {
        let mut state = self.pipe.state.lock();
        state.readers.open -= u64::from(self.access.contains(Access::READ));
        state.writers.open -= u64::from(self.access.contains(Access::WRITE));
        let (readers, writers) = (state.readers.open, state.writers.open);
        if readers + writers == 0 {
            state.ring.clear();
        }
        drop(state);
        if readers == 0 || writers == 0 {
            self.pipe.wake_both_sides();
        }
    }
}
