//! The first task. It holds all authority, and hands out what the [`manifest`] says.
//!
//! It knows nothing of Linux: what a compartment is to run, and how that ended, pass through unread.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod balloon;
mod bay;
mod budgets;
mod channel;
mod compartment;
mod disks;
mod host;
mod iommu;
mod keeper;
mod manifest;
mod member;
mod network;
mod pci;
mod requests;
mod roster;
mod services;
mod sessions;
mod spawn;
mod switch;
mod system;
mod template;
mod ties;

use alloc::collections::BTreeMap;

use bulkhead_abi::boot::BootInfo;
use bulkhead_abi::call::NEVER;
use bulkhead_abi::control::Event;
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Error, Result, Signal};

use crate::compartment::Compartment;
use crate::host::Host;
use crate::keeper::Reason;
use crate::member::Member;
use crate::services::Services;
use crate::system::System;

bulkhead_task::entry!(supervise, &'static BootInfo);
bulkhead_task::system_task!("supervisor");

/// The keys of the supervisor's Signals. Any other is a compartment's session number.
const HOST: u64 = 1 << 32;
const TRESPASS: u64 = HOST + 1;
/// The number of a [`Service`] is added to these.
const ENDED: u64 = 2 << 32;
const CLOSED: u64 = 3 << 32;

/// How often free pages go back to the host while there are compartments, and once more after.
const TIDYING_PERIOD: u64 = 2_000_000_000;

struct Supervisor {
    services: Services,
    host: Host,
    compartments: BTreeMap<u32, Compartment>,
    members: BTreeMap<u32, Member>,
    tidy_at: u64,
}

fn supervise(info: &'static BootInfo) -> ! {
    let mut supervisor = Supervisor::start(info).expect("the node could not be set up");
    loop {
        if let Err(error) = supervisor.step() {
            panic!("the node cannot go on: {error:?}");
        }
    }
}

impl Supervisor {
    fn start(info: &'static BootInfo) -> Result<Self> {
        let mut services = Services::start(System::new(info)?)?;
        let Services { system, tasks, .. } = &mut services;
        let doorbell = Signal::new(&system.port, &system.root, HOST)?;
        let host = Host::connect(system, &mut tasks.channel, doorbell)?;
        let (compartments, members) = Default::default();
        let mut supervisor = Supervisor { services, host, compartments, members, tidy_at: NEVER };
        supervisor.report_status()?;
        Ok(supervisor)
    }

    fn step(&mut self) -> Result<()> {
        self.host.flush()?;
        if !self.compartments.is_empty() {
            self.tidy_soon();
        }
        if self.services.tasks.restart_at != NEVER {
            self.services.revive_tasks()?;
        }
        let restart_at = self.services.tasks.restart_at;
        let service = |key| Service::from_number(key % HOST).ok_or(Error::BadArgument);
        match self.services.system.port.wait(self.tidy_at.min(restart_at)) {
            Ok(HOST) => {
                while let Some((request, body)) = self.host.next_request()? {
                    self.serve(request, &body)?;
                }
            }
            Ok(TRESPASS) => self.services.stop_trespassers()?,
            Ok(key @ CLOSED..) => self.services.sweep(service(key)?)?,
            Ok(key @ ENDED..) => self.services.end_task(service(key)?, Reason::Crashed)?,
            Err(Error::TimedOut) if restart_at < self.tidy_at => {}
            Err(Error::TimedOut) => {
                self.services.tasks.balloon.ring();
                self.tidy_at = NEVER;
            }
            session => self.follow(session? as u32)?,
        }
        Ok(())
    }

    fn tidy_soon(&mut self) {
        if self.tidy_at == NEVER {
            self.tidy_at = self.services.system.now() + TIDYING_PERIOD;
        }
    }

    /// A compartment's Signal is raised when it ends, and again when all of it is free.
    fn follow(&mut self, session: u32) -> Result<()> {
        let Some(compartment) = self.compartments.get_mut(&session) else { return Ok(()) };
        if let Some((exited, ties)) = compartment.wind_up(&mut self.services)? {
            ties.into_iter().try_for_each(|tie| self.untie(tie))?;
            self.host.send(Event::Exited, &exited);
        } else if let Some(compartment) = self.compartments.remove(&session) {
            self.host.send(Event::Released, &compartment.release(&self.services.system)?);
        }
        Ok(())
    }
}
