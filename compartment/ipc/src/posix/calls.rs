//! The calls on queues. The C library takes the slash off a queue's name.

use alloc::sync::Arc;
use core::mem::MaybeUninit;

use bulkhead_base::clock::{Timespec, realtime};
use bulkhead_base::{Deadline, Errno, Input, Output, Result, UserPointer, UserString};
use bulkhead_process::{Resource, Task};
use bulkhead_vfs::{Caller, Fd, FileOperations, Mode, OpenFile, OpenFlags};
use linux_raw_sys::general::{NAME_MAX, RLIMIT_MSGQUEUE};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::notification::{Event, Means, Notification};
use super::queue::{Message, Queue};
use super::{LONGEST_MESSAGE, MOST_MESSAGES};
use crate::read_array;

const PRIORITIES: u32 = 32_768;

/// A `struct mq_attr`.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub struct Attributes {
    flags: u64,
    capacity: usize,
    longest: usize,
    length: usize,
    unused: [u64; 4],
}

fn with_name<T>(name: UserString, act: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    match name.read(&mut [MaybeUninit::uninit(); NAME_MAX as usize + 1])? {
        b"" => Err(Errno::ENOENT),
        name if name.contains(&b'/') || matches!(name, b"." | b"..") => Err(Errno::EACCES),
        name => act(name),
    }
}

fn queue_of(file: &OpenFile) -> Result<&Queue> {
    file.operations_as().ok_or(Errno::EBADF)
}

fn read_deadline(time: UserPointer<Timespec>) -> Result<Deadline> {
    let time = time.read_optional()?.map(Timespec::nanoseconds).transpose()?;
    Ok(time.map_or(Deadline::NEVER, |time| Deadline::after(time.saturating_sub(realtime()))))
}

fn unless_nonblocking(file: &OpenFile, deadline: Deadline) -> Option<Deadline> {
    (!file.flags().contains(OpenFlags::NONBLOCK)).then_some(deadline)
}

pub fn mq_open(
    task: &Task,
    name: UserString,
    flags: OpenFlags,
    mode: Mode,
    attributes: UserPointer<Attributes>,
) -> Result<Fd> {
    let (caller, sizes) = (&task.caller, attributes.read_optional()?);
    let sizes = sizes.map_or((MOST_MESSAGES, LONGEST_MESSAGE), |it| (it.capacity, it.longest));
    let make = || {
        let (capacity @ 1..=MOST_MESSAGES, longest @ 1..=LONGEST_MESSAGE) = sizes else {
            return Err(Errno::EINVAL);
        };
        let limit = task.process().limits.get(Resource(RLIMIT_MSGQUEUE)).soft;
        let queue = Queue::new(capacity, longest, caller.credentials.user.real, limit)?;
        Ok(Arc::new(queue) as Arc<dyn FileOperations>)
    };
    caller.descriptors.check_room(caller.owner.descriptor_limit())?;
    caller.install(with_name(name, |name| caller.open_queue(name, flags, mode, &make))?, true)
}

pub fn mq_unlink(caller: &Caller, name: UserString) -> Result<()> {
    with_name(name, |name| caller.remove_queue(name))
}

pub fn mq_timedsend(
    caller: &Caller,
    fd: Fd,
    text: Input,
    size: usize,
    priority: u32,
    deadline: UserPointer<Timespec>,
) -> Result<()> {
    let deadline = read_deadline(deadline)?;
    if priority >= PRIORITIES {
        return Err(Errno::EINVAL);
    }
    let file = caller.descriptors.get(fd)?;
    let queue = queue_of(&file).ok().filter(|_| file.is_writable()).ok_or(Errno::EBADF)?;
    if size > queue.longest {
        return Err(Errno::EMSGSIZE);
    }
    let message = Message { priority, text: read_array(text.0, size)? };
    queue.send(caller, message, unless_nonblocking(&file, deadline))
}

pub fn mq_timedreceive(
    caller: &Caller,
    fd: Fd,
    buffer: Output,
    size: usize,
    priority: UserPointer<u32>,
    deadline: UserPointer<Timespec>,
) -> Result<usize> {
    let (deadline, file) = (read_deadline(deadline)?, caller.descriptors.get(fd)?);
    let queue = queue_of(&file).ok().filter(|_| file.is_readable()).ok_or(Errno::EBADF)?;
    if size < queue.longest {
        return Err(Errno::EMSGSIZE);
    }
    queue.receive(caller, unless_nonblocking(&file, deadline), &|message| {
        priority.write_optional(&message.priority)?;
        buffer.0.slice(message.text.len())?.write(&message.text)
    })
}

pub fn mq_notify(task: &Task, fd: Fd, event: UserPointer<Event>) -> Result<()> {
    let means = event.read_optional()?.map(|event| Means::new(&task.caller, event)).transpose()?;
    let file = task.caller.descriptors.get(fd)?;
    match means {
        Some(means) => queue_of(&file)?.register(Notification::new(task, fd, &file, means)),
        None => queue_of(&file).map(|queue| queue.deregister(task.process().qualified_id())),
    }
}

pub fn mq_getsetattr(
    caller: &Caller,
    fd: Fd,
    new: UserPointer<Attributes>,
    old: UserPointer<Attributes>,
) -> Result<()> {
    let (wanted, nonblocking) = (new.read_optional()?.map(|new| new.flags), OpenFlags::NONBLOCK);
    if wanted.is_some_and(|flags| flags & !u64::from(nonblocking.bits()) != 0) {
        return Err(Errno::EINVAL);
    }
    let file = caller.descriptors.get(fd)?;
    let (queue @ &Queue { capacity, longest, .. }, flags) =
        (queue_of(&file)?, file.flags() & nonblocking);
    let flags = flags.bits().into();
    old.write_optional(&Attributes {
        flags,
        capacity,
        longest,
        length: queue.len(),
        unused: [0; _],
    })?;
    wanted.inspect(|&flags| file.set_nonblocking(flags != 0));
    Ok(())
}
