//! Who holds which authority. A Domain starts with what is listed here, and with nothing else.
//!
//! The supervisor itself is started by the kernel, and holds the machine, all memory and the bundle.

use bulkhead_abi::call::Rights;
use bulkhead_abi::features;
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_abi::tasks::Service;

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
pub const CHANNEL_DRIVER: Task<8> = Task {
    program: "channel-driver",
    grants: [
        // The one BAR with the serial device's virtio registers. Its MSI-X table is in another.
        ("registers", READ_WRITE),
        // The queues and buffers that the device reads and writes.
        ("buffers", READ_WRITE),
        // Where its interrupt and its clients' doorbells arrive.
        ("port", MANAGE),
        // Where it finds its clients, and how it says that it has closed one.
        ("roster", READ_WRITE),
        ("closed", WRITE),
        // What it leaves its successor, and a bell of its own.
        ("notes", READ_WRITE),
        ("mark", WRITE),
        // The Node, with no right but to write to the log.
        ("log", WRITE),
    ],
};

pub const BALLOON_DRIVER: Task<4> = Task {
    program: "balloon-driver",
    grants: [
        ("registers", READ_WRITE),
        ("buffers", READ_WRITE),
        // Where the supervisor's doorbell arrives.
        ("port", MANAGE),
        // The Node, with the rights to log and to learn the numbers of free pages.
        ("spare pages", READ_WRITE),
    ],
};

pub const NETWORK_DRIVER: Task<6> = Task {
    program: "net-driver",
    grants: [
        ("registers", READ_WRITE),
        ("buffers", READ_WRITE),
        // Where its interrupt and the switch's doorbell arrive.
        ("port", MANAGE),
        // The uplink's rings, and the switch's doorbell.
        NETWORK_SESSION[0],
        NETWORK_SESSION[1],
        ("log", WRITE),
    ],
};

pub const DISK_DRIVER: Task<6> = Task {
    program: "disk-driver",
    grants: [
        ("registers", READ_WRITE),
        ("buffers", READ_WRITE),
        // Where its interrupt and its sessions' doorbells arrive.
        ("port", MANAGE),
        ("roster", READ_WRITE),
        ("closed", WRITE),
        ("log", WRITE),
    ],
};

/// What a driver holds of each client in its roster.
pub const DRIVERS_CLIENT: [(&str, Rights); 4] =
    [("memory", READ_WRITE), ("doorbell", WRITE), ("payer", WRITE), ("addresses", READ)];

/// It reaches a client's rings, doorbell and Budget only while the supervisor keeps that port open.
pub const SWITCH: Task<3> =
    Task { program: "switch", grants: [("port", MANAGE), ("control", MANAGE), ("log", WRITE)] };

/// A system task's memory is set aside at boot, so no tenant can leave it short. It covers a device's
/// buffers, and a forerunner that has yet to be freed.
pub const fn reservation(service: Service, node_memory: u64) -> u64 {
    const MIB: u64 = 1 << 20;
    match service {
        Service::Channel | Service::Balloon => MIB,
        Service::VolumeDisk | Service::SpillDisk if features::VOLUMES => MIB,
        Service::Network if features::NETWORK => 2 * MIB,
        // It grows with the number of ports. This is also its limit.
        Service::Switch if features::NETWORK => {
            MIB + (node_memory / 256).next_multiple_of(PAGE_SIZE)
        }
        _ => 0,
    }
}

/// A compartment cannot kill its Budget, make another Domain, log, or pass any of this on.
pub const COMPARTMENT: Task<13> = Task {
    program: "personality",
    grants: [
        ("budget", READ_WRITE),
        // Its own image, and no other part of the image window.
        ("image", CODE),
        // Only for a function: its code, which is an image too.
        ("code", CODE),
        // The personality's own code, from which it maps the vDSO.
        ("program", CODE),
        ("clock", CONSTANT),
        // What to run.
        ("launch", READ),
        // A clone is granted the rest anew, at the handles by which its template knew them.
        // Its session with the host: the rings, the driver's doorbell, and where its own arrives.
        HOST_SESSION[0],
        HOST_SESSION[1],
        ("port", MANAGE),
        // How its threads wake the one that waits there.
        ("bell", WRITE),
        // Where it finds the sessions that it is given later.
        ("sessions", READ),
        // Only with a network: its port's rings, and the switch's doorbell.
        NETWORK_SESSION[0],
        NETWORK_SESSION[1],
    ],
};

/// How many of those are sessions, which come last.
pub const SESSION_GRANTS: usize = 7;

/// A compartment that serves one volume. It has no image, and reaches its clients only by answering.
pub const FILE_SERVER: Task<6> = Task {
    program: "file-server",
    grants: [
        ("clock", CONSTANT),
        HOST_SESSION[0],
        HOST_SESSION[1],
        ("port", MANAGE),
        // Where it finds its disk, and who its clients are.
        ("sessions", READ),
        ("clients", MANAGE),
    ],
};

/// What comes with an entry in a table of sessions: its rings, its doorbell and its Port.
pub type SessionGrants = [(&'static str, Rights); 3];

const NOTHING: (&str, Rights) = ("", Rights::empty());
pub const JOB_SESSION: SessionGrants = [HOST_SESSION[0], HOST_SESSION[1], NOTHING];
pub const MEMBER_SESSION: SessionGrants =
    [HOST_SESSION[0], HOST_SESSION[1], ("member's budget", READ_WRITE)];
pub const IMAGE_SESSION: SessionGrants = [("image", CODE), NOTHING, NOTHING];
pub const FOLDER_SESSION: SessionGrants =
    [("folder", READ_WRITE), ("folder doorbell", WRITE), ("folder port", MANAGE)];
pub const DISK_SESSION: SessionGrants =
    [("disk", READ_WRITE), ("disk doorbell", WRITE), ("disk port", MANAGE)];
pub const VOLUME_SESSION: SessionGrants = [NOTHING, ("volume", WRITE), NOTHING];

const HOST_SESSION: [(&str, Rights); 2] = [("rings", READ_WRITE), ("doorbell", WRITE)];
const NETWORK_SESSION: [(&str, Rights); 2] = [("packets", READ_WRITE), ("switch", WRITE)];

/// The share of the node's memory that compartments together cannot use, so that the system tasks
/// have room to grow with their number.
pub const SYSTEM_SHARE: u64 = 64;
