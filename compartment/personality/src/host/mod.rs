//! The compartment's sessions with the host, and the event thread that serves them.
//!
//! That thread never waits but on its Port. What may take long goes to a worker.

mod client;
mod console;
mod entries;
mod orders;
mod ring;
mod session;
mod stream;

use bulkhead_abi::channel::{DOORBELL_KEY, FIRST_ENTRY_KEY, TABLE_CHANGED_KEY};
use bulkhead_abi::network::NETWORK_KEY;
use bulkhead_base::timer;
use bulkhead_process::{end_with_main_process, exit_with};
use bulkhead_task::{Grants, Port};
use bulkhead_vfs::View;

pub use self::client::Client;
pub use self::console::Console;
use self::entries::Entries;
pub use self::session::{FIRST_SESSION, Session};
pub use self::stream::Stream;

/// The one key on the Port that the supervisor does not choose. The timers have changed, or a
/// session wants attention.
pub const EVENT_BELL_KEY: u64 = 2;

pub fn serve(port: &Port, grants: Grants, mut first: Client, root: &View) -> ! {
    let mut entries = Entries::new(grants);
    loop {
        first.attend(root);
        // After the first, so that each guest's end is told before the compartment's.
        entries.clients().for_each(|client| client.attend(root));
        if let Some(outcome) = first.last_outcome() {
            exit_with(outcome);
        }
        end_with_main_process(first.has_nothing_to_tell() && entries.clients().next().is_none());
        match port.wait(timer::run_due().min(bulkhead_inet::attend()).0) {
            Ok(NETWORK_KEY) => bulkhead_inet::answer_doorbell(),
            Ok(DOORBELL_KEY) => first.answer_doorbell(),
            Ok(TABLE_CHANGED_KEY) => entries.read_again(),
            Ok(key @ FIRST_ENTRY_KEY..) => {
                entries.answer_doorbell((key - FIRST_ENTRY_KEY) as usize)
            }
            _ => {}
        }
    }
}
