//! The end that programs take for a terminal.

use alloc::sync::Arc;

use bulkhead_base::clock::SECOND;
use bulkhead_base::{Deadline, Errno, Result, UserAddress, WaitQueue};
use bulkhead_process::table;
use bulkhead_vfs::{
    Caller, Events, FileOperations, Location, OpenFile, OpenFlags, Recipient, Request, Sink, Source,
};
use linux_raw_sys::general::{CAP_SYS_ADMIN, ICANON, SIGTTIN, SIGTTOU, TOSTOP, VMIN, VTIME};
use linux_raw_sys::ioctl::TIOCSPGRP;

use crate::discipline::{MAX_LINE, Settings};
use crate::ioctl::End;
use crate::pty::Pty;

const WRITE_STRIDE: usize = 8192;

struct Slave(Arc<Pty>);

/// When a read is over. See "Canonical and noncanonical mode" in termios(3).
struct Patience {
    minimum: usize,
    /// In nanoseconds: for the first byte if there is no minimum, and else for each later one.
    time: u64,
}

impl Patience {
    fn of(settings: &Settings) -> Self {
        if settings.has(ICANON) {
            return Patience { minimum: 1, time: 0 };
        }
        let time = u64::from(settings.character(VTIME)) * SECOND / 10;
        Patience { minimum: settings.character(VMIN).into(), time }
    }

    fn deadline(&self, done: usize) -> Deadline {
        let is_timed = self.minimum == 0 || (self.time > 0 && done > 0);
        if is_timed { Deadline::after(self.time) } else { Deadline::NEVER }
    }
}

impl Pty {
    pub fn open_slave(
        self: Arc<Self>,
        caller: &Caller,
        location: Location,
        flags: OpenFlags,
    ) -> Result<Arc<OpenFile>> {
        let mut state = self.state.lock();
        if !state.is_unlocked || state.is_hung_up {
            return Err(Errno::EIO);
        }
        if state.is_exclusive[End::Slave as usize] && !caller.credentials.is_capable(CAP_SYS_ADMIN)
        {
            return Err(Errno::EBUSY);
        }
        *state.open_slaves.get_or_insert(0) += 1;
        drop(state);
        let file = OpenFile::with_operations(location, flags, Arc::new(Slave(self.clone())));
        if !flags.contains(OpenFlags::NOCTTY) {
            // For any but a session's leader without a terminal, it is a plain open.
            let _ = self.become_controlling(caller, &file);
        }
        Ok(file)
    }
}

impl Slave {
    /// Returns whether the read must end here, or `None` if there is nothing yet.
    fn read_some(&self, sink: &mut Sink) -> Option<Result<bool>> {
        let mut state = self.0.state.lock();
        if state.is_hung_up {
            return Some(Ok(true));
        }
        let discipline = &mut state.discipline;
        if !discipline.has_input(1) {
            return None;
        }
        let (mut line, was_full) = ([0; MAX_LINE], discipline.input_room() == 0);
        let count = discipline.peek(&mut line[..sink.remaining().min(MAX_LINE)]);
        let taken = sink.put(&line[..count]).map(|count| discipline.consume(count));
        if was_full {
            self.0.master_queue.wake_all();
        }
        Some(taken.map(|()| discipline.settings().has(ICANON)))
    }

    /// Output that takes no room never has to wait, so this lets go of the lock now and then.
    fn write_some(&self, caller: &Caller, source: &mut Source) -> Result<()> {
        loop {
            self.write_until(source.done() + WRITE_STRIDE, source)?;
            if source.remaining() == 0 {
                return Ok(());
            }
            caller.check_not_killed()?;
        }
    }

    fn write_until(&self, end: usize, source: &mut Source) -> Result<()> {
        let (mut state, mut bytes) = (self.0.state.lock(), [0; 512]);
        if state.is_hung_up {
            return Err(Errno::EIO);
        }
        while source.remaining() > 0 && source.done() < end {
            let count =
                match state.discipline.output.reserve(source.remaining().min(bytes.len()))? {
                    0 => return Err(Errno::EAGAIN),
                    room => source.take(&mut bytes[..room])?,
                };
            state.discipline.write(&bytes[..count]);
        }
        Ok(())
    }
}

impl FileOperations for Slave {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        self.0.check_foreground(request.caller, SIGTTIN)?;
        let patience = Patience::of(self.0.state.lock().discipline.settings());
        let has_no_wait = patience.minimum == 0 && patience.time == 0;
        while sink.remaining() > 0 && sink.done() < patience.minimum.max(1) {
            let deadline = patience.deadline(sink.done());
            let attempt = || match self.read_some(sink) {
                None if has_no_wait => Some(Ok(true)),
                None if request.nonblocking => Some(Err(Errno::EAGAIN)),
                other => other,
            };
            match self.0.slave_queue.wait_for(&request.caller.sleeper, deadline, attempt) {
                Ok(Ok(false)) => {}
                Ok(Ok(true)) | Err(Errno::ETIMEDOUT) => break,
                Ok(Err(errno)) | Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        if self.0.state.lock().discipline.settings().has(TOSTOP) {
            self.0.check_foreground(request.caller, SIGTTOU)?;
        }
        request.block_on(&self.0.slave_queue, || {
            let before = source.done();
            let result = self.write_some(request.caller, source);
            if source.done() > before {
                self.0.master_input.wake_all();
                self.0.master_queue.wake_all();
            }
            result
        })
    }

    fn poll(&self) -> Events {
        let state = self.0.state.lock();
        if state.is_hung_up {
            return Events::READABLE | Events::WRITABLE | Events::ERR | Events::HUP;
        }
        let (discipline, mut events) = (&state.discipline, Events::empty());
        let Patience { minimum, time } = Patience::of(discipline.settings());
        events.set(
            Events::READABLE,
            discipline.has_input(if time == 0 { minimum.max(1) } else { 1 }),
        );
        events.set(Events::WRITABLE, discipline.output.room() > 0);
        events
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.0.slave_queue), None]
    }

    fn signal_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.0.slave_input), None]
    }

    fn usual_recipient(&self, caller: &Caller) -> Option<Recipient> {
        Some(match table::lock().control_of(self.0.device) {
            Some(control) => Recipient::Group(control.foreground),
            None => Recipient::Thread(caller.owner.thread_id()),
        })
    }

    fn ioctl(&self, request: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        if self.0.state.lock().is_hung_up {
            return Err(if command == TIOCSPGRP { Errno::ENOTTY } else { Errno::EIO });
        }
        self.0.ioctl(End::Slave, request, command, argument).map(|()| 0)
    }
}

impl Drop for Slave {
    fn drop(&mut self) {
        self.0.state.lock().open_slaves.iter_mut().for_each(|count| *count -= 1);
        self.0.master_queue.wake_all();
    }
}
