//! The machine. On the host a small model stands in for it, so that everything above has tests.

#[cfg(not(target_os = "none"))]
#[path = "hosted.rs"]
mod machine;
#[cfg(target_os = "none")]
#[path = "x86/mod.rs"]
mod machine;

mod lock;
mod tlb;
mod user;

use bulkhead_kernel_abi::boot::MAX_CPUS;
pub use lock::Lock;
pub use machine::*;
pub use tlb::Viewers;
pub use user::{UserFault, copy_from_user, copy_page_bytes, copy_to_user, read_from_user};

/// Ring 3's flags with nothing set but what always is.
pub const PLAIN_FLAGS: u64 = 0x202;

/// Why ring 3 stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    Call,
    /// `syscall` in a program, on a thread that is guarded, or has nowhere to bounce it to.
    StrayCall,
    PageFault {
        address: u64,
        access: crate::pages::Access,
    },
    Exception,
    Interrupt(Vector),
    /// Not the CPU's doing: the thread cannot run until its upcall frame has been looked up.
    FrameMissing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector(pub u8);

impl Vector {
    pub const DEVICES: core::ops::Range<u8> = 0x30..0xf0;
    /// Another CPU asks this one to look at its thread and its queue.
    pub const SCHEDULE: Vector = Vector(0xf0);
    pub const FLUSH: Vector = Vector(0xf1);
    pub const TIMER: Vector = Vector(0xf2);
    pub const SPURIOUS: Vector = Vector(0xff);
}

/// Where the entry stub sends a `syscall` from a program. All zero means nowhere.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Bounce {
    /// The upcall frame as the kernel reaches it, and as ring 3 does.
    pub kernel_frame: u64,
    pub frame: u64,
    pub entry: u64,
}

pub fn has_passed(deadline: u64) -> bool {
    deadline != bulkhead_kernel_abi::call::NEVER && deadline <= now()
}

/// The numbers of the bits that are set.
pub fn cpus_in(mut set: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let cpu = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(cpu)
    })
}

#[repr(align(64))]
pub struct CacheLine<T>(pub T);

pub struct PerCpu<T>(pub [CacheLine<T>; MAX_CPUS]);

macro_rules! per_cpu {
    ($value:expr) => {
        $crate::arch::PerCpu([const { $crate::arch::CacheLine($value) }; _])
    };
}
pub(crate) use per_cpu;

impl<T> PerCpu<T> {
    #[inline]
    pub fn of(&self, cpu: usize) -> &T {
        &self.0[cpu % MAX_CPUS].0
    }

    #[inline]
    pub fn mine(&self) -> &T {
        self.of(cpu())
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|line| &line.0)
    }
}
