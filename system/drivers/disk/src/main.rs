//! The disk driver. It passes its sessions' requests to one virtio block device, each within its own
//! slot and at its own rate. The device reads and writes a session's buffer, and the driver never does.
//!
//! It can be killed between any two instructions. A batch stays in its ring until it is complete, so
//! the next driver resets the device, which waits for what is in flight, and runs the batch again.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod block;
mod request;
mod session;

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::convert::Infallible;
use core::mem::offset_of;

use bulkhead_abi::boot::TscScale;
use bulkhead_abi::call::NEVER;
use bulkhead_abi::channel::DEVICE_KEY;
use bulkhead_abi::storage::{DiskEntry, DiskState};
use bulkhead_task::{Budget, Error, Grants, Memory, Port, Result, Signal, Space, nanoseconds};
use zerocopy::IntoBytes;

use crate::block::BlockDevice;
use crate::session::Session;

bulkhead_task::entry!(drive, Grants);
bulkhead_task::system_task!("disk-driver");

struct Driver {
    device: BlockDevice,
    table: Memory,
    supervisor: Signal,
    sessions: BTreeMap<u32, Box<Session>>,
    /// The slots that have more to issue, in the order of their turns. Each is here or below once.
    ready: VecDeque<u32>,
    throttled: Vec<u32>,
}

fn drive(grants: Grants) -> ! {
    let space: Space = grants.take("space");
    RUNTIME.start(&space, grants.take("log"));
    let Err(error) = run(grants, &space);
    panic!("the driver cannot go on: {error:?}")
}

fn run(grants: Grants, space: &Space) -> Result<Infallible> {
    let port: Port = grants.take("port");
    let scale =
        TscScale { base: grants.value("tsc base"), multiplier: grants.value("tsc multiplier") };
    let (sessions, ready, throttled) = Default::default();
    let mut driver = Driver {
        device: BlockDevice::start(grants, space)?,
        table: grants.take("table"),
        supervisor: grants.take("closed"),
        sessions,
        ready,
        throttled,
    };
    let mut deadline = NEVER;
    loop {
        let mut payer = None;
        match port.wait(deadline) {
            Ok(DEVICE_KEY) | Err(Error::TimedOut) => {}
            key => driver.answer_doorbell(*payer.insert(key? as u32))?,
        }
        while let Some((slot, has_failed)) = driver.device.collect() {
            driver.sessions.get_mut(&slot).into_iter().for_each(|it| it.land(has_failed));
            driver.settle(*payer.insert(slot))?;
        }
        deadline = driver.issue(nanoseconds(&scale))?;
        Budget::bill(payer.and_then(|slot| driver.sessions.get(&slot)).map(|it| &it.payer));
    }
}

fn entry_offset(slot: u32) -> u64 {
    u64::from(slot) * size_of::<DiskEntry>() as u64
}

impl Driver {
    /// The supervisor rings it too, when it has changed the slot's entry.
    fn answer_doorbell(&mut self, slot: u32) -> Result<()> {
        let mut entry = DiskEntry::default();
        self.table.read(entry_offset(slot), entry.as_mut_bytes())?;
        let state = DiskState::from_number(entry.state);
        if !self.sessions.contains_key(&slot) {
            if state.is_none_or(|state| state == DiskState::Closed) {
                return Ok(());
            }
            // The state is written last, so only a second reading is sure to be whole.
            self.table.read(entry_offset(slot), entry.as_mut_bytes())?;
        }
        let session = self.sessions.entry(slot).or_insert_with(|| Session::open(&entry).into());
        if state == Some(DiskState::Closing) {
            session.is_closing = true;
            self.ready.retain(|&other| other != slot);
            self.throttled.retain(|&other| other != slot);
        } else if session.take_batch() {
            self.ready.push_back(slot);
        }
        self.settle(slot)
    }

    /// Completes a session's batch, or its closing, if nothing is left in flight.
    fn settle(&mut self, slot: u32) -> Result<()> {
        if self.sessions.get_mut(&slot).is_some_and(|session| session.settle()) {
            self.sessions.remove(&slot);
            let state = entry_offset(slot) + offset_of!(DiskEntry, state) as u64;
            self.table.write(state, (DiskState::Closed as u64).as_bytes())?;
            self.supervisor.raise();
        }
        Ok(())
    }

    /// Returns when it must be called again at the latest.
    fn issue(&mut self, now: u64) -> Result<u64> {
        self.ready.extend(self.throttled.drain(..));
        let mut deadline = NEVER;
        while self.device.has_room()
            && let Some(slot) = self.ready.pop_front()
        {
            let Some(session) = self.sessions.get_mut(&slot) else { continue };
            if !session.bucket.is_open(now) {
                deadline = deadline.min(session.bucket.next_opening(now));
                self.throttled.push(slot);
            } else if session.issue_piece(&mut self.device, now) {
                self.ready.push_back(slot);
            } else {
                self.settle(slot)?;
            }
        }
        self.device.notify();
        Ok(deadline)
    }
}
