//! Keeping still for a snapshot, and waking as a clone.
//!
//! A clone is an exact copy, but all of its sessions are new. So while the snapshot is taken, the
//! event thread holds the lock of everything that a clone must change: no other thread can be in
//! the middle of a ring, or of drawing a random number. It lets go in the original when the next
//! order comes, and in a clone once it has made the changes.

use bulkhead_abi::call::NEVER;
use bulkhead_abi::channel::{CLONED_KEY, Lane};
use bulkhead_abi::launch::{NoticeKind, OutcomeKind, Renewal};
use bulkhead_abi::network::NETWORK_KEY;
use bulkhead_base::random;
use bulkhead_process::end_compartment;
use bulkhead_task::Port;
use zerocopy::{FromBytes, IntoBytes};

use super::Session;
use super::orders::Orders;

pub enum Awakening {
    /// It may have missed any Signal but the switch's.
    Original {
        has_switch_rung: bool,
    },
    Clone(Renewal),
}

/// `serial` is the value of the order.
pub fn keep_still(port: &Port, session: &Session, serial: u32) -> Awakening {
    // In the order in which any other thread would take them.
    let stack = bulkhead_inet::hold();
    let mut rings = Lane::ALL.map(|lane| session.ring(lane));
    let generator = random::hold();

    let [orders, notices, ..] = &mut rings;
    let (mut is_told, mut has_switch_rung) = (false, false);
    loop {
        is_told = is_told || notices.notify(NoticeKind::Still, serial.as_bytes());
        // The snapshot may catch this thread anywhere. A clone's new ring then seems to hold the
        // next order, and only its Port can tell that it is not the original.
        let is_over = !orders.look(1).is_ok_and(|view| view.total == 0 && !view.other_finished);
        match port.wait(if is_over { 0 } else { NEVER }) {
            Ok(CLONED_KEY) => break,
            Err(_) if is_over => return Awakening::Original { has_switch_rung },
            key => has_switch_rung |= key == Ok(NETWORK_KEY),
        }
    }

    rings.iter_mut().for_each(|ring| ring.rewind());
    let order = Orders::default().next(&mut rings[0]).ok().flatten();
    let Some(renewal) = order.and_then(|order| Renewal::read_from_bytes(&order.bytes).ok()) else {
        end_compartment(OutcomeKind::OutOfMemory, 0)
    };
    generator.seed(renewal.seed);
    drop(rings);
    stack.renew(renewal.interface);
    Awakening::Clone(renewal)
}
