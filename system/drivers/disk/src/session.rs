//! One client's ring. Whatever is wrong with it fails that client's batch, and nothing else.

use bulkhead_abi::storage::{Completion, DiskRing, DiskTerms, RING_LENGTH};
use bulkhead_abi::tasks::RosterEntry;
use bulkhead_task::{Bucket, Budget, Capability, Memory, Signal};
use zerocopy::IntoBytes;

use crate::block::BlockDevice;
use crate::request::{PIECE_BLOCKS, Piece};

pub struct Session {
    pub payer: Budget,
    pub bucket: Bucket,
    pub is_closing: bool,
    terms: DiskTerms,
    memory: Memory,
    addresses: Memory,
    doorbell: Signal,
    batch: Option<Batch>,
}

struct Batch {
    /// Our own copy, in which `completed` counts the requests that have been issued.
    ring: DiskRing,
    in_flight: u32,
}

impl Batch {
    fn is_issued(&self) -> bool {
        self.ring.completion.completed == self.ring.submitted
    }

    fn give_up(&mut self) {
        self.ring.completion = Completion { completed: self.ring.submitted, failed: 1 };
    }
}

impl Session {
    pub fn open(entry: &RosterEntry) -> Self {
        let terms: DiskTerms = zerocopy::transmute!(entry.terms);
        let doorbell = Signal::adopt(entry.doorbell);
        // The last driver may have ended just as it was about to ring.
        doorbell.raise();
        Session {
            payer: Budget::adopt(entry.payer),
            bucket: Bucket::new(terms.rate),
            is_closing: false,
            terms,
            memory: Memory::adopt(entry.memory),
            addresses: Memory::adopt(entry.addresses),
            doorbell,
            batch: None,
        }
    }

    /// Returns whether there is a new one to issue.
    pub fn take_batch(&mut self) -> bool {
        // The count is written after the requests, and so must be read before them.
        let mut ring = DiskRing::default();
        let (counts, requests) = ring.as_mut_bytes().split_at_mut(COUNTS_SIZE);
        if self.batch.is_some()
            || self.memory.read(0, counts).is_err()
            || self.memory.read(COUNTS_SIZE as u64, requests).is_err()
        {
            return false;
        }
        ring.completion.failed = 0;
        let count = ring.submitted.wrapping_sub(ring.completion.completed) as usize;
        let mut batch = Batch { ring, in_flight: 0 };
        if count > RING_LENGTH {
            batch.give_up();
        }
        self.batch = (count != 0).then_some(batch);
        (1..=RING_LENGTH).contains(&count)
    }

    /// The device must have room. Returns whether there is more.
    pub fn issue_piece(&mut self, device: &mut BlockDevice, now: u64) -> bool {
        let Some(batch) = self.batch.as_mut().filter(|batch| !batch.is_issued()) else {
            return false;
        };
        let next = &mut batch.ring.completion.completed;
        let request = &mut batch.ring.requests[*next as usize % RING_LENGTH];
        let mut pages = [0u64; PIECE_BLOCKS];
        let piece = Piece::cut_from(request, &self.terms).filter(|Piece { buffer, .. }| {
            let (offset, pages) = (8 * buffer.start as u64, &mut pages[..buffer.len()]);
            // What moves no data may be slow, and the device has room for only a few at once.
            (!pages.is_empty() || batch.in_flight == 0)
                && self.addresses.read(offset, pages.as_mut_bytes()).is_ok()
        });
        match piece {
            Some(piece) => {
                *next = next.wrapping_add((request.count == 0).into());
                batch.in_flight += 1;
                self.bucket.spend(piece.cost(), now);
                device.submit(self.terms.slot, &piece, &pages[..piece.buffer.len()]);
            }
            None => batch.give_up(),
        }
        !batch.is_issued()
    }

    /// The device has finished with one of its pieces.
    pub fn land(&mut self, has_failed: bool) {
        if let Some(batch) = &mut self.batch {
            batch.in_flight -= 1;
            batch.ring.completion.failed |= u32::from(has_failed);
        }
    }

    /// Tells the client of a batch that is complete. Returns whether the session can be closed now.
    pub fn settle(&mut self) -> bool {
        let is_over = |it: &mut Batch| it.in_flight == 0 && (it.is_issued() || self.is_closing);
        if let Some(Batch { ring, .. }) = self.batch.take_if(is_over) {
            // A copy is not atomic, and the client looks at the count to see that it is done.
            let Completion { completed, failed } = ring.completion;
            let _ = self.memory.write(size_of_val(&completed) as u64, failed.as_bytes());
            let _ = self.memory.write(0, completed.as_bytes());
            self.doorbell.raise();
        }
        self.is_closing && self.batch.is_none()
    }
}

const COUNTS_SIZE: usize = core::mem::offset_of!(DiskRing, requests);
