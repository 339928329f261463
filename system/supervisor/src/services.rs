//! What compartments are made from, and keeping the system tasks among that going.

use alloc::collections::BTreeMap;

use bulkhead_abi::call::NEVER;
use bulkhead_abi::features;
use bulkhead_abi::tasks::{SERVICES, Service};
use bulkhead_task::{Error, Result};

use crate::balloon::Balloon;
use crate::budgets::Budgets;
use crate::channel::Channel;
use crate::disks::Disks;
use crate::keeper::{Kept, Reason, revive};
use crate::manifest::COMPARTMENT;
use crate::network::Network;
use crate::system::{Loadable, System};
use crate::template::Template;

pub struct Services {
    pub system: System,
    pub budgets: Budgets,
    pub personality: Loadable,
    pub templates: BTreeMap<u32, Template>,
    pub tasks: Tasks,
}

pub struct Tasks {
    pub channel: Channel,
    pub balloon: Balloon,
    /// Each from the first compartment that needs it.
    network: Option<Network>,
    disks: [Option<Disks>; 2],
    /// No task is due to be started again before this.
    pub restart_at: u64,
}

impl Services {
    pub fn start(system: System) -> Result<Self> {
        let (budgets, personality) = (Budgets::new(&system)?, system.find(COMPARTMENT.program)?);
        let (channel, balloon) = (Channel::start(&system)?, Balloon::start(&system)?);
        let tasks =
            Tasks { channel, balloon, network: None, disks: [None, None], restart_at: NEVER };
        Ok(Services { system, budgets, personality, templates: BTreeMap::new(), tasks })
    }

    pub fn end_task(&mut self, service: Service, reason: Reason) -> Result<()> {
        self.tasks.restart_at = 0;
        self.tasks.kept(service).map_or(Ok(()), |kept| kept.keeper().end(&self.system, reason))
    }

    pub fn revive_tasks(&mut self) -> Result<()> {
        let mut next = NEVER;
        for service in Service::ALL {
            if let Some(kept) = self.tasks.kept(service) {
                revive(kept, &self.system)?;
                next = next.min(kept.keeper().restart_at);
            }
        }
        self.tasks.restart_at = next;
        Ok(())
    }

    pub fn stop_trespassers(&mut self) -> Result<()> {
        let slots = self.system.iommu.as_ref().map_or(0, |iommu| iommu.take_trespassers());
        let mut guilty =
            Service::ALL.into_iter().filter(|&service| slots >> service as u32 & 1 != 0);
        guilty.try_for_each(|service| self.end_task(service, Reason::Trespassed))
    }

    pub fn sweep(&mut self, service: Service) -> Result<()> {
        match service {
            Service::Channel => self.tasks.channel.sweep(),
            _ => self.tasks.disks(service).map_or(Ok(()), |disks| disks.sweep(&self.system)),
        }
    }
}

impl Tasks {
    fn kept(&mut self, service: Service) -> Option<&mut dyn Kept> {
        Some(match service {
            Service::Channel => &mut self.channel,
            Service::Balloon => &mut self.balloon,
            Service::Network => self.network()?,
            Service::Switch => &mut self.network()?.switch,
            Service::VolumeDisk | Service::SpillDisk => self.disks(service)?,
        })
    }

    pub fn starts(&mut self) -> [u64; SERVICES] {
        Service::ALL.map(|service| self.kept(service).map_or(0, |kept| kept.keeper().starts))
    }

    #[inline(always)]
    pub fn network(&mut self) -> Option<&mut Network> {
        self.network.as_mut().filter(|_| features::NETWORK)
    }

    #[inline(always)]
    pub fn need_network(&mut self, system: &System) -> Result<&mut Network> {
        match &mut self.network {
            _ if !features::NETWORK => Err(Error::Denied),
            Some(network) => Ok(network),
            none => Ok(none.insert(Network::start(system)?)),
        }
    }

    #[inline(always)]
    pub fn disks(&mut self, service: Service) -> Option<&mut Disks> {
        self.disks[usize::from(service == Service::SpillDisk)]
            .as_mut()
            .filter(|_| features::VOLUMES)
    }

    #[inline(always)]
    pub fn need_disks(&mut self, system: &System, service: Service) -> Result<&mut Disks> {
        match &mut self.disks[usize::from(service == Service::SpillDisk)] {
            _ if !features::VOLUMES => Err(Error::Denied),
            Some(disks) => Ok(disks),
            none => Ok(none.insert(Disks::start(system, service)?)),
        }
    }
}
