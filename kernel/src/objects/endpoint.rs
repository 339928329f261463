//! Synchronous calls. A caller leaves its message in its own envelope, and queues. The server takes
//! it from there, and later puts the reply in its place. Neither touches the other's memory or table.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bulkhead_kernel_abi::call::{Error, MESSAGE_HANDLES, Message, Rights};

use super::handles::Handles;
use super::waiters::Place;
use super::{Budget, Capability, Signal, Slot, Thread, Waiters};
use crate::arch::{self, Lock};
use crate::pages::{Object, Ref};
use crate::{Result, Stop, in_batches, require};

const CALLERS: Place = (0, 0);
const SERVERS: Place = (1, 0);

/// A message on its way, with capabilities in place of handles.
pub struct Parcel {
    words: [u64; 6],
    capabilities: [Option<(Capability, Rights)>; MESSAGE_HANDLES],
}

impl Parcel {
    pub fn pack(message: &Message, handles: &mut Handles) -> Result<Parcel> {
        let mut parcel = Parcel { words: message.words, capabilities: [const { None }; _] };
        for (place, &handle) in parcel.capabilities.iter_mut().zip(&message.handles) {
            *place =
                (handle.0 != 0).then(|| handles.duplicate(handle, Rights::DELEGATE)).transpose()?;
        }
        Ok(parcel)
    }

    pub fn unpack(self, badge: u64, handles: &mut Handles) -> Result<Message> {
        handles.has_room_for(self.capabilities.iter().flatten().count() as u32)?;
        let mut message = Message { badge, words: self.words, ..Message::default() };
        for (handle, entry) in message.handles.iter_mut().zip(self.capabilities) {
            if let Some((capability, rights)) = entry {
                *handle = handles.insert(capability, rights)?;
            }
        }
        Ok(message)
    }
}

pub(super) enum Envelope {
    Empty,
    Sent(Parcel, Ref<Gate>),
    Received,
    Answered(Parcel),
}

/// What an Endpoint and its Gates share. Only the Endpoint keeps it open.
pub struct Inbox {
    waiters: Lock<Waiters>,
    closed: AtomicBool,
    on_call: Option<Ref<Signal>>,
}

pub struct Endpoint(pub Ref<Inbox>);

pub struct Gate {
    pub inbox: Ref<Inbox>,
    badge: u64,
    revoked: AtomicBool,
}

/// The right to answer a caller. Dropping it unused fails the call.
pub struct Reply(Option<Ref<Thread>>);

impl Object for Inbox {}
impl Object for Gate {}

impl Inbox {
    pub fn leave(&self, thread: &Thread) -> bool {
        self.waiters.lock().leave(thread, Slot::Event)
    }
}

impl Endpoint {
    pub fn new(budget: &Ref<Budget>, on_call: Option<Ref<Signal>>) -> Result<Ref<Endpoint>> {
        let inbox =
            Inbox { waiters: Lock::new(Waiters::EMPTY), closed: AtomicBool::new(false), on_call };
        Ref::new(budget, Endpoint(Ref::new(budget, inbox)?))
    }

    /// Returns a call and its badge, or else queues the server and gives `None`.
    pub fn take_or_wait(
        &self,
        server: &Ref<Thread>,
        deadline: u64,
    ) -> Result<Option<(Parcel, u64, Reply)>> {
        let mut waiters = self.0.waiters.lock();
        let Some(caller) = waiters.take(Slot::Event, CALLERS) else {
            require(!arch::has_passed(deadline), Error::TimedOut)?;
            waiters.enter(server, Slot::Event, SERVERS, !0);
            return Ok(None);
        };
        let sent = core::mem::replace(&mut *caller.envelope.lock(), Envelope::Received);
        let reply = Reply(Some(caller));
        match sent {
            Envelope::Sent(parcel, gate) if !gate.revoked.load(SeqCst) => {
                Ok(Some((parcel, gate.badge, reply)))
            }
            _ => Err(Stop::Again),
        }
    }
}

impl Object for Endpoint {
    fn dismantle(&mut self) -> Result<()> {
        let mut waiters = self.0.waiters.lock();
        self.0.closed.store(true, SeqCst);
        in_batches(|| Ok(waiters.wake_one(CALLERS, false) || waiters.wake_one(SERVERS, false)))
    }
}

impl Gate {
    pub fn new(endpoint: &Endpoint, budget: &Ref<Budget>, badge: u64) -> Result<Ref<Gate>> {
        Ref::new(budget, Gate { inbox: endpoint.0.clone(), badge, revoked: AtomicBool::new(false) })
    }

    /// Queues the caller.
    pub fn send(this: &Ref<Gate>, caller: &Ref<Thread>, parcel: Parcel) -> Result<()> {
        let mut waiters = this.inbox.waiters.lock();
        require(!this.revoked.load(SeqCst) && !this.inbox.closed.load(SeqCst), Error::Dead)?;
        *caller.envelope.lock() = Envelope::Sent(parcel, this.clone());
        waiters.enter(caller, Slot::Event, CALLERS, !0);
        waiters.wake_one(SERVERS, true);
        drop(waiters);
        this.inbox.on_call.as_ref().inspect(|signal| _ = signal.raise());
        Ok(())
    }

    /// Calls that are queued already fail when their turn comes.
    pub fn is_revoked(&self) -> bool {
        self.revoked.load(SeqCst)
    }

    pub fn revoke(&self) {
        self.revoked.store(true, SeqCst);
    }
}

impl Reply {
    pub fn send(mut self, parcel: Parcel) {
        self.settle(Envelope::Answered(parcel));
    }

    /// Only once: afterwards the caller may be in its next call, which is not ours to answer.
    fn settle(&mut self, outcome: Envelope) {
        let Some(caller) = self.0.take() else { return };
        let mut envelope = caller.envelope.lock();
        if matches!(*envelope, Envelope::Received) {
            *envelope = outcome;
            caller.wake(true);
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.settle(Envelope::Empty);
    }
}

impl Thread {
    /// For a caller that has left the queue: its answer, or `None` while the server has the call.
    pub fn collect_answer(&self) -> Result<Option<Parcel>> {
        let mut envelope = self.envelope.lock();
        match core::mem::replace(&mut *envelope, Envelope::Empty) {
            Envelope::Answered(parcel) => Ok(Some(parcel)),
            Envelope::Sent(..) => Err(Stop::Again),
            Envelope::Empty => Err(Error::Dead.into()),
            Envelope::Received => {
                *envelope = Envelope::Received;
                Ok(None)
            }
        }
    }

    pub(super) fn discard_envelope(&self) {
        *self.envelope.lock() = Envelope::Empty;
    }
}
