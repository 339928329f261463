//! A further container in a pod. To the supervisor it is only a Budget, which lasts as its session does.

use bulkhead_abi::control::Measured;
use bulkhead_task::{Budget, Result};

use crate::system::System;

pub struct Member {
    pub budget: Budget,
    pub started_at: u64,
}

/// Also for a compartment.
pub fn measure(system: &System, session: u32, budget: &Budget, since: u64) -> Result<Measured> {
    let usage = budget.usage()?;
    Ok(Measured {
        session,
        threads: usage.threads as u32,
        memory: usage.memory,
        peak_memory: usage.peak_memory,
        memory_limit: usage.limit,
        cpu_time: usage.cpu_time,
        monotonic: system.now(),
        started_at: since,
    })
}
