//! The calls on an epoll.

use bulkhead_base::clock::Timespec;
use bulkhead_base::{Errno, Form, Result, UserPointer, argument, names};
use bulkhead_vfs::{Caller, Epoll, Fd, Interest, flags};
use linux_raw_sys::general::{EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::poll::{MILLISECOND, mask_signals};

const MOST_EVENTS: usize = i32::MAX as usize / size_of::<EpollEvent>();

flags! { EpollFlags { CLOEXEC = EPOLL_CLOEXEC } }

#[derive(Clone, Copy)]
pub struct EpollCommand(pub u32);

argument!(
    EpollCommand,
    Form::Choice(names![EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD]),
    |value| { EpollCommand(value as u32) }
);

/// A `struct epoll_event`.
#[repr(C, packed)]
#[derive(Default, FromBytes, IntoBytes, Immutable)]
pub struct EpollEvent {
    events: u32,
    data: u64,
}

pub fn epoll_create(caller: &Caller, size: i32) -> Result<Fd> {
    if size <= 0 { Err(Errno::EINVAL) } else { epoll_create1(caller, EpollFlags::empty()) }
}

pub fn epoll_create1(caller: &Caller, flags: EpollFlags) -> Result<Fd> {
    let close_on_exec = flags.only(EpollFlags::all())?.contains(EpollFlags::CLOEXEC);
    caller.install(Epoll::open(), close_on_exec)
}

pub fn epoll_ctl(
    caller: &Caller,
    epoll_fd: Fd,
    command: EpollCommand,
    fd: Fd,
    event: UserPointer<EpollEvent>,
) -> Result<()> {
    let EpollEvent { events, data } =
        if command.0 == EPOLL_CTL_DEL { EpollEvent::default() } else { event.read()? };
    let (outer, file) = (caller.descriptors.get(epoll_fd)?, caller.descriptors.get(fd)?);
    if !file.is_watchable() {
        return Err(Errno::EPERM);
    }
    let epoll = outer.operations_as::<Epoll>().filter(|_| !core::ptr::eq(&*outer, &*file));
    let (epoll, interest) = (epoll.ok_or(Errno::EINVAL)?, Interest::from_bits_retain(events));
    match command.0 {
        EPOLL_CTL_ADD => epoll.add(caller, (fd, &file), interest, data),
        EPOLL_CTL_MOD => epoll.change(caller, (fd, &file), interest, data),
        EPOLL_CTL_DEL => epoll.remove((fd, &file)),
        _ => Err(Errno::EINVAL),
    }
}

pub fn epoll_wait(
    caller: &Caller,
    fd: Fd,
    events: UserPointer<EpollEvent>,
    most: i32,
    timeout: i32,
) -> Result<usize> {
    let timeout = u64::try_from(timeout).ok().map(|milliseconds| milliseconds * MILLISECOND);
    wait(caller, fd, events, most, timeout)
}

pub fn epoll_pwait(
    caller: &Caller,
    fd: Fd,
    events: UserPointer<EpollEvent>,
    most: i32,
    timeout: i32,
    mask: UserPointer<u64>,
    mask_size: usize,
) -> Result<usize> {
    mask_signals(caller, mask, mask_size)?;
    epoll_wait(caller, fd, events, most, timeout)
}

pub fn epoll_pwait2(
    caller: &Caller,
    fd: Fd,
    events: UserPointer<EpollEvent>,
    most: i32,
    timeout: UserPointer<Timespec>,
    mask: UserPointer<u64>,
    mask_size: usize,
) -> Result<usize> {
    let timeout = timeout.read_optional()?.map(Timespec::nanoseconds).transpose()?;
    mask_signals(caller, mask, mask_size)?;
    wait(caller, fd, events, most, timeout)
}

fn wait(
    caller: &Caller,
    fd: Fd,
    out: UserPointer<EpollEvent>,
    most: i32,
    timeout: Option<u64>,
) -> Result<usize> {
    let most = Some(most as usize).filter(|most| (1..=MOST_EVENTS).contains(most));
    let most = most.ok_or(Errno::EINVAL)?;
    out.address().slice(most * size_of::<EpollEvent>())?;
    let file = caller.descriptors.get(fd)?;
    file.operations_as::<Epoll>().ok_or(Errno::EINVAL)?.wait(
        caller,
        most,
        timeout,
        |index, events, data| out.element(index).write(&EpollEvent { events: events.bits(), data }),
    )
}
