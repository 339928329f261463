//! The compartment's interfaces, addresses and routes, for those who list them. They change only
//! as a clone starts.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::network::Interface;
use linux_raw_sys::net::net_device_flags::{IFF_LOOPBACK, IFF_NOARP, IFF_RUNNING, IFF_UP};

use crate::INTERFACE;

// From <linux/if_arp.h>.
const ARPHRD_ETHER: u16 = 1;
const ARPHRD_LOOPBACK: u16 = 772;

pub static LOOPBACK_TRAFFIC: Traffic = Traffic::new();
pub static ETHERNET_TRAFFIC: Traffic = Traffic::new();

/// The stack adds to it.
pub struct Traffic {
    pub received: Counter,
    pub sent: Counter,
}

impl Traffic {
    const fn new() -> Self {
        Self { received: Counter::new(), sent: Counter::new() }
    }
}

pub struct Counter {
    packets: AtomicU64,
    bytes: AtomicU64,
}

impl Counter {
    const fn new() -> Self {
        Self { packets: AtomicU64::new(0), bytes: AtomicU64::new(0) }
    }

    /// Counts one packet.
    #[inline]
    pub fn add(&self, bytes: usize) {
        self.packets.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn packets(&self) -> u64 {
        self.packets.load(Relaxed)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }
}

#[derive(Clone, Copy)]
pub struct Link {
    pub index: u32,
    pub name: &'static str,
    /// The `IFF_` flags.
    pub flags: u32,
    pub mtu: u32,
    pub hardware_type: u16,
    pub hardware_address: [u8; 6],
    pub traffic: &'static Traffic,
    v4: Subnet,
    v6: Subnet,
}

/// A link's address in one family. It has none if that is unspecified, and the same goes for a gateway.
#[derive(Clone, Copy)]
pub struct Subnet {
    pub address: IpAddr,
    pub prefix: u8,
    gateway: IpAddr,
}

#[derive(Clone, Copy)]
pub struct Route {
    pub link: Link,
    pub destination: IpAddr,
    pub prefix: u8,
    pub gateway: Option<IpAddr>,
    pub source: IpAddr,
}

const RUNNING: u32 = IFF_UP as u32 | IFF_RUNNING as u32;

pub static LOOPBACK: Link = Link {
    index: 1,
    name: "lo",
    flags: RUNNING | IFF_LOOPBACK as u32,
    mtu: 65_536,
    hardware_type: ARPHRD_LOOPBACK,
    hardware_address: [0; 6],
    traffic: &LOOPBACK_TRAFFIC,
    v4: Subnet {
        address: IpAddr::V4(Ipv4Addr::LOCALHOST),
        prefix: 8,
        gateway: IpAddr::V4(Ipv4Addr::UNSPECIFIED),
    },
    v6: Subnet {
        address: IpAddr::V6(Ipv6Addr::LOCALHOST),
        prefix: 128,
        gateway: IpAddr::V6(Ipv6Addr::UNSPECIFIED),
    },
};

fn ethernet(interface: &Interface) -> Link {
    let Interface { v4, v6, gateway_v4, gateway_v6, prefix_v4, prefix_v6, mtu, .. } = *interface;
    Link {
        index: 2,
        name: "eth0",
        flags: RUNNING | IFF_NOARP as u32,
        mtu,
        hardware_type: ARPHRD_ETHER,
        hardware_address: interface.hardware_address,
        traffic: &ETHERNET_TRAFFIC,
        v4: Subnet { address: v4.into(), prefix: prefix_v4, gateway: gateway_v4.into() },
        v6: Subnet { address: v6.into(), prefix: prefix_v6, gateway: gateway_v6.into() },
    }
}

pub fn all() -> impl Iterator<Item = Link> {
    [LOOPBACK].into_iter().chain(INTERFACE.get().map(ethernet))
}

/// The name ends at the first NUL, if there is one.
pub fn named(name: &[u8]) -> Option<Link> {
    all().find(|link| name.split(|&byte| byte == 0).next() == Some(link.name.as_bytes()))
}

pub fn numbered(index: u32) -> Option<Link> {
    all().find(|link| link.index == index)
}

/// The main table, which leaves out the compartment's own addresses. Default routes come first.
pub fn routes() -> impl Iterator<Item = Route> {
    let subnets = all().skip(1).flat_map(|link| link.subnets().map(move |subnet| (link, subnet)));
    subnets.flat_map(|(link, Subnet { address, prefix, gateway })| {
        let route = |prefix, gateway| {
            let destination = masked(address, prefix);
            Route { link, destination, prefix, gateway, source: address }
        };
        let default = (!gateway.is_unspecified()).then(|| route(0, Some(gateway)));
        default.into_iter().chain([route(prefix, None)])
    })
}

impl Link {
    pub fn subnets(self) -> impl Iterator<Item = Subnet> {
        [self.v4, self.v6].into_iter().filter(|subnet| !subnet.address.is_unspecified())
    }
}

/// Clears all but the first `prefix` bits.
pub fn masked(address: IpAddr, prefix: u8) -> IpAddr {
    let mask = !u128::MAX.checked_shr(prefix.into()).unwrap_or(0);
    match address {
        IpAddr::V4(address) => (address & Ipv4Addr::from_bits((mask >> 96) as u32)).into(),
        IpAddr::V6(address) => (address & Ipv6Addr::from_bits(mask)).into(),
    }
}

pub fn netmask_v4(prefix: u8) -> Ipv4Addr {
    Ipv4Addr::from_bits(!u32::MAX.checked_shr(prefix.into()).unwrap_or(0))
}
