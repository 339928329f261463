//! The Domains and threads that a case has made, and what must hold of them after every step.

use std::sync::LazyLock;

use bulkhead_fuzz::Case;
use bulkhead_kernel_abi::call::{BudgetSpec, Call, Handle, HandleInfo, ObjectKind, PhysicalKind};
use zerocopy::IntoBytes;

use super::arguments::{Arguments, address};
use super::bystander::{Bystander, SECRET};
use super::signatures::{can_work, signature, weight};
use crate::objects::{Budget, Capability, Domain, Memory, Node, Space};
use crate::pages::{Ref, reaper};
use crate::tests::prelude::*;
use crate::tests::rig::{map_scratch, round, start_thread};
use crate::tests::ring3::{ORDERS, OUTCOMES, Order};

static CALLS: LazyLock<Vec<Call>> = LazyLock::new(|| {
    (1..).map_while(Call::from_number).flat_map(|call| vec![call; weight(call)]).collect()
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It cannot divide its Budget, and has no Node.
    Tenant,
    Supervisor,
}

struct Table {
    domain: Ref<Domain>,
    live: Vec<HandleInfo>,
    stale: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Doing {
    Access,
    /// With the Domain that its first argument named, and the number for a new thread.
    Call(Call, Task),
}

pub struct World {
    role: Role,
    arena: Ref<Budget>,
    notice_board: Ref<Memory>,
    tables: Vec<Table>,
    threads: Vec<(Task, Option<Doing>)>,
}

impl World {
    pub fn new(case: &mut Case, machine: &Machine, bystander: &Bystander, role: Role) -> Self {
        let limits = BudgetSpec { threads: 24, ..spec(0, case.pick(&[160, 400, 2000])) };
        let arena = Budget::new(&machine.0, &limits).unwrap();
        let notice_board = bystander.notice_board.clone();
        let mut world = World { role, arena, notice_board, tables: vec![], threads: vec![] };
        let domains = [(); 2].map(|()| Domain::new(&world.arena, None, false).unwrap());
        for domain in &domains {
            world.furnish(domain.clone()).unwrap();
            world.threads.extend([(); 2].map(|()| (start_thread(domain).unwrap(), None)));
        }
        let give =
            |to: usize, capability| domains[to].install(capability, Rights::all()).unwrap().0;
        if role == Role::Supervisor {
            give(0, Capability::Node(Ref::new(&world.arena, Node).unwrap()));
            give(0, Capability::Domain(domains[1].clone()));
        }
        // One Domain serves the other, which only a supervisor could have arranged.
        let (server, budget) =
            (world.threads[0].0, give(0, Capability::Budget(world.arena.clone())));
        let gate = server.must(GateCreate, &[server.must(EndpointCreate, &[budget]), budget]);
        give(1, domains[0].handles.lock().remove(Handle(gate)).unwrap());
        server.must(HandleClose, &[budget]);
        for (index, domain) in domains.iter().enumerate() {
            let space = Space::private(&world.arena, &domain.common).unwrap();
            let space = give(index, Capability::Space(space));
            world.threads[2 * index..][..2]
                .iter()
                .for_each(|it| _ = it.0.must(SpaceEnter, &[space]));
        }
        for first in [0, 2] {
            world.threads[first].0.map(0, request(BASE, 600, 0)).unwrap();
        }
        world.review();
        world
    }

    /// Gives a new Domain what a supervisor would.
    fn furnish(&mut self, domain: Ref<Domain>) -> crate::Result<()> {
        self.tables.push(Table { domain: domain.clone(), live: vec![], stale: vec![] });
        let withheld = if self.role == Role::Tenant { Rights::MANAGE } else { Rights::empty() };
        map_scratch(&domain)?;
        for _ in 0..2 {
            domain.install(Capability::Budget(domain.budget.clone()), Rights::all() - withheld)?;
        }
        let image = Memory::Physical(0x8_0000..0x9_0000, PhysicalKind::Sealed);
        let image = Capability::Memory(Ref::new(&domain.budget, image)?);
        domain.install(image, Rights::all() - Rights::WRITE)?;
        domain.install(Capability::Memory(self.notice_board.clone()), Bystander::SHOWN).map(drop)
    }

    fn table(&self, task: Task) -> &Table {
        self.tables.iter().find(|table| table.domain.id() == task.domain).unwrap()
    }

    fn domain(&self, task: Task, handle: u64) -> Option<Ref<Domain>> {
        let found = self.table(task).domain.handles.lock().get(Handle(handle), Rights::empty());
        found.ok().map(|(domain, _)| domain)
    }

    /// For when all others wait or have ended.
    fn add_thread(&mut self, case: &mut Case) -> crate::Result<()> {
        let domains = self.tables.iter().map(|table| table.domain.clone());
        let running: Vec<_> = domains.filter(|domain| !domain.is_halted()).collect();
        let Some(domain) = case.choice(running) else {
            return self.furnish(Domain::new(&self.arena, None, false)?);
        };
        self.threads.push((start_thread(&domain)?, None));
        Ok(())
    }

    /// False once no thread is left to give an order to, and none can be made.
    pub fn step(&mut self, case: &mut Case) -> bool {
        let is_idle = |(task, doing): (Task, Option<_>)| {
            doing.is_none() && !self.table(task).domain.is_halted()
        };
        let idle: Vec<_> =
            (0..self.threads.len()).filter(|&it| is_idle(self.threads[it])).collect();
        let Some(index) = case.choice(idle) else { return self.add_thread(case).is_ok() };
        let task = self.threads[index].0;
        let (order, doing) = match case.u8(..10) {
            0 => (Order::Load(address(case), case.pick(&[8, 4096, 9000])), Doing::Access),
            1 => (Order::Store(address(case), vec![1; case.pick(&[1, 5000])]), Doing::Access),
            _ => self.prepare_call(case, task),
        };
        task.order(order);
        self.threads[index].1 = Some(doing);
        // Otherwise it runs in the same round as the next.
        if !case.one_in(5) {
            round();
            (0..case.pick(&[0, 0, 1, 50])).for_each(|_| _ = reaper::step());
            self.collect(case);
            self.review();
        }
        true
    }

    fn prepare_call(&self, case: &mut Case, task: Task) -> (Order, Doing) {
        let (mut call, child, table) = (case.pick(&CALLS), Task::new(0).number, self.table(task));
        while !can_work(call, &table.live) && !case.one_in(8) {
            call = case.pick(&CALLS);
        }
        let (live, stale) = (&table.live[..], &table.stale[..]);
        let mut maker = Arguments { task, live, stale, child, structure: Vec::new() };
        let mut values = [(); 5].map(|()| case.edge());
        for (value, argument) in values.iter_mut().zip(signature(call)) {
            *value = maker.make(case, argument);
        }
        if !maker.structure.is_empty() {
            task.order(Order::Store(maker.structure_address(), maker.structure));
            round();
            OUTCOMES.lock().unwrap().remove(&task);
        }
        let domain = self.domain(task, values[0]).map_or(task.domain, |domain| domain.id());
        (Order::Call(call, values), Doing::Call(call, Task { domain, number: child }))
    }

    fn collect(&mut self, case: &mut Case) {
        for index in 0..self.threads.len() {
            let task = self.threads[index].0;
            let Some(outcome) = OUTCOMES.lock().unwrap().remove(&task) else { continue };
            let bytes = outcome.as_deref().unwrap_or_default();
            assert!(!bytes.chunks(8).any(|word| word == SECRET.as_bytes()), "a secret has leaked");
            let Some(Doing::Call(call, named)) = self.threads[index].1.take() else { continue };
            case.count(call, outcome.is_ok());
            let Ok(result) = bytes.try_into().map(u64::from_ne_bytes) else { continue };
            let is_known = |id| self.tables.iter().any(|table| table.domain.id() == id);
            match (call, self.domain(task, result).filter(|new| !is_known(new.id()))) {
                (ThreadCreate, _) if is_known(named.domain) => self.threads.push((named, None)),
                (DomainCreate, Some(domain)) => _ = self.furnish(domain),
                (DomainClone, Some(domain)) => {
                    let originals = self.threads.iter().filter(|it| it.0.domain == named.domain);
                    let twins = originals.map(|it| (Task { domain: domain.id(), ..it.0 }, it.1));
                    self.threads.extend(twins.collect::<Vec<_>>());
                    self.tables.push(Table { domain, live: vec![], stale: vec![] });
                }
                _ => {}
            }
        }
    }

    /// Nobody has gained authority, no closed handle works again, and the limits hold.
    fn review(&mut self) {
        let usage = self.arena.usage();
        assert!(usage.memory <= usage.limit && usage.threads <= usage.thread_limit, "{usage:?}");
        for Table { domain, live, stale } in &mut self.tables {
            let (mut handles, mut index) = (domain.handles.lock(), 0);
            let before = std::mem::take(live);
            while let (Ok(found), ..256) = (handles.describe_in_chunk(index), index) {
                index = found.map_or_else(|next| next, |info| info.index + 1);
                live.extend(found);
            }
            let is_gone = |old: &Handle| handles.look(*old, Rights::empty()).is_err();
            stale.extend(before.iter().map(|old| old.handle).filter(is_gone).map(|old| old.0));
            for info in live {
                assert!(!stale.contains(&info.handle.0), "{info:?} has come back");
                if let Ok((memory, rights)) = handles.get::<Memory>(info.handle, Rights::empty()) {
                    assert!(memory != self.notice_board || Bystander::SHOWN.contains(rights));
                }
                let divides =
                    info.kind == ObjectKind::Budget as u32 && info.rights.contains(Rights::MANAGE);
                let governs =
                    [ObjectKind::Node as u32, ObjectKind::Domain as u32].contains(&info.kind);
                assert!(self.role == Role::Supervisor || !(divides || governs), "{info:?}");
            }
        }
    }

    /// Lets go of all but the Budget that pays for it.
    pub fn end(self) -> Ref<Budget> {
        for (task, _) in &self.threads {
            ORDERS.lock().unwrap().remove(task);
            OUTCOMES.lock().unwrap().remove(task);
        }
        self.arena
    }
}
