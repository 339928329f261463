//! A Domain: a capability table, the memory that its Spaces have in common, and its threads.
//!
//! Ending, freezing and thawing each set a flag, and then *stir* the threads. A thread looks at the
//! flag before it next enters ring 3, and ends or parks itself, so nobody ever unpicks another's wait.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bulkhead_kernel_abi::call::{DomainStatus, Ending, Error, Handle, Rights};

use super::handles::Handles;
use super::{Body, Budget, Capability, Chance, Signal, Space, Thread, Waiters};
use crate::arch::{self, Lock, Trap, Vector};
use crate::pages::{Object, Ref};
use crate::tree::{Node, Tree};
use crate::{Result, Stop, in_batches, require, scheduler};

pub struct Domain {
    pub budget: Ref<Budget>,
    pub common: Ref<Space>,
    pub handles: Lock<Handles>,
    /// Threads that wait on an address.
    pub sleepers: Lock<Waiters>,
    pub(super) life: Lock<Life>,
    ended: AtomicBool,
    /// Ended or frozen: the one flag on the way to ring 3.
    halted: AtomicBool,
}

pub(super) struct Life {
    status: DomainStatus,
    when_ended: Option<Ref<Signal>>,
    pub threads: Tree<(u64, Ref<Thread>)>,
    frozen: bool,
    /// Counts thaws, so that a long operation can tell that the Domain has run meanwhile.
    thaws: u64,
    /// The threads that are not parked by a freeze.
    loose: usize,
    next_to_stir: u64,
}

impl Life {
    /// While this is the same, no thread has run.
    pub fn stillness(&self) -> Result<u64> {
        require(self.status.ending == 0, Error::Dead)?;
        require(self.frozen && self.loose == 0, Error::Running)?;
        Ok(self.thaws)
    }

    fn holds_threads(&self) -> bool {
        self.frozen && self.status.ending == 0
    }

    fn stir(&mut self) -> Result<()> {
        in_batches(|| {
            let Some((id, thread)) = self.threads.first_from(self.next_to_stir).cloned() else {
                return Ok(false);
            };
            self.next_to_stir = id + 1;
            let thawed =
                if self.holds_threads() { None } else { thread.state.lock().frozen.take() };
            match thawed {
                Some(body) => self.set_loose(body),
                None => thread.wake(false),
            }
            Ok(true)
        })
    }

    fn set_loose(&mut self, body: Node<Body>) {
        self.loose += 1;
        scheduler::wake(body, true);
    }
}

impl Domain {
    pub fn new(
        budget: &Ref<Budget>,
        when_ended: Option<Ref<Signal>>,
        frozen: bool,
    ) -> Result<Ref<Domain>> {
        let (status, threads) = (DomainStatus::default(), Tree::new());
        let life =
            Life { status, when_ended, threads, frozen, thaws: 0, loose: 0, next_to_stir: 0 };
        let domain = Domain {
            budget: budget.clone(),
            common: Space::common(budget)?,
            handles: Lock::new(Handles::EMPTY),
            sleepers: Lock::new(Waiters::EMPTY),
            life: Lock::new(life),
            ended: AtomicBool::new(false),
            halted: AtomicBool::new(frozen),
        };
        let domain = Ref::new(budget, domain)?;
        Budget::admit_domain(budget, &domain)?;
        Ok(domain)
    }

    /// Adds a capability to the table, which grows if need be.
    pub fn install(&self, capability: Capability, rights: Rights) -> Result<Handle> {
        let mut handles = self.handles.lock();
        handles.reserve(1, &self.budget)?;
        handles.insert(capability, rights)
    }

    pub fn status(&self) -> DomainStatus {
        self.life.lock().status
    }

    #[inline]
    pub fn is_halted(&self) -> bool {
        self.halted.load(SeqCst)
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(SeqCst)
    }

    fn halt(&self, life: &mut Life) {
        self.halted.store(true, SeqCst);
        life.next_to_stir = 0;
        let others = self.common.viewers.cpus() & !(1 << arch::cpu());
        arch::cpus_in(others).for_each(|cpu| arch::interrupt(cpu, Vector::SCHEDULE));
    }

    /// Takes constant time. Only the first ending counts.
    pub fn end(this: &Ref<Domain>, ending: Ending, detail: u64) {
        let mut life = this.life.lock();
        if life.status.ending == 0 {
            life.status = DomainStatus { ending: ending as u64, detail };
            this.ended.store(true, SeqCst);
            this.halt(&mut life);
            life.when_ended.take().inspect(|signal| _ = signal.raise());
            this.defer();
        }
    }

    /// Ends a Domain that nobody has been given, without telling anyone.
    pub fn abandon(this: &Ref<Domain>) {
        this.life.lock().when_ended = None;
        Domain::end(this, Ending::Killed, 0);
    }

    pub fn freeze(&self) -> Result<()> {
        let mut life = self.life.lock();
        require(life.status.ending == 0, Error::Dead)?;
        if !core::mem::replace(&mut life.frozen, true) {
            self.halt(&mut life);
        }
        life.stir()?;
        if life.loose == 0 { Ok(()) } else { Err(Stop::Busy) }
    }

    pub fn thaw(&self) -> Result<()> {
        let mut life = self.life.lock();
        require(life.status.ending == 0, Error::Dead)?;
        if core::mem::take(&mut life.frozen) {
            (life.thaws, life.next_to_stir) = (life.thaws + 1, 0);
            self.halted.store(false, SeqCst);
        }
        life.stir()
    }

    /// Starts a new thread, or parks it if the Domain is frozen.
    pub fn admit(&self, body: Node<Body>) -> Result<()> {
        let thread = body.thread.clone();
        let member = Node::new(&thread.budget, (thread.id(), thread.clone()))?;
        let mut life = self.life.lock();
        require(life.status.ending == 0, Error::Dead)?;
        thread.budget.charge_thread()?;
        life.threads.insert(member);
        if life.frozen {
            thread.state.lock().frozen = Some(body);
        } else {
            life.set_loose(body);
        }
        Ok(())
    }

    /// Parks a thread that has found its Domain frozen, or lets it go on if that is over.
    pub fn park(&self, mut body: Node<Body>) {
        // A clone is about to share the page, and the entry stub must not write to it then.
        body.frame = None;
        // A fault that failed now could not be delivered. Its instruction will fault again.
        if let Some(Trap::PageFault { .. }) = body.pending {
            (body.pending, body.chance) = (None, Chance::First);
        }
        let mut life = self.life.lock();
        life.loose -= 1;
        if life.holds_threads() {
            let thread = body.thread.clone();
            thread.state.lock().frozen = Some(body);
        } else {
            life.set_loose(body);
        }
    }

    pub fn dismiss(&self, thread: &Ref<Thread>) {
        let mut life = self.life.lock();
        life.loose -= 1;
        life.threads.remove(thread.id());
        thread.budget.refund_thread();
    }
}

impl Object for Domain {
    fn attend(this: &Ref<Domain>) -> Result<()> {
        this.life.lock().stir()?;
        if this.handles.lock().close_some() {
            return Err(Stop::Again);
        }
        this.budget.dismiss(this.id());
        Ok(())
    }
}
