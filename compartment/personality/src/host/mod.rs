//! The compartment's sessions with the host, and the event thread that serves them.
//!
//! That thread never waits but on its Port. What may take long goes to a worker.

mod client;
mod console;
mod entries;
mod orders;
mod relay;
mod ring;
mod session;
mod stillness;
mod stream;

use bulkhead_abi::channel::{DOORBELL_KEY, FIRST_ENTRY_KEY, TABLE_CHANGED_KEY};
use bulkhead_abi::network::NETWORK_KEY;
use bulkhead_base::timer;
use bulkhead_process::{end_with_main_process, exit_with};
use bulkhead_socket::INTERFACE;
use bulkhead_task::Port;

pub use self::client::Client;
pub use self::console::Console;
use self::entries::Entries;
pub use self::entries::TABLE;
pub use self::ring::{Ring, Wires};
pub use self::session::{FIRST_SESSION, Session};
use self::stillness::{Awakening, keep_still};
pub use self::stream::Stream;
use crate::network;

pub fn serve(port: &Port, mut first: Client) -> ! {
    let mut entries = Entries::new(first.place().clone());
    loop {
        first.attend();
        // After the first, so that each guest's end is told before the compartment's.
        entries.clients().for_each(Client::attend);
        if let Some(outcome) = first.last_outcome() {
            exit_with(outcome);
        }
        end_with_main_process(first.has_nothing_to_tell() && entries.clients().next().is_none());
        let deadline = timer::run_due().min(bulkhead_inet::attend());
        if let Some(serial) = first.take_order_to_keep_still() {
            pose(port, serial, &mut first, &mut entries);
            continue;
        }
        match port.wait(deadline.0) {
            Ok(NETWORK_KEY) => bulkhead_inet::answer_doorbell(),
            Ok(DOORBELL_KEY) => first.answer_doorbell(),
            Ok(TABLE_CHANGED_KEY) => entries.read_again(),
            Ok(key @ FIRST_ENTRY_KEY..) => {
                entries.answer_doorbell((key - FIRST_ENTRY_KEY) as usize)
            }
            // The bell: the timers have changed, or a session wants attention.
            _ => {}
        }
    }
}

/// For a snapshot. It returns in the original, and in each clone.
fn pose(port: &Port, serial: u32, first: &mut Client, entries: &mut Entries) {
    // A clone may have more to tell than the original.
    end_with_main_process(false);
    let interface = INTERFACE.get();
    match keep_still(port, &FIRST_SESSION, serial) {
        Awakening::Original { has_switch_rung } => {
            if has_switch_rung {
                bulkhead_inet::answer_doorbell();
            }
            entries.read_again();
            entries.clients().for_each(|client| client.answer_doorbell());
        }
        Awakening::Clone(renewal) => {
            entries.forget();
            if let (Some(old), Some(Ok((_, root)))) = (interface, first.place().enter()) {
                // A program may have removed the file, or put anything in its place.
                let _ = network::amend_hosts(&root, old, &renewal.interface);
            }
            first.renew(&renewal);
        }
    }
    first.answer_doorbell();
}
