//! Signals. See signal(7).

mod actions;
mod deliver;
mod faults;
mod frame;
mod info;
mod pending;
mod restart;
mod send;
mod signaller;

use core::ops::{BitAnd, BitOr, Not};

pub(crate) use actions::{Action, Actions, Disposition};
use bulkhead_base::{Errno, Form, Result, argument, names};
pub(crate) use frame::{AlternateStack, PROGRAM_FLAGS};
pub(crate) use info::Info;
use linux_raw_sys::general::*;
pub(crate) use pending::{Overruns, Pending};
pub(crate) use restart::SuspendedCall;
pub(crate) use send::POSTED;
pub(crate) use signaller::Signaller;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// As an argument it may be any number. Everywhere else it has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub u32);

argument!(
    Signal,
    Form::Choice(names![
        SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGUSR1,
        SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGSTKFLT, SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
        SIGTTIN, SIGTTOU, SIGURG, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, SIGIO, SIGPWR,
        SIGSYS
    ]),
    |value| Signal(value as u32)
);

impl Signal {
    pub const KILL: Self = Self(SIGKILL);
    pub const CHILD: Self = Self(SIGCHLD);
    pub const CONTINUE: Self = Self(SIGCONT);
    pub const SEGMENTATION: Self = Self(SIGSEGV);
    const LAST: u32 = 64;

    pub(crate) fn checked(self) -> Result<Self> {
        self.optional()?.ok_or(Errno::EINVAL)
    }

    /// Zero means none.
    pub(crate) fn optional(self) -> Result<Option<Self>> {
        if self.0 <= Self::LAST {
            Ok(Some(self).filter(|_| self.0 != 0))
        } else {
            Err(Errno::EINVAL)
        }
    }

    fn is_real_time(self) -> bool {
        self.0 >= SIGRTMIN
    }

    pub(crate) const fn set(self) -> SignalSet {
        SignalSet(1 << (self.0 - 1))
    }
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub(crate) const UNBLOCKABLE: Self = Self::of(&[SIGKILL, SIGSTOP]);
    const STOPPING: Self = Self::of(&[SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU]);
    const IGNORED_BY_DEFAULT: Self = Self::of(&[SIGCHLD, SIGCONT, SIGURG, SIGWINCH]);
    /// Delivered before any other, so that their handlers see the instruction that caused them.
    pub(crate) const SYNCHRONOUS: Self =
        Self::of(&[SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGSYS]);

    pub(crate) const fn of(numbers: &[u32]) -> Self {
        match numbers {
            [] => Self(0),
            [first, rest @ ..] => Self(Signal(*first).set().0 | Self::of(rest).0),
        }
    }

    pub(crate) fn contains(self, signal: Signal) -> bool {
        !(self & signal.set()).is_empty()
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    fn first(self) -> Option<Signal> {
        (!self.is_empty()).then(|| Signal(self.0.trailing_zeros() + 1))
    }
}

impl BitOr for SignalSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for SignalSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for SignalSet {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}
