//! The operations that may wait. Each tries once at little cost, and leaves the rest to a slow path.

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::clock::SECOND;
use bulkhead_base::{Deadline, Errno, Result, WaitQueue};
use bulkhead_vfs::{Caller, Events, Sink, Source};
use linux_raw_sys::net::{AF_UNIX, MSG_PEEK, MSG_WAITALL};

use crate::{Address, Envelope, Letter, Protocol, Socket};

/// Repeats `attempt` while it fails with `EAGAIN`, which is also what the timeout gives. A signal
/// never restarts a call that has a timeout. See signal(7).
#[inline]
fn persist<T>(
    caller: &Caller,
    queue: &WaitQueue,
    timeout: &AtomicU64,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let timeout = timeout.load(Relaxed);
    let deadline = if timeout == 0 { Deadline::NEVER } else { Deadline::after(timeout) };
    let outcome = queue.wait_again(&caller.sleeper, deadline, || match attempt() {
        Err(Errno::EAGAIN) => None,
        result => Some(result),
    });
    outcome.map_err(|errno| match errno {
        Errno::ETIMEDOUT => Errno::EAGAIN,
        _ if timeout != 0 => Errno::EINTR,
        _ => errno,
    })?
}

impl Socket {
    /// Fails only if it has sent nothing.
    #[inline]
    pub(crate) fn send(
        &self,
        caller: &Caller,
        source: &mut Source,
        letter: &Letter,
        nonblocking: bool,
    ) -> Result<()> {
        match self.protocol.send(caller, source, letter) {
            Ok(()) if source.remaining() == 0 || nonblocking || !self.is_stream => Ok(()),
            first => self.finish_sending(caller, source, letter, nonblocking, first),
        }
    }

    #[inline(never)]
    fn finish_sending(
        &self,
        caller: &Caller,
        source: &mut Source,
        letter: &Letter,
        nonblocking: bool,
        mut result: Result<()>,
    ) -> Result<()> {
        if !nonblocking && matches!(result, Ok(()) | Err(Errno::EAGAIN)) {
            let queue = &self.protocol.common().writable;
            result = persist(caller, queue, &self.settings.send_timeout, || {
                loop {
                    let before = source.done();
                    let control = if before == 0 { letter.control } else { &[] };
                    self.protocol.send(caller, source, &Letter { control, ..*letter })?;
                    if !self.is_stream || source.remaining() == 0 {
                        return Ok(());
                    }
                    if source.done() == before || caller.sleeper.is_interrupted() {
                        return Err(Errno::EAGAIN);
                    }
                }
            });
        }
        if result.is_err() && !self.is_stream {
            source.abandon();
        }
        self.after_progress(source.done(), result)
    }

    #[inline]
    pub(crate) fn receive(
        &self,
        caller: &Caller,
        sink: &mut Sink,
        envelope: &mut Envelope,
        nonblocking: bool,
    ) -> Result<()> {
        if self.is_stream && !nonblocking {
            let least = match envelope.flags & MSG_WAITALL {
                0 => self.protocol.common().low_water.load(Relaxed) as usize,
                _ => usize::MAX,
            };
            if least > 1 {
                return self.receive_at_least(least.min(sink.remaining()), caller, sink, envelope);
            }
        }
        match self.protocol.receive(caller, sink, envelope) {
            Err(Errno::EAGAIN) if !nonblocking => self.await_data(caller, sink, envelope),
            result => result,
        }
    }

    #[inline(never)]
    fn await_data(&self, caller: &Caller, sink: &mut Sink, envelope: &mut Envelope) -> Result<()> {
        let (queue, timeout) = (&self.protocol.common().readable, &self.settings.receive_timeout);
        persist(caller, queue, timeout, || self.protocol.receive(caller, sink, envelope))
    }

    /// Stops early at the stream's end, at an urgent mark, and where control data has come.
    #[inline(never)]
    fn receive_at_least(
        &self,
        least: usize,
        caller: &Caller,
        sink: &mut Sink,
        envelope: &mut Envelope,
    ) -> Result<()> {
        let (common, timeout) = (self.protocol.common(), &self.settings.receive_timeout);
        if envelope.flags & MSG_PEEK != 0 {
            // Each peek starts from the first byte, so there can be only one.
            let waited = persist(caller, &common.readable, timeout, || {
                let has_ended =
                    self.protocol.poll().intersects(Events::RDHUP | Events::HUP | Events::PRI);
                let is_short = self.protocol.queued()?[0] < least;
                if is_short && !has_ended { Err(Errno::EAGAIN) } else { Ok(()) }
            });
            return match self.protocol.receive(caller, sink, envelope) {
                Err(Errno::EAGAIN) => waited.and(Err(Errno::EAGAIN)),
                result => result,
            };
        }
        let result = persist(caller, &common.readable, timeout, || {
            loop {
                let before = sink.done();
                self.protocol.receive(caller, sink, envelope)?;
                let has_control = !envelope.control.is_empty() || envelope.is_control_cut;
                if sink.done() >= least || sink.done() == before || has_control {
                    return Ok(());
                }
            }
        });
        self.after_progress(sink.done(), result)
    }

    /// A call that has moved some bytes succeeds, and leaves the connection's error for the next.
    fn after_progress(&self, done: usize, result: Result<()>) -> Result<()> {
        match result {
            _ if done == 0 => return result,
            Err(errno @ (Errno::ECONNRESET | Errno::ETIMEDOUT)) => {
                self.protocol.common().fail(errno)
            }
            _ => {}
        }
        Ok(())
    }

    /// For `SO_LINGER`. Whatever ends the wait, the rest is still sent afterwards.
    #[cold]
    pub(crate) fn await_delivery(&self, caller: &Caller) {
        let time = u64::from(self.settings.linger_seconds.load(Relaxed)) * SECOND;
        if time != 0 {
            let queue = &self.protocol.common().writable;
            let _ = persist(caller, queue, &time.into(), || self.protocol.linger());
        }
    }

    pub(crate) fn accept(
        &self,
        caller: &Caller,
        nonblocking: bool,
    ) -> Result<(Arc<dyn Protocol>, Address)> {
        match self.protocol.accept() {
            Err(Errno::EAGAIN) if !nonblocking => {
                let queue = &self.protocol.common().readable;
                persist(caller, queue, &self.settings.receive_timeout, || self.protocol.accept())
            }
            result => result,
        }
    }

    pub(crate) fn connect(&self, caller: &Caller, address: &[u8], nonblocking: bool) -> Result<()> {
        let common = self.protocol.common();
        let is_unfinished = |errno| match errno {
            Errno::EINPROGRESS | Errno::EALREADY => true,
            // The backlog is full. In other families, a resource has run out.
            Errno::EAGAIN => common.identity.family == AF_UNIX,
            _ => false,
        };
        let first = match self.protocol.connect(caller, address) {
            Err(errno) if !nonblocking && is_unfinished(errno) => errno,
            result => return result,
        };
        let result = persist(caller, &common.writable, &self.settings.send_timeout, || {
            let result = self.protocol.connect(caller, address);
            result.map_err(|errno| if is_unfinished(errno) { Errno::EAGAIN } else { errno })
        });
        result.map_err(|errno| if errno == Errno::EAGAIN { first } else { errno })
    }
}
