//! Where a thread of a pod keeps its container. A new thread has its creator's.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::call::Handle;
use bulkhead_base::Container;
use bulkhead_base::container::{CURRENT, is_pod};

use super::stacks::Stack;

/// Only its own thread uses it, once that has started.
#[repr(C)]
pub struct Affiliation {
    numbers: AtomicU64,
    budget: AtomicU64,
}

static EVENT_THREAD: Affiliation =
    Affiliation { numbers: AtomicU64::new(0), budget: AtomicU64::new(Handle::NONE.0) };

impl Affiliation {
    fn own() -> &'static Self {
        Stack::current_if_pooled().map_or(&EVENT_THREAD, Stack::affiliation)
    }

    fn get(&self) -> Container {
        let (numbers, budget) = (self.numbers.load(Relaxed), Handle(self.budget.load(Relaxed)));
        Container { number: numbers as u16, numbering: (numbers >> 16) as u16, budget }
    }

    pub fn set(&self, Container { number, numbering, budget }: Container) {
        self.numbers.store(u64::from(numbering) << 16 | u64::from(number), Relaxed);
        self.budget.store(budget.0, Relaxed);
    }
}

/// It must come before the first process.
pub fn become_pod() {
    CURRENT.set(|| Affiliation::own().get());
}

/// For the event thread. What it starts meanwhile belongs to that container, and is charged to it.
#[inline]
pub fn working_for<T>(container: Container, work: impl FnOnce() -> T) -> T {
    let before = is_pod().then(|| {
        let before = Container::current();
        Affiliation::own().set(container);
        before
    });
    let result = work();
    before.inspect(|&before| Affiliation::own().set(before));
    result
}
