//! The first task. It holds all authority, and hands out what the [`manifest`] says.
//!
//! It knows nothing of Linux: what a compartment is to run, and how that ended, pass through unread.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod balloon;
mod budgets;
mod channel;
mod compartment;
mod disks;
mod driver;
mod host;
mod keeper;
mod manifest;
mod member;
mod network;
mod pci;
mod requests;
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
use bulkhead_task::{Error, Result, Signal};

use crate::balloon::Balloon;
use crate::budgets::Budgets;
use crate::channel::Channel;
use crate::compartment::Compartment;
use crate::disks::Disks;
use crate::host::Host;
use crate::member::Member;
use crate::network::Network;
use crate::system::{Loadable, System};
use crate::template::Template;

bulkhead_task::entry!(supervise, &'static BootInfo);
bulkhead_task::system_task!("supervisor");

/// The keys of the supervisor's Signals. Any other is a compartment's session number.
const HOST: u64 = 1 << 32;
const DRIVER_ENDED: u64 = HOST + 1;
const NETWORK_DRIVER_ENDED: u64 = HOST + 2;
const DISK_DRIVER_ENDED: u64 = HOST + 3;
const DISK_CLOSED: u64 = HOST + 4;

/// How often free pages go back to the host while there are compartments, and once more after.
const TIDYING_PERIOD: u64 = 2_000_000_000;

/// What compartments are made from.
struct Services {
    system: System,
    budgets: Budgets,
    channel: Channel,
    personality: Loadable,
    templates: BTreeMap<u32, Template>,
    /// Each from the first compartment that has one.
    network: Option<Network>,
    disks: Option<Disks>,
}

impl Services {
    /// Returns when the next is due.
    fn restart_drivers(&mut self) -> Result<u64> {
        let (Services { system, network, disks, .. }, mut next) = (self, NEVER);
        if let Some(network) = network {
            if network.keeper.take_due_restart(system) {
                network.start_driver(system)?;
            }
            next = network.keeper.restart_at;
        }
        if let Some(disks) = disks {
            if disks.keeper.take_due_restart(system) {
                disks.start_driver(system)?;
            }
            next = next.min(disks.keeper.restart_at);
        }
        Ok(next)
    }

    fn end_network_driver(&mut self) -> Result<()> {
        self.network.as_mut().map_or(Ok(()), |network| network.keeper.end(&self.system))
    }

    fn end_disk_driver(&mut self) -> Result<()> {
        self.disks.as_mut().map_or(Ok(()), |disks| disks.keeper.end(&self.system))
    }
}

struct Supervisor {
    services: Services,
    balloon: Balloon,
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
        let system = System::new(info)?;
        let (budgets, personality) =
            (Budgets::new(&system)?, system.find(manifest::COMPARTMENT.program)?);
        let driver_ended = Signal::new(&system.port, &system.root, DRIVER_ENDED)?;
        let (channel, balloon) =
            (Channel::start(&system, &driver_ended)?, Balloon::start(&system, &driver_ended)?);
        let host =
            Host::connect(&system, &channel, &Signal::new(&system.port, &system.root, HOST)?)?;
        let (templates, network, disks) = Default::default();
        let services =
            Services { system, budgets, channel, personality, templates, network, disks };
        let (compartments, members) = Default::default();
        let mut supervisor =
            Supervisor { services, balloon, host, compartments, members, tidy_at: NEVER };
        supervisor.report_status()?;
        Ok(supervisor)
    }

    fn step(&mut self) -> Result<()> {
        self.host.flush()?;
        if !self.compartments.is_empty() {
            self.tidy_soon();
        }
        let restart_at = self.services.restart_drivers()?;
        match self.services.system.port.wait(self.tidy_at.min(restart_at)) {
            Ok(HOST) => {
                while let Some((request, body)) = self.host.next_request()? {
                    self.serve(request, &body)?;
                }
            }
            Ok(DRIVER_ENDED) => {
                let statuses = [&self.services.channel.driver, &self.balloon.driver]
                    .map(|driver| driver.status());
                panic!(
                    "the switch, or the channel's or the balloon's driver, has ended: {statuses:x?}"
                )
            }
            Ok(NETWORK_DRIVER_ENDED) => self.services.end_network_driver()?,
            Ok(DISK_DRIVER_ENDED) => self.services.end_disk_driver()?,
            Ok(DISK_CLOSED) => self.services.disks.iter_mut().for_each(Disks::forget_closed),
            Err(Error::TimedOut) if restart_at < self.tidy_at => {}
            Err(Error::TimedOut) => {
                self.balloon.doorbell.raise();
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
        if let Some((exited, ties)) = compartment.wind_up(&self.services)? {
            ties.into_iter().try_for_each(|tie| self.untie(tie))?;
            self.host.send(Event::Exited, &exited);
        } else if let Some(compartment) = self.compartments.remove(&session) {
            self.host.send(Event::Released, &compartment.release(&self.services.system)?);
        }
        Ok(())
    }
}
