//! Resource limits. See getrlimit(2).

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Form, Result, argument, names};
use linux_raw_sys::general::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const UNLIMITED: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Resource(pub u32);

impl Resource {
    pub const CPU_TIME: Self = Self(RLIMIT_CPU);
    pub const FILE_SIZE: Self = Self(RLIMIT_FSIZE);
    pub const STACK: Self = Self(RLIMIT_STACK);
    pub const OPEN_FILES: Self = Self(RLIMIT_NOFILE);
    pub const PENDING_SIGNALS: Self = Self(RLIMIT_SIGPENDING);
    pub const THREADS: Self = Self(RLIMIT_NPROC);
    pub const NICE: Self = Self(RLIMIT_NICE);

    pub(crate) fn checked(self) -> Result<Self> {
        if self.0 < RLIM_NLIMITS { Ok(self) } else { Err(Errno::EINVAL) }
    }
}

argument!(
    Resource,
    Form::Choice(names![
        RLIMIT_CPU,
        RLIMIT_FSIZE,
        RLIMIT_DATA,
        RLIMIT_STACK,
        RLIMIT_CORE,
        RLIMIT_NPROC,
        RLIMIT_NOFILE,
        RLIMIT_AS
    ]),
    |value| Resource(value as u32)
);

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct Limit {
    pub soft: u64,
    pub hard: u64,
}

impl Limit {
    pub fn is_set(self) -> bool {
        self.soft != UNLIMITED
    }
}

/// Changed only with the process's state locked.
// GAP: the limits on file locks and on real-time threads are not enforced.
pub struct Limits([[AtomicU64; 2]; RLIM_NLIMITS as usize]);

impl Limits {
    /// Linux's `fs.nr_open`.
    pub const MOST_FILES: u64 = 1 << 20;

    fn from_fn(limit: impl Fn(u32) -> [u64; 2]) -> Self {
        Limits(core::array::from_fn(|index| limit(index as u32).map(AtomicU64::new)))
    }

    pub(crate) fn initial() -> Self {
        Self::from_fn(|resource| match resource {
            RLIMIT_STACK => [8 << 20, UNLIMITED],
            RLIMIT_MEMLOCK => [8 << 20; 2],
            RLIMIT_CORE => [0, UNLIMITED],
            RLIMIT_NOFILE => [Self::MOST_FILES; 2],
            RLIMIT_SIGPENDING => [32768; 2],
            RLIMIT_MSGQUEUE => [819_200; 2],
            RLIMIT_NICE | RLIMIT_RTPRIO => [0; 2],
            _ => [UNLIMITED; 2],
        })
    }

    pub(crate) fn copy(&self) -> Self {
        Self::from_fn(|resource| {
            self.0[resource as usize].each_ref().map(|value| value.load(Relaxed))
        })
    }

    #[inline]
    pub fn get(&self, resource: Resource) -> Limit {
        let [soft, hard] = &self.0[resource.0 as usize];
        Limit { soft: soft.load(Relaxed), hard: hard.load(Relaxed) }
    }

    pub(crate) fn set(&self, resource: Resource, new: Limit, may_raise: bool) -> Result<()> {
        if new.soft > new.hard {
            return Err(Errno::EINVAL);
        }
        if (new.hard > self.get(resource).hard && !may_raise)
            || (resource == Resource::OPEN_FILES && new.hard > Self::MOST_FILES)
        {
            return Err(Errno::EPERM);
        }
        let [soft, hard] = &self.0[resource.0 as usize];
        soft.store(new.soft, Relaxed);
        hard.store(new.hard, Relaxed);
        Ok(())
    }
}
