//! The lower half of every address space.

use core::ops::Range;

pub const PAGE_SIZE: u64 = 4096;

/// What each Space has to itself. Linux programs live here.
pub const PRIVATE: Range<u64> = PAGE_SIZE..COMMON.start;

/// What all Spaces of a Domain share: one top-level page-table entry. Native code, the personality
/// included, lives here. The last page stays unmapped, so that the instruction after a `syscall`
/// always has a canonical address.
pub const COMMON: Range<u64> = 0x7f80_0000_0000..0x8000_0000_0000 - PAGE_SIZE;

/// Where every native program is linked.
pub const PROGRAM_BASE: u64 = COMMON.start + 0x4_0000;

/// Where a native program's heap grows. The program must end below it.
pub const HEAP: Range<u64> = COMMON.start + 0x38_0000..COMMON.start + (64 << 30);

/// A native program's first stack. It lies just below the program, with which it shares a page
/// table, and above an unmapped guard.
pub const FIRST_STACK: Range<u64> = COMMON.start + 0x2_0000..PROGRAM_BASE;
