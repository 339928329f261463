//! The requests that wait for a program to read them from `/dev/fuse`, and to answer.
// GAP: only a fatal signal ends the wait for a reply, and the server is sent no `FUSE_INTERRUPT`.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use bulkhead_abi::fuse::{Init, Initialised, Operation, Reply, Request, VERSION};
use bulkhead_base::{Deadline, Errno, Mutex, Result, Sleeper, WaitQueue, Wake};
use zerocopy::{FromBytes, IntoBytes};

use super::{Message, Service, accept, asker};
use crate::Sink;

/// Each request and reply lies in the heap, where this much needs no mapping of its own.
const MOST_DATA: usize = 64 << 10;
const LEAST_DATA: usize = 4096;
const BIG_WRITES: u32 = 1 << 5;
const INIT_SERIAL: u64 = u64::MAX - 1;

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    pub readable: WaitQueue,
    /// Each notice from the server says that something has changed.
    epoch: AtomicU64,
    most_data: AtomicUsize,
}

#[derive(Default)]
struct State {
    stage: Stage,
    unread: VecDeque<Vec<u8>>,
    /// By serial, each with its reply once that has come.
    awaited: BTreeMap<u64, (Arc<Sleeper>, Option<Vec<u8>>)>,
    /// The serials of requests that were only posted and are being served, by their nodes. Whatever
    /// follows one for the same node must wait, or another of the server's threads could overtake it.
    unanswered: BTreeMap<u64, u64>,
    /// The mount has gone, and the server is told once it has done what was posted.
    is_unmounted: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Unmounted,
    /// Nothing else is read until the server has answered the first request.
    Greeting,
    Greeted,
    Serving,
    Over,
}

impl Queue {
    /// Fails if it has been mounted before.
    pub fn begin(&self) -> Result<()> {
        let init =
            Init { major: VERSION.0, minor: VERSION.1, most_read_ahead: 0, flags: BIG_WRITES };
        let message = Message::new(Operation::Init, 0).edit(|header| header.serial = INIT_SERIAL);
        let (message, mut state) = (message.with(&init).into_bytes()?, self.state.lock());
        if state.stage != Stage::Unmounted {
            return Err(Errno::EINVAL);
        }
        state.unread.push_back(message);
        state.stage = Stage::Greeting;
        drop(state);
        self.readable.wake_all();
        Ok(())
    }

    pub fn abort(&self) {
        let mut state = self.state.lock();
        (state.stage, state.unread) = (Stage::Over, VecDeque::new());
        state.awaited.values().for_each(|(sleeper, _)| sleeper.wake());
        drop(state);
        self.epoch.fetch_add(1, SeqCst);
        self.readable.wake_all();
    }

    pub fn finish(&self) {
        self.state.lock().is_unmounted = true;
        self.readable.wake_all();
    }

    /// Whether there is a request to read. It fails if there never will be.
    pub fn has_request(&self) -> Result<bool> {
        Ok(self.state.lock().next()?.is_some())
    }

    pub fn give_request(&self, sink: &mut Sink) -> Result<()> {
        let mut state = self.state.lock();
        let index = state.next()?.ok_or(Errno::EAGAIN)?;
        let request = &state.unread[index];
        if request.len() > sink.remaining() {
            return Err(Errno::EINVAL);
        }
        if sink.put(request)? < request.len() {
            sink.end_at(0);
            return Err(Errno::EFAULT);
        }
        let Request { serial, node, operation, .. } = header(request);
        state.unread.remove(index);
        if state.stage == Stage::Greeting {
            state.stage = Stage::Greeted;
        } else if operation != Operation::Forget as u32 && !state.awaited.contains_key(&serial) {
            state.unanswered.insert(node, serial);
        } else if state.is_unmounted {
            drop(state);
            self.readable.wake_all();
        }
        Ok(())
    }

