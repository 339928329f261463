//! Shares out the process's descriptors.
//!
//! All grants together get half of `RLIMIT_NOFILE` for open files and locks, and a quarter to keep
//! nodes at hand. The rest is the daemon's. A grant gets no more of either pool than it leaves free,
//! so one that is greedy starves no other.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::{Errno, Result};
use rustix::process::{Resource, getrlimit};

const MOST_OPEN: usize = 32_768;
const MOST_KEPT: usize = 1024;

static OPEN: AtomicUsize = AtomicUsize::new(0);
static KEPT: AtomicUsize = AtomicUsize::new(0);

/// One grant's right to draw on a pool.
pub struct Allowance {
    pool: &'static AtomicUsize,
    pool_size: usize,
    used: Arc<AtomicUsize>,
    most: usize,
}

/// Pays for one descriptor, until it is dropped.
pub struct Ticket {
    pool: &'static AtomicUsize,
    used: Arc<AtomicUsize>,
}

impl Allowance {
    /// Locks count among them.
    pub fn for_open_files() -> Self {
        Self { pool: &OPEN, pool_size: limit() / 2, used: Arc::default(), most: MOST_OPEN }
    }

    pub fn for_nodes() -> Self {
        Self { pool: &KEPT, pool_size: limit() / 4, used: Arc::default(), most: MOST_KEPT }
    }

    pub fn take(&self) -> Result<Ticket> {
        let used = self.used.load(Relaxed);
        let draw = |all| (used < self.most && all + used < self.pool_size).then_some(all + 1);
        self.pool.fetch_update(Relaxed, Relaxed, draw).map_err(|_| Errno::NFILE)?;
        self.used.fetch_add(1, Relaxed);
        Ok(Ticket { pool: self.pool, used: self.used.clone() })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.pool.fetch_sub(1, Relaxed);
        self.used.fetch_sub(1, Relaxed);
    }
}

fn limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}
