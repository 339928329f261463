//! What the two ends of a pseudoterminal share, and how they are found.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use bulkhead_base::{Container, Errno, Mutex, Result, WaitQueue};
use bulkhead_process::{Signal, table};
use bulkhead_vfs::{Caller, Device, Location, OpenFile, OpenFlags};
use linux_raw_sys::general::SIGWINCH;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Master;
use crate::discipline::Discipline;

const CONTROLLING: Device = Device { major: 5, minor: 0 };
const MULTIPLEXER: Device = Device { major: 5, minor: 2 };
const SLAVES: u32 = 136;
/// Linux's usual `kernel.pty.max`.
const MAX_TERMINALS: usize = 4096;

/// By number. One is taken until both of its ends are closed.
static TERMINALS: Mutex<Vec<Weak<Pty>>> = Mutex::new(Vec::new());

pub struct Pty {
    pub device: Device,
    /// It can control only a session of the container that opened it.
    pub container: Container,
    /// The slave's name.
    pub location: Location,
    pub state: Mutex<State>,
    /// Each is woken when that end may be able to do more.
    pub master_queue: WaitQueue,
    pub slave_queue: WaitQueue,
    /// Each is woken only when that end has more to read, for `O_ASYNC`.
    // GAP: room for output sends no signal.
    pub master_input: WaitQueue,
    pub slave_input: WaitQueue,
}

#[derive(Default)]
pub struct State {
    pub discipline: Discipline,
    pub size: WindowSize,
    pub is_unlocked: bool,
    /// For each end.
    pub is_exclusive: [bool; 2],
    pub has_packets: bool,
    /// `None` until the first is opened.
    pub open_slaves: Option<usize>,
    /// The master has gone.
    pub is_hung_up: bool,
}

/// A `struct winsize`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
    pub pixels: [u16; 2],
}

/// The driver of `/dev/ptmx`, `/dev/tty` and `/dev/pts/*`.
pub fn open(
    caller: &Caller,
    location: Location,
    device: Device,
    flags: OpenFlags,
) -> Result<Arc<OpenFile>> {
    match device {
        MULTIPLEXER => {
            Ok(OpenFile::with_operations(location, flags, Arc::new(Master::new(caller)?)))
        }
        CONTROLLING => {
            let control = table::lock().control_by(caller.owner.process_id());
            let pty = control.and_then(|control| find(control.terminal)).ok_or(Errno::ENXIO)?;
            pty.open_slave(caller, location, flags | OpenFlags::NOCTTY)
        }
        // A node from `mknod` would get round the owner and the mode of the real one.
        Device { major: SLAVES, .. } => {
            let pty = find(device).filter(|pty| pty.location.is_same_file(&location));
            pty.ok_or(Errno::EIO)?.open_slave(caller, location, flags)
        }
        _ => Err(Errno::ENXIO),
    }
}

fn find(device: Device) -> Option<Arc<Pty>> {
    TERMINALS.lock().get(device.minor as usize)?.upgrade()
}

impl Pty {
    pub fn new(caller: &Caller) -> Result<Arc<Self>> {
        let mut terminals = TERMINALS.lock();
        let number =
            terminals.iter().position(|pty| pty.strong_count() == 0).unwrap_or(terminals.len());
        if number == MAX_TERMINALS {
            return Err(Errno::ENOSPC);
        }
        if number == terminals.len() {
            terminals.try_reserve(1)?;
            terminals.push(Weak::new());
        }
        let device = Device { major: SLAVES, minor: number as u32 };
        let pty = Arc::new(Pty {
            device,
            container: Container::current(),
            location: caller.name_terminal(device)?,
            state: Mutex::default(),
            master_queue: WaitQueue::new(),
            slave_queue: WaitQueue::new(),
            master_input: WaitQueue::new(),
            slave_input: WaitQueue::new(),
        });
        terminals[number] = Arc::downgrade(&pty);
        Ok(pty)
    }

    /// Types what `fill` gives, and returns how much that was. `EAGAIN` if there is no room.
    pub fn type_in(&self, fill: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<usize> {
        let (mut state, mut keys) = (self.state.lock(), [0; 1024]);
        let count = match state.discipline.reserve_input(keys.len())? {
            0 => return Err(Errno::EAGAIN),
            room => fill(&mut keys[..room])?,
        };
        let unread = |it: &Discipline| [it.finished_length(), it.output.unread()];
        let before = unread(&state.discipline);
        for &key in &keys[..count] {
            state.discipline.receive(key).inspect(|&signal| self.signal_foreground(signal));
        }
        let after = unread(&state.discipline);
        drop(state);
        for (end, queue) in [&self.slave_input, &self.master_input].into_iter().enumerate() {
            if after[end] > before[end] {
                queue.wake_all();
            }
        }
        if count > 0 {
            self.wake_both_ends();
        }
        Ok(count)
    }

    pub fn wake_both_ends(&self) {
        self.slave_queue.wake_all();
        self.master_queue.wake_all();
    }

    pub fn signal_foreground(&self, signal: u32) {
        table::lock_of(self.container).signal_foreground(self.device, Signal(signal));
    }

    pub fn check_foreground(&self, caller: &Caller, signal: u32) -> Result<()> {
        table::lock().check_foreground(caller.owner.thread_id(), self.device, Signal(signal))
    }

    /// Under the lock, so that a hang-up cannot come in between and leave the session with a number
    /// that will be another terminal's.
    pub fn become_controlling(&self, caller: &Caller, file: &OpenFile) -> Result<()> {
        let state = self.state.lock();
        let is_foreign = Container::current().numbering != self.container.numbering;
        if state.is_hung_up || is_foreign || !file.is_readable() {
            return Err(Errno::EPERM);
        }
        table::lock().claim_terminal(caller.owner.process_id(), self.device)
    }

    pub fn resize(&self, size: WindowSize) {
        let mut state = self.state.lock();
        if core::mem::replace(&mut state.size, size) != size {
            self.signal_foreground(SIGWINCH);
        }
    }
}
