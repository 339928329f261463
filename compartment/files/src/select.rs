//! `select` and `pselect6`.

use alloc::vec::Vec;

use bulkhead_base::clock::{Time, Timespec, Timeval};
use bulkhead_base::{Deadline, Errno, Result, UserAddress, UserPointer};
use bulkhead_vfs::{Caller, Events, Fd, Watch, wait_for_events};
use zerocopy::FromBytes;

use crate::poll::{mask_signals, with_timeout};

/// What makes a descriptor ready in each set: for reading, for writing, and with an exception.
const SET_EVENTS: [Events; 3] = [
    Events::READABLE.union(Events::RDBAND).union(Events::HUP).union(Events::ERR),
    Events::WRITABLE.union(Events::WRBAND).union(Events::ERR),
    Events::PRI,
];

/// The arguments of `pselect6` that there are no registers for.
#[repr(C)]
#[derive(FromBytes)]
pub struct MaskArgument {
    mask: UserAddress,
    size: usize,
}

impl MaskArgument {
    pub fn apply(caller: &Caller, pointer: UserPointer<Self>) -> Result<()> {
        let Some(Self { mask, size }) = pointer.read_optional()? else { return Ok(()) };
        mask_signals(caller, mask.cast(), size)
    }
}

pub fn select(
    caller: &Caller,
    count: i32,
    reading: UserAddress,
    writing: UserAddress,
    exceptional: UserAddress,
    timeout: UserPointer<Timeval>,
) -> Result<usize> {
    // Linux accepts more than a second's worth of microseconds here.
    let decode = |Timeval { seconds, fraction }| {
        let seconds = seconds.saturating_add(fraction / 1_000_000);
        Timeval { seconds, fraction: fraction % 1_000_000 }.nanoseconds()
    };
    with_timeout(timeout, decode, |deadline| {
        select_until(caller, count, [reading, writing, exceptional], deadline)
    })
}

pub fn pselect6(
    caller: &Caller,
    count: i32,
    reading: UserAddress,
    writing: UserAddress,
    exceptional: UserAddress,
    timeout: UserPointer<Timespec>,
    mask: UserPointer<MaskArgument>,
) -> Result<usize> {
    with_timeout(timeout, Time::nanoseconds, |deadline| {
        MaskArgument::apply(caller, mask)?;
        select_until(caller, count, [reading, writing, exceptional], deadline)
    })
}

fn select_until(
    caller: &Caller,
    count: i32,
    pointers: [UserAddress; 3],
    deadline: Deadline,
) -> Result<usize> {
    let count = usize::try_from(count).map_err(|_| Errno::EINVAL)?;
    let count = count.min(caller.descriptors.capacity());
    let pointers = pointers.map(|pointer| pointer.cast::<u64>().optional());

    // Each element holds the three sets' bits for the same 64 descriptors.
    let (mut asked, mut watches) = (Vec::<[u64; 3]>::new(), Vec::new());
    asked.try_reserve_exact(count.div_ceil(64))?;
    for index in 0..count.div_ceil(64) {
        let mut words = [0; 3];
        for (word, pointer) in words.iter_mut().zip(pointers) {
            *word = pointer.map_or(Ok(0), |pointer| pointer.element(index).read())?;
        }
        asked.push(words);
        let members = bits(words[0] | words[1] | words[2]).map(|bit| index * 64 + bit);
        for fd in members.take_while(|&fd| fd < count) {
            let wanted = sets_holding(words, fd).map(|set| SET_EVENTS[set]).collect();
            watches.try_reserve(1)?;
            watches.push(Watch::new(caller.descriptors.get(Fd(fd as i32))?, wanted, fd));
        }
    }
    wait_for_events(caller, &mut watches, deadline)?;

    let (mut watches, mut ready) = (watches.iter().peekable(), 0);
    for (index, words) in asked.into_iter().enumerate() {
        let mut answers = [0_u64; 3];
        while let Some(watch) = watches.next_if(|watch| watch.index / 64 == index) {
            for set in sets_holding(words, watch.index) {
                let is_ready = watch.ready.intersects(SET_EVENTS[set]);
                answers[set] |= u64::from(is_ready) << (watch.index % 64);
                ready += usize::from(is_ready);
            }
        }
        for (answer, pointer) in answers.iter().zip(pointers) {
            pointer.map_or(Ok(()), |pointer| pointer.element(index).write(answer))?;
        }
    }
    Ok(ready)
}

fn sets_holding(words: [u64; 3], fd: usize) -> impl Iterator<Item = usize> {
    (0..3).filter(move |&set| words[set] >> (fd % 64) & 1 != 0)
}

/// The numbers of the bits that are set, in rising order.
fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(lowest)
    })
}
