//! Which of a pod's containers a thread works for. Any other compartment has only the first.
//!
//! Containers have process numbers of their own, but share sockets, locks and IPC objects. So a number
//! that is kept in one of those is first [qualified](qualify).

use core::mem::ManuallyDrop;

use bulkhead_abi::call::{BudgetUsage, Handle};
use bulkhead_task::{Budget, Capability};

use crate::Once;
use crate::platform::PLATFORM;

/// Process and thread numbers fit in so many bits, and containers' numbers in the rest of a `u32`.
pub const ID_BITS: u32 = 22;
pub const MAX_CONTAINERS: u16 = 1 << (u32::BITS - ID_BITS);

/// A copy may outlive the container, whose Budget then refuses everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container {
    pub number: u16,
    /// The number of the container with which its processes are numbered: its own, or the first's.
    pub numbering: u16,
    /// The first has none but the compartment's.
    pub budget: Handle,
}

/// Set only in a pod, before it has a second thread.
pub static CURRENT: Once<fn() -> Container> = Once::unset();

#[inline]
pub fn is_pod() -> bool {
    CURRENT.get().is_some()
}

impl Container {
    pub const FIRST: Self = Container { number: 0, numbering: 0, budget: Handle::NONE };

    #[inline]
    pub fn current() -> Self {
        CURRENT.get().map_or(Self::FIRST, |current| current())
    }

    #[inline]
    pub fn is_first(self) -> bool {
        self.number == 0
    }

    /// It is only lent, so dropping it must not close its handle.
    #[inline]
    pub fn budget(self) -> ManuallyDrop<Budget> {
        let handle = if self.is_first() { PLATFORM.budget.handle() } else { self.budget };
        ManuallyDrop::new(Budget::adopt(handle))
    }

    /// The first's counts the others too.
    pub fn usage(self) -> BudgetUsage {
        self.budget().usage().unwrap_or_default()
    }
}

/// Makes the number of one of the caller's processes or threads unique in the compartment.
#[inline]
pub fn qualify(id: u32) -> u32 {
    id | u32::from(Container::current().numbering) << ID_BITS
}

/// Undoes that. As on Linux, it is zero for one that the caller cannot see.
#[inline]
pub fn localise(qualified: u32) -> u32 {
    let id = qualified % (1 << ID_BITS);
    if qualify(id) == qualified { id } else { 0 }
}
