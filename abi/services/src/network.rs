//! The network: a compartment's session with the switch, and the switch's link to the host.
//!
//! A session is a *port* of the switch: two rings of IP packets, bound to one IPv4 address and one
//! IPv6 address. Inside the node there are no link addresses, no fragments and no extension headers.
//! The checksums of TCP, UDP and the IPv4 header are neither made nor checked there: the host sees to
//! them for packets that leave or enter the machine.
//!
//! The *uplink* carries Ethernet frames, each an [`UplinkHeader`] and a packet, between the switch
//! and the host's network process, for all ports together.

use core::net::{Ipv4Addr, Ipv6Addr};
#[cfg(not(loom))]
use core::sync::atomic::AtomicU32;

#[cfg(loom)]
use bulkhead_loom::sync::atomic::AtomicU32;

/// An IPv6 address, or an IPv4 one in the form `::ffff:a.b.c.d`.
pub type Address = [u8; 16];

/// The host's loopback, as a compartment names it. Only a [`Rule`] for this very address opens it.
pub const HOST_V4: Ipv4Addr = Ipv4Addr::new(10, 87, 0, 1);
pub const HOST_V6: Ipv6Addr = Ipv6Addr::new(0xfd62, 0x756c, 0x6b00, 0, 0, 0, 0, 1);

/// The host's network process itself: the resolver, and where connections to published ports come
/// from. Every port may send there, since nothing that is sent there is passed on.
pub const SERVICE_V4: Ipv4Addr = Ipv4Addr::new(10, 87, 0, 2);
pub const SERVICE_V6: Ipv6Addr = Ipv6Addr::new(0xfd62, 0x756c, 0x6b00, 0, 0, 0, 0, 2);

/// Of every interface but those on a tap or with a low rate.
pub const LARGEST_MTU: u32 = 65_520;
/// An IPv6 header and its largest payload. A datagram may be this long whatever the MTU.
pub const MAX_PACKET: usize = 40 + 65_535;
pub const MAX_FRAME: usize = size_of::<UplinkHeader>() + MAX_PACKET;

pub const MAX_RULES: usize = 256;
/// The C libraries read no more name servers from `resolv.conf`.
pub const MAX_LISTED_SERVERS: usize = 3;

/// The key of the switch's doorbell on a compartment's Port.
pub const NETWORK_KEY: u64 = 3;

plain! {
    /// What the switch enforces for one compartment.
    pub struct PortSpec {
        /// All zero for a compartment without a network. For a joined port it is only a label, from
        /// `0.0.0.0/8`, and `v6` is all zero.
        pub v4: [u8; 4],
        pub v6: [u8; 16],
        /// Ports with one number are neighbours. Those with zero have none.
        pub network: u32,
        /// Bytes a second in each direction, IP headers included, or zero for no limit.
        pub rate: u64,
        /// Not zero if it may reach only what a rule names.
        pub confined: u16,
        /// Not zero if it is joined to a network namespace of the host's. All that it sends then goes
        /// to the uplink, and only the host knows and checks its addresses, which need not be unique.
        pub is_joined: u16,
        /// How many [`Rule`]s follow, at most [`MAX_RULES`].
        pub rule_count: u32,
    }

    /// Lets a port send to some addresses.
    pub struct Rule {
        pub address: Address,
        /// How many of the address's 128 bits count.
        pub prefix: u8,
        /// The number of an IP protocol, or zero for any.
        pub protocol: u8,
        /// A packet without ports, such as a ping, matches only if these are 0 and 65,535.
        pub first_port: u16,
        pub last_port: u16,
    }

    /// What a personality is told of its port. Nothing depends on its believing it.
    pub struct Interface {
        /// As in [`PortSpec`].
        pub rate: u64,
        /// Each is all zero if it has none. Without either, it has no network.
        pub v4: [u8; 4],
        pub v6: [u8; 16],
        pub gateway_v4: [u8; 4],
        pub gateway_v6: [u8; 16],
        pub prefix_v4: u8,
        pub prefix_v6: u8,
        pub hardware_address: [u8; 6],
        /// Not zero if packets may cross a real network, which can be congested.
        pub is_bridged: u32,
        pub mtu: u32,
        /// For `resolv.conf`. Those that are all zero are left out.
        pub name_servers: [Address; MAX_LISTED_SERVERS],
    }

    /// An Ethernet header. A port's link address is [`LINK_PREFIX`] and then its IPv4 address.
    ///
    /// From the node, `from` is the sending port, and `to` is [`HOST_LINK_PREFIX`] and then the
    /// record's `segment_size`, big-endian. From the host, `to` is the port to deliver to.
    pub struct UplinkHeader {
        pub to: [u8; 6],
        pub from: [u8; 6],
        /// Big-endian: IPv4, IPv6, or from the host [`ADMIT`].
        pub kind: [u8; 2],
    }
}

