//! A queue, and what it is as an open file.

use alloc::collections::VecDeque;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::replace;

use bulkhead_base::{Deadline, Errno, Mutex, Result, WaitQueue};
use bulkhead_vfs::{Caller, Events, FileOperations, Request, Seeking, Sink};

use super::MOST_QUEUES;
use super::notification::Notification;

/// What Linux charges for each message besides its text.
const OVERHEAD: usize = 96;

/// For each queue: its maker, and what it counts for against that user's `RLIMIT_MSGQUEUE`.
static CHARGES: Mutex<Vec<(u32, usize)>> = Mutex::new(Vec::new());

pub struct Message {
    pub priority: u32,
    pub text: Vec<u8>,
}

pub struct Queue {
    pub capacity: usize,
    pub longest: usize,
    charge: (u32, usize),
    state: Mutex<State>,
    readable: WaitQueue,
    writable: WaitQueue,
}

#[derive(Default)]
struct State {
    /// The highest priority first, and within one the oldest.
    messages: VecDeque<Message>,
    /// How many threads wait for a message.
    receivers: usize,
    notification: Option<Arc<Notification>>,
}

impl Queue {
    pub fn new(capacity: usize, longest: usize, user: u32, limit: u64) -> Result<Self> {
        let (charge, mut charges) = ((user, capacity * (longest + OVERHEAD)), CHARGES.lock());
        let own = charges.iter().chain([&charge]).filter(|charge| charge.0 == user);
        if charges.len() >= MOST_QUEUES {
            return Err(Errno::ENOSPC);
        }
        if own.map(|charge| charge.1 as u64).sum::<u64>() > limit {
            return Err(Errno::EMFILE);
        }
        let mut state = State::default();
        state.messages.try_reserve_exact(capacity)?;
        charges.try_reserve(1)?;
        charges.push(charge);
        let (readable, writable) = Default::default();
        Ok(Queue { capacity, longest, charge, state: Mutex::new(state), readable, writable })
    }

    pub fn len(&self) -> usize {
        self.state.lock().messages.len()
    }

    /// Without a deadline it does not wait.
    pub fn send(
        &self,
        caller: &Caller,
        message: Message,
        deadline: Option<Deadline>,
    ) -> Result<()> {
        let (priority, mut message) = (message.priority, Some(message));
        let mut attempt = || {
            let mut state = self.state.lock();
            let message = message.take_if(|_| state.messages.len() < self.capacity)?;
            // As far as a notification goes, the messages that receivers are waking for have left.
            let is_news = state.messages.len() == state.receivers;
            let place = state.messages.partition_point(|other| other.priority >= priority);
            state.messages.insert(place, message);
            Some(state.notification.take_if(|_| is_news))
        };
        let notification = match attempt() {
            Some(notification) => notification,
            None => self.writable.wait_again(
                &caller.sleeper,
                deadline.ok_or(Errno::EAGAIN)?,
                attempt,
            )?,
        };
        self.readable.wake_all();
        notification.inspect(|notification| notification.deliver(caller));
        Ok(())
    }

    /// The first message stays unless `take` succeeds.
    pub fn receive(
        &self,
        caller: &Caller,
        deadline: Option<Deadline>,
        take: &dyn Fn(&Message) -> Result<usize>,
    ) -> Result<usize> {
        let mut is_counted = false;
        let mut attempt = |waits: bool| {
            let mut state = self.state.lock();
            let result = state.messages.front().map(take);
            state.messages.pop_front_if(|_| matches!(result, Some(Ok(_))));
            let was_counted = replace(&mut is_counted, waits && result.is_none());
            state.receivers = state.receivers + usize::from(is_counted) - usize::from(was_counted);
            result
        };
        let waited = deadline.ok_or(Errno::EAGAIN).and_then(|deadline| {
            self.readable.wait_for(&caller.sleeper, deadline, || attempt(true))
        });
        // Nobody is told of a message that comes while a receiver is counted, so one that gives up
        // takes a last look as it leaves the count.
        waited.or_else(|errno| attempt(false).ok_or(errno))?.inspect(|_| self.writable.wake_all())
    }

    pub fn register(&self, notification: Notification) -> Result<()> {
        let lapsed = self.notification().filter(|old| !old.stands());
        let mut state = self.state.lock();
        let is_lapsed = |old: &mut Arc<_>| lapsed.as_ref().is_some_and(|it| Arc::ptr_eq(it, old));
        state.notification.take_if(is_lapsed).inspect(|old| old.cancel());
        if state.notification.is_some() {
            return Err(Errno::EBUSY);
        }
        state.notification = Some(Arc::new(notification));
        Ok(())
    }

    /// Asking whether it stands may close a process's files, which the queue's lock must not cover.
    fn notification(&self) -> Option<Arc<Notification>> {
        self.state.lock().notification.clone()
    }

    pub fn deregister(&self, process: u32) {
        let own = self.state.lock().notification.take_if(|it| it.process_id == process);
        own.inspect(|own| own.cancel());
    }
}

impl FileOperations for Queue {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let size: usize = self.state.lock().messages.iter().map(|message| message.text.len()).sum();
        let standing = self.notification().filter(|notification| notification.stands());
        let [kind, signal, process] = standing.as_deref().map_or([0; 3], Notification::summary);
        let line = format!(
            "QSIZE:{size:<10} NOTIFY:{kind:<5} SIGNO:{signal:<5} NOTIFY_PID:{process:<6}\n"
        );
        sink.put(line.as_bytes().get(request.offset as usize..).unwrap_or_default()).map(drop)
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }

    fn poll(&self) -> Events {
        let (length, mut events) = (self.len(), Events::empty());
        events.set(Events::READABLE, length > 0);
        events.set(Events::WRITABLE, length < self.capacity);
        events
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.readable), Some(&self.writable)]
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.state.get_mut().notification.take().inspect(|left| left.cancel());
        let mut charges = CHARGES.lock();
        if let Some(index) = charges.iter().position(|&charge| charge == self.charge) {
            charges.swap_remove(index);
        }
    }
}
