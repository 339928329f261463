//! A network on a tap. Each member appears there as a machine of its own, with its own link address.

mod arrivals;
mod discovery;
mod fragments;
mod neighbours;

use std::collections::HashMap;
use std::io::IoSlice;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bulkhead_abi::network::LARGEST_MTU;
use bulkhead_packet::{Headers, Ip, TCP, UDP};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub use self::arrivals::{News, Sighting, receive};
use self::fragments::Reassembly;
pub use self::neighbours::Neighbours;
use super::directory::Directory;
use super::reactor::random;
use super::wire::ethernet::{self, Mac};
use super::wire::{checksum, ip, set_word};
use crate::tap::LEAST_MTU;
use crate::{Hop, Route, Subnet, Wiring};

/// Linux's least. A smaller one would make thousands of frames of one packet.
const LEAST_SEGMENT: usize = 48;

/// `struct virtio_net_hdr`, in the host's byte order.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offload {
    flags: u8,
    segmentation: u8,
    headers_length: u16,
    segment_size: u16,
    checksum_start: u16,
    checksum_offset: u16,
}

impl Offload {
    const NEEDS_CHECKSUM: u8 = 1;
    const IS_CHECKED: u8 = 2;
    const TCP_V4: u8 = 1;
    const TCP_V6: u8 = 4;
}

pub struct Tap {
    device: OwnedFd,
    /// These three are as in [`Wiring`], but the routes start with the network's subnets.
    routes: Vec<Route>,
    neighbours: HashMap<Ip, Mac>,
    joiner: Option<Ipv4Addr>,
    mtu: usize,
    last_identification: u32,
    reassembly: Reassembly,
}

pub fn of(directory: &mut Directory, network: u32) -> Option<&mut Tap> {
    directory.networks.get_mut(&network)?.tap.as_mut()
}

impl Tap {
    pub fn new(device: OwnedFd, subnets: &[Subnet], wiring: Wiring) -> Self {
        let Wiring { routes, neighbours, mtu, joiner } = wiring;
        let direct = subnets.iter().map(|&destination| Route { destination, hop: Hop::Direct });
        let routes = direct.chain(routes).collect();
        let neighbours = neighbours.into_iter().map(|(ip, mac)| (ip.into(), mac)).collect();
        let mtu = mtu.clamp(LEAST_MTU, LARGEST_MTU) as usize;
        let (last_identification, reassembly) = (random() as u32, Reassembly::default());
        Tap { device, routes, neighbours, joiner, mtu, last_identification, reassembly }
    }

    fn next_hop(&self, destination: Ip) -> Option<Ip> {
        if destination.is_within(Ip(0xfe80 << 112), 10) {
            return Some(destination);
        }
        match self.routes.iter().find(|route| route.destination.contains(destination))?.hop {
            Hop::Direct => Some(destination),
            Hop::Gateway(gateway) => Some(gateway.into()),
            Hop::Nowhere => None,
        }
    }

    /// Sends a member's packet, whose checksums have not been made.
    fn send(&mut self, [to, from]: [Mac; 2], packet: &mut [u8], segment_size: u16) {
        let Some(headers) = Headers::parse(packet, packet.len()) else { return };
        let ethernet = ethernet::header(to, from, ethernet::kind_of(packet));
        self.last_identification = self.last_identification.wrapping_add(1);
        if ip::is_v4(packet) {
            set_word(packet, 4, self.last_identification as u16);
        }
        let mut offload = Offload::default();
        if headers.protocol == TCP || headers.protocol == UDP && packet.len() <= self.mtu {
            offload.flags = Offload::NEEDS_CHECKSUM;
            offload.checksum_start = (ethernet::HEADER + headers.transport) as u16;
            offload.checksum_offset = checksum::seal_for_offload(&headers, packet) as u16;
        } else {
            checksum::seal(packet);
        }
        if headers.protocol == TCP {
            let start = headers.transport + usize::from(packet[headers.transport + 12] >> 4) * 4;
            let asked = if segment_size == 0 { self.mtu } else { segment_size.into() };
            let size = asked.clamp(LEAST_SEGMENT, self.mtu - start);
            if packet.len() > start + size {
                offload.segmentation =
                    if ip::is_v4(packet) { Offload::TCP_V4 } else { Offload::TCP_V6 };
                offload.headers_length = (ethernet::HEADER + start) as u16;
                offload.segment_size = size as u16;
            }
        } else if packet.len() > self.mtu {
            return fragments::cut(packet, self.mtu, self.last_identification, |header, piece| {
                self.write(&offload, &ethernet, [header, piece]);
            });
        }
        self.write(&offload, &ethernet, [packet, &[]]);
    }

    /// Sends what is complete as it is.
    fn send_frame(&self, [to, from]: [Mac; 2], kind: u16, payload: &[u8]) {
        self.write(&Offload::default(), &ethernet::header(to, from, kind), [payload, &[]]);
    }

    /// A tap that is down loses frames, like a wire that is out.
    fn write(&self, offload: &Offload, ethernet: &[u8], [start, rest]: [&[u8]; 2]) {
        let parts = [offload.as_bytes(), ethernet, start, rest].map(IoSlice::new);
        let _ = rustix::io::writev(&self.device, &parts);
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}
