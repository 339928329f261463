//! All that the driver knows, in memory that outlives it.
//!
//! A step first does what nobody can see yet, such as filling a buffer. Then it is *committed*, by one
//! store. Only then is it shown to the device or to a client, in a way that does no harm if it is
//! done twice. So a successor shows the last commit again, and goes on from there.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering, compiler_fence};

use bulkhead_abi::channel::{Lane, MAX_SESSIONS, NOTES_SIZE};
use bulkhead_task::{Grants, Result, Space};

use crate::frames::Deframer;

/// How far the bytes to and from the host have got.
#[derive(Clone, Copy)]
pub struct Stream {
    pub is_started: u16,
    /// Inbound buffers that have been read, modulo 2^16, and the bytes of the next.
    pub taken: u16,
    pub offset: usize,
    pub deframer: Deframer,
    /// Outbound buffers that have been offered, and the bytes in the next.
    pub sealed: u16,
    pub filled: usize,
}

#[derive(Clone, Copy)]
pub struct LaneState {
    /// In its ring.
    pub position: u32,
    /// What the lane's sender may still send.
    pub credit: u32,
    pub is_ended: u32,
}

pub type Lanes = [LaneState; Lane::ALL.len()];

/// The new state of one lane.
#[derive(Clone, Copy)]
pub struct Change {
    pub slot: u32,
    pub owner: u64,
    pub index: usize,
    pub state: LaneState,
}

struct Slot {
    owner: AtomicU64,
    lanes: Lanes,
}

struct Step {
    stream: Stream,
    /// That of the last step that had one.
    change: Change,
}

struct Layout {
    /// Which of the two steps is the last commit.
    turn: AtomicUsize,
    steps: [Step; 2],
    slots: [Slot; MAX_SESSIONS],
}

const _: () = assert!(size_of::<Layout>() as u64 <= NOTES_SIZE);

pub struct Notes {
    /// As it will be after the next commit.
    pub stream: Stream,
    kept: &'static mut Layout,
}

/// What a slot knows a session by. Zero is nobody.
pub fn owner(number: u32) -> u64 {
    u64::from(number) + 1
}

/// A successor sees all stores before it, or none after it.
fn in_order(store: impl FnOnce()) {
    compiler_fence(Ordering::SeqCst);
    store();
    compiler_fence(Ordering::SeqCst);
}

impl Notes {
    pub fn open(grants: Grants, space: &Space) -> Result<Self> {
        // SAFETY: it stays mapped, any bytes are a `Layout`, and only one driver runs at a time.
        let kept = unsafe { &mut *(space.share(&grants.take("notes"))? as *mut Layout) };
        let Step { stream, change } = kept.steps[*kept.turn.get_mut()];
        let mut notes = Notes { stream, kept };
        notes.apply(change);
        Ok(notes)
    }

    pub fn lanes(&self, slot: u32) -> &Lanes {
        &self.kept.slots[slot as usize].lanes
    }

    /// Returns false, and changes nothing, if an earlier driver has served that session.
    pub fn adopt(&mut self, slot: u32, number: u32, lanes: Lanes) -> bool {
        let (slot, owner) = (&mut self.kept.slots[slot as usize], owner(number));
        let is_new = *slot.owner.get_mut() != owner;
        if is_new {
            slot.lanes = lanes;
            in_order(|| slot.owner.store(owner, Ordering::Relaxed));
        }
        is_new
    }

    pub fn commit(&mut self, change: Option<Change>) {
        let Layout { turn, steps, .. } = self.kept;
        let last = *turn.get_mut();
        steps[last ^ 1] =
            Step { stream: self.stream, change: change.unwrap_or(steps[last].change) };
        in_order(|| turn.store(last ^ 1, Ordering::Relaxed));
        change.into_iter().for_each(|change| self.apply(change));
    }

    fn apply(&mut self, Change { slot, owner, index, state }: Change) {
        let slot = &mut self.kept.slots[slot as usize];
        if *slot.owner.get_mut() == owner {
            slot.lanes[index] = state;
        }
    }
}
