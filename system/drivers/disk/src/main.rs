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

use bulkhead_abi::boot::TscScale;
use bulkhead_abi::call::NEVER;
use bulkhead_abi::tasks::DEVICE_KEY;
use bulkhead_task::{Budget, Error, Grants, Port, Result, Roster, Space, nanoseconds};

use crate::block::BlockDevice;
use crate::session::Session;

bulkhead_task::entry!(drive, Grants);
bulkhead_task::system_task!("disk-driver");

struct Driver {
    device: BlockDevice,
    roster: Roster,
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
        roster: Roster::open(grants, space)?,
        sessions,
        ready,
        throttled,
    };
    let mut deadline = NEVER;
    loop {
        let mut payer = None;
        match port.wait(deadline) {
            Ok(DEVICE_KEY) | Err(Error::TimedOut) => {}
            key => driver.answer_doorbell(*payer.insert(key? as u32)),
        }
        while let Some((slot, has_failed)) = driver.device.collect() {
            driver.sessions.get_mut(&slot).into_iter().for_each(|it| it.land(has_failed));
            driver.settle(*payer.insert(slot));
        }
        deadline = driver.issue(nanoseconds(&scale));
        Budget::bill(payer.and_then(|slot| driver.sessions.get(&slot)).map(|it| &it.payer));
    }
}

impl Driver {
    fn answer_doorbell(&mut self, slot: u32) {
        let Some(is_closing) = self.roster.is_closing(slot) else { return };
        let open = || Session::open(&self.roster.entry(slot)).into();
        let session = self.sessions.entry(slot).or_insert_with(open);
        if is_closing {
            session.is_closing = true;
            self.ready.retain(|&other| other != slot);
            self.throttled.retain(|&other| other != slot);
        } else if session.take_batch() {
            self.ready.push_back(slot);
        }
        self.settle(slot)
    }

    /// Completes a session's batch, or its closing, if nothing is left in flight.
    fn settle(&mut self, slot: u32) {
        if self.sessions.get_mut(&slot).is_some_and(|session| session.settle()) {
            self.sessions.remove(&slot);
            self.roster.report_closed(slot);
        }
    }

    /// Returns when it must be called again at the latest.
    fn issue(&mut self, now: u64) -> u64 {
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
                self.settle(slot);
            }
        }
        self.device.notify();
        deadline
    }
}
