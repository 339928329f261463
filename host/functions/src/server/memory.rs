//! The bound on the bytes of all the bodies that are in memory.
//!
//! A request is refused if it does not fit. An answer cannot be, since its call has run: it may
//! overdraw, and then no request is admitted until enough has been sent. Only the network's thread
//! adds to the count.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hyper::body::Bytes;

/// So much of each body is not counted, so that uploads cannot crowd small calls out. The number of
/// connections bounds it.
const FREE: usize = 16 << 10;

pub struct Memory {
    limit: usize,
    used: AtomicUsize,
}

pub struct Charge {
    memory: Arc<Memory>,
    size: usize,
}

struct Held {
    bytes: Vec<u8>,
    _charge: Charge,
}

impl Memory {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn admit(self: &Arc<Self>) -> Option<Charge> {
        (self.used.load(Relaxed) <= self.limit).then(|| Charge { memory: self.clone(), size: 0 })
    }

    /// They count until they have been sent.
    pub fn hold(self: Arc<Self>, bytes: Vec<u8>) -> Bytes {
        let size = bytes.len().saturating_sub(FREE);
        self.used.fetch_add(size, Relaxed);
        Bytes::from_owner(Held { bytes, _charge: Charge { memory: self, size } })
    }
}

impl Charge {
    /// Returns whether there is room.
    pub fn grow_to(&mut self, size: usize) -> bool {
        let Memory { limit, used } = &*self.memory;
        let more = size.saturating_sub(FREE + self.size);
        let fits = more <= limit.saturating_sub(used.load(Relaxed));
        if fits {
            used.fetch_add(more, Relaxed);
            self.size += more;
        }
        fits
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.size, Relaxed);
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uploads_share_the_limit_and_leave_room_for_small_calls() {
        let memory = Memory::new(100);
        let (mut first, mut second) = (memory.admit().unwrap(), memory.admit().unwrap());
        assert!(first.grow_to(FREE + 60) && first.grow_to(FREE + 100));
        assert!(memory.admit().unwrap().grow_to(FREE));
        assert!(!second.grow_to(FREE + 1));
        drop(first);
        assert!(second.grow_to(FREE + 100));
    }

    #[test]
    fn unsent_answers_keep_requests_out() {
        let memory = Memory::new(100);
        let answer = memory.clone().hold(vec![0; FREE + 101]);
        assert!(memory.admit().is_none());
        drop(answer);
        assert!(memory.admit().is_some());
    }
}
