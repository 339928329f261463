//! `poll` and `ppoll`.

use alloc::vec::Vec;

use bulkhead_base::clock::{Time, Timespec};
use bulkhead_base::{Deadline, Errno, Result, UserPointer};
use bulkhead_vfs::{Caller, Events, Fd, Watch, wait_for_events};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const MILLISECOND: u64 = 1_000_000;
pub(crate) const AT_ONCE: Deadline = Deadline(0);

/// `struct pollfd`.
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct PollEntry {
    fd: i32,
    wanted: u16,
    ready: u16,
}

pub fn poll(
    caller: &Caller,
    entries: UserPointer<PollEntry>,
    count: u32,
    timeout: i32,
) -> Result<usize> {
    let deadline = match u64::try_from(timeout) {
        Ok(0) => AT_ONCE,
        Ok(milliseconds) => Deadline::after(milliseconds * MILLISECOND),
        Err(_) => Deadline::NEVER,
    };
    let deadline = caller.sleeper.take_deadline().unwrap_or(deadline);
    match poll_until(caller, entries, count, deadline) {
        Err(Errno::ERESTARTNOHAND) if timeout != 0 => Err(caller.sleeper.keep_deadline(deadline)),
        result => result,
    }
}

pub fn ppoll(
    caller: &Caller,
    entries: UserPointer<PollEntry>,
    count: u32,
    timeout: UserPointer<Timespec>,
    mask: UserPointer<u64>,
    mask_size: usize,
) -> Result<usize> {
    with_timeout(timeout, Time::nanoseconds, |deadline| {
        mask_signals(caller, mask, mask_size)?;
        poll_until(caller, entries, count, deadline)
    })
}

fn poll_until(
    caller: &Caller,
    pointer: UserPointer<PollEntry>,
    count: u32,
    deadline: Deadline,
) -> Result<usize> {
    if count > caller.owner.descriptor_limit() {
        return Err(Errno::EINVAL);
    }
    let (mut entries, mut watches) = (Vec::new(), Vec::new());
    entries.try_reserve_exact(count as usize)?;
    watches.try_reserve_exact(count as usize)?;
    entries.resize(count as usize, PollEntry::default());
    let array = pointer.address().slice(entries.as_bytes().len())?;
    array.read(entries.as_mut_bytes())?;

    let mut has_invalid = false;
    for (index, entry) in entries.iter_mut().enumerate() {
        let wanted = Events::from_bits_retain(entry.wanted.into()) | Events::ERR | Events::HUP;
        entry.ready = 0;
        match caller.descriptors.get(Fd(entry.fd)) {
            Ok(file) => watches.push(Watch::new(file, wanted, index)),
            Err(_) if entry.fd < 0 => {}
            Err(_) => (entry.ready, has_invalid) = (Events::NVAL.bits() as u16, true),
        }
    }
    let waited =
        wait_for_events(caller, &mut watches, if has_invalid { AT_ONCE } else { deadline });
    for watch in watches {
        entries[watch.index].ready = watch.ready.bits() as u16;
    }
    array.write(entries.as_bytes())?;
    match entries.iter().filter(|entry| entry.ready != 0).count() {
        0 => waited.map(|()| 0),
        ready => Ok(ready),
    }
}

/// Gives `wait` the deadline, and writes back the time that is left, so that a call that starts again
/// keeps that deadline.
pub(crate) fn with_timeout<const PER_SECOND: u64>(
    pointer: UserPointer<Time<PER_SECOND>>,
    decode: impl FnOnce(Time<PER_SECOND>) -> Result<u64>,
    wait: impl FnOnce(Deadline) -> Result<usize>,
) -> Result<usize> {
    let deadline = match pointer.read_optional()?.map(decode).transpose()? {
        None => return wait(Deadline::NEVER),
        Some(0) => return wait(AT_ONCE),
        Some(nanoseconds) => Deadline::after(nanoseconds),
    };
    let result = wait(deadline);
    // The timeout may be in read-only memory, which is no error.
    match pointer.write(&Time::from_nanoseconds(deadline.remaining())) {
        Err(_) if result == Err(Errno::ERESTARTNOHAND) => Err(Errno::EINTR),
        _ => result,
    }
}

pub(crate) fn mask_signals(caller: &Caller, mask: UserPointer<u64>, size: usize) -> Result<()> {
    let Some(mask) = mask.optional() else { return Ok(()) };
    if size != size_of::<u64>() {
        return Err(Errno::EINVAL);
    }
    caller.owner.mask_signals_for_call(mask.read()?);
    Ok(())
}
