//! Gives free pages back to the host, through a virtio balloon (Virtio 1.2, section 5.5).
//!
//! The device is not told when a page is used again: without `MUST_TELL_HOST`, it need not be.
//! A new driver resets the device before it borrows, and so before its forerunner's loan ends.

#![cfg_attr(target_os = "none", no_std, no_main)]

use bulkhead_abi::call::{NEVER, SPARE_PAGES};
use bulkhead_task::{Error, Grants, Node, Port, Result, Space};
use bulkhead_virtio::{Device, Queue};
use zerocopy::IntoBytes;

bulkhead_task::entry!(drive, Grants);
bulkhead_task::system_task!("balloon-driver");

const INFLATE: u16 = 0;
const QUEUE_PAGE: usize = 1;
const BUFFER_PAGE: usize = 2;

struct Balloon {
    device: Device,
    queue: Queue,
}

/// The supervisor rings when memory may have been freed. The device is set up only then.
fn drive(grants: Grants) -> ! {
    let (space, port): (Space, Port) = (grants.take("space"), grants.take("port"));
    let (node, mut balloon) = (RUNTIME.start(&space, grants.take("spare pages")), None);
    loop {
        let open = || Balloon::open(grants, &space).expect("the balloon did not start");
        port.wait(NEVER)
            .and_then(|_| balloon.get_or_insert_with(open).drain(node))
            .expect("the driver cannot go on");
    }
}

impl Balloon {
    fn open(grants: Grants, space: &Space) -> Result<Self> {
        let device = Device::open(grants, space, 0)?;
        let queue = device.queue(INFLATE, QUEUE_PAGE, BUFFER_PAGE, false);
        queue.set_interrupts(false);
        device.start();
        Ok(Balloon { device, queue })
    }

    fn drain(&mut self, node: &Node) -> Result<()> {
        let mut numbers = [0; SPARE_PAGES];
        loop {
            let bytes = match node.borrow_spare_pages(&mut numbers) {
                Ok([]) | Err(Error::NoMemory) => return Ok(()),
                spare => spare?.as_bytes(),
            };
            // SAFETY: the last offer has been collected.
            let buffer = unsafe { self.device.buffer(BUFFER_PAGE) };
            buffer[..bytes.len()].copy_from_slice(bytes);
            self.queue.offer(0, bytes.len());
            self.queue.notify();
            // QEMU's balloon has no MSI-X, and is done by the time the doorbell's store returns.
            while self.queue.collect().is_none() {
                bulkhead_task::thread::yield_now();
            }
        }
    }
}
