//! What a kind of file implements.

use alloc::sync::Arc;
use core::any::Any;

use bulkhead_base::{Deadline, Errno, Pages, Result, UserAddress, WaitQueue};
use bulkhead_image::FileType;
use linux_raw_sys::general::{
    POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, POLLPRI, POLLRDBAND, POLLRDHUP, POLLRDNORM,
    POLLWRBAND, POLLWRNORM,
};

use crate::{Caller, ImageNumber, OpenFile, Recipient, Sink, Source, flags};

/// The defaults are those of a file that lacks the operation on Linux.
///
/// A read or write reports its progress through its buffer. If it moved any bytes, the program gets
/// their count and not the error.
pub trait FileOperations: Any + Send + Sync {
    fn read(&self, _request: &Request, _sink: &mut Sink) -> Result<()> {
        Err(Errno::EINVAL)
    }

    /// Gives some of what a read would, and keeps it. For a stream that looks like a pipe.
    fn peek(&self, _request: &Request, _sink: &mut Sink) -> Result<()> {
        Err(Errno::EINVAL)
    }

    /// To write somewhere else than at the request's offset, it changes that.
    fn write(&self, _request: &mut Request, _source: &mut Source) -> Result<()> {
        Err(Errno::EINVAL)
    }

    /// Whether `EPIPE` from a write comes with the signal.
    fn raises_sigpipe(&self) -> bool {
        true
    }

    /// Asked once, when the file is opened.
    fn seeking(&self) -> Seeking {
        Seeking::Refused
    }

    /// What would not block now.
    fn poll(&self) -> Events {
        Events::READABLE | Events::WRITABLE
    }

    /// For a file whose answer depends on who asks.
    fn poll_by(&self, _caller: &Caller) -> Events {
        self.poll()
    }

    /// The queues that are woken when `poll` may have more to say. They never change. If there are
    /// two, the first is for readers, the second for writers, and both for errors and hang-ups.
    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [None, None]
    }

    /// The queues that send signals for `O_ASYNC`: the first for input, the second for output. A pipe
    /// or a socket is not asked, since its wait queues do.
    fn signal_queues(&self) -> [Option<&WaitQueue>; 2] {
        [None, None]
    }

    /// The queue that sends `SIGURG`, with or without `O_ASYNC`.
    fn urgent_queue(&self) -> Option<&WaitQueue> {
        None
    }

    /// A program is about to drop the file with `close`, and may be kept waiting.
    fn linger(&self, _caller: &Caller) -> Result<()> {
        Ok(())
    }

    /// Who gets the signals if the program names nobody.
    fn usual_recipient(&self, _caller: &Caller) -> Option<Recipient> {
        None
    }

    fn ioctl(&self, _request: &Request, _command: u32, _argument: UserAddress) -> Result<usize> {
        Err(Errno::ENOTTY)
    }

    /// Offers `emit` the entries from the request's offset on, each with its own position, until it
    /// declines one.
    fn list(
        &self,
        _request: &Request,
        _emit: &mut dyn FnMut(u64, DirectoryEntry) -> bool,
    ) -> Result<()> {
        Err(Errno::ENOTDIR)
    }

    fn backing(&self, _file: &OpenFile, _shared_and_writable: bool) -> Result<Backing> {
        Err(Errno::ENODEV)
    }
}

/// The circumstances of one operation.
pub struct Request<'a> {
    pub caller: &'a Caller,
    pub file: &'a OpenFile,
    pub offset: u64,
    pub nonblocking: bool,
    pub append: bool,
    /// The call asks for that itself, whatever the file's flags.
    pub is_synchronous: bool,
}

impl Request<'_> {
    /// Repeats `attempt` while it fails with `EAGAIN`, sleeping on `queue` in between, unless the
    /// request must not block. A signal gives `ERESTARTSYS`.
    #[inline]
    pub fn block_on<T>(
        &self,
        queue: &WaitQueue,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        queue.wait_for(&self.caller.sleeper, Deadline::NEVER, || match attempt() {
            Err(Errno::EAGAIN) if !self.nonblocking => None,
            result => Some(result),
        })?
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seeking {
    /// Any offset gives `ESPIPE`.
    Refused,
    /// Offsets are accepted and mean nothing.
    Ignored,
    /// The file has a position. It is locked during each operation, which must therefore not sleep
    /// on a wait queue.
    Positioned,
}

flags! {
    Events {
        IN = POLLIN, PRI = POLLPRI, OUT = POLLOUT, ERR = POLLERR, HUP = POLLHUP, NVAL = POLLNVAL,
        RDNORM = POLLRDNORM, RDBAND = POLLRDBAND, WRNORM = POLLWRNORM, WRBAND = POLLWRBAND,
        RDHUP = POLLRDHUP,
    }
}

impl Events {
    pub const READABLE: Self = Self::IN.union(Self::RDNORM);
    pub const WRITABLE: Self = Self::OUT.union(Self::WRNORM);
}

#[derive(Clone, Copy)]
pub struct DirectoryEntry<'a> {
    pub name: &'a [u8],
    pub number: u64,
    pub file_type: Option<FileType>,
}

pub enum Backing {
    /// `size` bytes of an image from a page boundary on, followed by zeros up to the next.
    Image {
        image: ImageNumber,
        offset: u64,
        size: u64,
    },
    Pages(Arc<Pages>),
    /// Anonymous memory.
    Zero,
}
