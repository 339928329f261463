//! A test's hold on one thread: its calls, loads and stores.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bulkhead_kernel_abi::call::{
    BudgetSpec, BudgetUsage, Call, Handle, SpaceUsage, ThreadSpec, Upcalls,
};
use bulkhead_kernel_abi::layout::COMMON;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::prelude::*;
use super::rig::run_until;
use super::ring3::{ENTRY, ORDERS, OUTCOMES, Order, Outcome, RECOVER};

type Result<T> = std::result::Result<T, Error>;

/// Mapped in each Domain. Every thread has a piece of it, for what its calls point at.
pub const SCRATCH: Range<u64> = COMMON.start + (1 << 30)..COMMON.start + (2 << 30);

/// Readable and writable, at exactly that address, and shared if there is a Memory.
pub fn request(address: u64, pages: u64, memory: u64) -> MapRequest {
    let flags = MapFlags::EXACT | if memory == 0 { MapFlags::empty() } else { MapFlags::SHARED };
    let (size, memory) = (pages * PAGE, Handle(memory));
    MapRequest { address, size, memory, offset: 0, protection: READ_WRITE, flags, tag: 0 }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    pub domain: u64,
    pub number: u64,
}

impl Task {
    pub fn new(domain: u64) -> Task {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Task { domain, number: NEXT.fetch_add(1, Relaxed) }
    }

    pub fn order(self, order: Order) -> Task {
        ORDERS.lock().unwrap().insert(self, order);
        self
    }

    fn outcome(self) -> Outcome {
        run_until(|| OUTCOMES.lock().unwrap().remove(&self))
    }

    pub fn begin(self, call: Call, arguments: &[u64]) -> Task {
        let argument = |index| arguments.get(index).copied().unwrap_or(0);
        self.order(Order::Call(call, std::array::from_fn(argument)))
    }

    pub fn finish(self) -> Result<u64> {
        Ok(u64::read_from_bytes(&self.outcome()?).unwrap())
    }

    /// Whether the call that it has begun is still unfinished when all else has settled.
    pub fn is_waiting(self) -> bool {
        settle();
        !OUTCOMES.lock().unwrap().contains_key(&self)
    }

    pub fn call(self, call: Call, arguments: &[u64]) -> Result<u64> {
        self.begin(call, arguments).finish()
    }

    #[track_caller]
    pub fn must(self, call: Call, arguments: &[u64]) -> u64 {
        self.call(call, arguments).unwrap()
    }

    pub fn load<T: FromBytes>(self, address: u64) -> Result<T> {
        let bytes = self.order(Order::Load(address, size_of::<T>())).outcome()?;
        Ok(T::read_from_bytes(&bytes).unwrap())
    }

    pub fn store(self, address: u64, value: impl IntoBytes + Immutable) -> Result<()> {
        self.order(Order::Store(address, value.as_bytes().into())).outcome().map(drop)
    }

    /// Pieces are used again after four million threads, which a long fuzz run passes.
    pub fn scratch(self) -> u64 {
        SCRATCH.start + self.number * 256 % (SCRATCH.end - SCRATCH.start)
    }

    /// Stores a value in its scratch memory, and returns the address.
    pub fn put(self, value: impl IntoBytes + Immutable) -> Result<u64> {
        self.store(self.scratch(), value).map(|()| self.scratch())
    }

    /// Makes a call whose last argument points at its answer.
    pub fn ask<T: FromBytes>(self, call: Call, arguments: &[u64]) -> Result<T> {
        self.call(call, &[arguments, &[self.scratch()]].concat())?;
        self.load(self.scratch())
    }

    pub fn map(self, space: u64, request: MapRequest) -> Result<u64> {
        self.call(SpaceMap, &[space, self.put(request)?])
    }

    pub fn create_budget(self, parent: u64, spec: BudgetSpec) -> Result<u64> {
        self.call(BudgetCreate, &[parent, self.put(spec)?])
    }

    pub fn pages_used(self, budget: u64) -> u64 {
        self.ask::<BudgetUsage>(BudgetUsage, &[budget]).unwrap().memory / PAGE
    }

    pub fn space_usage(self, space: u64) -> SpaceUsage {
        self.ask(SpaceUsage, &[space]).unwrap()
    }

    /// Moves to a new, empty Space.
    pub fn enter_space(self, budget: u64) -> Result<u64> {
        let space = self.call(SpaceCreate, &[budget])?;
        self.call(SpaceEnter, &[space]).and(Ok(space))
    }

    /// The thread like `original` in a Domain to which this one has a handle.
    pub fn twin(self, original: Task, domain: u64) -> Task {
        Task { domain: self.order(Order::Identify(domain)).finish().unwrap(), ..original }
    }

    /// A new thread, and a handle to it.
    pub fn spawn(self, domain: u64, space: u64) -> Result<(Task, u64)> {
        let new = Task::new(self.domain);
        let upcalls = Upcalls { recover: RECOVER, ..Upcalls::default() };
        let spec =
            self.put(ThreadSpec { entry: ENTRY, stack: 0, argument: new.number, upcalls })?;
        let handle = self.call(ThreadCreate, &[domain, space, spec])?;
        Ok((if domain == 0 { new } else { self.twin(new, domain) }, handle))
    }

    /// A new Domain's first thread, a handle to the Domain, and its own handle to `budget`.
    pub fn launch(self, budget: u64) -> Result<(Task, u64, u64)> {
        let domain = self.call(DomainCreate, &[budget])?;
        let common = self.call(DomainSpace, &[domain])?;
        self.map(common, request(SCRATCH.start, (SCRATCH.end - SCRATCH.start) / PAGE, 0))?;
        let (task, thread) = self.spawn(domain, 0)?;
        self.call(HandleClose, &[common])?;
        self.call(HandleClose, &[thread])?;
        Ok((task, domain, self.call(DomainGrant, &[domain, budget, ALL])?))
    }
}
