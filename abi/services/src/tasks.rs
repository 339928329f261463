//! The system tasks that the supervisor keeps going, and how a driver learns of its clients.

use crate::call::Handle;

numbered! {
    /// Each but the switch drives the device in the PCI slot of its number.
    pub enum Service {
        Channel,
        Balloon,
        Network,
        VolumeDisk,
        SpillDisk,
        Switch,
    }
}

pub const SERVICES: usize = Service::Switch as usize;

impl Service {
    pub const ALL: [Self; SERVICES] = [
        Self::Channel,
        Self::Balloon,
        Self::Network,
        Self::VolumeDisk,
        Self::SpillDisk,
        Self::Switch,
    ];
}

/// The key on a driver's Port for its device. Lower ones are the slots of its clients.
pub const DEVICE_KEY: u64 = 1 << 32;

plain! {
    /// A client, in the *roster* that the supervisor shares with a driver. The supervisor rings the
    /// client's doorbell whenever it has changed the entry, and every doorbell for a new driver.
    pub struct RosterEntry {
        /// Each kind of driver has its own.
        pub terms: [u64; 3],
        pub memory: Handle,
        pub doorbell: Handle,
        pub payer: Handle,
        /// Only for a disk: the device's address for each block of the buffer, as a `u64`.
        pub addresses: Handle,
        /// A [`ClientState`], or zero. It is written last.
        pub state: u64,
    }
}

numbered! {
    pub enum ClientState {
        Open,
        /// Says the supervisor. The driver has yet to finish what it has begun.
        Closing,
        /// Says the driver, which has closed its handles.
        Closed,
    }
}
