//! Reading the table of sessions that the supervisor keeps for a compartment.

use bulkhead_abi::channel::{MAX_ENTRIES, SessionEntry};
use zerocopy::{FromZeros, IntoBytes};

use crate::Memory;

/// Up to the last that was ever used, free ones included.
pub fn session_entries(table: &Memory) -> impl Iterator<Item = SessionEntry> {
    (0..MAX_ENTRIES).map_while(|index| read(table, index))
}

fn read(table: &Memory, index: usize) -> Option<SessionEntry> {
    let copy = || {
        let mut entry = SessionEntry::new_zeroed();
        let offset = (index * size_of::<SessionEntry>()) as u64;
        table.read(offset, entry.as_mut_bytes()).ok().map(|()| entry)
    };
    // The supervisor may be writing it. A number is never reused, so the handles that were read
    // between two sights of one are its own.
    let mut entry = copy()?;
    loop {
        let again = copy()?;
        if again.as_bytes() == entry.as_bytes() {
            return Some(entry).filter(|entry| entry.name[0] != 0);
        }
        entry = again;
    }
}
