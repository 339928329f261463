//! Message queues. See msgget(2), msgop(2) and msgctl(2).

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use bulkhead_base::container::localise;
use bulkhead_base::{Deadline, Errno, Result, UserAddress};
use bulkhead_process::Task;
use bulkhead_vfs::flags;
use linux_raw_sys::general::CAP_SYS_RESOURCE;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::permissions::{READ, WRITE};
use super::registry::{Object, Query, Registry, State};
use super::{
    Command, GetFlags, IPC_INFO, IPC_NOWAIT, IPC_RMID, IPC_SET, IPC_STAT, Permissions, now,
};
use crate::read_array;

pub const MOST_QUEUES: usize = 32_000;
pub const LONGEST_MESSAGE: usize = 8192;
/// Of a new queue, in bytes and in messages.
pub const CAPACITY: u64 = 16_384;

const MSG_NOERROR: u32 = 0o10000;
const MSG_EXCEPT: u32 = 0o20000;
const MSG_COPY: u32 = 0o40000;

const MSG_STAT: u32 = 11;
const MSG_INFO: u32 = 12;
const MSG_STAT_ANY: u32 = 13;

/// Where the text starts in a `struct msgbuf`, after the type.
const TEXT_OFFSET: i64 = size_of::<i64>() as i64;

flags! { MessageFlags { NOWAIT = IPC_NOWAIT, NOERROR = MSG_NOERROR, EXCEPT = MSG_EXCEPT, COPY = MSG_COPY } }

static QUEUES: Registry<Queue> = Registry::new(MOST_QUEUES);

struct Message {
    kind: i64,
    text: Vec<u8>,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    bytes: u64,
    capacity: u64,
    sent_at: u64,
    received_at: u64,
    last_sender: u32,
    last_receiver: u32,
}

/// A `struct msqid64_ds`.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub struct Status {
    pub permissions: Permissions,
    pub sent_at: u64,
    pub received_at: u64,
    pub changed_at: u64,
    pub bytes: u64,
    pub count: u64,
    capacity: u64,
    pub last_sender: u32,
    pub last_receiver: u32,
    unused: [u64; 2],
}

impl Queue {
    /// The place of the message that `msgrcv` asks for.
    fn choose(&self, wanted: i64, flags: MessageFlags) -> Option<usize> {
        let mut kinds = self.messages.iter().map(|message| message.kind).enumerate();
        let found = match wanted {
            _ if flags.contains(MessageFlags::COPY) => kinds.nth(wanted.try_into().ok()?),
            0 => kinds.next(),
            1.. => {
                kinds.find(|&(_, kind)| (kind == wanted) != flags.contains(MessageFlags::EXCEPT))
            }
            _ => kinds.filter(|&(_, kind)| -kind >= wanted).min_by_key(|&(_, kind)| kind),
        };
        found.map(|(place, _)| place)
    }
}

impl Object<Queue> {
    fn status(&self) -> Result<Status> {
        let state = self.lock()?;
        let Queue { bytes, capacity, sent_at, received_at, last_sender, last_receiver, .. } =
            **state;
        let (permissions, changed_at) = (state.permissions, state.changed_at);
        let (count, unused) = (state.messages.len() as u64, [0; _]);
        Ok(Status {
            permissions,
            sent_at,
            received_at,
            changed_at,
            bytes,
            count,
            capacity,
            last_sender: localise(last_sender),
            last_receiver: localise(last_receiver),
            unused,
        })
    }

    /// Repeats `attempt` after each change until it gives a value. No handler makes this start again.
    fn transfer(
        &self,
        task: &Task,
        access: u32,
        attempt: &mut dyn FnMut(&mut State<Queue>) -> Result<Option<usize>>,
    ) -> Result<usize> {
        let result = self.changed.wait_for(&task.caller.sleeper, Deadline::NEVER, || {
            let state = self.lock_for(&task.caller.credentials, access);
            state.and_then(|mut state| attempt(&mut state)).transpose()
        });
        result.unwrap_or(Err(Errno::ERESTARTNOHAND)).inspect(|_| self.changed.wake_all())
    }
}

pub fn all() -> impl Iterator<Item = (i32, Status)> {
    QUEUES.all().filter_map(|queue| Some((queue.id, queue.status().ok()?)))
}

pub fn msgget(task: &Task, key: i32, flags: GetFlags) -> Result<u32> {
    let make = |_| Ok(Queue { capacity: CAPACITY, ..Queue::default() });
    QUEUES.get(&task.caller.credentials, key, flags, |_| true, make)
}

