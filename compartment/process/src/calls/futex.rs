//! Futexes. The kernel keeps the queues. See futex(2).

use bulkhead_abi::call::{Error, WaitFlags};
use bulkhead_base::clock::Timespec;
use bulkhead_base::{Deadline, Errno, Form, Result, UserAddress, UserPointer, argument, names};
use bulkhead_task::thread;
use linux_raw_sys::general::*;

use super::sleep::deadline_at_realtime;
use crate::Task;

const ANY: u32 = FUTEX_BITSET_MATCH_ANY;
const MODIFIERS: u32 = FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME;

#[derive(Clone, Copy)]
pub struct FutexOperation(u32);

argument!(
    FutexOperation,
    Form::Flags {
        mask: !MODIFIERS as u64,
        choice: names![
            FUTEX_WAIT,
            FUTEX_WAKE,
            FUTEX_REQUEUE,
            FUTEX_CMP_REQUEUE,
            FUTEX_WAKE_OP,
            FUTEX_LOCK_PI,
            FUTEX_UNLOCK_PI,
            FUTEX_WAIT_BITSET,
            FUTEX_WAKE_BITSET
        ],
        flags: names![FUTEX_PRIVATE_FLAG, FUTEX_CLOCK_REALTIME],
    },
    |value| FutexOperation(value as u32)
);

/// An aligned word in the program.
#[derive(Clone, Copy)]
pub(super) struct Futex {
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
        Ok(thread::wake(self.word.address().0, count, self.flags, mask)?)
    }

    fn wait(self, task: &Task, expected: u32, deadline: Deadline, mask: u32) -> Result<()> {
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
        Err(if deadline == Deadline::NEVER { Errno::ERESTARTSYS } else { Errno::ERESTARTNOHAND })
    }

    /// Comparing and moving are two steps. A waiter that comes between them is moved too, and so
    /// at worst wakes without cause, which every user of a futex allows for.
    fn requeue(self, to: Futex, wakes: u32, moves: u32, expected: Option<u32>) -> Result<u32> {
        if (wakes | moves) > i32::MAX as u32 {
            return Err(Errno::EINVAL);
        }
        if expected.is_some() && Some(self.word.read()?) != expected {
            return Err(Errno::EAGAIN);
        }
        Ok(self.wake(wakes, ANY)?
            + thread::requeue(self.word.address().0, moves, self.flags, to.word.address().0)?)
    }

    /// Changes the word as `FUTEX_WAKE_OP` encodes it, and says whether the old value passes the test.
    fn apply(self, code: u32) -> Result<bool> {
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

/// Linux wakes one even when asked for none.
fn at_least_one(count: u32) -> u32 {
    (count as i32).max(1) as u32
}

/// The operations on two words pass a second count in place of `timeout`.
// GAP: the operations with priority inheritance fail with `ENOSYS`.
pub fn futex(
    task: &mut Task,
    address: UserAddress,
    operation: FutexOperation,
    value: u32,
    timeout: UserPointer<Timespec>,
    other: UserAddress,
    last: u32,
) -> Result<u32> {
    let (command, is_realtime) =
        (operation.0 & !MODIFIERS, operation.0 & FUTEX_CLOCK_REALTIME != 0);
    let flags =
        if operation.0 & FUTEX_PRIVATE_FLAG == 0 { WaitFlags::SHARED } else { WaitFlags::empty() };
    let (futex, other) = (Futex::new(address, flags), || Futex::new(other, flags));
    let (mask, second_count) = (
        if matches!(command, FUTEX_WAIT | FUTEX_WAKE) { ANY } else { last },
        timeout.address().0 as u32,
    );
    match command {
        _ if is_realtime && command != FUTEX_WAIT_BITSET => Err(Errno::ENOSYS),
        FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET if mask == 0 => Err(Errno::EINVAL),
        FUTEX_WAIT | FUTEX_WAIT_BITSET => {
            let resumed = task.own.resumed_deadline.take();
            let deadline = match timeout.read_optional()?.map(Timespec::nanoseconds).transpose()? {
                None => Deadline::NEVER,
                Some(time) if command == FUTEX_WAIT => resumed.unwrap_or(Deadline::after(time)),
                Some(time) if is_realtime => deadline_at_realtime(time),
                Some(time) => Deadline(time),
            };
            let result = futex?.wait(task, value, deadline, mask);
            task.keep_deadline(deadline, result).map(|()| 0)
        }
        FUTEX_WAKE | FUTEX_WAKE_BITSET => futex?.wake(at_least_one(value), mask),
        FUTEX_REQUEUE => futex?.requeue(other()?, value, second_count, None),
        FUTEX_CMP_REQUEUE => futex?.requeue(other()?, value, second_count, Some(last)),
        FUTEX_WAKE_OP => {
            let (futex, other) = (futex?, other()?);
            let also = if other.apply(last)? { at_least_one(second_count) } else { 0 };
            Ok(futex.wake(at_least_one(value), ANY)? + other.wake(also, ANY)?)
        }
        _ => Err(Errno::ENOSYS),
    }
}
