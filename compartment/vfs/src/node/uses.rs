//! How a regular file is open. A program that runs cannot be written, nor the other way round, and a
//! lease depends on who else has the file.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};

use super::Node;
use crate::{Access, Caller, OpenFlags, locks};

/// The value of each is one of its kind in [`Uses`].
#[repr(u64)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Uncounted = 0,
    Reading = 1,
    Writing = 1 << COUNT_BITS,
    Running = 1 << (2 * COUNT_BITS),
}

const COUNT_BITS: u32 = 21;
const LEASED: u64 = 1 << 63;

impl Use {
    #[inline]
    pub fn of(flags: OpenFlags) -> Self {
        if flags.access().contains(Access::WRITE) { Use::Writing } else { Use::Reading }
    }

    const fn count_mask(self) -> u64 {
        self as u64 * ((1 << COUNT_BITS) - 1)
    }

    /// The top bit of its count, which marks the limit long before a carry could reach the next.
    const fn limit(self) -> u64 {
        (self as u64) << (COUNT_BITS - 1)
    }

    const fn rivals(self) -> u64 {
        match self {
            Use::Writing => Use::Running.count_mask(),
            Use::Running => Use::Writing.count_mask(),
            Use::Uncounted | Use::Reading => 0,
        }
    }
}

/// Three counts and a flag in one word, so that an open finds every conflict in one step.
#[derive(Default)]
pub(crate) struct Uses(AtomicU64);

impl Uses {
    pub fn set_leased(&self, is_leased: bool) {
        self.0.update(Relaxed, Relaxed, |old| if is_leased { old | LEASED } else { old & !LEASED });
    }

    pub fn has_writers(&self) -> bool {
        self.0.load(Relaxed) & Use::Writing.count_mask() != 0
    }

    pub fn is_only(&self, own: Use) -> bool {
        self.0.load(Relaxed) & !LEASED == own as u64
    }

    /// Returns whether the file has leases.
    #[inline]
    pub fn end(&self, kind: Use) -> bool {
        self.0.fetch_sub(kind as u64, Relaxed) & LEASED != 0
    }
}

impl Node {
    /// Waits for the leases that stand in the way, or else fails with `EAGAIN`.
    #[inline]
    pub fn begin_use(&self, caller: &Caller, kind: Use, waits: bool) -> Result<()> {
        let before = self.uses.0.fetch_add(kind as u64, Relaxed);
        if before & (LEASED | kind.rivals() | kind.limit()) == 0 {
            return Ok(());
        }
        self.contend(caller, kind, waits, before)
    }

    #[cold]
    fn contend(&self, caller: &Caller, kind: Use, waits: bool, before: u64) -> Result<()> {
        let result = if before & kind.rivals() != 0 {
            Err(Errno::ETXTBSY)
        } else if before & kind.limit() != 0 {
            Err(Errno::ENFILE)
        } else {
            locks::break_leases(caller, self, kind == Use::Writing, waits)
        };
        result.inspect_err(|_| _ = self.uses.end(kind))
    }
}
