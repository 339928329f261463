//! A Budget: the unit of accounting, and of kill.
//!
//! A parent is charged the greater of each child's use and its reservation. So a child within its
//! reservation touches no counter but its own, and cannot be refused for what others have taken.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};

use bulkhead_kernel_abi::call::{BudgetSpec, BudgetUsage, Ending, Error};
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::load::Load;
use super::{Domain, Signal};
use crate::arch::Lock;
use crate::pages::{Heap, Object, Ref};
use crate::scheduler::Share;
use crate::tree::{Node, Tree};
use crate::{Result, in_batches, require};

const MAX_DEPTH: usize = 16;
/// In pages.
const HEADROOM: i64 = (bulkhead_kernel_abi::call::HEADROOM / PAGE_SIZE) as i64;

pub struct Budget {
    parent: Option<Ref<Budget>>,
    /// In pages. Signed, since a refund can reach a parent before the charge that it undoes.
    used: AtomicI64,
    peak: AtomicI64,
    /// The pages that its own Memories hold.
    pub stored: AtomicU64,
    reservation: i64,
    limit: i64,
    threads: AtomicU64,
    thread_limit: u64,
    cpu_time: AtomicU64,
    dead: AtomicBool,
    members: Lock<Members>,
    pub cpus: u64,
    pub share: Share,
    pub load: Load,
    /// How many of its own objects wait for the reaper to free them.
    pub garbage: AtomicUsize,
    pub heap: Lock<Heap>,
}

#[derive(Clone)]
enum Member {
    Budget(Ref<Budget>),
    Domain(Ref<Domain>),
}

/// What a kill must reach. Each stays here until it has ended.
struct Members {
    by_id: Tree<(u64, Member)>,
    next_to_kill: u64,
    when_free: Option<Ref<Signal>>,
}

impl Budget {
    fn with(parent: Option<Ref<Budget>>, spec: &BudgetSpec) -> Budget {
        Budget {
            parent,
            used: AtomicI64::new(0),
            peak: AtomicI64::new(0),
            stored: AtomicU64::new(0),
            reservation: spec.reservation.div_ceil(PAGE_SIZE) as i64,
            limit: (spec.limit / PAGE_SIZE) as i64,
            threads: AtomicU64::new(0),
            thread_limit: spec.threads,
            cpu_time: AtomicU64::new(0),
            dead: AtomicBool::new(false),
            members: Lock::new(Members { by_id: Tree::new(), next_to_kill: 0, when_free: None }),
            cpus: spec.cpus,
            share: Share::new(spec),
            load: Load::new(),
            garbage: AtomicUsize::new(0),
            heap: Lock::new(Heap::EMPTY),
        }
    }

    pub fn root(pages: u64, cpus: u64) -> Ref<Budget> {
        let spec = BudgetSpec { limit: pages * PAGE_SIZE, cpus, ..BudgetSpec::UNLIMITED };
        Ref::immortal(Budget::with(None, &spec))
    }

    pub fn new(parent: &Ref<Budget>, spec: &BudgetSpec) -> Result<Ref<Budget>> {
        let spec = BudgetSpec { cpus: spec.cpus & parent.cpus, ..*spec };
        require(spec.cpus != 0 && spec.reservation <= spec.limit, Error::BadArgument)?;
        require(parent.lineage().count() < MAX_DEPTH, Error::LimitReached)?;
        let reservation = spec.reservation.div_ceil(PAGE_SIZE) as i64;
        require(reservation <= parent.limit, Error::NoMemory)?;
        Budget::charge(parent, reservation)?;
        // From here on, dropping the value returns the reservation.
        let budget = Ref::new(parent, Budget::with(Some(parent.clone()), &spec))?;
        Budget::admit(parent, budget.id(), Member::Budget(budget.clone()))?;
        Ok(budget)
    }

    fn lineage(&self) -> impl Iterator<Item = &Budget> {
        core::iter::successors(Some(self), |budget| budget.parent.as_deref())
    }

    pub fn lies_within(&self, other: &Budget) -> bool {
        self.lineage().any(|budget| core::ptr::eq(budget, other))
    }

    /// This Budget and those above it that compete for the CPU. The root has no rival, and its
    /// counters would be contended by every CPU.
    pub fn competitors(&self) -> impl Iterator<Item = &Budget> {
        self.lineage().filter(|budget| budget.parent.is_some())
    }

    /// What the parent is charged when this Budget's use goes up by `pages` from `old`.
    fn passed_up(&self, old: i64, pages: i64) -> i64 {
        (old + pages).max(self.reservation) - old.max(self.reservation)
    }

    /// Adds to the use of this Budget and those above it. Nothing above a Budget that refuses sees
    /// the attempt, so it cannot make another's charge fail.
    fn try_add(this: &Ref<Budget>, pages: i64) -> bool {
        let within = |old| Some(old + pages).filter(|&new| new <= this.limit);
        let Ok(old) = this.used.fetch_update(SeqCst, SeqCst, within) else { return false };
        let owed = this.passed_up(old, pages);
        if owed != 0 && this.parent.as_ref().is_some_and(|parent| !Budget::try_add(parent, owed)) {
            Budget::subtract(this, pages, owed);
            return false;
        }
        if old + pages > this.peak.load(Relaxed) {
            this.peak.store(old + pages, Relaxed);
        }
        true
    }

