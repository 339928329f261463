//! A function's limit on concurrency, and the bounded queue before it.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::{Mutex, Notify};

/// The queue holds this many calls for each that may run, and at least so many.
const WAITING_EACH: u32 = 4;
const LEAST_WAITING: u32 = 16;
const MOST_WAITING_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Gate {
    limit: Cell<u32>,
    running: Cell<u32>,
    waiting: Cell<u32>,
    waiting_bytes: Cell<usize>,
    /// Held by the first in the queue. It is fair.
    turnstile: Mutex<()>,
    changed: Notify,
}

/// A place in the queue.
pub struct Ticket {
    gate: Rc<Gate>,
    bytes: usize,
}

/// The right to run.
pub struct Permit(Rc<Gate>);

impl Gate {
    /// Calls that run go on. With zero, those that wait are refused.
    pub fn set_limit(&self, limit: u32) {
        self.limit.set(limit);
        self.changed.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        self.limit.get() == 0
    }

    pub fn running(&self) -> u32 {
        self.running.get()
    }

    pub fn waiting(&self) -> u32 {
        self.waiting.get()
    }

    /// For a call whose payload has that size. `None` if the queue is full.
    pub fn queue(self: &Rc<Self>, bytes: usize) -> Option<Ticket> {
        let (limit, total) = (self.limit.get(), self.waiting_bytes.get() + bytes);
        let room = limit.saturating_sub(self.running()) + LEAST_WAITING.max(WAITING_EACH * limit);
        (limit > 0 && self.waiting() < room && total <= MOST_WAITING_BYTES).then(|| {
            self.waiting.update(|count| count + 1);
            self.waiting_bytes.set(total);
            Ticket { gate: self.clone(), bytes }
        })
    }

    /// `None` if it is closed.
    pub async fn pass(self: &Rc<Self>) -> Option<Permit> {
        let _first = self.turnstile.lock().await;
        while !self.is_closed() {
            if self.running() < self.limit.get() {
                self.running.update(|count| count + 1);
                return Some(Permit(self.clone()));
            }
            self.changed.notified().await;
        }
        None
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.gate.waiting.update(|count| count - 1);
        self.gate.waiting_bytes.update(|bytes| bytes - self.bytes);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.running.update(|count| count - 1);
        self.0.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_waits_for_one_that_runs_and_the_queue_is_bounded() {
        let gate = Rc::new(Gate::default());
        gate.set_limit(1);
        let first = gate.pass().await.unwrap();
        let tickets: Vec<_> = std::iter::from_fn(|| gate.queue(1)).collect();
        assert_eq!(tickets.len(), LEAST_WAITING as usize);
        drop(tickets);
        assert!(gate.queue(MOST_WAITING_BYTES + 1).is_none() && gate.queue(1).is_some());

        let (second, ()) = tokio::join!(gate.pass(), async { drop(first) });
        assert!(second.is_some() && gate.running() == 1);
        let (third, ()) = tokio::join!(gate.pass(), async { gate.set_limit(0) });
        assert!(third.is_none());
    }
}
