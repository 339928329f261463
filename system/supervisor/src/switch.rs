//! Starting the switch, and opening ports through its control gate.

use bulkhead_abi::call::{BudgetSpec, Handle, MemoryKind, Message, Rights};
use bulkhead_abi::network::{CONTROL_KEY, PAIR_SIZE, PortSpec, SwitchRequest};
use bulkhead_task::{
    Budget, Capability, Domain, Endpoint, Error, Gate, Memory, Port, Result, Signal,
};
use zerocopy::IntoBytes;

use crate::manifest::{SWITCH, switch_reservation};
use crate::spawn::spawn;
use crate::system::System;

pub struct Switch {
    control: Gate,
}

pub struct OpenPort {
    pub number: u64,
    pub packets: Memory,
    pub doorbell: Signal,
}

impl Switch {
    pub fn start(system: &System, when_ended: &Signal) -> Result<Self> {
        let limit = switch_reservation(system.root.usage()?.limit);
        let spec = BudgetSpec { reservation: limit, limit, threads: 1, ..BudgetSpec::UNLIMITED };
        let budget = Budget::new(&system.root, &spec)?;
        let port = Port::new(&budget)?;
        let endpoint = Endpoint::new(&budget, Some(&Signal::new(&port, &budget, CONTROL_KEY)?))?;
        let handles = [port.handle(), endpoint.handle(), system.node.handle()];
        let scale = system.info.scale;
        let facts = [("tsc base", scale.base), ("tsc multiplier", scale.multiplier)];
        spawn(&SWITCH, &system.find(SWITCH.program)?, &budget, when_ended, handles, &facts)?;
        Ok(Switch { control: Gate::new(&endpoint, &budget, 0)? })
    }

    /// The rings, the switch's doorbell for them and its time are charged to `budget`.
    pub fn open(
        &self,
        spec: &PortSpec,
        rules: &[u8],
        budget: &Budget,
        doorbell: &Signal,
    ) -> Result<OpenPort> {
        let packets = Memory::new(budget, PAIR_SIZE, MemoryKind::Shared)?;
        let text = [spec.as_bytes(), rules].concat();
        let terms = Memory::new(budget, text.len() as u64, MemoryKind::Shared)?;
        terms.write(0, &text)?;
        let allowance = budget.duplicate(Rights::READ | Rights::WRITE | Rights::DELEGATE)?;
        let handles = [packets.handle(), doorbell.handle(), allowance.handle(), terms.handle()];
        Domain::reserve_handles(1)?;
        let reply = self.request(SwitchRequest::Open, 0, handles)?;
        Ok(OpenPort { number: reply.words[1], packets, doorbell: Signal::adopt(reply.handles[0]) })
    }

    pub fn close(&self, port: u64) -> Result<()> {
        self.request(SwitchRequest::Close, port, Default::default()).map(drop)
    }

    fn request(&self, request: SwitchRequest, port: u64, handles: [Handle; 4]) -> Result<Message> {
        let words = [request as u64, port, 0, 0, 0, 0];
        let reply = self.control.call(Message { badge: 0, words, handles })?;
        Error::from_number(reply.words[0]).map_or(Ok(reply), Err)
    }
}
