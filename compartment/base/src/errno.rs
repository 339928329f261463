//! Linux's error numbers.

use alloc::collections::TryReserveError;
use core::fmt;
use core::num::NonZeroU32;

use bulkhead_abi::call::Error;

pub type Result<T> = core::result::Result<T, Errno>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(NonZeroU32);

impl Errno {
    /// A signal interrupted the call. It starts again unless a handler without `SA_RESTART` runs,
    /// in which case the program sees `EINTR`.
    pub const ERESTARTSYS: Errno = Errno::new(512);
    /// The call starts again, whatever runs first.
    pub const ERESTARTNOINTR: Errno = Errno::new(513);
    /// As `ERESTARTSYS`, but after any handler the program sees `EINTR`.
    pub const ERESTARTNOHAND: Errno = Errno::new(514);
    /// As `ERESTARTNOHAND`, but the call goes on through `restart_syscall`, with the deadline that
    /// it has left with its [`Sleeper`](crate::Sleeper).
    pub const ERESTART_RESTARTBLOCK: Errno = Errno::new(516);
    pub const RESTARTS: [Errno; 4] = [
        Self::ERESTARTSYS,
        Self::ERESTARTNOINTR,
        Self::ERESTARTNOHAND,
        Self::ERESTART_RESTARTBLOCK,
    ];
    /// Any larger number, negated, is a result and no error.
    pub const LARGEST: u32 = 4095;

    const fn new(number: u32) -> Self {
        Errno(NonZeroU32::new(number).unwrap())
    }

    /// `None` unless it is one that a program may see.
    pub fn from_number(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Errno).filter(|errno| !errno.restarts())
    }

    /// Whether a program never sees it.
    pub fn restarts(self) -> bool {
        self.number() >= Self::ERESTARTSYS.number()
    }

    pub const fn number(self) -> u32 {
        self.0.get()
    }

    /// As a call returns it.
    pub const fn in_register(self) -> u64 {
        (self.number() as u64).wrapping_neg()
    }
}

macro_rules! errnos {
    ($($name:ident $text:literal,)*) => {
        impl Errno {
            $(pub const $name: Errno = Errno::new(linux_raw_sys::errno::$name);)*

            /// The name, and the C library's text.
            pub fn describe(self) -> (&'static str, &'static str) {
                match self {
                    $(Errno::$name => (stringify!($name), $text),)*
                    Errno::ERESTARTSYS => ("ERESTARTSYS", "To be restarted if SA_RESTART is set"),
                    Errno::ERESTARTNOINTR => ("ERESTARTNOINTR", "To be restarted"),
                    Errno::ERESTARTNOHAND => ("ERESTARTNOHAND", "To be restarted if no handler"),
                    Errno::ERESTART_RESTARTBLOCK => ("ERESTART_RESTARTBLOCK", "Interrupted by signal"),
                    _ => ("E?", "A file server's own error"),
                }
            }
        }
    };
}

errnos! {
    EPERM "Operation not permitted",
    ENOENT "No such file or directory",
    ESRCH "No such process",
    EINTR "Interrupted system call",
    EIO "Input/output error",
    ENXIO "No such device or address",
    E2BIG "Argument list too long",
    ENOEXEC "Exec format error",
    EBADF "Bad file descriptor",
    ECHILD "No child processes",
    EAGAIN "Resource temporarily unavailable",
    ENOMEM "Cannot allocate memory",
    EACCES "Permission denied",
    EFAULT "Bad address",
    ENOTBLK "Block device required",
    EBUSY "Device or resource busy",
    EEXIST "File exists",
    EXDEV "Invalid cross-device link",
    ENODEV "No such device",
    ENOTDIR "Not a directory",
    EISDIR "Is a directory",
    EINVAL "Invalid argument",
    ENFILE "Too many open files in system",
    EMFILE "Too many open files",
    ENOTTY "Inappropriate ioctl for device",
    ETXTBSY "Text file busy",
    EFBIG "File too large",
    ENOSPC "No space left on device",
    ESPIPE "Illegal seek",
    EROFS "Read-only file system",
    EMLINK "Too many links",
    EPIPE "Broken pipe",
    EDOM "Numerical argument out of domain",
    ERANGE "Numerical result out of range",
    EDEADLK "Resource deadlock avoided",
    ENAMETOOLONG "File name too long",
    ENOLCK "No locks available",
    ENOSYS "Function not implemented",
    ENOTEMPTY "Directory not empty",
    ELOOP "Too many levels of symbolic links",
    ENOMSG "No message of desired type",
    EIDRM "Identifier removed",
    ENODATA "No data available",
    EOVERFLOW "Value too large for defined data type",
    ELIBBAD "Accessing a corrupted shared library",
    ENOTSOCK "Socket operation on non-socket",
    EDESTADDRREQ "Destination address required",
    EMSGSIZE "Message too long",
    EPROTOTYPE "Protocol wrong type for socket",
    ENOPROTOOPT "Protocol not available",
    EPROTONOSUPPORT "Protocol not supported",
    ESOCKTNOSUPPORT "Socket type not supported",
    EOPNOTSUPP "Operation not supported",
    EAFNOSUPPORT "Address family not supported by protocol",
    EADDRINUSE "Address already in use",
    EADDRNOTAVAIL "Cannot assign requested address",
    ENETUNREACH "Network is unreachable",
    ECONNABORTED "Software caused connection abort",
    ECONNRESET "Connection reset by peer",
    ENOBUFS "No buffer space available",
    EISCONN "Transport endpoint is already connected",
    ENOTCONN "Transport endpoint is not connected",
    ETOOMANYREFS "Too many references: cannot splice",
    ETIMEDOUT "Connection timed out",
    ECONNREFUSED "Connection refused",
    EHOSTUNREACH "No route to host",
    EALREADY "Operation already in progress",
    EINPROGRESS "Operation now in progress",
    ESTALE "Stale file handle",
    EUCLEAN "Structure needs cleaning",
    EDQUOT "Disk quota exceeded",
}

impl fmt::Debug for Errno {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.describe().0)
    }
}

impl From<TryReserveError> for Errno {
    fn from(_: TryReserveError) -> Self {
        Errno::ENOMEM
    }
}

/// The usual meaning of a kernel error. A call that means something else by one matches it first.
impl From<Error> for Errno {
    fn from(error: Error) -> Self {
        match error {
            Error::NoMemory | Error::LimitReached | Error::NoRoom | Error::Unmapped => {
                Errno::ENOMEM
            }
            Error::BadAddress => Errno::EFAULT,
            Error::Denied => Errno::EACCES,
            Error::BadArgument | Error::OutOfRange => Errno::EINVAL,
            Error::Occupied => Errno::EEXIST,
            Error::Changed => Errno::EAGAIN,
            Error::TimedOut => Errno::ETIMEDOUT,
            Error::Kicked => Errno::ERESTARTSYS,
            Error::NoSuchCall
            | Error::BadHandle
            | Error::WrongKind
            | Error::Dead
            | Error::Running => Errno::EIO,
        }
    }
}
