//! A compartment's life: open its session, delegate, run, revoke, report.

use bulkhead_abi::call::{BudgetSpec, MemoryKind};
use bulkhead_abi::control::{Exited, Released, Start};
use bulkhead_task::{Budget, Capability, Domain, Memory, Port, Result, Signal};

use crate::channel::Channel;
use crate::manifest::COMPARTMENT;
use crate::spawn::spawn;
use crate::system::System;

/// As many as Linux has process numbers by default.
const THREAD_LIMIT: u64 = 32768;

pub struct Compartment {
    session: u32,
    started_at: u64,
    budget: Budget,
    /// Not the compartment's own, since it must outlast everything that is.
    progress: Signal,
    /// Until it has ended.
    domain: Option<Domain>,
}

impl Compartment {
    pub fn start(system: &System, channel: &Channel, start: &Start, launch: &[u8]) -> Result<Self> {
        let (session, started_at) = (start.session, system.now());
        let progress = Signal::new(&system.port, &system.tenants, session.into())?;
        let spec = BudgetSpec {
            reservation: 0,
            limit: system.tenant_memory,
            threads: THREAD_LIMIT,
            cpus: u64::MAX,
        };
        let budget = Budget::new(&system.tenants, &spec)?;
        let mut compartment = Compartment { session, started_at, budget, progress, domain: None };
        match compartment.populate(system, channel, start, launch) {
            Ok(domain) => compartment.domain = Some(domain),
            Err(error) => {
                compartment.progress.revoke()?;
                compartment.kill()?;
                channel.finish(session)?;
                return Err(error);
            }
        }
        Ok(compartment)
    }

    fn populate(
        &self,
        system: &System,
        channel: &Channel,
        start: &Start,
        text: &[u8],
    ) -> Result<Domain> {
        let budget = &self.budget;
        let image = system.images.slice(budget, start.image_offset, start.image_size)?;
        let launch = Memory::new(budget, text.len() as u64, MemoryKind::Shared)?;
        launch.write(0, text)?;
        let port = Port::new(budget)?;
        let session = channel.open(self.session, budget, &Signal::new(&port, budget, 0)?)?;
        let handles = [
            budget.handle(),
            image.handle(),
            system.personality.memory.handle(),
            system.clock.handle(),
            launch.handle(),
            session.rings.handle(),
            session.doorbell.handle(),
            port.handle(),
        ];
        let facts = [
            ("cpus", system.info.cpus),
            ("image size", start.image_size),
            ("launch size", text.len() as u64),
        ];
        spawn(&COMPARTMENT, &system.personality, budget, &self.progress, handles, &facts)
    }

    pub fn kill(&self) -> Result<()> {
        self.budget.kill(None)
    }

    /// For a compartment that has just ended. `None` if that has been seen to already.
    pub fn wind_up(&mut self, channel: &Channel) -> Result<Option<Exited>> {
        let Some(domain) = self.domain.take() else { return Ok(None) };
        let status = domain.status()?;
        self.budget.kill(Some(&self.progress))?;
        channel.finish(self.session)?;
        Ok(Some(Exited {
            session: self.session,
            ending: status.ending as u32,
            detail: status.detail,
        }))
    }

    pub fn release(self, system: &System) -> Result<Released> {
        let usage = self.budget.usage()?;
        Ok(Released {
            session: self.session,
            unused: 0,
            life: system.now() - self.started_at,
            cpu_time: usage.cpu_time,
            peak_memory: usage.peak_memory,
        })
    }
}
