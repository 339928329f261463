//! The part of a thread that only its holder touches: registers, and the call that it is making.
//!
//! Holding a `Body` is the right to run the thread. It moves between a run queue, a CPU and its
//! sleeping [`Thread`], so two CPUs cannot run one thread.

use bulkhead_kernel_abi::call::{Error, Handle, NEVER, Rights, Upcalls};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::endpoint::Inbox;
use super::{Cloning, Copying, Domain, Eviction, Kind, Port, Slot, Space, Thread};
use crate::arch::{self, Context, Trap, UserFault};
use crate::pages::{Access, Page, Ref};
use crate::scheduler::{self, Standing};
use crate::tree::{Item, Node};
use crate::{Result, Stop};

pub struct Body {
    pub context: Context,
    pub thread: Ref<Thread>,
    pub space: Ref<Space>,
    pub upcalls: Upcalls,
    /// The page of the upcall frame, once it has been looked up.
    pub frame: Option<Page>,
    /// It runs a program without the common range.
    pub is_guarded: bool,
    /// The call or fault that has yet to be seen through.
    pub pending: Option<Trap>,
    pub chance: Chance,
    pub wait: Option<Wait>,
    /// To be finished before `pending` is tried again.
    pub eviction: Option<Eviction>,
    pub job: Option<Job>,
    pub standing: Standing,
    /// Its CPU time at its last `BudgetBill`.
    pub billed: u64,
}

/// Whether the pending trap has run out of memory before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chance {
    First,
    AfterReaping,
    Last,
}

/// The progress of a call whose arguments cannot hold it.
pub enum Job {
    SpaceClone(Copying),
    DomainClone(Cloning),
}

pub struct Wait {
    pub queue: Queue,
    pub deadline: u64,
    timer_cpu: usize,
}

pub enum Queue {
    Address { kickable: bool },
    Port(Ref<Port>),
    Inbox(Ref<Inbox>),
    Reply(Ref<Inbox>),
}

impl Item for Body {
    type Key = (u64, u64);

    fn key(&self) -> (u64, u64) {
        (self.standing.virtual_time, self.thread.id())
    }
}

impl Body {
    #[inline(always)]
    pub fn new(
        thread: &Ref<Thread>,
        space: Ref<Space>,
        context: Context,
        upcalls: Upcalls,
    ) -> Result<Node<Body>> {
        let body = Body {
            context,
            thread: thread.clone(),
            space,
            upcalls,
            frame: None,
            is_guarded: false,
            pending: None,
            chance: Chance::First,
            wait: None,
            eviction: None,
            job: None,
            standing: Standing::default(),
            billed: 0,
        };
        Node::new(&thread.budget, body)
    }

    #[inline]
    pub fn domain(&self) -> &Ref<Domain> {
        &self.thread.domain
    }

    /// For the running thread.
    pub fn cpu_time(&self) -> u64 {
        self.thread.cpu_time() + arch::now().saturating_sub(self.standing.charged_until)
    }

    #[inline]
    pub fn get<T: Kind>(&self, handle: u64, needed: Rights) -> Result<Ref<T>> {
        Ok(self.domain().handles.lock().get(Handle(handle), needed)?.0)
    }

    pub fn get_optional<T: Kind>(&self, handle: u64, needed: Rights) -> Result<Option<Ref<T>>> {
        (Handle(handle) != Handle::NONE).then(|| self.get(handle, needed)).transpose()
    }

    /// Gives the thread's Domain a handle, with all rights, to an object that it has made.
    pub fn install<T: Kind>(&self, object: Ref<T>) -> Result<u64> {
        Ok(self.domain().install(T::wrap(object), Rights::all())?.0)
    }

    /// Makes the page that a copy stumbled on present.
    #[cold]
    pub fn resolve(&mut self, fault: UserFault, access: Access) -> Result<()> {
        self.space.fault(fault.0, access, &mut self.eviction).map_err(|stop| match stop {
            Stop::Failed(error) if error != Error::NoMemory => Error::BadAddress.into(),
            other => other,
        })
    }

    /// Repeats a copy until it meets no missing page. Another thread may keep taking pages away, so
    /// this gives up, for now, after a few faults.
    #[inline]
    pub fn copy<T>(
        &mut self,
        access: Access,
        mut copy: impl FnMut() -> core::result::Result<T, UserFault>,
    ) -> Result<T> {
        for _ in 0..4 {
            match copy() {
                Ok(value) => return Ok(value),
                Err(fault) => self.resolve(fault, access)?,
            }
        }
        Err(Stop::Again)
    }

    #[inline]
    pub fn read<T: FromBytes>(&mut self, address: u64) -> Result<T> {
        self.copy(Access::Read, || arch::read_from_user(address))
    }

    pub fn write<T: IntoBytes + Immutable>(&mut self, address: u64, value: &T) -> Result<u64> {
        self.copy(Access::Write, || arch::copy_to_user(address, value.as_bytes()))?;
        Ok(0)
    }

    /// For a thread that has just entered `queue`.
    pub fn block(&mut self, queue: Queue, deadline: u64) -> Stop {
        if deadline != NEVER {
            scheduler::add_timer(&self.thread, deadline);
        }
        self.wait = Some(Wait { queue, deadline, timer_cpu: arch::cpu() });
        Stop::Block
    }

    /// Leaves the queues that `block` was for. The flag says that the awaited event has happened.
    pub fn unblock(&mut self) -> Option<(Wait, bool)> {
        let wait = self.wait.take()?;
        if wait.deadline != NEVER {
            scheduler::cancel_timer(&self.thread, wait.timer_cpu);
        }
        let still_queued = match &wait.queue {
            Queue::Address { .. } => self.domain().sleepers.lock().leave(&self.thread, Slot::Event),
            Queue::Port(port) => port.leave(&self.thread),
            Queue::Inbox(inbox) | Queue::Reply(inbox) => inbox.leave(&self.thread),
        };
        Some((wait, !still_queued))
    }

    /// The end of the thread.
    pub fn finish(mut body: Node<Body>) {
        body.unblock();
        body.thread.discard_envelope();
        body.domain().dismiss(&body.thread);
    }
}
