//! The ring to one port, and the line of senders that wait for room in it.
//!
//! A sender that waits holds up all of its other packets, so a port may keep senders waiting for only
//! [`PATIENCE`] for each [`QUOTA`] that it takes. Beyond that it is *stalled*: nobody waits for it, and
//! it loses packets until it has emptied half of its ring.

use alloc::collections::VecDeque;
use core::convert::Infallible;

use bulkhead_abi::network::{RING_SIZE, Record};
use bulkhead_packet_ring::{Packet, Producer, footprint};
use bulkhead_task::Bucket;

pub const PATIENCE: u64 = 100_000_000;
const QUOTA: u32 = RING_SIZE / 4 * 3;

/// The uplink can hardly wait, so other senders leave it part of the ring for a while after each packet.
const UPLINK_ROOM: u32 = RING_SIZE / 4;
const UPLINK_CLAIM: u64 = 5_000_000_000;

pub enum Admission {
    Enter,
    Wait,
    Drop,
}

pub struct Outlet {
    ring: Producer,
    pub bucket: Bucket,
    /// The lengths of the packets that the rate has kept unpublished.
    withheld: u32,
    /// The first keeps its place until it has had its turn.
    pub line: VecDeque<usize>,
    /// How long senders have waited since the last quota, up to `waiting_since` if some still do.
    waited: u64,
    waiting_since: u64,
    /// Towards the next quota, or since it stalled.
    taken: u32,
    is_stalled: bool,
    /// Who has sent the most of late, if anyone has, and by how much: Boyer and Moore's vote.
    heaviest: (usize, u32),
    uplink_claim_until: u64,
    has_lost_grace: bool,
}

impl Outlet {
    pub fn new(ring: Producer, rate: u64) -> Self {
        Outlet {
            ring,
            bucket: Bucket::new(rate),
            withheld: 0,
            line: VecDeque::new(),
            waited: 0,
            waiting_since: 0,
            taken: 0,
            is_stalled: false,
            heaviest: (0, 0),
            uplink_claim_until: 0,
            has_lost_grace: false,
        }
    }

    /// After `Wait`, the line has room for the sender.
    #[inline]
    pub fn admit(&mut self, sender: usize, length: usize, now: u64) -> Admission {
        let size = footprint(length);
        if self.is_stalled && self.ring.backlog() <= RING_SIZE / 2 {
            (self.is_stalled, self.taken, self.waited) = (false, 0, 0);
        }
        if self.is_stalled {
            // A flood's victim still hears from others, but not so much that it never catches up.
            if sender == self.heaviest.0 || self.taken >= QUOTA || !self.ring.has_room(length) {
                return Admission::Drop;
            }
            self.taken += size;
            return Admission::Enter;
        }
        let room = RING_SIZE - if now < self.uplink_claim_until { UPLINK_ROOM } else { 0 };
        let is_next = self.line.front().is_none_or(|&first| first == sender);
        if !(is_next && self.ring.is_down_to_or_wait(room - size)) {
            return self.line.try_reserve(1).map_or(Admission::Drop, |()| Admission::Wait);
        }
        self.taken += size;
        if self.taken >= QUOTA {
            (self.taken, self.waited, self.waiting_since) = (0, 0, now);
        }
        self.heaviest = match self.heaviest {
            (heaviest, lead) if heaviest == sender => (sender, (lead + size).min(RING_SIZE)),
            (heaviest, lead) if lead >= size => (heaviest, lead - size),
            (_, lead) => (sender, size - lead),
        };
        Admission::Enter
    }

    /// For each packet from the uplink. A port that has used up its grace gets none until it has
    /// emptied half of its ring, and one whose rate fills its ring gets none at all.
    #[inline]
    pub fn holds_up_uplink(&mut self, length: usize, is_grace_used_up: bool, now: u64) -> bool {
        self.uplink_claim_until = now + UPLINK_CLAIM;
        self.has_lost_grace &= self.ring.backlog() > RING_SIZE / 2;
        if self.has_lost_grace || self.bucket.is_limited() || self.ring.has_room_or_wait(length) {
            return false;
        }
        self.has_lost_grace = is_grace_used_up;
        !is_grace_used_up
    }

    pub fn join(&mut self, sender: usize, now: u64) {
        if self.line.is_empty() {
            self.waiting_since = now;
        }
        self.line.push_back(sender);
    }

    pub fn leave(&mut self, sender: usize, now: u64) {
        if let Some(place) = self.line.iter().position(|&other| other == sender) {
            self.line.remove(place);
            self.waited += now.saturating_sub(core::mem::replace(&mut self.waiting_since, now));
        }
    }

    /// When it will count as stalled, if nothing changes.
    pub fn deadline(&self) -> Option<u64> {
        (!self.line.is_empty()).then(|| self.waiting_since + PATIENCE.saturating_sub(self.waited))
    }

    /// Returns those that were waiting.
    pub fn stall(&mut self) -> VecDeque<usize> {
        (self.is_stalled, self.taken) = (true, 0);
        core::mem::take(&mut self.line)
    }

    /// Adds `head`, and then `packet` from `skip` on, unless there is no room. The two must make up
    /// the record's length, or the rest would show what was in the ring before.
    #[inline]
    pub fn push(&mut self, record: Record, head: &[u8], packet: &Packet, skip: usize) {
        let pushed = self.ring.push(record, |mut room| {
            room.write(0, head);
            room.copy(head.len(), packet, skip);
            Ok::<_, Infallible>(())
        });
        if pushed.is_some() && self.bucket.is_limited() {
            self.withheld += record.length;
        }
    }

    /// Publishes what the rate allows, and says whether to ring, and how many records it read.
    #[inline]
    pub fn publish(&mut self, now: u64) -> (bool, usize) {
        if !self.bucket.is_limited() {
            return (self.ring.publish(), 0);
        }
        // The port can rewrite the lengths in its ring, so each step pays its share of the true sum.
        let (mut unpublished, mut records) = (u64::from(self.ring.unpublished()), 0);
        let wanted = self.ring.publish_while(|step| {
            records += 1;
            let is_open = self.bucket.is_open(now);
            if is_open {
                let share = (u64::from(self.withheld) * u64::from(step) / unpublished) as u32;
                self.bucket.spend(share, now);
                self.withheld -= share;
                unpublished -= u64::from(step);
            }
            is_open
        });
        (wanted, records)
    }

    pub fn is_withholding(&self) -> bool {
        self.ring.unpublished() != 0
    }
}
