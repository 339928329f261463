//! Making CPUs forget page-table entries.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU64, fence};

use super::{PerCpu, Vector, cpu, cpus_in};

/// Beyond this many pages, it is quicker to forget everything.
const FEW: u64 = 32;

/// Counts of the flushes that a CPU has been asked for, and has done.
struct Requests {
    made: AtomicU64,
    answered: AtomicU64,
}

static REQUESTS: PerCpu<Requests> =
    super::per_cpu!(Requests { made: AtomicU64::new(0), answered: AtomicU64::new(0) });

/// The CPUs that may have some page tables loaded. A CPU joins before it loads them, and leaves
/// after it has loaded others.
pub struct Viewers(AtomicU64);

impl Viewers {
    pub const fn none() -> Self {
        Viewers(AtomicU64::new(0))
    }

    pub fn join(&self) {
        self.0.fetch_or(1 << cpu(), SeqCst);
    }

    pub fn leave(&self) {
        self.0.fetch_and(!(1 << cpu()), SeqCst);
    }

    pub fn cpus(&self) -> u64 {
        // Either a CPU that joins now sees what we have written, or we see that CPU.
        fence(SeqCst);
        self.0.load(Relaxed)
    }

    /// Returns once no CPU remembers the pages with these numbers.
    #[inline]
    pub fn flush(&self, pages: Range<u64>) {
        let cpus = self.cpus();
        if cpus != 0 {
            flush(cpus, pages);
        }
    }

    /// Does the flush that another CPU may be waiting for.
    pub fn answer() {
        let requests = REQUESTS.mine();
        let made = requests.made.load(Acquire);
        if made != requests.answered.load(Relaxed) {
            super::forget_all_pages();
            requests.answered.store(made, Release);
        }
    }
}

fn flush(cpus: u64, pages: Range<u64>) {
    let others = cpus & !(1 << cpu());
    for other in cpus_in(others) {
        REQUESTS.of(other).made.fetch_add(1, SeqCst);
        super::interrupt(other, Vector::FLUSH);
    }
    if cpus != others && pages.end - pages.start > FEW {
        super::forget_all_pages();
    } else if cpus != others {
        pages.for_each(super::forget_page);
    }
    for requests in cpus_in(others).map(|other| REQUESTS.of(other)) {
        let made = requests.made.load(Relaxed);
        while requests.answered.load(Acquire) < made {
            Viewers::answer();
            super::relax();
        }
    }
}
