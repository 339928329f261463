//! Bytes on their way to a socket. Queueing never waits; credit is what bounds the queue.

use std::cell::{Cell, RefCell};
use std::io;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

#[derive(Default)]
pub struct Outbox {
    urgent: RefCell<Vec<u8>>,
    bulk: RefCell<Vec<u8>>,
    closed: Cell<bool>,
    changed: Notify,
}

impl Outbox {
    /// Queues one whole message, ahead of any that `push_bulk` has queued.
    pub fn push(&self, parts: &[&[u8]]) {
        self.append(&self.urgent, parts);
    }

    pub fn push_bulk(&self, parts: &[&[u8]]) {
        self.append(&self.bulk, parts);
    }

    fn append(&self, queue: &RefCell<Vec<u8>>, parts: &[&[u8]]) {
        parts.iter().for_each(|part| queue.borrow_mut().extend_from_slice(part));
        self.changed.notify_one();
    }

    pub fn backlog(&self) -> usize {
        self.urgent.borrow().len() + self.bulk.borrow().len()
    }

    pub fn close(&self) {
        self.closed.set(true);
        self.changed.notify_one();
    }

    pub fn take(&self) -> Vec<u8> {
        let (mut urgent, bulk) = (self.urgent.take(), self.bulk.take());
        if urgent.is_empty() {
            return bulk;
        }
        urgent.extend(bulk);
        urgent
    }

    /// Returns `None` once the outbox is closed and empty.
    pub async fn next(&self) -> Option<Vec<u8>> {
        while self.backlog() == 0 && !self.closed.get() {
            self.changed.notified().await;
        }
        Some(self.take()).filter(|bytes| !bytes.is_empty())
    }

    pub async fn drain_into(&self, mut socket: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(bytes) = self.next().await {
            socket.write_all(&bytes).await?;
        }
        Ok(())
    }
}
