//! The tenants' Budgets: one for all of them, those that the host names, and the default limits.

use alloc::collections::BTreeMap;

use bulkhead_abi::call::{BudgetSpec, HEADROOM};
use bulkhead_abi::control::{Limits, NewBudget};
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Budget, Error, Result};

use crate::manifest::{self, SYSTEM_SHARE};
use crate::system::System;

/// As many as Linux has process numbers by default.
const DEFAULT_THREADS: u64 = 32768;
/// About what an idle compartment needs.
const DEFAULT_RESERVATION: u64 = 384 << 10;
/// A start is refused unless this much more is free, since its program would die at once.
const ROOM_TO_START: u64 = 1 << 20;
/// With fewer, one slice beside a sibling with the usual shares would cost a long wait.
const LEAST_SHARES: u64 = 32;

/// The number of the Budget that all the others are in.
const TENANTS: u32 = 0;

pub struct Budgets(BTreeMap<u32, Shared>);

struct Shared {
    budget: Budget,
    parent: Option<u32>,
    /// The least of its own and of those above it.
    limit: u64,
    cpus: u64,
}

fn or_default(value: u64, default: u64) -> u64 {
    if value == 0 { default } else { value }
}

fn reservation(limits: &Limits, limit: u64) -> u64 {
    if limits.reservation == 0 { 0 } else { limits.reservation.saturating_add(HEADROOM).min(limit) }
}

fn shares(limits: &Limits) -> u64 {
    or_default(limits.shares, BudgetSpec::USUAL_SHARES).max(LEAST_SHARES)
}

/// Makes the Budget of a pod's member.
pub fn admit_member(pod: &Budget, limits: &Limits) -> Result<Budget> {
    let usage = pod.usage()?;
    if usage.free_memory() < ROOM_TO_START {
        return Err(Error::NoMemory);
    }
    let limit = or_default(limits.memory, usage.limit).min(usage.limit);
    let (reservation, threads) =
        (reservation(limits, limit), or_default(limits.threads, DEFAULT_THREADS));
    let (quota, shares) = (limits.quota, shares(limits));
    Budget::new(pod, &BudgetSpec { reservation, limit, threads, cpus: u64::MAX, quota, shares })
}

impl Shared {
    fn spec_within(&self, limits: &Limits, default_memory: u64, threads: u64) -> BudgetSpec {
        let limit = or_default(limits.memory, default_memory).min(self.limit);
        BudgetSpec {
            reservation: reservation(limits, limit),
            limit,
            threads,
            cpus: or_default(limits.cpus, u64::MAX) & self.cpus,
            quota: limits.quota,
            shares: shares(limits),
        }
    }
}

impl Budgets {
    /// Takes what is left once the drivers, and the growth of the system tasks, are allowed for.
    pub fn new(system: &System) -> Result<Self> {
        let usage = system.root.usage()?;
        let reserved = Service::ALL.map(|service| manifest::reservation(service, usage.limit));
        let taken = usage.memory + reserved.iter().sum::<u64>() + usage.limit / SYSTEM_SHARE;
        let limit = usage.limit.checked_sub(taken).ok_or(Error::NoMemory)?;
        let budget = Budget::new(&system.root, &BudgetSpec { limit, ..BudgetSpec::UNLIMITED })?;
        let cpus = u64::MAX >> (64 - system.info.cpus);
        Ok(Budgets([(TENANTS, Shared { budget, parent: None, limit, cpus })].into()))
    }

    pub fn tenants(&self) -> &Budget {
        &self.0[&TENANTS].budget
    }

    pub fn total_memory(&self) -> u64 {
        self.0[&TENANTS].limit
    }

    pub fn add(&mut self, request: &NewBudget) -> Result<()> {
        if !self.0.contains_key(&request.number) {
            let parent = self.0.get(&request.parent).ok_or(Error::Dead)?;
            let spec = parent.spec_within(
                &request.limits,
                u64::MAX,
                or_default(request.limits.threads, u64::MAX),
            );
            let budget = Budget::new(&parent.budget, &spec)?;
            self.0.insert(
                request.number,
                Shared { budget, parent: Some(request.parent), limit: spec.limit, cpus: spec.cpus },
            );
        }
        Ok(())
    }

    pub fn remove(&mut self, number: u32) -> Result<()> {
        let removed = if number == TENANTS { None } else { self.0.remove(&number) };
        removed.map_or(Ok(()), |shared| shared.budget.kill(None))
    }

    /// A template holds no more than its compartment did, so it needs no limit of its own.
    pub fn admit_template(&self, number: u32, reservation: u64) -> Result<Budget> {
        let spec = BudgetSpec { reservation, ..BudgetSpec::UNLIMITED };
        Budget::new(&self.0.get(&number).ok_or(Error::Dead)?.budget, &spec)
    }

    /// Makes a compartment's Budget.
    pub fn admit(&self, number: u32, limits: &Limits) -> Result<(Budget, BudgetSpec)> {
        let parent = self.0.get(&number).ok_or(Error::Dead)?;
        // The personality has one thread of its own.
        let threads = or_default(limits.threads, DEFAULT_THREADS).saturating_add(1);
        let mut spec = parent.spec_within(limits, self.total_memory() / 2, threads);
        spec.reservation = spec.reservation.max(DEFAULT_RESERVATION.min(spec.limit));
        for shared in core::iter::successors(Some(parent), |shared| self.0.get(&shared.parent?)) {
            let usage = shared.budget.usage()?;
            if usage.memory + DEFAULT_RESERVATION + ROOM_TO_START > usage.limit {
                return Err(Error::NoMemory);
            }
        }
        Ok((Budget::new(&parent.budget, &spec)?, spec))
    }
}
