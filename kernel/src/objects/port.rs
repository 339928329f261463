//! Ports, and the Signals that are raised on them. A Signal brings its own place in the queue, so
//! raising one never allocates, and raising it twice queues it once.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bulkhead_kernel_abi::call::Error;

use super::{Budget, Slot, Thread, Waiters};
use crate::arch::{self, Lock};
use crate::pages::{Object, Ref, Weak};
use crate::tree::{Node, Tree};
use crate::{Result, Stop, require};

/// Keyed by order of arrival.
type Entry = (u64, Weak<Signal>);

pub struct Port(Lock<Queues>);

struct Queues {
    raised: Tree<Entry>,
    arrivals: u64,
    waiters: Waiters,
}

pub struct Signal {
    pub(super) port: Ref<Port>,
    key: u64,
    revoked: AtomicBool,
    /// Its node, or else its key in the Port's queue.
    ticket: Lock<(Option<Node<Entry>>, u64)>,
}

impl Object for Port {}

impl Port {
    pub fn new(budget: &Ref<Budget>) -> Result<Ref<Port>> {
        let queues = Queues { raised: Tree::new(), arrivals: 0, waiters: Waiters::EMPTY };
        Ref::new(budget, Port(Lock::new(queues)))
    }

    /// Returns a key, or else queues the thread and gives `None`.
    pub fn take_or_wait(&self, thread: &Ref<Thread>, deadline: u64) -> Result<Option<u64>> {
        let mut queues = self.0.lock();
        if let Some(node) = queues.raised.remove_first() {
            let signal = node.1.upgrade().ok_or(Stop::Again)?;
            signal.ticket.lock().0 = Some(node);
            return if signal.revoked.load(SeqCst) {
                Err(Stop::Again)
            } else {
                Ok(Some(signal.key))
            };
        }
        require(!arch::has_passed(deadline), Error::TimedOut)?;
        queues.waiters.enter(thread, Slot::Event, (0, 0), !0);
        Ok(None)
    }

    pub fn leave(&self, thread: &Thread) -> bool {
        self.0.lock().waiters.leave(thread, Slot::Event)
    }
}

impl Signal {
    pub fn new(port: Ref<Port>, budget: &Ref<Budget>, key: u64) -> Result<Ref<Signal>> {
        // The key comes back as a call's result, where a negative number is an error.
        require(key <= i64::MAX as u64, Error::BadArgument)?;
        let signal =
            Signal { port, key, revoked: AtomicBool::new(false), ticket: Lock::new((None, 0)) };
        let signal = Ref::new(budget, signal)?;
        signal.ticket.lock().0 = Some(Node::new(budget, (0, signal.downgrade()))?);
        Ok(signal)
    }

    pub fn raise(&self) -> Result<()> {
        require(!self.revoked.load(SeqCst), Error::Dead)?;
        let mut queues = self.port.0.lock();
        let mut ticket = self.ticket.lock();
        if let Some(mut node) = ticket.0.take() {
            queues.arrivals += 1;
            ((*node).0, ticket.1) = (queues.arrivals, queues.arrivals);
            queues.raised.insert(node);
            queues.waiters.wake_one((0, 0), true);
        }
        Ok(())
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked.load(SeqCst)
    }

    pub fn revoke(&self) {
        self.revoked.store(true, SeqCst);
    }
}

impl Object for Signal {
    fn dismantle(&mut self) -> Result<()> {
        // Arrivals are never numbered twice, so an old key finds nothing.
        self.port.0.lock().raised.remove(self.ticket.get_mut().1);
        Ok(())
    }
}
