//! What one inotify instance watches, and the events that it has not yet read.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Mutex, Result, WaitQueue};
use hashbrown::HashTable;

use super::{Changes, Event, Inotify};
use crate::Sink;
use crate::bytes::mix;
use crate::node::Node;

/// A `struct inotify_event`. Names are padded to a multiple of it.
const HEADER: usize = 16;
const OVERFLOW: [u32; 4] = [u32::MAX, Changes::OVERFLOW.bits(), 0, 0];

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    pub readable: WaitQueue,
}

#[derive(Default)]
struct State {
    watches: HashTable<(i32, Arc<Node>)>,
    last_id: i32,
    /// Each as the program will read it.
    records: VecDeque<Vec<u8>>,
    /// How many records come before the report that some were lost. It needs no memory of its own.
    overflow_after: Option<usize>,
}

fn hash(id: i32) -> u64 {
    mix(0, id as u64)
}

fn header(words: [u32; 4]) -> [u8; HEADER] {
    core::array::from_fn(|index| words[index / 4].to_ne_bytes()[index % 4])
}

impl State {
    fn push(&mut self, id: i32, Event { change, name, cookie, .. }: Event) -> Result<()> {
        if self.records.len() == Inotify::MAX_EVENTS {
            return Err(Errno::ENOSPC);
        }
        let padded = if name.is_empty() { 0 } else { (name.len() + 1).next_multiple_of(HEADER) };
        let mut record = Vec::new();
        record.try_reserve_exact(HEADER + padded)?;
        record.extend_from_slice(&header([id as u32, change.bits(), cookie, padded as u32]));
        record.extend_from_slice(name);
        record.resize(HEADER + padded, 0);
        if self.records.back() != Some(&record) || self.overflow_after == Some(self.records.len()) {
            self.records.try_reserve(1)?;
            self.records.push_back(record);
        }
        Ok(())
    }
}

impl Queue {
    pub fn add(&self, id: i32, event: Event) {
        let mut state = self.state.lock();
        if state.push(id, event).is_err() && state.overflow_after.is_none() {
            state.overflow_after = Some(state.records.len());
        }
        drop(state);
        self.readable.wake_all();
    }

    /// Gives whole records. Fails with `EAGAIN` if there is none, and `EINVAL` if none fits.
    pub fn read(&self, sink: &mut Sink) -> Result<()> {
        let (state, overflow) = (&mut *self.state.lock(), header(OVERFLOW));
        loop {
            let record: &[u8] = match state.overflow_after {
                Some(0) => &overflow,
                _ => state.records.front().ok_or(Errno::EAGAIN)?,
            };
            if record.len() > sink.remaining() {
                return Err(Errno::EINVAL);
            }
            sink.put(record)?;
            if state.overflow_after != Some(0) {
                state.records.pop_front();
            }
            state.overflow_after = state.overflow_after.and_then(|count| count.checked_sub(1));
        }
    }

    pub fn is_empty(&self) -> bool {
        let state = self.state.lock();
        state.records.is_empty() && state.overflow_after.is_none()
    }

    /// In bytes.
    pub fn unread(&self) -> usize {
        let state = self.state.lock();
        let overflow = state.overflow_after.map_or(0, |_| HEADER);
        state.records.iter().map(Vec::len).sum::<usize>() + overflow
    }

    /// Gives `mark` a new watch descriptor, and keeps that if it succeeds. Descriptors rise, and are
    /// used again only after they have wrapped round.
    pub fn start_watch(
        &self,
        node: &Arc<Node>,
        mark: impl FnOnce(i32) -> Result<()>,
    ) -> Result<i32> {
        let (mut state, rehash) = (self.state.lock(), |watch: &(i32, _)| hash(watch.0));
        state.watches.try_reserve(1, rehash).map_err(|_| Errno::ENOMEM)?;
        let mut id = state.last_id % i32::MAX + 1;
        while state.watches.find(hash(id), |watch| watch.0 == id).is_some() {
            id = id % i32::MAX + 1;
        }
        mark(id)?;
        state.watches.insert_unique(hash(id), (id, node.clone()), rehash);
        state.last_id = id;
        Ok(id)
    }

    pub fn end_watch(&self, id: i32) {
        let mut state = self.state.lock();
        let Ok(watch) = state.watches.find_entry(hash(id), |watch| watch.0 == id) else { return };
        watch.remove();
        drop(state);
        self.add(id, Event::plain(Changes::IGNORED));
    }

    pub fn watched(&self, id: i32) -> Option<Arc<Node>> {
        self.state.lock().watches.find(hash(id), |watch| watch.0 == id).map(|watch| watch.1.clone())
    }

    pub fn take_watches(&self) -> impl Iterator<Item = Arc<Node>> {
        core::mem::take(&mut self.state.lock().watches).into_iter().map(|watch| watch.1)
    }
}
