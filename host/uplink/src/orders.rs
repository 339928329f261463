//! What the daemon tells the network process.
//!
//! An order is its length in four bytes, which may carry one descriptor, and then its postcard
//! form. The process answers with one byte once the order is in effect.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use bulkhead_abi::network::{PortSpec, Rule};
use serde::{Deserialize, Serialize};

use crate::{HostNames, Protocol, Published};

pub type Mac = [u8; 6];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subnet {
    pub address: IpAddr,
    /// Of 32 bits for IPv4, and of 128 for IPv6.
    pub prefix: u8,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// As in [`PortSpec::network`]. Add `nat`, number zero, like any other.
    pub number: u32,
    /// NAT leads to no address in these. On a tap they are what is on the link.
    pub subnets: Vec<Subnet>,
    #[serde(skip)]
    pub tap: Option<Tap>,
}

#[derive(Debug)]
pub struct Tap {
    /// From [`open_tap`](crate::open_tap) or a [`Splice`](crate::Splice).
    pub device: OwnedFd,
    pub wiring: Wiring,
}

/// What is known of a tap's link.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wiring {
    /// For what is beyond the network's subnets. The first that holds an address is taken.
    pub routes: Vec<Route>,
    /// Link addresses that are never asked for.
    pub neighbours: Vec<(IpAddr, Mac)>,
    pub mtu: u32,
    /// The label of the one member, if the tap is in a namespace that it has joined.
    pub joiner: Option<Ipv4Addr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub destination: Subnet,
    pub hop: Hop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hop {
    Direct,
    Gateway(IpAddr),
    Nowhere,
}

impl Route {
    pub fn default_through(gateway: IpAddr) -> Self {
        Route { destination: Subnet { address: gateway, prefix: 0 }, hop: Hop::Gateway(gateway) }
    }
}

/// A member, as the machines on its link see it. An address that it lacks is unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Station {
    pub mac: Mac,
    pub v4: Ipv4Addr,
    pub v6: Ipv6Addr,
}

/// A compartment with a network. It is known by its IPv4 address, or by the label in its place.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Member {
    /// `rule_count` is not looked at.
    #[serde(with = "plain")]
    pub spec: PortSpec,
    #[serde(with = "plain::list")]
    pub rules: Vec<Rule>,
    /// What its neighbours may call it. The first is the answer to a reverse lookup.
    pub names: Vec<String>,
    /// All that it may look up, if it is confined.
    pub allowed_names: Vec<AllowedName>,
    /// If there are any, they are asked instead of [`HostNames::servers`].
    pub name_servers: Vec<SocketAddr>,
    /// Its addresses, if it has joined a namespace. It then reaches its tap and nothing else.
    pub joined: Option<Station>,
    #[serde(skip)]
    pub published: Vec<Published>,
}

/// Becomes a [`Rule`] for each address that the name resolves to.
///
/// No answer opens a restricted place: `host.bulkhead.internal` needs rules for its addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowedName {
    /// A whole name, `*.example.com` for every name below `example.com`, or `*` for any.
    pub name: String,
    pub protocol: u8,
    pub first_port: u16,
    pub last_port: u16,
}

/// The daemon sends borrowed networks and members, and the process receives owned ones.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order<N = Network, M = Member, H = HostNames> {
    /// All members are known, so the link may be read.
    Begin,
    HostNames(H),
    AddNetwork(N),
    /// With the device.
    AttachTap {
        network: u32,
        wiring: Wiring,
    },
    RemoveNetwork(u32),
    AddMember(M),
    /// With the socket.
    Publish {
        member: Ipv4Addr,
        protocol: Protocol,
        port: u16,
    },
    RemoveMember(Ipv4Addr),
}

/// The node's structures cross as their bytes.
mod plain {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use zerocopy::{FromBytes, Immutable, IntoBytes};

    pub fn serialize<T, S>(value: &T, serializer: S) -> Result<S::Ok, S::Error>
    where
        T: IntoBytes + Immutable + ?Sized,
        S: Serializer,
    {
        serializer.serialize_bytes(value.as_bytes())
    }

    pub fn deserialize<'a, T: FromBytes, D: Deserializer<'a>>(from: D) -> Result<T, D::Error> {
        T::read_from_bytes(<&[u8]>::deserialize(from)?).map_err(|_| D::Error::custom("wrong size"))
    }

    pub mod list {
        use super::*;

        pub fn serialize<T, S>(values: &[T], serializer: S) -> Result<S::Ok, S::Error>
        where
            T: IntoBytes + Immutable,
            S: Serializer,
        {
            super::serialize(values, serializer)
        }

        pub fn deserialize<'a, T, D>(from: D) -> Result<Vec<T>, D::Error>
        where
            T: FromBytes,
            D: Deserializer<'a>,
        {
            let items = <&[u8]>::deserialize(from)?.chunks(size_of::<T>());
            items
                .map(|bytes| T::read_from_bytes(bytes).map_err(|_| D::Error::custom("wrong size")))
                .collect()
        }
    }
}
