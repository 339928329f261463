//! A socket as an open file.

use alloc::sync::Arc;
use core::any::Any;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result, UserAddress, UserPointer, WaitQueue};
use bulkhead_vfs::{Caller, Events, Fd, FileOperations, OpenFile, Request, Sink, Source};
use linux_raw_sys::net::SOCK_STREAM;

use crate::options::Settings;
use crate::{Envelope, Letter, Protocol, SocketType};

static OPEN: AtomicUsize = AtomicUsize::new(0);

pub fn open_count() -> usize {
    OPEN.load(Relaxed)
}

pub struct Socket {
    pub(crate) protocol: Arc<dyn Protocol>,
    pub(crate) is_stream: bool,
    pub(crate) settings: Settings,
}

/// Gives a new socket a descriptor. If that fails, the socket is closed.
pub fn install(caller: &Caller, protocol: Arc<dyn Protocol>, flags: SocketType) -> Result<Fd> {
    let file = Socket::open(caller, protocol, Settings::default(), flags);
    caller.install(file, flags.contains(SocketType::CLOEXEC))
}

pub fn install_pair(
    caller: &Caller,
    pair: [Arc<dyn Protocol>; 2],
    flags: SocketType,
    out: UserPointer<[i32; 2]>,
) -> Result<()> {
    let files = pair.map(|protocol| Socket::open(caller, protocol, Settings::default(), flags));
    caller.install_pair(files, flags.contains(SocketType::CLOEXEC), out)
}

impl Socket {
    pub(crate) fn open(
        caller: &Caller,
        protocol: Arc<dyn Protocol>,
        settings: Settings,
        flags: SocketType,
    ) -> Arc<OpenFile> {
        let is_stream = protocol.common().identity.kind == SOCK_STREAM;
        let socket = Arc::new(Socket { protocol, is_stream, settings });
        let file = OpenFile::socket(&caller.credentials, socket.clone(), flags.open_flags());
        OPEN.fetch_add(1, Relaxed);
        let common = socket.protocol.common();
        common.inode.store(file.status().number, Relaxed);
        common.user.store(caller.credentials.user.effective, Relaxed);
        file
    }

    #[inline]
    pub fn of(file: &OpenFile) -> Result<&Self> {
        file.operations_as().ok_or(Errno::ENOTSOCK)
    }

    pub fn protocol_as<T: Protocol>(&self) -> Option<&T> {
        (&*self.protocol as &dyn Any).downcast_ref()
    }
}

impl FileOperations for Socket {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        if sink.remaining() == 0 {
            return Ok(());
        }
        self.receive(request.caller, sink, &mut Envelope::default(), request.nonblocking)
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        self.send(request.caller, source, &Letter::default(), request.nonblocking)
    }

    fn raises_sigpipe(&self) -> bool {
        self.is_stream
    }

    fn poll(&self) -> Events {
        let events = self.protocol.poll();
        if self.protocol.common().has_error() { events | Events::ERR } else { events }
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        let common = self.protocol.common();
        [Some(&common.readable), Some(&common.writable)]
    }

    fn urgent_queue(&self) -> Option<&WaitQueue> {
        Some(&self.protocol.common().urgent)
    }

    // GAP: only `close` lingers, and not `dup2`, `close_range` or `execve`.
    fn linger(&self, caller: &Caller) -> Result<()> {
        if self.settings.lingers.load(Relaxed) {
            self.await_delivery(caller);
        }
        Ok(())
    }

    fn ioctl(&self, request: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        crate::ioctl::answer(request, &*self.protocol, command, argument).map(|()| 0)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.protocol.common().inode.store(0, Relaxed);
        self.protocol.close();
        OPEN.fetch_sub(1, Relaxed);
    }
}
