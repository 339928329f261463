//! The first task. It holds all authority, and hands out what the [`manifest`] says.
//!
//! It knows nothing of Linux: what a compartment is to run, and how that ended, pass through unread.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod channel;
mod compartment;
mod host;
mod manifest;
mod pci;
mod spawn;
mod system;

use alloc::collections::BTreeMap;

use bulkhead_abi::boot::BootInfo;
use bulkhead_abi::call::NEVER;
use bulkhead_abi::control::{Event, Refused, Request, Session, SetClock, Start, Status};
use bulkhead_task::{Result, Signal};
use zerocopy::FromBytes;

use crate::channel::Channel;
use crate::compartment::Compartment;
use crate::host::Host;
use crate::system::System;

bulkhead_task::entry!(supervise, &'static BootInfo);
bulkhead_task::system_task!("supervisor");

/// The keys of the supervisor's Signals. Any other is a compartment's session number.
const HOST: u64 = 1 << 32;
const DRIVER_ENDED: u64 = HOST + 1;

struct Supervisor {
    system: System,
    channel: Channel,
    host: Host,
    compartments: BTreeMap<u32, Compartment>,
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
        let channel =
            Channel::start(&system, &Signal::new(&system.port, &system.root, DRIVER_ENDED)?)?;
        let host =
            Host::connect(&system, &channel, &Signal::new(&system.port, &system.root, HOST)?)?;
        let mut supervisor = Supervisor { system, channel, host, compartments: BTreeMap::new() };
        supervisor.report_status()?;
        Ok(supervisor)
    }

    fn step(&mut self) -> Result<()> {
        self.host.flush()?;
        match self.system.port.wait(NEVER)? {
            HOST => {
                while let Some((request, body)) = self.host.next_request()? {
                    self.serve(request, &body)?;
                }
            }
            DRIVER_ENDED => {
                panic!("the channel driver has ended: {:x?}", self.channel.driver.status())
            }
            session => self.follow(session as u32)?,
        }
        Ok(())
    }

    /// The host is trusted, so a request that makes no sense is a fault in the node's own build.
    fn serve(&mut self, request: Request, body: &[u8]) -> Result<()> {
        const MALFORMED: &str = "the host sent a malformed request";
        match request {
            Request::Start => {
                let (start, launch) = Start::read_from_prefix(body).expect(MALFORMED);
                let session = start.session;
                match Compartment::start(&self.system, &self.channel, &start, launch) {
                    Ok(compartment) => {
                        self.compartments.insert(session, compartment);
                        self.host.send(Event::Started, &Session { session });
                    }
                    Err(error) => {
                        self.host.send(Event::Refused, &Refused { session, error: error as u32 })
                    }
                }
            }
            Request::Kill => {
                let Session { session } = Session::read_from_bytes(body).expect(MALFORMED);
                self.compartments.get(&session).map(Compartment::kill).transpose()?;
            }
            Request::Probe => self.report_status()?,
            Request::SetClock => {
                let request = SetClock::read_from_bytes(body).expect(MALFORMED);
                self.system.set_clock(request.realtime_offset)?;
            }
            _ => panic!("{MALFORMED}"),
        }
        Ok(())
    }

    /// A compartment's Signal is raised when it ends, and again when all of it is free.
    fn follow(&mut self, session: u32) -> Result<()> {
        let Some(compartment) = self.compartments.get_mut(&session) else { return Ok(()) };
        if let Some(exited) = compartment.wind_up(&self.channel)? {
            self.host.send(Event::Exited, &exited);
        } else if let Some(compartment) = self.compartments.remove(&session) {
            self.host.send(Event::Released, &compartment.release(&self.system)?);
        }
        Ok(())
    }

    fn report_status(&mut self) -> Result<()> {
        let usage = self.system.root.usage()?;
        let status = Status {
            monotonic: self.system.now(),
            memory_total: usage.limit,
            memory_free: usage.limit.saturating_sub(usage.memory),
            cpus: self.system.info.cpus as u32,
            compartments: self.compartments.len() as u32,
        };
        self.host.send(Event::Status, &status);
        Ok(())
    }
}
