//! The two interfaces, and which of them leads to an address.

use core::net::Ipv4Addr;

use bulkhead_abi::network::{LARGEST_MTU, PAIR_SIZE};
use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Errno, Once, Result};
use bulkhead_packet::Ip;
use bulkhead_packet_ring::{Consumer, Pair, Side};
use bulkhead_socket::{ETHERNET_TRAFFIC, INTERFACE, LOOPBACK_TRAFFIC};
use bulkhead_task::{Memory, Signal};

use crate::address::{ANY_V4, ANY_V6, LOOPBACK_V4, LOOPBACK_V6, is_any, is_loopback};
use crate::allowance;
use crate::wire::Wire;

/// The compartment's session with the switch.
pub struct Port {
    pub packets: Memory,
    pub doorbell: Signal,
}

/// Set together with [`INTERFACE`].
pub static PORT: Once<Port> = Once::unset();

/// Called the first time that a program would need a network, in a compartment without one.
pub static NO_NETWORK_HOOK: Once<fn()> = Once::unset();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Loopback,
    Ethernet,
}

impl Way {
    pub fn mtu(self) -> u32 {
        INTERFACE
            .get()
            .filter(|_| self == Way::Ethernet)
            .map_or(LARGEST_MTU, |ethernet| ethernet.mtu)
    }

    pub fn index(self) -> u32 {
        self as u32 + 1
    }
}

/// Where a packet goes, with wildcards filled in.
#[derive(Clone, Copy)]
pub struct Path {
    pub way: Way,
    pub from: Ip,
    pub to: Ip,
}

#[inline]
pub fn ethernet_address(is_v4: bool) -> Option<Ip> {
    let interface = INTERFACE.get().filter(|_| bulkhead_abi::features::NETWORK)?;
    let ip = if is_v4 { Ip::v4(Ipv4Addr::from(interface.v4)) } else { Ip::from(interface.v6) };
    (!is_any(ip)).then_some(ip)
}

#[inline]
pub fn is_ours(ip: Ip) -> bool {
    is_loopback(ip) || ethernet_address(ip.is_v4()) == Some(ip)
}

/// Each is mapped when it is first needed.
#[derive(Default)]
pub struct Wires {
    senders: [Option<Wire>; 2],
    /// Taken out while it is being read.
    pub receivers: [Option<Consumer>; 2],
    has_missed_network: bool,
}

impl Wires {
    #[inline]
    pub fn get(&mut self, way: Way) -> Option<&mut Wire> {
        self.senders[way as usize].as_mut()
    }

    #[inline]
    pub fn open(&mut self, way: Way) -> Result<&mut Wire> {
        if self.senders[way as usize].is_none() {
            self.map(way)?;
        }
        self.get(way).ok_or(Errno::ENOBUFS)
    }

    /// In a clone, where the rings of the template's port are not mapped.
    pub fn forget_ethernet(&mut self) {
        self.senders[Way::Ethernet as usize] = None;
        self.receivers[Way::Ethernet as usize] = None;
    }

    #[cold]
    fn map(&mut self, way: Way) -> Result<()> {
        let (mapped, traffic) = match way {
            Way::Loopback => {
                allowance::claim(Pair::LOOP_SIZE as usize)?;
                (Pair::looped(&PLATFORM.common), &LOOPBACK_TRAFFIC)
            }
            Way::Ethernet => {
                let port = PORT.get().ok_or(Errno::ENETUNREACH)?;
                allowance::claim(PAIR_SIZE as usize)?;
                (Pair::map(&PLATFORM.common, &port.packets, Side::Client), &ETHERNET_TRAFFIC)
            }
        };
        let (Pair { sender, receiver }, _) = mapped.map_err(|_| Errno::ENOBUFS)?;
        if way == Way::Ethernet {
            // For the event thread to listen at this ring, and for the switch to map it.
            PLATFORM.event_bell.raise();
            PORT.doorbell.raise();
        }
        self.senders[way as usize] = Some(Wire { sender, traffic });
        self.receivers[way as usize] = Some(receiver);
        Ok(())
    }

    /// `bound` is the sender's own address, or a wildcard.
    #[inline]
    pub fn path(&mut self, bound: Ip, to: Ip) -> Result<Path> {
        let loopback = if to.is_v4() { LOOPBACK_V4 } else { LOOPBACK_V6 };
        let to = if to == ANY_V4 || to == ANY_V6 { loopback } else { to };
        if bound != ANY_V6 && bound.is_v4() != to.is_v4() {
            return Err(if bound.is_v4() { Errno::EAFNOSUPPORT } else { Errno::ENETUNREACH });
        }
        let (way, usual) = match ethernet_address(to.is_v4()) {
            _ if is_loopback(to) => (Way::Loopback, loopback),
            Some(own) if own == to => (Way::Loopback, own),
            Some(_) if is_loopback(bound) => return Err(Errno::EINVAL),
            Some(own) => (Way::Ethernet, own),
            None => {
                self.note_missed_network();
                return Err(Errno::ENETUNREACH);
            }
        };
        Ok(Path { way, from: if is_any(bound) { usual } else { bound }, to })
    }

    #[cold]
    pub fn note_missed_network(&mut self) {
        if INTERFACE.get().is_none() && !core::mem::replace(&mut self.has_missed_network, true) {
            NO_NETWORK_HOOK.get().inspect(|hook| hook());
        }
    }
}
