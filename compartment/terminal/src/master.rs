//! The end that stands for the keyboard and the screen.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result, UserAddress, WaitQueue};
use bulkhead_process::table;
use bulkhead_vfs::{
    Caller, Device, Events, FileOperations, OpenFile, OpenFlags, Recipient, Request, Sink, Source,
};
use linux_raw_sys::general::{SIGINT, SIGQUIT, SIGTSTP};
use linux_raw_sys::ioctl::{
    TIOCGPKT, TIOCGPTLCK, TIOCGPTN, TIOCGPTPEER, TIOCPKT, TIOCSIG, TIOCSPTLCK,
};

use crate::discipline::Notices;
use crate::ioctl::{End, give};
use crate::pty::{Pty, WindowSize};

/// Dropping it hangs the terminal up.
pub struct Master(Arc<Pty>);

impl Master {
    pub(crate) fn new(caller: &Caller) -> Result<Self> {
        Pty::new(caller).map(Master)
    }

    /// As `openpty`. The terminal controls no session yet.
    pub fn with_slave(caller: &Caller) -> Result<(Self, Arc<OpenFile>)> {
        let master = Self::new(caller)?;
        master.0.state.lock().is_unlocked = true;
        let slave = master
            .open_slave(caller, OpenFlags::RDWR | OpenFlags::NOCTTY | OpenFlags::LARGEFILE)?;
        Ok((master, slave))
    }

    fn open_slave(&self, caller: &Caller, flags: OpenFlags) -> Result<Arc<OpenFile>> {
        self.0.clone().open_slave(caller, self.0.location.clone(), flags)
    }

    /// That of the slave.
    pub fn device(&self) -> Device {
        self.0.device
    }

    pub fn changed(&self) -> &WaitQueue {
        &self.0.master_queue
    }

    pub fn resize(&self, size: WindowSize) {
        self.0.resize(size);
    }

    /// Offers `take` the output, if there is any. Returns how much it has left.
    pub fn show(&self, take: impl FnOnce(&[u8]) -> Result<usize>) -> Result<usize> {
        let mut state = self.0.state.lock();
        let output = &mut state.discipline.output;
        if output.unread() == 0 {
            return Ok(0);
        }
        let count = take(output.peek())?;
        output.consume(count);
        let left = output.unread();
        drop(state);
        self.0.slave_queue.wake_all();
        Ok(left)
    }

    pub fn type_in(&self, fill: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<usize> {
        self.0.type_in(fill)
    }

    /// The output that has been written can still be shown.
    pub fn hang_up(&self) {
        let mut state = self.0.state.lock();
        if !core::mem::replace(&mut state.is_hung_up, true) {
            self.0.location.unname_terminal(self.0.device);
            table::lock_of(self.0.container).hang_up(self.0.device);
            drop(state);
            self.0.slave_input.wake_all();
            self.0.slave_queue.wake_all();
        }
    }

    /// Returns whether there were any.
    fn give_notices(&self, sink: &mut Sink) -> Result<bool> {
        let notices = core::mem::take(&mut self.0.state.lock().discipline.output.notices);
        if notices.is_empty() { Ok(false) } else { sink.put(&[notices.bits()]).map(|_| true) }
    }

    fn set_packet_mode(&self, is_on: bool) {
        let mut state = self.0.state.lock();
        if !core::mem::replace(&mut state.has_packets, is_on) {
            state.discipline.output.notices = Notices::empty();
        }
    }

    fn is_deserted(&self) -> bool {
        self.0.state.lock().open_slaves == Some(0)
    }
}

impl FileOperations for Master {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        request.block_on(self.changed(), || {
            // Asked first, so that the last slave's last words are not missed.
            let is_deserted = self.is_deserted();
            let has_packets = self.0.state.lock().has_packets;
            if has_packets && sink.remaining() > 0 && self.give_notices(sink)? {
                return Ok(());
            }
            self.show(|output| {
                // A zero announces data.
                sink.put(if has_packets { &[0] } else { &[] })?;
                sink.put(output)
            })?;
            match sink.done() {
                0 if sink.remaining() > 0 => {
                    Err(if is_deserted { Errno::EIO } else { Errno::EAGAIN })
                }
                _ => Ok(()),
            }
        })
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        request.block_on(self.changed(), || {
            while source.remaining() > 0 {
                request.caller.check_not_killed()?;
                self.type_in(|keys| source.take(keys))?;
            }
            Ok(())
        })
    }

    fn poll(&self) -> Events {
        let (state, mut events) = (self.0.state.lock(), Events::empty());
        events.set(Events::READABLE, state.discipline.output.unread() > 0);
        if state.has_packets && !state.discipline.output.notices.is_empty() {
            events |= Events::READABLE | Events::PRI;
        }
        events.set(Events::WRITABLE, state.discipline.input_room() > 0);
        events.set(Events::HUP, state.open_slaves == Some(0));
        events
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(self.changed()), None]
    }

    fn signal_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.0.master_input), None]
    }

    fn usual_recipient(&self, caller: &Caller) -> Option<Recipient> {
        Some(Recipient::Thread(caller.owner.thread_id()))
    }

    fn ioctl(&self, request: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        let pty = &self.0;
        match command {
            TIOCGPTN => give(argument, pty.device.minor)?,
            TIOCGPTLCK => give(argument, u32::from(!pty.state.lock().is_unlocked))?,
            TIOCSPTLCK => pty.state.lock().is_unlocked = argument.cast::<u32>().read()? == 0,
            TIOCPKT => self.set_packet_mode(argument.cast::<u32>().read()? != 0),
            TIOCGPKT => give(argument, pty.state.lock().has_packets.into())?,
            TIOCSIG => match argument.0 as u32 {
                signal @ (SIGINT | SIGQUIT | SIGTSTP) => pty.signal_foreground(signal),
                _ => return Err(Errno::EINVAL),
            },
            TIOCGPTPEER => {
                let known = OpenFlags::ACCMODE
                    | OpenFlags::NOCTTY
                    | OpenFlags::NONBLOCK
                    | OpenFlags::CLOEXEC;
                let flags = OpenFlags::from_bits_retain(argument.0 as u32) & known;
                let slave = self.open_slave(request.caller, flags)?;
                return Ok(
                    request.caller.install(slave, flags.contains(OpenFlags::CLOEXEC))?.0 as usize
                );
            }
            _ => pty.ioctl(End::Master, request, command, argument)?,
        }
        Ok(0)
    }
}

impl Drop for Master {
    fn drop(&mut self) {
        self.hang_up();
    }
}
