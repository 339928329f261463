//! The stack ends with its compartment, but what the programs wrote should still arrive.

use alloc::sync::Arc;

use bulkhead_base::Wake;
use bulkhead_base::clock::{self, SECOND};

use crate::stack::{self, Stack, with_stack};
use crate::wires::Way;

/// How long it waits for the next acknowledgement, and for all of them.
const PATIENCE: u64 = 5 * SECOND;
const LONGEST_WAIT: u64 = 60 * SECOND;

pub struct Ending {
    waiter: Arc<dyn Wake>,
    least_outstanding: usize,
    give_up_at: u64,
    latest: u64,
}

/// For a compartment whose programs have ended, and whose files are closed. Returns whether it may go.
/// If not, `waiter` is woken when it may. One that is being killed waits for nothing.
pub fn wind_down(waiter: Arc<dyn Wake>, is_killed: bool) -> bool {
    !stack::is_started()
        || with_stack(|stack| {
            let now = clock::monotonic();
            let (give_up_at, latest) = (now + PATIENCE, now + LONGEST_WAIT);
            stack.ending.get_or_insert(Ending {
                waiter,
                least_outstanding: usize::MAX,
                give_up_at,
                latest,
            });
            let may_go = is_killed || stack.ending_waits_until(now).is_none();
            if may_go {
                stack.ending = None;
                stack.streams.give_up();
            }
            may_go
        })
}

impl Stack {
    /// Returns when to look again.
    #[inline]
    pub fn review_ending(&mut self, now: u64) -> u64 {
        let Some(waiter) = self.ending.as_ref().map(|ending| ending.waiter.clone()) else {
            return u64::MAX;
        };
        self.ending_waits_until(now).unwrap_or_else(|| {
            waiter.wake();
            u64::MAX
        })
    }

    fn ending_waits_until(&mut self, now: u64) -> Option<u64> {
        let (ending, ring) = (self.ending.as_mut()?, &self.wires.get(Way::Ethernet)?.sender);
        let in_ring = if ring.is_down_to_or_wait(0) { 0 } else { ring.backlog().max(1) as usize };
        let outstanding = in_ring + self.streams.outstanding();
        if outstanding < ending.least_outstanding {
            (ending.least_outstanding, ending.give_up_at) =
                (outstanding, ending.latest.min(now + PATIENCE));
        }
        (outstanding > 0 && now < ending.give_up_at).then_some(ending.give_up_at)
    }
}