pub fn msgsnd(
    task: &Task,
    id: i32,
    buffer: UserAddress,
    size: usize,
    flags: MessageFlags,
) -> Result<usize> {
    let kind: i64 = buffer.cast().read()?;
    if size > LONGEST_MESSAGE || kind < 1 {
        return Err(Errno::EINVAL);
    }
    let mut message = Some(Message { kind, text: read_array(buffer.offset(TEXT_OFFSET), size)? });
    QUEUES.find(id)?.transfer(task, WRITE, &mut |queue| {
        if (queue.bytes + size as u64).max(queue.messages.len() as u64 + 1) > queue.capacity {
            return if flags.contains(MessageFlags::NOWAIT) {
                Err(Errno::EAGAIN)
            } else {
                Ok(None)
            };
        }
        queue.messages.try_reserve(1)?;
        queue.messages.extend(message.take());
        queue.bytes += size as u64;
        (queue.sent_at, queue.last_sender) = (now(), task.process().qualified_id());
        Ok(Some(0))
    })
}

pub fn msgrcv(
    task: &Task,
    id: i32,
    buffer: UserAddress,
    size: usize,
    wanted: i64,
    flags: MessageFlags,
) -> Result<usize> {
    let (peeks, waits) =
        (flags.contains(MessageFlags::COPY), !flags.contains(MessageFlags::NOWAIT));
    if size > isize::MAX as usize || (peeks && (waits || flags.contains(MessageFlags::EXCEPT))) {
        return Err(Errno::EINVAL);
    }
    QUEUES.find(id)?.transfer(task, READ, &mut |queue| {
        let Some(place) = queue.choose(wanted, flags) else {
            return if waits { Ok(None) } else { Err(Errno::ENOMSG) };
        };
        let Message { kind, text } = &queue.messages[place];
        let length = text.len();
        if length > size && !flags.contains(MessageFlags::NOERROR) {
            return Err(Errno::E2BIG);
        }
        // It stays until it has been copied, since a copy that memory was short for is tried again.
        buffer.cast().write(kind)?;
        let copied = buffer.offset(TEXT_OFFSET).slice(length.min(size))?.write(text)?;
        if !peeks {
            queue.messages.remove(place);
            queue.bytes -= length as u64;
            (queue.received_at, queue.last_receiver) = (now(), task.process().qualified_id());
        }
        Ok(Some(copied))
    })
}

pub fn msgctl(task: &Task, id: i32, Command(command): Command, buffer: UserAddress) -> Result<u32> {
    let who = &*task.caller.credentials;
    let describe = |how| {
        let (queue, result) = QUEUES.query(who, id, how)?;
        buffer.cast().write(&queue.status()?).map(|()| result)
    };
    match command {
        _ if id < 0 => Err(Errno::EINVAL),
        IPC_STAT => describe(Query::ById),
        MSG_STAT => describe(Query::ByIndex),
        MSG_STAT_ANY => describe(Query::AnyByIndex),
        IPC_INFO | MSG_INFO => {
            buffer.cast().write(&summary(command)).map(|()| QUEUES.highest_index())
        }
        IPC_SET => {
            let (wanted, queue): (Status, _) = (buffer.cast().read()?, QUEUES.find(id)?);
            let mut state = queue.lock_as_owner(who)?;
            if wanted.capacity > CAPACITY && !who.is_capable(CAP_SYS_RESOURCE) {
                return Err(Errno::EPERM);
            }
            state.set_permissions(&wanted.permissions)?;
            state.capacity = wanted.capacity;
            queue.changed.wake_all();
            Ok(0)
        }
        IPC_RMID => {
            let queue = QUEUES.find(id)?;
            drop(queue.lock_as_owner(who)?);
            QUEUES.remove(&queue, |_| ()).map(|()| 0)
        }
        _ => Err(Errno::EINVAL),
    }
}

/// A `struct msginfo`. `MSG_INFO` puts what is in use in three fields that otherwise limit nothing.
fn summary(command: u32) -> [u32; 8] {
    const SEGMENT_SIZE: u64 = 16;
    let (most, longest) = (MOST_QUEUES as u64, LONGEST_MESSAGE as u64);
    let [pool, map, total] = match command {
        IPC_INFO => [most * CAPACITY / 1024, CAPACITY, CAPACITY],
        _ => all().fold([0; 3], |[queues, messages, bytes], (_, status)| {
            [queues + 1, messages + status.count, bytes + status.bytes]
        }),
    };
    [pool, map, longest, CAPACITY, most, SEGMENT_SIZE, total, u16::MAX.into()]
        .map(|field| field as u32)
}
