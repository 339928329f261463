//! A compartment's life: open its session, delegate, run, revoke, report.

use alloc::vec::Vec;

use bulkhead_abi::call::{BudgetSpec, Handle, HandleInfo, MemoryKind};
use bulkhead_abi::channel::{BELL_KEY, CLONED_KEY, DOORBELL_KEY};
use bulkhead_abi::control::{Exited, Extent, Holding, MAX_HOLDINGS, Measured, Released, Start};
use bulkhead_abi::features;
use bulkhead_abi::network::{NETWORK_KEY, PAIR_SIZE, Rule};
use bulkhead_abi::storage::CALL_KEY;
use bulkhead_task::{Budget, Capability, Endpoint, Error, Memory, Result, Signal, padded_name};

use crate::manifest::{COMPARTMENT, FILE_SERVER, SESSION_GRANTS};
use crate::member::measure;
use crate::services::Services;
use crate::sessions::{Offer, Sessions, Tie};
use crate::spawn::{Spawned, load};
use crate::system::System;
use crate::template::Template;

pub struct Compartment {
    session: u32,
    started_at: u64,
    pub budget: Budget,
    reservation: u64,
    /// Not the compartment's own, since it must outlast everything that is.
    progress: Signal,
    /// Until it has ended.
    running: Option<Running>,
    /// The number of its port on the switch, while that is open.
    port: Option<usize>,
}

struct Running {
    task: Task,
    sessions: Sessions,
    /// Only of a file server.
    clients: Option<Endpoint>,
    /// A Signal stays raised only while it is held.
    _cloned: Option<Signal>,
}

pub type Task = Spawned<{ COMPARTMENT.grants.len() }>;

impl Compartment {
    /// `rest` is what follows `start` in the request.
    pub fn start(services: &mut Services, start: &Start, rest: &[u8]) -> Result<Self> {
        let Services { system, budgets, .. } = services;
        let (session, started_at) = (start.session, system.now());
        let progress = Signal::new(&system.port, budgets.tenants(), session.into())?;
        let (budget, BudgetSpec { cpus, reservation, .. }) =
            budgets.admit(start.budget, &start.limits)?;
        let mut compartment = Compartment {
            session,
            started_at,
            budget,
            reservation,
            progress,
            running: None,
            port: None,
        };
        match compartment.populate(services, start, cpus, rest) {
            Ok(running) => compartment.running = Some(running),
            Err(error) => {
                compartment.progress.revoke()?;
                compartment.kill()?;
                compartment.close_port(services)?;
                services.tasks.channel.finish(session)?;
                return Err(error);
            }
        }
        Ok(compartment)
    }

    fn populate(
        &mut self,
        services: &mut Services,
        start: &Start,
        cpus: u64,
        rest: &[u8],
    ) -> Result<Running> {
        if features::VOLUMES && start.is_file_server != 0 {
            return self.populate_file_server(services);
        }
        let (rules, rest) = rest.split_at(start.port.rule_count as usize * size_of::<Rule>());
        let (launch, orders) = rest.split_at(rest.len() - start.orders_size as usize);
        let (budget, sessions) = (&self.budget, Sessions::new(&self.budget)?);
        let signal = |key| Signal::new(&sessions.port, budget, key);
        let Services { system, tasks, .. } = services;
        let session =
            tasks.channel.open_quietly(self.session, budget, signal(DOORBELL_KEY)?, orders)?;
        let (rings, doorbell) = (session.memory.handle(), session.doorbell.handle());
        let (bell, mut port) = (signal(BELL_KEY)?, [Handle::NONE; 2]);
        if start.port.v4 != [0; 4] {
            let switch = &mut tasks.need_network(system)?.switch;
            let packets = Memory::new(budget, PAIR_SIZE, MemoryKind::Shared)?;
            let opened =
                switch.open((&start.port, rules), budget, packets, signal(NETWORK_KEY)?)?;
            (self.port, port) = (Some(opened.0), opened.1);
        }
        let (events, table) = (sessions.port.handle(), sessions.table.handle());
        let handles = [rings, doorbell, events, bell.handle(), table, port[0], port[1]];
        if !features::SNAPSHOTS || start.template == 0 {
            let task = self.launch(services, start, cpus, launch, handles)?;
            // Only now, so that it is the first thread that this CPU is handed to.
            services.tasks.channel.announce(self.session)?;
            return Ok(Running { task, sessions, clients: None, _cloned: None });
        }
        let template = services.templates.get(&start.template).ok_or(Error::BadHandle)?;
        let cloned = signal(CLONED_KEY)?;
        cloned.raise();
        let task = template.start_clone(budget, &self.progress, handles)?;
        services.tasks.channel.announce(self.session)?;
        Ok(Running { task, sessions, clients: None, _cloned: Some(cloned) })
    }

    fn populate_file_server(&self, services: &mut Services) -> Result<Running> {
        let (Services { system, budgets, tasks, .. }, budget) = (services, &self.budget);
        // Its clients' Gates hold on to these, and must not keep it from being freed.
        let sessions = Sessions::new(budgets.tenants())?;
        let on_call = Signal::new(&sessions.port, budgets.tenants(), CALL_KEY)?;
        let clients = Endpoint::new(budgets.tenants(), Some(&on_call))?;
        let doorbell = Signal::new(&sessions.port, budget, DOORBELL_KEY)?;
        let session = tasks.channel.open(self.session, budget, doorbell, &[])?;
        let handles = [
            system.clock.handle(),
            session.memory.handle(),
            session.doorbell.handle(),
            sessions.port.handle(),
            sessions.table.handle(),
            clients.handle(),
        ];
        let code = system.find(FILE_SERVER.program)?;
        let Spawned { domain, space, .. } =
            load(&FILE_SERVER, &code, budget, &self.progress, handles, &[])?.run()?;
        let task = Task { domain, space, handles: Default::default() };
        Ok(Running { task, sessions, clients: Some(clients), _cloned: None })
    }

