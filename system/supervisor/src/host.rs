//! The supervisor's own session: requests from the daemon, and events for it.

use alloc::vec::Vec;

use bulkhead_abi::call::{BudgetSpec, Rights};
use bulkhead_abi::channel::{Lane, RING_SIZE, SUPERVISOR_SESSION};
use bulkhead_abi::control::{Event, MessageHeader, Request};
use bulkhead_ring::End;
use bulkhead_task::{Budget, Capability, Error, Memory, Result, Signal};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::channel::Channel;
use crate::system::System;

/// Enough for both rings when they are full.
const RESERVATION: u64 = 3 * RING_SIZE as u64;

pub struct Host {
    rings: Memory,
    doorbell: Signal,
    requests: End,
    events: End,
    /// The part of the next request that has arrived.
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
    is_waiting_for_room: bool,
    /// The driver is woken only once the requests are served, or it would take this CPU from a new
    /// compartment's first thread.
    must_ring: bool,
}

impl Host {
    pub fn connect(system: &System, channel: &mut Channel, doorbell: Signal) -> Result<Self> {
        let spec = BudgetSpec {
            reservation: RESERVATION,
            limit: RESERVATION,
            threads: 0,
            ..BudgetSpec::UNLIMITED
        };
        let session =
            channel.open(SUPERVISOR_SESSION, &Budget::new(&system.root, &spec)?, doorbell, &[])?;
        let (requests, events) = (End::consumer(Lane::ControlIn), End::producer(Lane::ControlOut));
        requests.set_waiting(&session.memory, true)?;
        Ok(Host {
            rings: session.memory.duplicate(Rights::READ | Rights::WRITE)?,
            doorbell: session.doorbell.duplicate(Rights::WRITE)?,
            requests,
            events,
            incoming: Vec::new(),
            outgoing: Vec::new(),
            is_waiting_for_room: false,
            must_ring: false,
        })
    }

    /// Reads until `incoming` is that long. False if the rest has yet to come.
    fn fill(&mut self, length: usize) -> Result<bool> {
        let had = self.incoming.len();
        if had < length {
            self.incoming.resize(length.min(had + RING_SIZE as usize), 0);
            let (count, ring) = self.requests.receive(&self.rings, &mut self.incoming[had..])?;
            self.incoming.truncate(had + count);
            self.must_ring |= ring;
        }
        Ok(self.incoming.len() >= length)
    }

    pub fn next_request(&mut self) -> Result<Option<(Request, Vec<u8>)>> {
        const HEADER: usize = size_of::<MessageHeader>();
        if !self.fill(HEADER)? {
            return Ok(None);
        }
        let (header, _) =
            MessageHeader::read_from_prefix(&self.incoming).map_err(|_| Error::BadArgument)?;
        let request = Request::from_number(header.kind.into()).ok_or(Error::BadArgument)?;
        if !self.fill(HEADER + header.length as usize)? {
            return Ok(None);
        }
        Ok(Some((request, core::mem::take(&mut self.incoming).split_off(HEADER))))
    }

    pub fn send<T: IntoBytes + Immutable + ?Sized>(&mut self, event: Event, body: &T) {
        let header = MessageHeader { kind: event as u32, length: size_of_val(body) as u32 };
        self.outgoing.extend_from_slice(header.as_bytes());
        self.outgoing.extend_from_slice(body.as_bytes());
    }

    /// Sends what fits. The doorbell rings when there is room for the rest.
    pub fn flush(&mut self) -> Result<()> {
        while !self.outgoing.is_empty() {
            let (count, ring) = self.events.send(&self.rings, &self.outgoing)?;
            self.outgoing.drain(..count);
            self.must_ring |= ring;
            let must_wait = !self.outgoing.is_empty();
            if must_wait == core::mem::replace(&mut self.is_waiting_for_room, must_wait) {
                break;
            }
            self.events.set_waiting(&self.rings, must_wait)?;
        }
        if core::mem::take(&mut self.must_ring) {
            self.doorbell.raise();
        }
        Ok(())
    }
}
