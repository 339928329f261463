//! The host channel's driver. It moves bytes between its clients' rings and frames on one virtio
//! serial port, and never waits for either side: [`bulkhead_abi::channel`] explains why it need not.
//!
//! It can be killed between any two instructions, and no byte is lost or repeated. [`notes`] says how.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod frames;
mod notes;
mod serial;
mod session;
mod sessions;

use core::convert::Infallible;

use bulkhead_abi::call::NEVER;
use bulkhead_abi::channel::MARK_KEY;
use bulkhead_abi::tasks::DEVICE_KEY;
use bulkhead_task::{Budget, Grants, Port, Result, Roster, Signal, Space};

use crate::notes::Notes;
use crate::serial::Serial;
use crate::sessions::Sessions;

bulkhead_task::entry!(drive, Grants);
bulkhead_task::system_task!("channel-driver");

const STEPS_PER_FLUSH: u8 = 16;

struct Driver {
    port: Port,
    mark: Signal,
    notes: Notes,
    sessions: Sessions,
}

fn drive(grants: Grants) -> ! {
    let space: Space = grants.take("space");
    RUNTIME.start(&space, grants.take("log"));
    let Err(error) = run(grants, &space);
    panic!("the driver cannot go on: {error:?}")
}

fn run(grants: Grants, space: &Space) -> Result<Infallible> {
    let (notes, sessions) =
        (Notes::open(grants, space)?, Sessions::new(Roster::open(grants, space)?));
    let mut driver =
        Driver { port: grants.take("port"), mark: grants.take("mark"), notes, sessions };
    // Its forerunner may have left the mark raised, ahead of the doorbells.
    driver.catch_up()?;
    driver.catch_up()?;
    let mut serial = Serial::start(grants, space, &mut driver.notes)?;
    let (mut key, mut steps) = (DEVICE_KEY, 0u8);
    loop {
        match key {
            DEVICE_KEY => driver.receive(&mut serial)?,
            slot => driver.sessions.answer_doorbell(slot as u32, &mut driver.notes),
        }
        driver.sessions.send(&mut serial, &mut driver.notes);
        // Whoever rings pays for the work, even if there was none.
        Budget::bill(driver.sessions.payer(key));
        // Frames that come together go out together, but nobody can hold them back by ringing.
        steps = (steps + 1) % STEPS_PER_FLUSH;
        if steps == 0 {
            serial.flush(&mut driver.notes);
        }
        key = driver.port.wait(0).or_else(|_| {
            serial.flush(&mut driver.notes);
            driver.port.wait(NEVER)
        })?;
    }
}

impl Driver {
    /// Answers every doorbell that has rung so far, and so learns of every session. The caller must
    /// look at the device afterwards.
    fn catch_up(&mut self) -> Result<()> {
        self.mark.raise();
        loop {
            match self.port.wait(NEVER)? {
                MARK_KEY => return Ok(()),
                DEVICE_KEY => {}
                slot => self.sessions.answer_doorbell(slot as u32, &mut self.notes),
            }
        }
    }

    /// A piece that changes no lane needs no commit, since a successor would pass over it too.
    fn receive(&mut self, serial: &mut Serial) -> Result<()> {
        while let Some(mut bytes) = serial.unread(&mut self.notes) {
            let (length, piece) = (bytes.len(), self.notes.stream.deframer.cut(&mut bytes));
            self.notes.stream.offset += length - bytes.len();
            if let Some((header, payload)) = piece {
                if !self.sessions.knows(header.session) {
                    self.catch_up()?;
                }
                self.sessions.accept(&header, payload, &mut self.notes);
            }
        }
        Ok(())
    }
}
