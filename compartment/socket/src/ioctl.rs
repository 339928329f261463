//! `ioctl` on a socket: about its queues, and about the interfaces. See netdevice(7).

use core::net::{IpAddr, Ipv4Addr};

use bulkhead_base::{Errno, Result, UserAddress, UserPointer};
use bulkhead_vfs::{Recipient, Request};
use linux_raw_sys::ioctl::*;
use linux_raw_sys::net::{AF_INET, IFNAMSIZ};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::Protocol;
use crate::links::{self, Link};

/// From <linux/sockios.h>.
const SIOCETHTOOL: u32 = 0x8946;

/// A `struct ifreq`.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Query {
    name: [u8; IFNAMSIZ as usize],
    value: [u8; 24],
}

/// A `struct ifconf`.
#[repr(C)]
#[derive(FromBytes)]
struct Listing {
    room: i32,
    queries: UserAddress,
}

pub fn answer(
    request: &Request,
    protocol: &dyn Protocol,
    command: u32,
    argument: UserAddress,
) -> Result<()> {
    match command {
        FIONREAD => argument.cast().write(&(protocol.queued()?[0] as i32)),
        TIOCOUTQ => argument.cast().write(&(protocol.queued()?[1] as i32)),
        SIOCATMARK => argument.cast().write(&i32::from(protocol.is_at_mark()?)),
        FIOSETOWN | SIOCSPGRP => {
            let recipient = match argument.cast::<i32>().read()? {
                0 => None,
                id @ 1.. => Some(Recipient::Process(id as u32)),
                id => Some(Recipient::Group(id.unsigned_abs())),
            };
            request.file.set_recipient(request.caller, recipient)
        }
        FIOGETOWN | SIOCGPGRP => argument.cast().write(&match request.file.recipient() {
            None => 0,
            Some(Recipient::Thread(id) | Recipient::Process(id)) => id,
            Some(Recipient::Group(id)) => id.wrapping_neg(),
        }),
        SIOCGIFCONF => list(argument.cast()),
        SIOCGIFNAME | SIOCGIFINDEX | SIOCGIFFLAGS | SIOCGIFMTU | SIOCGIFHWADDR | SIOCGIFMETRIC
        | SIOCGIFTXQLEN | SIOCGIFMAP | SIOCGIFADDR | SIOCGIFDSTADDR | SIOCGIFBRDADDR
        | SIOCGIFNETMASK | SIOCETHTOOL => describe(command, argument.cast()),
        SIOCSIFNAME | SIOCSIFFLAGS | SIOCSIFMTU | SIOCSIFHWADDR | SIOCSIFMETRIC | SIOCSIFTXQLEN
        | SIOCSIFMAP | SIOCSIFADDR | SIOCSIFDSTADDR | SIOCSIFBRDADDR | SIOCSIFNETMASK
        | SIOCDIFADDR | SIOCADDRT | SIOCDELRT | SIOCADDMULTI | SIOCDELMULTI | SIOCSARP
        | SIOCDARP => Err(Errno::EPERM),
        _ => Err(Errno::ENOTTY),
    }
}

impl Query {
    fn about(link: Link) -> Self {
        let mut query = Self::new_zeroed();
        query.name[..link.name.len()].copy_from_slice(link.name.as_bytes());
        query
    }

    fn put(&mut self, offset: usize, value: impl IntoBytes + Immutable) {
        self.value[offset..][..size_of_val(&value)].copy_from_slice(value.as_bytes());
    }

    /// As a `sockaddr_in`.
    fn put_address(&mut self, address: Ipv4Addr) {
        self.put(0, AF_INET as u16);
        self.put(4, address.octets());
    }
}

fn address_and_prefix(link: Link) -> Result<(Ipv4Addr, u8)> {
    let found = link.subnets().find_map(|subnet| match subnet.address {
        IpAddr::V4(address) => Some((address, subnet.prefix)),
        IpAddr::V6(_) => None,
    });
    found.ok_or(Errno::EADDRNOTAVAIL)
}

fn describe(command: u32, pointer: UserPointer<Query>) -> Result<()> {
    let Query { name, value: [a, b, c, d, ..] } = pointer.read()?;
    let link = match command {
        SIOCGIFNAME => links::numbered(u32::from_ne_bytes([a, b, c, d])),
        _ => links::named(&name),
    };
    let link = link.ok_or(Errno::ENODEV)?;
    let mut query = Query::about(link);
    match command {
        SIOCGIFNAME | SIOCGIFINDEX => query.put(0, link.index),
        SIOCGIFFLAGS => query.put(0, link.flags as u16),
        SIOCGIFMTU => query.put(0, link.mtu),
        SIOCGIFHWADDR => {
            query.put(0, link.hardware_type);
            query.put(2, link.hardware_address);
        }
        SIOCGIFADDR | SIOCGIFDSTADDR => query.put_address(address_and_prefix(link)?.0),
        SIOCGIFNETMASK => query.put_address(links::netmask_v4(address_and_prefix(link)?.1)),
        SIOCGIFBRDADDR => query.put_address(Ipv4Addr::UNSPECIFIED),
        SIOCETHTOOL => return Err(Errno::EOPNOTSUPP),
        // The others are zero.
        _ => {}
    }
    pointer.write(&query)
}

/// Without a buffer, it says how large one must be.
fn list(pointer: UserPointer<Listing>) -> Result<()> {
    let Listing { room, queries } = pointer.read()?;
    let fitting =
        if queries.is_null() { usize::MAX } else { room.max(0) as usize / size_of::<Query>() };
    let mut used = 0;
    let addresses = links::all().filter_map(|link| Some((link, address_and_prefix(link).ok()?.0)));
    for (link, address) in addresses.take(fitting) {
        let mut query = Query::about(link);
        query.put_address(address);
        if !queries.is_null() {
            queries.offset(used).cast().write(&query)?;
        }
        used += size_of::<Query>() as i64;
    }
    pointer.address().cast().write(&(used as i32))
}
