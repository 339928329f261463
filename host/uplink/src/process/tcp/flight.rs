//! How much TCP may be on its way to one member. The switch drops what does not fit in the member's
//! ring, and it is far cheaper not to send that than to send it again.

use bulkhead_abi::network::LARGEST_MTU;

/// Three segments of the largest size. The rest of the ring is for datagrams and neighbours.
const LIMIT: u64 = 3 * (LARGEST_MTU as u64 - 60);
/// At a limited rate, packets wait in the ring. A tenth of a second's worth keeps the member busy
/// and sets off no retransmission, as long as it is a few segments.
const LEAST_LIMIT: u64 = 6 << 10;

pub struct Flight {
    unacknowledged: usize,
    limit: usize,
}

impl Flight {
    /// `rate` is in bytes a second, or zero.
    pub fn new(rate: u64) -> Self {
        let limit = if rate == 0 { LIMIT } else { (rate / 10).clamp(LEAST_LIMIT, LIMIT) };
        Flight { unacknowledged: 0, limit: limit as usize }
    }

    /// How much the next stream may send in its turn. Small turns would shatter the streams into
    /// ever more segments, so there are none.
    pub fn allowance(&self) -> Option<usize> {
        let (room, turn) = (self.limit.saturating_sub(self.unacknowledged), self.limit / 3);
        (room >= turn / 4).then(|| room.min(turn))
    }

    /// `counted` is what one stream has added to the total so far.
    pub fn recount(&mut self, counted: &mut usize, unacknowledged: usize) {
        self.unacknowledged = self.unacknowledged - *counted + unacknowledged;
        *counted = unacknowledged;
    }
}
