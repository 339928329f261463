//! Starting the host channel's driver, and opening sessions through its control gate.

use bulkhead_abi::call::{Handle, MemoryKind, Message, Rights};
use bulkhead_abi::channel::{ChannelRequest, DEVICE_PAGES, Lane, SESSION_SIZE};
use bulkhead_task::{Budget, Capability, Domain, Endpoint, Error, Gate, Memory, Result, Signal};

use crate::driver::Bay;
use crate::manifest::{CHANNEL_DRIVER, DRIVER_BUDGET};
use crate::system::System;

const VIRTIO_CONSOLE: u32 = 0x1043_1af4;

pub struct Channel {
    pub driver: Domain,
    control: Gate,
    _bay: Bay,
}

pub struct Session {
    pub rings: Memory,
    pub doorbell: Signal,
}

impl Channel {
    pub fn start(system: &System, when_ended: &Signal) -> Result<Self> {
        let bay = Bay::new(system, VIRTIO_CONSOLE, DEVICE_PAGES as u64, &DRIVER_BUDGET)?;
        let endpoint = Endpoint::new(&bay.budget, Some(&bay.wake_up))?;
        let driver = bay.start(
            system,
            &CHANNEL_DRIVER,
            &bay.budget,
            &[endpoint.handle(), system.node.handle()],
            when_ended,
            false,
        )?;
        Ok(Channel { driver, control: Gate::new(&endpoint, &bay.budget, 0)?, _bay: bay })
    }

    /// The session's memory, and the driver's doorbell for it, are charged to `budget`.
    pub fn open(
        &self,
        session: u32,
        budget: &Budget,
        doorbell: &Signal,
        orders: &[u8],
    ) -> Result<Session> {
        let rings = Memory::new(budget, SESSION_SIZE, MemoryKind::Shared)?;
        rings.write(Lane::ControlIn.data_offset(), orders)?;
        let allowance = budget.duplicate(Rights::WRITE | Rights::DELEGATE)?;
        let handles = [rings.handle(), doorbell.handle(), allowance.handle(), Handle::NONE];
        Domain::reserve_handles(1)?;
        let reply = self.request(ChannelRequest::Open, session, orders.len(), handles)?;
        Ok(Session { rings, doorbell: Signal::adopt(reply.handles[0]) })
    }

    pub fn finish(&self, session: u32) -> Result<()> {
        self.request(ChannelRequest::Finish, session, 0, Default::default()).map(drop)
    }

    fn request(
        &self,
        request: ChannelRequest,
        session: u32,
        count: usize,
        handles: [Handle; 4],
    ) -> Result<Message> {
        let reply = self.control.call(Message {
            badge: 0,
            words: [request as u64, session.into(), count as u64, 0, 0, 0],
            handles,
        })?;
        Error::from_number(reply.words[0]).map_or(Ok(reply), Err)
    }
}
