//! The host channel's driver. It moves bytes between its clients' rings and frames on one virtio
//! serial port, and never waits for either side: [`bulkhead_abi::channel`] explains why it need not.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod frames;
mod serial;
mod session;
mod sessions;

use bulkhead_abi::call::{MESSAGE_HANDLES, Message, NEVER};
use bulkhead_abi::channel::{ChannelRequest, DEVICE_KEY};
use bulkhead_task::{
    Budget, Capability, Domain, Endpoint, Error, Grants, Memory, Port, Result, Signal, Space,
};

use crate::frames::Deframer;
use crate::serial::Serial;
use crate::session::Session;
use crate::sessions::Sessions;

bulkhead_task::entry!(drive, Grants);
bulkhead_task::system_task!("channel-driver");

struct Driver {
    port: Port,
    control: Endpoint,
    serial: Serial,
    deframer: Deframer,
    sessions: Sessions,
}

fn drive(grants: Grants) -> ! {
    let space: Space = grants.take("space");
    RUNTIME.start(&space, grants.take("log"));
    let port = grants.take("port");
    let serial = Serial::start(grants, &space, &port).expect("the serial device did not start");
    let (deframer, sessions) = (Deframer::default(), Sessions::default());
    let mut driver = Driver { port, control: grants.take("control"), serial, deframer, sessions };
    let mut key = DEVICE_KEY;
    loop {
        key = driver.step(key).expect("the driver cannot go on");
    }
}

impl Driver {
    /// Sees to one Signal, and returns the next.
    fn step(&mut self, key: u64) -> Result<u64> {
        if key == DEVICE_KEY {
            while self.answer_call()? {}
            let Driver { serial, deframer, sessions, .. } = self;
            serial.receive(|bytes| {
                deframer.feed(bytes, |header, payload| sessions.accept(header, payload))
            });
        } else {
            self.sessions.mark_ready(key as u32);
        }
        self.sessions.send(&mut self.serial);
        // Whoever rings pays for the work, even if there was none.
        Budget::bill(self.sessions.payer(key));
        // Frames that come together go out together.
        self.port.wait(0).or_else(|_| {
            self.serial.flush();
            self.port.wait(NEVER)
        })
    }

    fn answer_call(&mut self) -> Result<bool> {
        Domain::reserve_handles(MESSAGE_HANDLES + 2)?;
        let (message, reply) = match self.control.receive(0) {
            Err(Error::TimedOut) => return Ok(false),
            received => received?,
        };
        let number = message.words[1] as u32;
        let mut answer = Message::default();
        match ChannelRequest::from_number(message.words[0]).ok_or(Error::BadArgument)? {
            ChannelRequest::Finish => self.sessions.finish(number),
            ChannelRequest::Open => match self.open(number, &message) {
                Ok(session) => {
                    answer.handles[0] = self.sessions.insert(number, session).own_doorbell.handle()
                }
                Err(error) => answer.words[0] = error as u64,
            },
        }
        reply.send(&answer)?;
        Ok(true)
    }

    fn open(&self, number: u32, message: &Message) -> Result<Session> {
        let [rings, doorbell, budget, _] = message.handles;
        let (rings, doorbell, budget) =
            (Memory::adopt(rings), Signal::adopt(doorbell), Budget::adopt(budget));
        let own_doorbell = Signal::new(&self.port, &budget, number.into())?;
        let mut session = Session::open(number, rings, doorbell, own_doorbell, budget)?;
        session.count_first_orders(message.words[2] as u32).and(Ok(session))
    }
}
