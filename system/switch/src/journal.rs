//! What the switch has learnt of a port, kept in the port's terms for its successor.
//!
//! Each kind of lesson has a ring, with a count before it. The port pays for the pages, and one that
//! cannot loses only what it would be taught again.

use bulkhead_abi::network::{JOURNAL_OFFSET, MAX_RULES, TERMS_SIZE};
use bulkhead_switch::Lesson;
use bulkhead_task::{Memory, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// It divides a page, so each is written in one step.
const ENTRY: u64 = 32;

struct Ring {
    start: u64,
    length: u64,
}

const RULES: Ring = Ring { start: JOURNAL_OFFSET, length: MAX_RULES as u64 };
const CALLERS: Ring = Ring { start: RULES.place(RULES.length - 1) + ENTRY, length: 1024 };
const _: () = assert!(CALLERS.place(CALLERS.length - 1) < TERMS_SIZE);

impl Ring {
    const fn place(&self, index: u64) -> u64 {
        self.start + (1 + index % self.length) * ENTRY
    }

    fn add(&self, terms: &Memory, entry: impl IntoBytes + Immutable) -> Result<()> {
        let count: u64 = read(terms, self.start)?;
        terms.write(self.place(count), entry.as_bytes())?;
        terms.write(self.start, (count + 1).as_bytes())
    }

    fn entries<T: FromBytes + IntoBytes>(&self, terms: &Memory) -> impl Iterator<Item = T> {
        let count: u64 = read(terms, self.start).unwrap_or_default();
        (count.saturating_sub(self.length)..count).flat_map(|index| read(terms, self.place(index)))
    }
}

pub fn read<T: FromBytes + IntoBytes>(terms: &Memory, offset: u64) -> Result<T> {
    let mut value = T::new_zeroed();
    terms.read(offset, value.as_mut_bytes()).and(Ok(value))
}

pub fn add(terms: &Memory, lesson: Lesson) {
    let _ = match lesson {
        Lesson::Admitted(rule) => RULES.add(terms, rule),
        Lesson::Caller(caller) => CALLERS.add(terms, caller),
    };
}

/// The latest of each kind, from the oldest on.
pub fn lessons(terms: &Memory) -> impl Iterator<Item = Lesson> {
    RULES.entries(terms).map(Lesson::Admitted).chain(CALLERS.entries(terms).map(Lesson::Caller))
}
