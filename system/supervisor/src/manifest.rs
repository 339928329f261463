//! Who holds which authority. A Domain starts with what is listed here, and with nothing else.
//!
//! The supervisor itself is started by the kernel, and holds the machine, all memory and the bundle.

use bulkhead_abi::call::Rights;

const READ: Rights = Rights::READ;
const WRITE: Rights = Rights::WRITE;
const MANAGE: Rights = Rights::MANAGE;
const READ_WRITE: Rights = READ.union(WRITE);
/// Clones of the holder keep these.
const CONSTANT: Rights = READ.union(Rights::INHERIT);
const CODE: Rights = CONSTANT.union(Rights::EXECUTE);

pub struct Task<const N: usize> {
    pub program: &'static str,
    /// Beside these, each task can manage its own common Space, as `space`.
    pub grants: [(&'static str, Rights); N],
}

/// It reaches a client's rings, doorbell and Budget only when the supervisor opens a session.
pub const CHANNEL_DRIVER: Task<5> = Task {
    program: "channel-driver",
    grants: [
        // The one BAR with the serial device's virtio registers. Its MSI-X table is in another.
        ("registers", READ_WRITE),
        // The queues and buffers that the device reads and writes.
        ("buffers", READ_WRITE),
        // Where its interrupt, its control gate's calls and its clients' doorbells arrive.
        ("port", MANAGE),
        ("control", MANAGE),
        // The Node, with no right but to write to the log.
        ("log", WRITE),
    ],
};

/// A system task's memory is reserved, so no tenant can leave it short.
pub const CHANNEL_DRIVER_RESERVATION: u64 = 1 << 20;

/// A compartment cannot kill its Budget, log, or pass any of this on.
pub const COMPARTMENT: Task<8> = Task {
    program: "personality",
    grants: [
        ("budget", READ_WRITE),
        // Its own image, and no other part of the image window.
        ("image", CODE),
        // The personality's own code, from which it maps the vDSO.
        ("program", CODE),
        ("clock", CONSTANT),
        // What to run.
        ("launch", READ),
        // Its session with the host: the rings, the driver's doorbell, and where its own arrives.
        ("rings", READ_WRITE),
        ("doorbell", WRITE),
        ("port", MANAGE),
    ],
};

/// The share of the node's memory that compartments together cannot use, so that the system tasks
/// have room to grow with their number.
pub const SYSTEM_SHARE: u64 = 64;
