//! `/proc/meminfo` and `vmstat`.
//!
//! The image does not count at all. What is in files that were written, and in shared memory, counts
//! as it does in a tmpfs: as a cache that cannot be given up. All else counts as anonymous.

use alloc::vec::Vec;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::Result;
use bulkhead_base::platform::memory_usage;

use crate::system::usage_of_all;
use crate::text::Text;

pub fn meminfo() -> Result<Vec<u8>> {
    let (usage, mut text) = (memory_usage(), Text::default());
    text.push_sizes(&[
        ("MemTotal:", usage.limit),
        ("MemFree:", usage.free_memory()),
        ("MemAvailable:", usage.free_memory()),
        ("Buffers:", 0),
        ("Cached:", usage.stored),
        ("SwapCached:", 0),
        ("Active:", usage.memory),
        ("Inactive:", 0),
        ("Active(anon):", usage.memory),
        ("Inactive(anon):", 0),
        ("Active(file):", 0),
        ("Inactive(file):", 0),
        ("SwapTotal:", 0),
        ("SwapFree:", 0),
        ("Dirty:", 0),
        ("Writeback:", 0),
        ("AnonPages:", usage.memory.saturating_sub(usage.stored)),
        ("Shmem:", usage.stored),
        ("Slab:", 0),
        ("SReclaimable:", 0),
        ("SUnreclaim:", 0),
        ("CommitLimit:", usage.limit),
        ("Committed_AS:", usage.memory),
        ("AnonHugePages:", 0),
    ])?;
    for name in ["Total:", "Free:", "Rsvd:", "Surp:"] {
        writeln!(text, "HugePages_{name:<6}{:>8}", 0)?;
    }
    text.push_sizes(&[("Hugepagesize:", 2 << 20), ("Hugetlb:", 0)]).map(|()| text.0)
}

pub fn vmstat() -> Result<Vec<u8>> {
    let usage = memory_usage();
    let (used, stored) = (usage.memory / PAGE_SIZE, usage.stored / PAGE_SIZE);
    Text::counters(&[
        ("nr_free_pages", usage.free_memory() / PAGE_SIZE),
        ("nr_inactive_anon", 0),
        ("nr_active_anon", used),
        ("nr_inactive_file", 0),
        ("nr_active_file", 0),
        ("nr_anon_pages", used.saturating_sub(stored)),
        ("nr_file_pages", stored),
        ("nr_dirty", 0),
        ("nr_writeback", 0),
        ("nr_shmem", stored),
        ("pgpgin", 0),
        ("pgpgout", 0),
        ("pswpin", 0),
        ("pswpout", 0),
        ("pgfault", usage_of_all().page_faults),
        ("pgmajfault", 0),
    ])
}