pub const LINK_PREFIX: [u8; 2] = [0x02, 0x42];
pub const HOST_LINK_PREFIX: [u8; 4] = [0x02, 0x43, 0, 0];

/// A kind of frame that holds [`Rule`]s, for the addresses in an answer of the resolver's. It goes
/// ahead of that answer.
pub const ADMIT: u16 = 0x88b5;

/// How many bytes of records a ring holds.
pub const RING_SIZE: u32 = 256 << 10;
/// A record is never cut: one that starts near a ring's end runs on into this much more.
pub const RING_SLACK: u32 = 68 << 10;

/// A ring pair's Memory is a page with two [`RingHeader`]s, and then each ring's bytes. The first
/// ring goes from a port or the driver to the switch, and the second comes back.
pub const PAIR_SIZE: u64 = crate::layout::PAGE_SIZE + 2 * (RING_SIZE + RING_SLACK) as u64;

/// Each side's half has a cache line to itself.
#[repr(C)]
#[derive(Default)]
pub struct RingHeader {
    pub producer: RingSide,
    pub consumer: RingSide,
}

#[repr(C, align(64))]
#[derive(Default)]
pub struct RingSide {
    /// The bytes that this side has produced or consumed, modulo 2^32.
    pub position: AtomicU32,
    /// Set by this side when it wants its doorbell rung, and cleared by the other when it rings.
    pub waiting: AtomicU32,
}

plain! {
    /// Goes before each packet in a ring. The next record starts at a multiple of eight.
    pub struct Record {
        pub length: u32,
        /// Not zero for a TCP packet that must be cut into payloads of this size before it goes on
        /// a real link.
        pub segment_size: u16,
        /// Not zero, to a port, for the first bytes of a packet of its own that no rule allowed.
        pub refused: u16,
    }
}

/// A port's terms are its [`PortSpec`] and its [`Rule`]s, and from this offset on what each switch has
/// learnt of it.
pub const JOURNAL_OFFSET: u64 = 8 << 10;
pub const TERMS_SIZE: u64 = 64 << 10;

/// The key on the switch's Port for its control gate. Others are the numbers of ports.
pub const CONTROL_KEY: u64 = 1 << 32;

numbered! {
    /// The first word of a message to the switch's control gate. That of the reply is zero or an
    /// [`Error`](crate::call::Error).
    pub enum SwitchRequest {
        /// Opens port `words[1]`, of which zero is the uplink. `words[2]` tells it from earlier ones
        /// with its address. Carries the ring pair, the client's doorbell, the Budget that pays, and
        /// a Memory of [`TERMS_SIZE`].
        Open,
        /// Lets go of all that belongs to port `words[1]`.
        Close,
        /// A new switch carries nothing before this, since it would not know every neighbour.
        Run,
    }
}

/// The pages of the network driver's device memory. The first lists the device's address for each, and
/// then for each page of its ring pair.
pub const DEVICE_PAGES: usize = 132;
