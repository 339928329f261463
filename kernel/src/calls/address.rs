//! Waiting on a word of memory. Waiters are queued in their own Domain, so no other can slow them.

use bulkhead_kernel_abi::call::{Error, Rights, WaitFlags};
use zerocopy::IntoBytes;

use super::flags;
use crate::objects::{Body, Queue, Slot, Space, Waiters};
use crate::pages::Access;
use crate::{Result, Stop, arch, in_batches, require};

pub fn wait(
    body: &mut Body,
    address: u64,
    expected: u64,
    deadline: u64,
    how: u64,
    mask: u64,
) -> Result<u64> {
    let how: WaitFlags = flags(how)?;
    let place = body.space.place_of(address, how.contains(WaitFlags::SHARED))?;
    let kickable = how.contains(WaitFlags::KICKABLE);
    // A waker changes the word and then takes this lock, so it cannot slip in between.
    let mut sleepers = body.thread.domain.sleepers.lock();
    let mut value = 0u32;
    if let Err(fault) = arch::copy_from_user(value.as_mut_bytes(), address) {
        drop(sleepers);
        return body.resolve(fault, Access::Read).and(Err(Stop::Again));
    }
    require(u64::from(value) == expected, Error::Changed)?;
    check_patience(body, kickable, deadline)?;
    sleepers.enter(&body.thread, Slot::Event, place, mask as u32);
    drop(sleepers);
    Err(body.block(Queue::Address { kickable }, deadline))
}

pub fn check_patience(body: &Body, kickable: bool, deadline: u64) -> Result<()> {
    require(!(kickable && body.thread.take_kick()), Error::Kicked)?;
    require(!arch::has_passed(deadline), Error::TimedOut)
}

/// Repeats `step` up to `count` times, and returns how often it succeeded. Between batches the upper
/// half of the count's register holds that figure, and `r8` the last arrival before the call.
///
/// `step` must leave later arrivals alone. Threads that it has woken could otherwise wait again as
/// fast as it wakes them, and the call would never end.
fn up_to(
    body: &mut Body,
    count: u64,
    sleepers: &mut Waiters,
    mut step: impl FnMut(&mut Waiters, u64) -> bool,
) -> Result<u64> {
    let (mut done, limit) = (count >> 32, count & u64::from(u32::MAX));
    let last = if done == 0 { sleepers.arrivals() } else { body.context.registers.r8 };
    let result = in_batches(|| {
        let stepped = done < limit && step(sleepers, last);
        done += u64::from(stepped);
        Ok(stepped && done < limit)
    });
    (body.context.registers.rsi, body.context.registers.r8) = (done << 32 | limit, last);
    result.map(|()| done)
}

pub fn wake(body: &mut Body, address: u64, count: u64, how: u64, mask: u64) -> Result<u64> {
    let how: WaitFlags = flags(how)?;
    let place = body.space.place_of(address, how.contains(WaitFlags::SHARED))?;
    let hand_over = how.contains(WaitFlags::HAND_OVER);
    let domain = body.domain().clone();
    up_to(body, count, &mut domain.sleepers.lock(), |sleepers, last| {
        let waiter = sleepers.take_among(Slot::Event, place, mask as u32, last);
        waiter.map(|(thread, _)| thread.wake(hand_over)).is_some()
    })
}

pub fn requeue(
    body: &mut Body,
    address: u64,
    count: u64,
    how: u64,
    destination: u64,
) -> Result<u64> {
    let shared = flags::<WaitFlags>(how)?.contains(WaitFlags::SHARED);
    let (from, to) =
        (body.space.place_of(address, shared)?, body.space.place_of(destination, shared)?);
    let domain = body.domain().clone();
    let mut sleepers = domain.sleepers.lock();
    if from == to {
        return Ok(sleepers.at(from).take(count as usize).count() as u64);
    }
    up_to(body, count, &mut sleepers, |sleepers, last| {
        let waiter = sleepers.take_among(Slot::Event, from, !0, last);
        waiter.map(|(thread, mask)| sleepers.enter(&thread, Slot::Event, to, mask)).is_some()
    })
}

pub fn compare(body: &Body, address: u64, how: u64, space: u64, other: u64) -> Result<u64> {
    let shared = flags::<WaitFlags>(how)?.contains(WaitFlags::SHARED);
    let theirs = body.get::<Space>(space, Rights::READ)?.place_of(other, shared)?;
    Ok((body.space.place_of(address, shared)? == theirs).into())
}
