//! What the nodes of one served file system share.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_abi::fuse::{Count, Forget, Operation, ROOT, Room};
use bulkhead_base::{Errno, Mutex, Result, clock};
use zerocopy::{FromBytes, IntoBytes};

use super::mirror::Mirror;
use super::names::Names;
use super::queue::Queue;
use super::{Message, Service, Terms, asker};
use crate::node::Node;
use crate::{Capacity, Sink};

/// So many nodes are forgotten with one request.
const FORGETS_AT_ONCE: usize = 64;

pub(crate) struct Connection {
    pub terms: Terms,
    pub(super) service: Arc<dyn Service>,
    /// The service again, if it is a program's.
    pub(super) queue: Option<Arc<Queue>>,
    pub(super) names: Mutex<Names>,
    /// All but the directories, by the server's number, so that each name of a file leads to one node.
    pub(super) nodes: Mutex<BTreeMap<u64, Weak<Node>>>,
    /// Those that programs can write.
    pub(super) mirrors: Mutex<Vec<Weak<Mutex<Mirror>>>>,
    forgotten: Mutex<Vec<Forget>>,
    /// Counts requests and changes, to tell which of two came first.
    serial: AtomicU64,
}

/// When a question was put, which is all that its answer can vouch for.
#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    pub epoch: u64,
    pub serial: u64,
}

/// For how long something that the server has said holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Validity {
    pub asked: Moment,
    pub until: u64,
}

impl Moment {
    pub fn valid_for(self, seconds: u64, nanoseconds: u32) -> Validity {
        let span = seconds.saturating_mul(clock::SECOND).saturating_add(nanoseconds.into());
        Validity { asked: self, until: clock::monotonic().saturating_add(span) }
    }
}

impl Connection {
    pub fn new(service: Arc<dyn Service>, terms: Terms) -> Self {
        let (queue, names, nodes, mirrors, forgotten, serial) = Default::default();
        Connection { terms, service, queue, names, nodes, mirrors, forgotten, serial }
    }

    pub(super) fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, SeqCst) + 1
    }

    pub(super) fn now(&self) -> Moment {
        Moment { epoch: self.service.epoch(), serial: self.next_serial() }
    }

    pub(super) fn holds(&self, validity: Validity, grace: u64) -> bool {
        clock::monotonic() < validity.until.saturating_add(grace)
            && validity.until != 0
            && validity.asked.epoch == self.service.epoch()
    }

    pub(super) fn admit(&self) -> Result<()> {
        let is_stranger = |user| asker().is_some_and(|asker| asker.uid != user);
        if self.terms.only_user.is_some_and(is_stranger) { Err(Errno::EACCES) } else { Ok(()) }
    }

    /// A program is told who asks.
    pub(super) fn message<'a, 'b>(&self, operation: Operation, node: u64) -> Message<'a, 'b> {
        let asker = self.terms.is_program.then(asker).flatten();
        Message::new(operation, node).edit(|header| {
            header.serial = self.next_serial();
            if let Some(asker) = asker {
                (header.uid, header.gid, header.pid) =
                    (asker.uid, asker.gid, asker.owner.thread_id());
            }
        })
    }

    pub(super) fn call(&self, message: Message, answer: &mut Sink) -> Result<()> {
        self.admit()?;
        self.service.call(message, answer)
    }

    pub(super) fn ask<T: FromBytes + IntoBytes>(&self, message: Message) -> Result<T> {
        let mut answer = T::new_zeroed();
        let mut sink = Sink::own(answer.as_mut_bytes());
        self.call(message, &mut sink)?;
        if sink.remaining() == 0 { Ok(answer) } else { Err(Errno::EIO) }
    }

    pub(super) fn ask_for_bytes(&self, message: Message, most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(most)?;
        bytes.resize(most, 0);
        let mut sink = Sink::own(&mut bytes);
        self.call(message, &mut sink)?;
        let length = sink.done();
        bytes.truncate(length);
        Ok(bytes)
    }

    /// Waits until it is done, unless that is up to a program.
    pub(super) fn insist(&self, message: Message) -> Result<()> {
        if !self.terms.is_program {
            return self.ask(message);
        }
        self.service.post(message);
        Ok(())
    }

    /// It is urgent if the server can then free a file.
    pub(super) fn forget(&self, forget: Forget, is_urgent: bool) {
        let mut forgotten = self.forgotten.lock();
        forgotten.push(forget);
        if is_urgent || forgotten.len() >= FORGETS_AT_ONCE {
            let all = core::mem::take(&mut *forgotten);
            drop(forgotten);
            let count = Count { count: all.len() as u32, unused: 0 };
            self.service.post(self.message(Operation::Forget, 0).with(&count).with(&all[..]));
        }
    }

    pub fn capacity(&self) -> Result<Capacity> {
        let room: Room = self.ask(self.message(Operation::StatFileSystem, ROOT))?;
        let unit = if room.fragment_size == 0 { room.block_size } else { room.fragment_size };
        let bytes = |blocks: u64| blocks.saturating_mul(unit.into());
        Ok(Capacity { total: bytes(room.blocks), free: bytes(room.available_blocks) })
    }

    /// Hands the server what has been stored through mappings.
    pub fn write_back(&self) -> Result<()> {
        let mirrors: Vec<_> = self.mirrors.lock().iter().filter_map(Weak::upgrade).collect();
        mirrors.iter().map(|mirror| mirror.lock().write_back(0..u64::MAX)).fold(Ok(()), Result::and)
    }

    pub fn synchronise(&self) -> Result<()> {
        self.write_back()?;
        match self.terms.is_program {
            true => Ok(()),
            false => self.ask(self.message(Operation::SynchroniseAll, ROOT).with(&0u64)),
        }
    }

    /// From now on each request to a program fails.
    pub fn abort(&self) {
        self.queue.iter().for_each(|queue| queue.abort());
    }
}

/// A file system's hold on its connection. The names hold that too, so they must go with this.
pub(crate) struct Attachment(pub Arc<Connection>);

impl Drop for Attachment {
    fn drop(&mut self) {
        let names = core::mem::take(&mut *self.0.names.lock());
        drop(names);
        self.0.queue.iter().for_each(|queue| queue.finish());
    }
}

/// For an operation that a server may lack.
pub(super) fn or_if_missing<T>(result: Result<T>, otherwise: Result<T>) -> Result<T> {
    if matches!(result, Err(Errno::ENOSYS)) { otherwise } else { result }
}