    /// `unpaid` is the part of the charge being undone that never reached the parent.
    #[inline]
    fn subtract(mut budget: &Ref<Budget>, mut pages: i64, mut unpaid: i64) {
        loop {
            let new = budget.used.fetch_sub(pages, SeqCst) - pages;
            if new == 0 && budget.dead.load(SeqCst) {
                budget.defer();
            }
            pages = budget.passed_up(new, pages) - core::mem::take(&mut unpaid);
            match &budget.parent {
                Some(parent) if pages != 0 => budget = parent,
                _ => return,
            }
        }
    }

    #[inline]
    pub fn charge(this: &Ref<Budget>, pages: i64) -> Result<()> {
        #[cfg(test)]
        crate::tests::count_allocation()?;
        require(Budget::try_add(this, pages), Error::NoMemory)
    }

    pub fn refund(this: &Ref<Budget>, pages: i64) {
        Budget::subtract(this, pages, 0);
    }

    /// Programs and their files run out a little before their Budget does, so that the personality
    /// still has the memory to do something about it.
    #[inline]
    pub fn check_headroom(&self) -> Result<()> {
        for budget in self.lineage() {
            let used = budget.used.load(Relaxed) + HEADROOM;
            require(used < budget.limit, Error::NoMemory)?;
            if used < budget.reservation {
                break;
            }
        }
        Ok(())
    }

    pub fn charge_thread(&self) -> Result<()> {
        let over = |budget: &&Budget| budget.threads.fetch_add(1, Relaxed) >= budget.thread_limit;
        let within = self.lineage().filter(over).count() == 0;
        require(within, Error::LimitReached).inspect_err(|_| self.refund_thread())
    }

    pub fn refund_thread(&self) {
        for budget in self.lineage() {
            budget.threads.fetch_sub(1, Relaxed);
        }
    }

    /// Each pays its parent ahead, in lumps, since other tenants' CPUs write the same counters.
    pub fn charge_time(&self, mut nanoseconds: u64) {
        const LUMP: u64 = 1 << 15;
        for budget in self.competitors() {
            let before = budget.cpu_time.fetch_add(nanoseconds, Relaxed);
            let samples = (before % Load::INTERVAL + nanoseconds) / Load::INTERVAL;
            if samples != 0 {
                // Each seat that runs stands for its part of the threads that have none.
                let (time, seats) = (samples * Load::INTERVAL, u64::from(budget.cpus.count_ones()));
                budget.load.add(time + time * budget.share.unseated() / seats);
            }
            budget.share.spend(nanoseconds);
            nanoseconds = ((before + nanoseconds).div_ceil(LUMP) - before.div_ceil(LUMP)) * LUMP;
            if nanoseconds == 0 {
                break;
            }
        }
    }

    /// For time that a service or the reaper has spent on its behalf.
    pub fn bill(&self, nanoseconds: u64) {
        self.charge_time(nanoseconds);
        self.share.owe(nanoseconds);
    }

    pub fn usage(&self) -> BudgetUsage {
        let bytes = |pages: i64| pages.max(0) as u64 * PAGE_SIZE;
        BudgetUsage {
            memory: bytes(self.used.load(SeqCst)),
            peak_memory: bytes(self.peak.load(Relaxed)),
            stored: self.stored.load(Relaxed) * PAGE_SIZE,
            limit: bytes(self.limit),
            threads: self.threads.load(Relaxed),
            thread_limit: self.thread_limit,
            cpu_time: self.cpu_time.load(Relaxed),
            quota: self.share.quota,
        }
    }

    fn admit(this: &Ref<Budget>, id: u64, member: Member) -> Result<()> {
        let node = Node::new(this, (id, member))?;
        let mut members = this.members.lock();
        require(!this.dead.load(SeqCst), Error::Dead)?;
        members.by_id.insert(node);
        Ok(())
    }

    pub fn admit_domain(this: &Ref<Budget>, domain: &Ref<Domain>) -> Result<()> {
        Budget::admit(this, domain.id(), Member::Domain(domain.clone()))
    }

    pub fn dismiss(&self, id: u64) {
        self.members.lock().by_id.remove(id);
    }

    /// Takes constant time. The reaper does the rest.
    pub fn kill(this: &Ref<Budget>, when_free: Option<Ref<Signal>>) -> Result<()> {
        require(this.parent.is_some(), Error::Denied)?;
        let mut members = this.members.lock();
        members.when_free = when_free.or(members.when_free.take());
        this.dead.store(true, SeqCst);
        this.defer();
        Ok(())
    }
}

impl Object for Budget {
    fn attend(this: &Ref<Budget>) -> Result<()> {
        in_batches(|| {
            let mut members = this.members.lock();
            let Some((id, member)) = members.by_id.first_from(members.next_to_kill).cloned() else {
                return Ok(false);
            };
            members.next_to_kill = id + 1;
            drop(members);
            match member {
                Member::Budget(budget) => Budget::kill(&budget, None)?,
                Member::Domain(domain) => Domain::end(&domain, Ending::Killed, 0),
            }
            Ok(true)
        })?;
        // A Signal that is itself to be freed could keep this Budget, or one above, in use for ever.
        let doomed = |payer: Ref<Budget>| payer.lineage().any(|budget| budget.dead.load(SeqCst));
        let pins = |signal: &mut Ref<Signal>| doomed(signal.payer()) || doomed(signal.port.payer());
        this.members.lock().when_free.take_if(pins);
        // Otherwise the last refund brings us back here.
        if this.used.load(SeqCst) == 0 {
            this.parent.as_ref().inspect(|parent| parent.dismiss(this.id()));
            let when_free = this.members.lock().when_free.take();
            when_free.inspect(|signal| _ = signal.raise());
        }
        Ok(())
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.parent.as_ref().inspect(|parent| Budget::refund(parent, self.reservation));
    }
}
