//! Pipes and FIFOs. See pipe(7) and fifo(7).

mod operations;
mod packets;
mod ring;
mod splice;

use alloc::boxed::Box;
use alloc::sync::Arc;

use bulkhead_base::{Credentials, Deadline, Errno, Mutex, Result, WaitQueue};
use linux_raw_sys::general::CAP_SYS_RESOURCE;

use self::packets::Packets;
use self::ring::Ring;
pub use self::splice::Splice;
use crate::{Access, Caller, OpenFlags};

/// A write of up to this much is never split. It is also the room that makes a pipe writable.
const PIPE_BUF: usize = linux_raw_sys::general::PIPE_BUF as usize;
const DEFAULT_CAPACITY: usize = 64 * 1024;

#[derive(Default)]
pub(crate) struct Pipe {
    state: Mutex<State>,
    readable: WaitQueue,
    writable: WaitQueue,
}

#[derive(Default)]
struct State {
    ring: Ring,
    packets: Option<Box<Packets>>,
    /// The first bytes are on their way to another file, and other readers have to wait.
    is_lent: bool,
    /// Someone found them so. Only then is their return an event.
    was_missed: bool,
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
        self.capacity.saturating_sub(self.used())
    }

    fn used(&self) -> usize {
        self.ring.len() + self.packets.as_ref().map_or(0, |packets| packets.padding)
    }

    /// `false` at the end of the stream.
    #[inline]
    fn has_input(&mut self) -> Result<bool> {
        match self.ring.len() {
            0 if self.writers.open == 0 => Ok(false),
            0 => Err(Errno::EAGAIN),
            _ if self.is_lent => {
                self.was_missed = true;
                Err(Errno::EAGAIN)
            }
            _ => Ok(true),
        }
    }

    /// Returns how much there is.
    #[inline]
    fn room_for(&self, least: usize) -> Result<usize> {
        match self.room() {
            _ if self.readers.open == 0 => Err(Errno::EPIPE),
            room if room < least => Err(Errno::EAGAIN),
            room => Ok(room),
        }
    }
}

pub struct PipeEnd {
    pipe: Arc<Pipe>,
    access: Access,
    /// If so it keeps no times, since no path leads to it.
    is_anonymous: bool,
    /// The two sides just after this end opened.
    first_readers: Side,
    first_writers: Side,
}

impl Pipe {
    pub fn attach(self: &Arc<Self>, access: Access, is_anonymous: bool) -> PipeEnd {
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
        PipeEnd { pipe: self.clone(), access, is_anonymous, first_readers, first_writers }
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
        let end = self.attach(access, is_anonymous);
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
    /// Linux's `pipe-max-size`.
    pub const UNPRIVILEGED_CAPACITY: usize = 1024 * 1024;

    pub fn capacity(&self) -> usize {
        self.pipe.state.lock().capacity
    }

    /// Rounds up to a power of two, and returns that.
    pub fn set_capacity(&self, who: &Credentials, wanted: u32) -> Result<usize> {
        let capacity = wanted.checked_next_power_of_two().ok_or(Errno::EINVAL)? as usize;
        let capacity = capacity.max(PIPE_BUF);
        let mut state = self.pipe.state.lock();
        if capacity > state.capacity.max(Self::UNPRIVILEGED_CAPACITY)
            && !who.is_capable(CAP_SYS_RESOURCE)
        {
            return Err(Errno::EPERM);
        }
        if capacity < state.used() {
            return Err(Errno::EBUSY);
        }
        state.capacity = capacity;
        drop(state);
        self.pipe.writable.wake_all();
        Ok(capacity)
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
            state.packets = None;
        }
        drop(state);
        if readers == 0 || writers == 0 {
            self.pipe.wake_both_sides();
        }
    }
}