    fn launch(
        &self,
        services: &Services,
        start: &Start,
        cpus: u64,
        text: &[u8],
        sessions: [Handle; SESSION_GRANTS],
    ) -> Result<Task> {
        let (Services { system, budgets, personality, .. }, budget) = (services, &self.budget);
        let slice = |Extent { offset, size }| system.images.slice(budget, offset, size);
        let image = slice(start.image)?;
        let code = (start.code.size != 0).then(|| slice(start.code)).transpose()?;
        let launch = Memory::new(budget, text.len() as u64, MemoryKind::Shared)?;
        launch.write(0, text)?;
        let own = [
            budget.handle(),
            image.handle(),
            code.as_ref().map_or(Handle::NONE, Memory::handle),
            personality.memory.handle(),
            system.clock.handle(),
            launch.handle(),
        ];
        let handles = core::array::from_fn(|index| {
            own.get(index).copied().unwrap_or_else(|| sessions[index - own.len()])
        });
        let facts = [
            ("cpu set", cpus),
            ("node memory", budgets.total_memory()),
            ("image size", start.image.size),
            ("launch size", text.len() as u64),
        ];
        load(&COMPARTMENT, personality, budget, &self.progress, handles, &facts)?.run()
    }

    fn close_port(&mut self, services: &mut Services) -> Result<()> {
        let open = services.tasks.network().zip(self.port.take());
        open.map_or(Ok(()), |(network, port)| network.switch.close(port))
    }

    pub fn kill(&self) -> Result<()> {
        self.budget.kill(None)
    }

    /// `number` is that of the budget that is to pay.
    pub fn snapshot(&self, services: &Services, number: u32) -> Result<Template> {
        // Pages within its reservation make no room as they leave it. So that room is taken first,
        // or else the snapshot could fail with half of them moved.
        let reserved = self.reservation.min(self.budget.usage()?.memory);
        Template::take(self.task()?, services.budgets.admit_template(number, reserved)?)
    }

    pub fn task(&self) -> Result<&Task> {
        Ok(&self.running.as_ref().ok_or(Error::Dead)?.task)
    }

    pub fn sessions(&self) -> Result<&Sessions> {
        Ok(&self.running.as_ref().ok_or(Error::Dead)?.sessions)
    }

    pub fn is_file_server(&self) -> bool {
        self.clients().is_ok()
    }

    pub fn clients(&self) -> Result<&Endpoint> {
        self.running.as_ref().and_then(|running| running.clients.as_ref()).ok_or(Error::Dead)
    }

    /// As [`Sessions::add`].
    pub fn add_session(
        &mut self,
        offer: Offer,
        tie: Tie,
    ) -> core::result::Result<(), (Error, Tie)> {
        match &mut self.running {
            Some(it) => it.sessions.add((&it.task.domain, &self.budget), offer, tie),
            None => Err((Error::Dead, tie)),
        }
    }

    pub fn remove_session(&mut self, number: u32) -> Result<Option<Tie>> {
        self.running.as_mut().map_or(Ok(None), |running| running.sessions.remove(number))
    }

    pub fn measure(&self, system: &System) -> Result<Measured> {
        let all = self.task().and(measure(system, self.session, &self.budget, self.started_at))?;
        // All but the personality's own.
        Ok(Measured { threads: all.threads.saturating_sub(1), ..all })
    }

    pub fn holdings(&self, index: u32) -> Result<Vec<Holding>> {
        let Running { task, sessions, .. } = self.running.as_ref().ok_or(Error::Dead)?;
        let at_start = COMPARTMENT.grants.map(|grant| grant.0).into_iter().zip(task.handles);
        let granted: Vec<_> =
            at_start.chain([("space", task.space)]).chain(sessions.granted()).collect();
        let name = |info: &HandleInfo| {
            granted.iter().find(|grant| grant.1 == info.handle).map_or("", |grant| grant.0)
        };
        let all = core::iter::successors(task.domain.handle_from(index), |info| {
            task.domain.handle_from(info.index + 1)
        });
        Ok(all
            .take(MAX_HOLDINGS)
            .map(|info| Holding { name: padded_name(name(&info)), info })
            .collect())
    }

    /// For a compartment that has just ended. `None` if that has been seen to already. The caller
    /// must undo the ties.
    pub fn wind_up(&mut self, services: &mut Services) -> Result<Option<(Exited, Vec<Tie>)>> {
        let Some(Running { task, sessions, .. }) = self.running.take() else { return Ok(None) };
        let status = task.domain.status()?;
        self.budget.kill(Some(&self.progress))?;
        self.close_port(services)?;
        services.tasks.channel.finish(self.session)?;
        let exited =
            Exited { session: self.session, ending: status.ending as u32, detail: status.detail };
        Ok(Some((exited, sessions.into_ties())))
    }

    pub fn release(self, system: &System) -> Result<Released> {
        let (usage, freed_at) = (self.budget.usage()?, system.now());
        Ok(Released {
            session: self.session,
            unused: 0,
            life: freed_at - self.started_at,
            freed_at,
            cpu_time: usage.cpu_time,
            peak_memory: usage.peak_memory,
        })
    }
}
