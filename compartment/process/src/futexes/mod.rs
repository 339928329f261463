//! Futexes. See futex(2).
//!
//! The kernel keeps the queues of plain waits. It cannot wait for several words, and knows nothing of
//! a lock's owner, so the threads that need either are in a list of [`waiters`] here.

mod locks;
mod robust;
mod waiters;

use bulkhead_abi::call::{Error, WaitFlags};
use bulkhead_base::{Deadline, Errno, Result, UserAddress, UserPointer};
use bulkhead_task::thread;
use linux_raw_sys::general::*;
pub use locks::abandon_locks;
pub use robust::{RobustHead, release_robust_futexes, wake_id_waiter};
pub use waiters::wait_for_any;

use crate::Task;

pub const ANY: u32 = FUTEX_BITSET_MATCH_ANY;

/// An aligned word in the program.
#[derive(Clone, Copy)]
pub struct Futex {
    word: UserPointer<u32>,
    flags: WaitFlags,
}

impl Futex {
    #[inline]
    pub fn new(address: UserAddress, flags: WaitFlags) -> Result<Self> {
        if !address.0.is_multiple_of(4) {
            return Err(Errno::EINVAL);
        }
        address.slice(4).map(|_| Futex { word: address.cast(), flags })
    }

    #[inline]
    pub fn wake(self, count: u32, mask: u32) -> Result<u32> {
        let woken = thread::wake(self.word.address().0, count, self.flags, mask)?;
        Ok(woken + waiters::wake(self, count - woken))
    }

    pub fn wait(self, task: &Task, expected: u32, deadline: Deadline, mask: u32) -> Result<()> {
        let (sleeper, flags) = (&task.thread.sleeper, self.flags | WaitFlags::KICKABLE);
        while !sleeper.is_interrupted() {
            match sleeper.while_asleep(|| {
                thread::wait(self.word.address().0, expected, deadline.0, flags, mask)
            }) {
                // The kick may be left from a signal that has been seen to.
                Err(Error::Kicked) => {}
                result => return Ok(result?),
            }
        }
        Err(if deadline == Deadline::NEVER {
            Errno::ERESTARTSYS
        } else {
            sleeper.keep_deadline(deadline)
        })
    }

    /// Comparing and moving are two steps. A waiter that comes between them is moved too, and so
    /// at worst wakes without cause, which every user of a futex allows for.
    pub fn requeue(self, to: Futex, wakes: u32, moves: u32, expected: Option<u32>) -> Result<u32> {
        if (wakes | moves) > i32::MAX as u32 {
            return Err(Errno::EINVAL);
        }
        if expected.is_some() && Some(self.word.read()?) != expected {
            return Err(Errno::EAGAIN);
        }
        let woken = self.wake(wakes, ANY)?;
        let moved = thread::requeue(self.word.address().0, moves, self.flags, to.word.address().0)?;
        // For the same reason, those in our own list may be woken instead.
        Ok(woken + moved + waiters::wake(self, moves - moved))
    }

    /// Changes the word as `FUTEX_WAKE_OP` encodes it, and says whether the old value passes the test.
    pub fn apply(self, code: u32) -> Result<bool> {
        let signed = |field: u32| (field << 20) as i32 >> 20;
        let mut operand = signed(code >> 12) as u32;
        if code >> 28 & FUTEX_OP_OPARG_SHIFT != 0 {
            operand = 1 << (operand & 31);
        }
        let change: fn(u32, u32) -> u32 = match code >> 28 & !FUTEX_OP_OPARG_SHIFT {
            FUTEX_OP_SET => |_, operand| operand,
            FUTEX_OP_ADD => u32::wrapping_add,
            FUTEX_OP_OR => |old, operand| old | operand,
            FUTEX_OP_ANDN => |old, operand| old & !operand,
            FUTEX_OP_XOR => |old, operand| old ^ operand,
            _ => return Err(Errno::ENOSYS),
        };
        let order = (self.word.update(|old| Some(change(old, operand)))? as i32).cmp(&signed(code));
        match code >> 24 & 15 {
            FUTEX_OP_CMP_EQ => Ok(order.is_eq()),
            FUTEX_OP_CMP_NE => Ok(order.is_ne()),
            FUTEX_OP_CMP_LT => Ok(order.is_lt()),
            FUTEX_OP_CMP_LE => Ok(order.is_le()),
            FUTEX_OP_CMP_GT => Ok(order.is_gt()),
            FUTEX_OP_CMP_GE => Ok(order.is_ge()),
            _ => Err(Errno::ENOSYS),
        }
    }
}
