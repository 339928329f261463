//! A queue of waiting threads, in order of what they wait for and then of arrival.

use super::{Budget, Thread};
use crate::Result;
use crate::pages::Ref;
use crate::tree::{Node, Tree};

/// What is waited for: an object and an offset in it, or a deadline.
pub type Place = (u64, u64);
type Key = (Place, u64);
type Entry = (Key, (Option<Ref<Thread>>, u32));

/// A thread can be in two queues at once.
#[derive(Clone, Copy)]
pub enum Slot {
    Event,
    Timer,
}

/// A thread's node for a queue, or else where in the queue that is.
pub enum Ticket {
    Held(Node<Entry>),
    Queued(Key),
}

impl Ticket {
    pub fn new(budget: &Ref<Budget>) -> Result<Ticket> {
        Node::new(budget, (((0, 0), 0), (None, 0))).map(Ticket::Held)
    }
}

pub struct Waiters {
    entries: Tree<Entry>,
    arrivals: u64,
}

impl Waiters {
    pub const EMPTY: Waiters = Waiters { entries: Tree::new(), arrivals: 0 };

    pub fn enter(&mut self, thread: &Ref<Thread>, slot: Slot, place: Place, mask: u32) {
        self.arrivals += 1;
        let key = (place, self.arrivals);
        let ticket = core::mem::replace(
            &mut thread.state.lock().tickets[slot as usize],
            Ticket::Queued(key),
        );
        let Ticket::Held(mut node) = ticket else { unreachable!("a thread leaves each queue") };
        *node = (key, (Some(thread.clone()), mask));
        self.entries.insert(node);
    }

    /// Whether the thread was still there.
    pub fn leave(&mut self, thread: &Thread, slot: Slot) -> bool {
        let Ticket::Queued(key) = thread.state.lock().tickets[slot as usize] else { return false };
        self.release(key, slot).is_some()
    }

    fn release(&mut self, key: Key, slot: Slot) -> Option<(Ref<Thread>, u32)> {
        let mut node = self.entries.remove(key)?;
        let (thread, mask) = (node.1.0.take()?, node.1.1);
        thread.state.lock().tickets[slot as usize] = Ticket::Held(node);
        Some((thread, mask))
    }

    pub fn first_place(&self) -> Option<Place> {
        self.entries.first().map(|entry| entry.0.0)
    }

    pub fn at(&self, place: Place) -> impl Iterator<Item = &Entry> {
        let from = move |arrival| {
            self.entries.first_from((place, arrival)).filter(|entry| entry.0.0 == place)
        };
        let mut next = 0;
        core::iter::from_fn(move || from(next).inspect(|entry| next = entry.0.1 + 1))
    }

    /// The number of the latest arrival.
    pub fn arrivals(&self) -> u64 {
        self.arrivals
    }

    /// Takes out, without waking it, the first thread at `place`.
    pub fn take(&mut self, slot: Slot, place: Place) -> Option<Ref<Thread>> {
        self.take_among(slot, place, !0, u64::MAX).map(|(thread, _)| thread)
    }

    /// The same, of those whose masks overlap this one, up to the arrival numbered `last`.
    pub fn take_among(
        &mut self,
        slot: Slot,
        place: Place,
        mask: u32,
        last: u64,
    ) -> Option<(Ref<Thread>, u32)> {
        let key = self.at(place).find(|(_, waiter)| waiter.1 & mask != 0)?.0;
        (key.1 <= last).then(|| self.release(key, slot))?
    }

    /// Whether there was one to wake.
    pub fn wake_one(&mut self, place: Place, hand_over: bool) -> bool {
        self.take(Slot::Event, place).map(|thread| thread.wake(hand_over)).is_some()
    }
}
