//! Starting the host channel's driver, and opening sessions through its control gate.

use bulkhead_abi::call::{BudgetSpec, Handle, MemoryKind, Message, Rights};
use bulkhead_abi::channel::{ChannelRequest, DEVICE_KEY, DEVICE_PAGES, SESSION_SIZE};
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_task::{
    Budget, Capability, Domain, Endpoint, Error, Gate, Interrupt, Memory, Port, Result, Signal,
};
use zerocopy::IntoBytes;

use crate::manifest::{CHANNEL_DRIVER, CHANNEL_DRIVER_RESERVATION};
use crate::pci::Function;
use crate::spawn::spawn;
use crate::system::System;

const VIRTIO_CONSOLE: u32 = 0x1043_1af4;

pub struct Channel {
    pub driver: Domain,
    control: Gate,
    /// The device goes on writing and interrupting, whatever becomes of its driver.
    _device: (Memory, Interrupt),
}

pub struct Session {
    pub rings: Memory,
    pub doorbell: Signal,
}

impl Channel {
    pub fn start(system: &System, when_ended: &Signal) -> Result<Self> {
        let spec = BudgetSpec {
            reservation: CHANNEL_DRIVER_RESERVATION,
            limit: u64::MAX,
            threads: 1,
            cpus: u64::MAX,
        };
        let budget = Budget::new(&system.root, &spec)?;
        let port = Port::new(&budget)?;
        let wake_up = Signal::new(&port, &budget, DEVICE_KEY)?;
        let (interrupt, msi) = system.node.interrupt(&budget, &wake_up)?;
        let device = Function::find(system, VIRTIO_CONSOLE)?.enable_virtio(system, msi)?;

        let buffers = Memory::new(&budget, DEVICE_PAGES as u64 * PAGE_SIZE, MemoryKind::Shared)?;
        for page in 0..DEVICE_PAGES as u64 {
            buffers.write(
                page * 8,
                system.node.physical_address(&buffers, page * PAGE_SIZE)?.as_bytes(),
            )?;
        }

        let endpoint = Endpoint::new(&budget, Some(&wake_up))?;
        let handles = [
            device.registers.handle(),
            buffers.handle(),
            port.handle(),
            endpoint.handle(),
            system.node.handle(),
        ];
        let facts = [
            ("common", device.common),
            ("notify", device.notify),
            ("notify stride", device.notify_stride),
        ];
        let driver =
            spawn(&CHANNEL_DRIVER, &system.channel_driver, &budget, when_ended, handles, &facts)?;
        Ok(Channel {
            driver,
            control: Gate::new(&endpoint, &budget, 0)?,
            _device: (buffers, interrupt),
        })
    }

    /// The session's memory, and the driver's doorbell for it, are charged to `budget`.
    pub fn open(&self, session: u32, budget: &Budget, doorbell: &Signal) -> Result<Session> {
        let rings = Memory::new(budget, SESSION_SIZE, MemoryKind::Shared)?;
        let allowance = budget.duplicate(Rights::WRITE | Rights::DELEGATE)?;
        let handles = [rings.handle(), doorbell.handle(), allowance.handle(), Handle::NONE];
        Domain::reserve_handles(1)?;
        let reply = self.request(ChannelRequest::Open, session, handles)?;
        Ok(Session { rings, doorbell: Signal::adopt(reply.handles[0]) })
    }

    pub fn finish(&self, session: u32) -> Result<()> {
        self.request(ChannelRequest::Finish, session, Default::default()).map(drop)
    }

    fn request(
        &self,
        request: ChannelRequest,
        session: u32,
        handles: [Handle; 4],
    ) -> Result<Message> {
        let reply = self.control.call(Message {
            badge: 0,
            words: [request as u64, session.into(), 0, 0, 0, 0],
            handles,
        })?;
        Error::from_number(reply.words[0]).map_or(Ok(reply), Err)
    }
}
