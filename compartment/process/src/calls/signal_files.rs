//! Taking signals by reading a file. See signalfd(2).

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::{Errno, Result, UserPointer, WaitQueue};
use bulkhead_vfs::{
    Caller, Events, Fd, FileOperations, OpenFile, OpenFlags, Request, Seeking, Sink,
};
use linux_raw_sys::general::{SI_KERNEL, SI_TIMER, SI_USER};
use zerocopy::{Immutable, IntoBytes};

use super::signals::check_set_size;
use crate::signal::{Info, POSTED};
use crate::{Signal, SignalSet, Thread, table};

/// It shows the signals of whichever thread asks.
struct SignalFile {
    wanted: AtomicU64,
}

/// A `struct signalfd_siginfo`.
#[repr(C)]
#[derive(Default, IntoBytes, Immutable)]
struct Record {
    number: u32,
    errno: i32,
    code: i32,
    process: u32,
    user: u32,
    fd: u32,
    timer: u32,
    band: u32,
    overrun: u32,
    trap: u32,
    status: u32,
    integer: u32,
    pointer: u64,
    user_time: u64,
    system_time: u64,
    address: u64,
    unused: [u64; 6],
}

impl From<Info> for Record {
    fn from(info: Info) -> Self {
        let Info { number, errno, code, fields: [sender, value, user_time, system_time], .. } =
            info;
        let (low, high) = (sender as u32, (sender >> 32) as u32);
        let plain = Record { number, errno, code, ..Record::default() };
        let sent = Record { process: low, user: high, ..plain };
        let (integer, pointer) = (value as u32, value);
        match code {
            SI_TIMER => Record { timer: low, overrun: high, integer, pointer, ..plain },
            ..0 => Record { integer, pointer, ..sent },
            _ if [SI_USER, SI_KERNEL].contains(&(code as u32)) => sent,
            _ if info.signal() == Signal::CHILD => {
                Record { status: integer, user_time, system_time, ..sent }
            }
            _ if SignalSet::SYNCHRONOUS.contains(info.signal()) => {
                Record { address: sender, ..plain }
            }
            // What is left comes from a file that has `O_ASYNC`.
            _ => Record { band: low, fd: integer, ..plain },
        }
    }
}

fn thread_of(caller: &Caller) -> Result<Arc<Thread>> {
    table::lock().thread(caller.owner.thread_id()).cloned()
}

impl SignalFile {
    fn wanted(&self) -> SignalSet {
        SignalSet(self.wanted.load(SeqCst))
    }
}

impl FileOperations for SignalFile {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let thread = thread_of(request.caller)?;
        let take = || thread.take_signal(self.wanted()).ok_or(Errno::EAGAIN);
        while sink.remaining() >= size_of::<Record>() {
            let info = if sink.done() == 0 { request.block_on(&POSTED, take) } else { take() }?;
            sink.put(Record::from(info).as_bytes())?;
        }
        if sink.done() == 0 { Err(Errno::EINVAL) } else { Ok(()) }
    }

    fn seeking(&self) -> Seeking {
        Seeking::Ignored
    }

    fn poll_by(&self, caller: &Caller) -> Events {
        let pending = thread_of(caller)
            .map(|thread| thread.pending_signals() | thread.process.pending_signals());
        let is_ready = pending.is_ok_and(|pending| !(pending & self.wanted()).is_empty());
        if is_ready { Events::IN } else { Events::empty() }
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&POSTED), None]
    }
}

pub fn signalfd(
    caller: &Caller,
    fd: Fd,
    signals: UserPointer<SignalSet>,
    set_size: usize,
) -> Result<Fd> {
    signalfd4(caller, fd, signals, set_size, OpenFlags::empty())
}

pub fn signalfd4(
    caller: &Caller,
    fd: Fd,
    signals: UserPointer<SignalSet>,
    set_size: usize,
    flags: OpenFlags,
) -> Result<Fd> {
    check_set_size(set_size)?;
    let wanted = (signals.read()? & !SignalSet::UNBLOCKABLE).0;
    let flags = flags.only(OpenFlags::NONBLOCK | OpenFlags::CLOEXEC)?;
    if fd == Fd(-1) {
        let operations = Arc::new(SignalFile { wanted: wanted.into() });
        let file =
            OpenFile::anonymous("anon_inode:[signalfd]", operations, flags | OpenFlags::RDWR);
        return caller.install(file, flags.contains(OpenFlags::CLOEXEC));
    }
    let file = caller.descriptors.get(fd)?;
    file.operations_as::<SignalFile>().ok_or(Errno::EINVAL)?.wanted.store(wanted, SeqCst);
    POSTED.wake_all();
    Ok(fd)
}
