//! The uplink's driver. It moves frames between the switch's rings and a virtio network device
//! (Virtio 1.2, section 5.1), and waits for whichever is full.
//!
//! It can be killed between any two instructions. All that it knows is in the rings and the queues,
//! which outlive it, and each step there takes effect with one store. So its successor carries on
//! without resetting the device, which would make QEMU discard the frames that it holds.

#![cfg_attr(target_os = "none", no_std, no_main)]

mod receive;
mod transmit;

use core::convert::Infallible;

use bulkhead_abi::call::NEVER;
use bulkhead_abi::network::DEVICE_PAGES;
use bulkhead_packet_ring::{Pair, Side};
use bulkhead_task::{Grants, Port, Result, Signal, Space};
use bulkhead_virtio::Device;

use crate::receive::Receiver;
use crate::transmit::Transmitter;

bulkhead_task::entry!(drive, Grants);
bulkhead_task::system_task!("net-driver");

const MERGEABLE_BUFFERS: u32 = 1 << 15;
/// Before each frame. Without offloads, only its last field says anything: the number of buffers.
const HEADER_SIZE: usize = 12;
const QUEUE_LENGTH: usize = 128;

// Pages of the device memory, after the table of addresses.
const RECEIVE_PAGE: usize = 1;
const TRANSMIT_PAGE: usize = 2;
const NOTES_PAGE: usize = 3;
const FIRST_BUFFER: usize = 4;
const _: () = assert!(FIRST_BUFFER + QUEUE_LENGTH == DEVICE_PAGES);

fn drive(grants: Grants) -> ! {
    let space: Space = grants.take("space");
    RUNTIME.start(&space, grants.take("log"));
    let Err(error) = run(grants, &space);
    panic!("the driver cannot go on: {error:?}")
}

fn run(grants: Grants, space: &Space) -> Result<Infallible> {
    let (port, switch): (Port, Signal) = (grants.take("port"), grants.take("switch"));
    let (pair, pair_address) = Pair::map(space, &grants.take("packets"), Side::Client)?;
    let device = Device::find(grants, space)?;
    let is_fresh = grants.value("may resume") == 0 || !device.is_running();
    if is_fresh {
        device.reset(MERGEABLE_BUFFERS)?;
    }
    let mut receiver = Receiver::new(&device, pair.sender, is_fresh);
    let mut transmitter = Transmitter::new(&device, pair.receiver, pair_address, is_fresh);
    if is_fresh {
        device.start();
    }
    // The last driver may have ended just as it was about to ring.
    switch.raise();
    loop {
        if transmitter.work() | receiver.work() {
            switch.raise();
        }
        if transmitter.may_sleep() && receiver.may_sleep() {
            port.wait(NEVER)?;
        }
    }
}
