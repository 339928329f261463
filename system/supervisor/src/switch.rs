//! The switch, and its ports, which outlive any one switch.

use alloc::vec::Vec;

use bulkhead_abi::call::{Handle, MemoryKind, Message, Rights};
use bulkhead_abi::network::{CONTROL_KEY, PortSpec, SwitchRequest, TERMS_SIZE};
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Budget, Capability, Endpoint, Error, Gate, Memory, Result, Signal};
use zerocopy::IntoBytes;

use crate::keeper::{Keeper, Kept};
use crate::manifest::{SWITCH, reservation};
use crate::spawn::load;
use crate::system::System;

pub struct Switch {
    keeper: Keeper,
    limit: u64,
    control: Option<Gate>,
    by_number: Vec<Option<Port>>,
    opened: u32,
}

struct Port {
    packets: Memory,
    /// The switch's, and the client's.
    doorbells: [Signal; 2],
    payer: Budget,
    terms: Memory,
    serial: u32,
}

impl Kept for Switch {
    fn keeper(&mut self) -> &mut Keeper {
        &mut self.keeper
    }

    fn start_task(&mut self, system: &System) -> Result<()> {
        let Keeper { budget, port, .. } = &self.keeper;
        // Only the task keeps it, so a call fails once that has ended.
        let endpoint = Endpoint::new(budget, Some(&Signal::new(port, budget, CONTROL_KEY)?))?;
        self.control = Some(Gate::new(&endpoint, budget, 0)?);
        let handles = [port.handle(), endpoint.handle(), system.node.handle()];
        let (task, scale) = (self.keeper.prepare(system, self.limit)?, system.info.scale);
        let facts = [("tsc base", scale.base), ("tsc multiplier", scale.multiplier)];
        let code = system.find(SWITCH.program)?;
        let loaded = load(&SWITCH, &code, &task.budget, &task.when_ended, handles, &facts)?;
        drop(endpoint);
        task.domain = Some(loaded.run()?.domain);
        for (number, port) in self.by_number.iter().enumerate() {
            // One that is refused loses its network, and the others keep theirs.
            let _ = port.as_ref().map(|port| self.introduce(number, port));
        }
        self.request(SwitchRequest::Run, [0; 2], Default::default())
    }
}

impl Switch {
    pub fn start(system: &System) -> Result<Self> {
        let limit = reservation(Service::Switch, system.root.usage()?.limit);
        let keeper = Keeper::new(system, Service::Switch)?;
        Switch { keeper, limit, control: None, by_number: Vec::new(), opened: 0 }.started(system)
    }

    /// Returns the port's number, and handles to its rings and the switch's doorbell, which hold until
    /// it is closed. The doorbell and the switch's time are charged to `payer`.
    pub fn open(
        &mut self,
        (spec, rules): (&PortSpec, &[u8]),
        payer: &Budget,
        packets: Memory,
        doorbell: Signal,
    ) -> Result<(usize, [Handle; 2])> {
        let number = self.by_number.iter().take_while(|port| port.is_some()).count();
        let port = Port {
            packets,
            doorbells: [Signal::new(&self.keeper.port, payer, number as u64)?, doorbell],
            terms: Memory::new(payer, TERMS_SIZE, MemoryKind::Shared)?,
            payer: payer.duplicate(Rights::READ | Rights::WRITE | Rights::DELEGATE)?,
            serial: self.opened,
        };
        port.terms.write(0, &[spec.as_bytes(), rules].concat())?;
        self.introduce(number, &port)?;
        let handles = [port.packets.handle(), port.doorbells[0].handle()];
        self.opened = self.opened.wrapping_add(1);
        self.by_number.resize_with(self.by_number.len().max(number + 1), || None);
        self.by_number[number] = Some(port);
        Ok((number, handles))
    }

    fn introduce(&self, number: usize, port: &Port) -> Result<()> {
        let Port { packets, doorbells: [_, doorbell], payer, terms, serial } = port;
        let handles = [packets.handle(), doorbell.handle(), payer.handle(), terms.handle()];
        self.request(SwitchRequest::Open, [number as u64, (*serial).into()], handles)
    }

    pub fn close(&mut self, number: usize) -> Result<()> {
        self.by_number[number].take().map_or(Ok(()), |port| port.doorbells[0].revoke())?;
        self.request(SwitchRequest::Close, [number as u64, 0], Default::default())
    }

    /// If the switch has ended, the next one is told of all that is open then.
    fn request(
        &self,
        request: SwitchRequest,
        [port, serial]: [u64; 2],
        handles: [Handle; 4],
    ) -> Result<()> {
        let words = [request as u64, port, serial, 0, 0, 0];
        let control = self.control.as_ref().filter(|_| self.keeper.domain().is_some());
        match control.map(|gate| gate.call(Message { badge: 0, words, handles })) {
            None | Some(Err(Error::Dead)) => Ok(()),
            Some(reply) => Error::from_number(reply?.words[0]).map_or(Ok(()), Err),
        }
    }
}