    pub fn take_reply(&self, reply: Vec<u8>) -> Result<()> {
        let header = Reply::read_from_prefix(&reply).map(|(header, _)| header).ok();
        let header = header.filter(|it| it.length as usize == reply.len()).ok_or(Errno::EINVAL)?;
        let mut state = self.state.lock();
        match (header.serial, state.stage) {
            (_, Stage::Unmounted) => return Err(Errno::EPERM),
            (0, _) => _ = self.epoch.fetch_add(1, SeqCst),
            _ if header.error > 0 => return Err(Errno::EINVAL),
            (INIT_SERIAL, Stage::Greeted) => {
                let mut terms = Initialised::default();
                let is_agreed = accept(&reply, &mut Sink::own(terms.as_mut_bytes())).is_ok();
                self.most_data.store(terms.most_written as usize, SeqCst);
                state.stage = Stage::Serving;
                drop(state);
                match is_agreed && terms.init.major == VERSION.0 {
                    true => self.readable.wake_all(),
                    false => self.abort(),
                }
            }
            (serial, _) => {
                if let Some((sleeper, slot)) = state.awaited.get_mut(&serial) {
                    *slot = Some(reply);
                    sleeper.wake();
                } else {
                    state.unanswered.retain(|_, other| *other != serial);
                    drop(state);
                    self.readable.wake_all();
                }
            }
        }
        Ok(())
    }

    fn enqueue(&self, message: Message, waiter: Option<&Arc<Sleeper>>) -> Result<()> {
        let (serial, bytes) = (message.header().serial, message.into_bytes()?);
        let mut state = self.state.lock();
        if state.stage == Stage::Over {
            return Err(Errno::ENOTCONN);
        }
        state.unread.try_reserve(1)?;
        state.unread.push_back(bytes);
        state.awaited.extend(waiter.map(|sleeper| (serial, (sleeper.clone(), None))));
        drop(state);
        self.readable.wake_all();
        Ok(())
    }
}

fn header(request: &[u8]) -> Request {
    Request::read_from_prefix(request).map(|(header, _)| header).unwrap_or_default()
}

impl State {
    /// The place of the request that is to be read now.
    fn next(&self) -> Result<Option<usize>> {
        let may_go = |request: &Vec<u8>| match header(request) {
            it if it.operation == Operation::Forget as u32 => self.unanswered.is_empty(),
            it => !self.unanswered.contains_key(&it.node),
        };
        let is_idle = self.unread.is_empty() && self.unanswered.is_empty();
        match self.stage {
            Stage::Unmounted => Err(Errno::EPERM),
            Stage::Over => Err(Errno::ENODEV),
            _ if self.is_unmounted && is_idle => Err(Errno::ENODEV),
            Stage::Greeted => Ok(None),
            Stage::Greeting | Stage::Serving => Ok(self.unread.iter().position(may_go)),
        }
    }

    /// A request that the server has not read need not trouble it.
    fn withdraw(&mut self, serial: u64) {
        self.awaited.remove(&serial);
        self.unread.retain(|request| header(request).serial != serial);
    }
}

impl Service for Queue {
    fn most_data(&self) -> usize {
        self.most_data.load(SeqCst).clamp(LEAST_DATA, MOST_DATA)
    }

    fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    fn call(&self, message: Message, answer: &mut Sink) -> Result<()> {
        let (serial, asker) = (message.header().serial, asker());
        let sleeper = asker.as_ref().map_or_else(Arc::default, |asker| asker.sleeper.clone());
        self.enqueue(message, Some(&sleeper))?;
        let reply = loop {
            let mut state = self.state.lock();
            if let Some(reply) = state.awaited.get_mut(&serial).and_then(|(_, slot)| slot.take()) {
                state.awaited.remove(&serial);
                break Ok(reply);
            }
            let is_over = state.stage == Stage::Over;
            if is_over || asker.as_ref().is_some_and(|asker| asker.owner.is_signal_fatal()) {
                state.withdraw(serial);
                break Err(if is_over { Errno::ENOTCONN } else { Errno::EINTR });
            }
            drop(state);
            let _ = sleeper.sleep_through_signals(Deadline::NEVER);
        };
        // This may be in the midst of another wait, whose wake-up it has used.
        sleeper.wake();
        accept(&reply?, answer)
    }

    fn post(&self, message: Message) {
        // The server has gone, or else it only keeps something for too long.
        let _ = self.enqueue(message, None);
    }
}
